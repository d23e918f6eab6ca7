"""Says which graphs need a look from the dispatcher.

Airflow's scheduler looks at each once a minute anyway. Here only the looks that can find something are taken.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection
from datetime import datetime
from typing import TypeVar

from airflow_maxcompute.tasks.dependencies.warehouse import Node, Warehouse
from airflow_maxcompute.tasks.dispatch.lateness import Lateness, has_deadline
from airflow_maxcompute.tasks.dispatch.next_runs import Dispatch
from airflow_maxcompute.tasks.dispatch.snapshot import Snapshot
from airflow_maxcompute.tasks.state.ledger import NEEDING_REPAIR, SETTLED, TickState

T = TypeVar("T")

_LOST = (*NEEDING_REPAIR, TickState.DROPPED)


class Agenda:
    """A graph needs a look when its own records have changed, or at the time that its last look gave.

    A change in another graph matters to the ticks that it holds up. It matters to a deadline downstream only
    if that is in doubt, and before the deadline's cycle only if it leaves a tick open.
    """

    def __init__(self, warehouse: Warehouse) -> None:
        self.warehouse = warehouse
        self._wakes: dict[str, datetime] = {}
        self._blocking: dict[str, set[str]] = {}
        self._lateness: dict[str, Lateness] = defaultdict(Lateness)
        self._sources = {
            root: {root, *warehouse.roots_upstream(root)}
            for root, graph in warehouse.graphs.items()
            if has_deadline(graph)
        }
        """For each graph with a deadline, the graphs on which that depends."""
        self._deadlines: dict[str, list[str]] = {}
        """The same, the other way round."""
        for root, sources in self._sources.items():
            for source in sources:
                self._deadlines.setdefault(source, []).append(root)
        self._ticks: dict[str, datetime] = {}
        """The next tick of each source. It is owed without any record if a task is suspended."""
        self._troubled: set[str] = set()

    @property
    def next_look(self) -> datetime | None:
        """When a graph needs a look, even if no record changes."""
        return min([*self._wakes.values(), *self._ticks.values()], default=None)

    def take_due(self, snapshot: Snapshot, changed: Collection[str]) -> set[str]:
        """Return the graphs to look at now. Call `note` for each.

        :param changed: The graphs whose records may have changed since the last call. At first, that is all.
        """
        graphs, now = self.warehouse.graphs, snapshot.now
        changed = {root for root in changed if root in graphs}
        due = changed | {root for root, wake in self._wakes.items() if wake <= now}
        due |= {root for root, blocking in self._blocking.items() if not changed.isdisjoint(blocking)}
        ticked = {root for root, tick in self._ticks.items() if tick <= now}
        for root in (changed | ticked) & self._deadlines.keys():
            _set(self._ticks, root, next(graphs[root].timing.ticks_after(now), None))
            due.update(self._deadlines_concerned(snapshot, root))
        return due

    def note(self, root: str, found: Dispatch, lateness: Lateness) -> None:
        _set(self._wakes, root, min(filter(None, (found.wake, lateness.wake)), default=None))
        _set(self._blocking, root, found.blocking)
        self._lateness[root] = lateness

    def _deadlines_concerned(self, snapshot: Snapshot, source: str) -> list[str]:
        nodes, roots = self.warehouse.nodes_of(source), self._deadlines[source]
        if not any(_may_delay(snapshot, node) for node in nodes):
            self._troubled.discard(source)
        elif source not in self._troubled:
            self._troubled.add(source)
            return roots
        is_open = any(span.state not in SETTLED for node in nodes for span in snapshot.progress(node).spans)
        return [
            root
            for root in roots
            if (self._lateness[root].is_at_risk or not self._troubled.isdisjoint(self._sources[root]))
            and (is_open or self._lateness[root].is_in_cycle)
        ]


def _may_delay(snapshot: Snapshot, node: Node) -> bool:
    """Tell whether a task can make a forecast worse. On the fake clock, only retries take time."""
    ledger = snapshot.ledger(node)
    return (
        any(ledger.durations)
        or any(span.state in _LOST for span in ledger.spans)
        or any(snapshot.backfills(node.root).pending(node.name))
        or not snapshot.is_active(node)
    )


def _set(values: dict[str, T], root: str, value: T | None) -> None:
    if value:
        values[root] = value
    else:
        values.pop(root, None)
