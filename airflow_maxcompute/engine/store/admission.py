"""Which jobs run now. A job needs a slot, and a claim on each object that it writes.

DuckDB lets some conflicting writes both commit, so writers queue here. A job gets its slot and its
claims together, and holds neither while it waits, so there can be no deadlock.
"""

from __future__ import annotations

import itertools
import threading
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from operator import attrgetter


@dataclass(eq=False)
class Ticket:
    """A job's place in the queue."""

    priority: int
    arrival: int
    needs_slot: bool
    wanted: set[Hashable] = field(default_factory=set)
    held: set[Hashable] = field(default_factory=set)
    called: threading.Event = field(default_factory=threading.Event)
    """Set while the job is admitted, and once it has withdrawn."""
    withdrawn: bool = False


class Admission:
    """The queue of jobs, which hands out slots and claims.

    :param by_priority: Tells whether priorities count now. If not, jobs start as they arrived.
    """

    def __init__(self, slots: int, by_priority: Callable[[], bool]) -> None:
        self._free_slots = slots
        self._by_priority = by_priority
        self._lock = threading.Lock()
        self._arrivals = itertools.count()
        self._waiting: set[Ticket] = set()
        self._admitted: set[Ticket] = set()
        self._claimed: set[Hashable] = set()
        self._released_at: dict[Hashable, int] = {}
        self.epoch = 0
        """Counts releases, so that `try_claim` can tell whether a claim was released after a snapshot."""

    def issue(self, priority: int, needs_slot: bool) -> Ticket:
        """Keep a place for a job, which is passed over until it calls `rejoin`."""
        with self._lock:
            return Ticket(priority, next(self._arrivals), needs_slot)

    def join(self, priority: int, needs_slot: bool) -> Ticket:
        ticket = self.issue(priority, needs_slot)
        self.rejoin(ticket)
        return ticket

    def try_claim(self, ticket: Ticket, name: Hashable, snapshot_epoch: int) -> bool:
        """Claim `name`, unless it is held or may have been written since the snapshot."""
        with self._lock:
            ticket.wanted.add(name)
            if name in self._claimed or self._released_at.get(name, 0) > snapshot_epoch:
                return False
            self._claimed.add(name)
            ticket.held.add(name)
            return True

    def rejoin(self, ticket: Ticket) -> None:
        """Release the job's slot and claims, and queue it in the same place for all it has wanted."""
        with self._lock:
            self._release(ticket)
            if not ticket.withdrawn:
                ticket.called.clear()
                self._waiting.add(ticket)
            self._admit()

    def withdraw(self, ticket: Ticket) -> None:
        """End a job's wait for good. If it is running, it keeps what it holds until it leaves."""
        with self._lock:
            ticket.withdrawn = True
            self._waiting.discard(ticket)
            ticket.called.set()

    def leave(self, ticket: Ticket) -> None:
        with self._lock:
            self._release(ticket)
            self._admit()

    def _release(self, ticket: Ticket) -> None:
        if ticket in self._admitted:
            self._admitted.remove(ticket)
            self._free_slots += ticket.needs_slot
            self.epoch += 1
            self._claimed -= ticket.held
            self._released_at.update(dict.fromkeys(ticket.held, self.epoch))
            ticket.held = set()

    def _admit(self) -> None:
        order = attrgetter("priority", "arrival") if self._by_priority() else attrgetter("arrival")
        for ticket in sorted(self._waiting, key=order):
            if self._free_slots >= ticket.needs_slot and self._claimed.isdisjoint(ticket.wanted):
                self._waiting.remove(ticket)
                self._admitted.add(ticket)
                self._free_slots -= ticket.needs_slot
                self._claimed |= ticket.wanted
                ticket.held = set(ticket.wanted)
                ticket.called.set()
