"""Says which graphs need a look from the dispatcher.

Airflow's scheduler looks at each once a minute anyway. Here only the looks that can find something are taken.
"""

from __future__ import annotations

from collections.abc import Collection
from datetime import datetime

from airflow_maxcompute.tasks.dependencies.warehouse import Warehouse
from airflow_maxcompute.tasks.dispatch.lateness import Lateness, has_deadline
from airflow_maxcompute.tasks.dispatch.next_runs import Dispatch
from airflow_maxcompute.tasks.dispatch.snapshot import Snapshot
from airflow_maxcompute.tasks.state.ledger import SETTLED


class Agenda:
    """A graph needs a look when its own records have changed, or at the time that its last look gave.

    A change in another graph matters to one that waits for that graph now, and to a deadline downstream
    whose cycle has begun. Before that, it matters to a deadline only if a tick there is left open.
    """

    def __init__(self, warehouse: Warehouse) -> None:
        self.warehouse = warehouse
        self._wakes: dict[str, datetime] = {}
        self._open: set[str] = set()
        """The graphs with a tick that waits, or is owed to a backfill."""
        self._in_cycle: set[str] = set()
        self._deadlines: dict[str, set[str]] = {}
        """For each graph, the others whose deadlines depend on it."""
        for root in (root for root, graph in warehouse.graphs.items() if has_deadline(graph)):
            for upstream in warehouse.roots_upstream(root):
                self._deadlines.setdefault(upstream, set()).add(root)
        self._ticks: dict[str, datetime] = {}
        """The next tick of each of those. It is owed without any record if a task is suspended."""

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
        due |= {root for root in self._open if not changed.isdisjoint(self.warehouse.roots_awaited(root))}
        for root in changed | {root for root, tick in self._ticks.items() if tick <= now}:
            if followers := self._deadlines.get(root):
                _set(self._ticks, root, next(graphs[root].timing.ticks_after(now), None))
                due |= followers & self._in_cycle if _is_settled(snapshot, root) else followers
        return due

    def note(self, root: str, found: Dispatch, lateness: Lateness) -> None:
        _set(self._wakes, root, min(filter(None, (found.wake, lateness.wake)), default=None))
        (self._open.add if found.has_open_ticks else self._open.discard)(root)
        (self._in_cycle.add if lateness.is_in_cycle else self._in_cycle.discard)(root)


def _is_settled(snapshot: Snapshot, root: str) -> bool:
    ledgers = map(snapshot.progress, snapshot.warehouse.nodes_of(root))
    return all(span.state in SETTLED for ledger in ledgers for span in ledger.spans)


def _set(times: dict[str, datetime], root: str, moment: datetime | None) -> None:
    if moment:
        times[root] = moment
    else:
        times.pop(root, None)
