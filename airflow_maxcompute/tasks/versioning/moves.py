"""Carries a task's ledger along when it moves to another graph, so that no date is lost or runs twice.

Renaming a root moves all the tasks of its graph in this way.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from datetime import datetime
from typing import NamedTuple

from airflow_maxcompute.tasks.model.graph import TaskGraph
from airflow_maxcompute.tasks.model.timing import Period, Timing
from airflow_maxcompute.tasks.state.dates import fill_ledger
from airflow_maxcompute.tasks.state.journal import Store
from airflow_maxcompute.tasks.state.ledger import Ledger, Span, TickState, ledger_journal, store_ledger
from airflow_maxcompute.tasks.state.roster import Member, Roster, members_of, roster_journal


class _Place(NamedTuple):
    root: str
    name: str


class Moves:
    """Follows the moves between two loads of the same tasks."""

    def __init__(
        self, rosters: Mapping[str, Roster], gone: Collection[str], store_of: Callable[[str], Store]
    ) -> None:
        """Take the rosters as they were before, by root, and the roots that this load has dropped."""
        self._rosters, self._gone, self._store_of = rosters, gone, store_of
        self._by_name: dict[str, _Place] = {}
        self._by_digest: dict[str | None, _Place] = {}
        for root, roster in rosters.items():
            for name, member in roster.members.items():
                if not member.has_moved:
                    self._by_name[name] = place = _Place(root, name)
                    # Match by SQL only the tasks that write tables, since many others look alike.
                    if root in gone and member.tables:
                        digests = filter(None, (member.signature.body, member.signature.first_copy))
                        self._by_digest |= dict.fromkeys(digests, place)

    def follow(self, graph: TaskGraph, now: datetime) -> set[str]:
        """Bring over the ledgers of the tasks that have moved into a graph, and return their old roots.

        Call this before the graph's roster is updated.
        """
        store = self._store_of(graph.name)
        with roster_journal(store, graph.name) as roster:
            origins = self._origins(graph, roster.newcomers(graph))
            for name, origin in origins.items():
                periods = [period.ended_by(now) for period in self._rosters[origin.root].periods]
                ledger = self._take_ledger(origin, now)
                if name == graph.name:
                    roster.periods = periods
                elif graph.name not in origins:
                    _enter_date_of_move(ledger, periods, graph.timing, now)
                store_ledger(store, name, ledger)
        return {origin.root for origin in origins.values()}

    def _origins(self, graph: TaskGraph, newcomers: list[str]) -> dict[str, _Place]:
        members = members_of(graph) if newcomers and self._by_name else {}
        origins = {
            name: place
            for name in filter(members.__contains__, newcomers)
            if (place := self._origin(name, members[name])) and place.root != graph.name
        }
        # A root that writes nothing is not matched by its SQL, so find it through its children's old root.
        for root in sorted({place.root for place in origins.values() if place.root in self._gone}):
            if graph.name in newcomers and self._member(_Place(root, root)).may_be(members[graph.name]):
                origins.setdefault(graph.name, _Place(root, root))
        return origins

    def _origin(self, name: str, member: Member) -> _Place | None:
        if (place := self._by_name.get(name)) and self._member(place).may_be(member):
            return place
        return self._by_digest.get(member.signature.body) or self._by_digest.get(member.signature.first_copy)

    def _member(self, place: _Place) -> Member:
        return self._rosters[place.root].members[place.name]

    def _take_ledger(self, place: _Place, now: datetime) -> Ledger:
        store = self._store_of(place.root)
        with roster_journal(store, place.root) as roster:
            if place.name in roster.members:
                roster.members[place.name].has_moved = True
        ledger = ledger_journal(store, place.name).record
        fill_ledger(ledger, self._rosters[place.root], place.name, now, now)
        # The old graph may be running an owed tick at this moment, so only a person can tell.
        if ledger.spans:
            ledger.change(ledger.spans[0].first, now, [TickState.OWED], TickState.MISSING)
        return ledger


def _enter_date_of_move(ledger: Ledger, periods: list[Period], timing: Timing, now: datetime) -> None:
    """Enter the date that a child would repeat or lose, because its new root runs at another time."""
    first = timing.first_tick(periods, None, now) if timing.owes_ticks and not timing.catchup else None
    coming = next(timing.ticks_after(now), None)
    if first and first <= now:
        ledger.put(Span(first, first, TickState.MISSING, timing.grid))
    elif (
        first and coming and coming < first and ledger.spans and ledger.spans[-1].state is TickState.SUCCEEDED
    ):
        ledger.put(Span(coming, coming, TickState.SUCCEEDED, timing.grid))
