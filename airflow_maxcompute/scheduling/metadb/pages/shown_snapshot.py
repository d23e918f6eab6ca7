"""The snapshot that pages get. Bringing a ledger up to the present is slow, so requests share the result."""

from __future__ import annotations

from collections.abc import Callable, Collection, Container, Mapping
from datetime import date, datetime
from functools import cache, lru_cache
from typing import NamedTuple

from airflow_maxcompute.scheduling.metadb.pages.damage import examine
from airflow_maxcompute.scheduling.metadb.pages.records import CACHED_RECORDS, ShownStore
from airflow_maxcompute.tasks.dependencies.warehouse import Node, Warehouse
from airflow_maxcompute.tasks.dispatch.day_states import States, states_on
from airflow_maxcompute.tasks.dispatch.snapshot import Snapshot
from airflow_maxcompute.tasks.model.timing import OWED_FOR, Period
from airflow_maxcompute.tasks.state.backfills import BACKFILLS_SUFFIX, Backfills
from airflow_maxcompute.tasks.state.journal import TaskState
from airflow_maxcompute.tasks.state.ledger import LEDGER_SUFFIX, Ledger, TickState
from airflow_maxcompute.tasks.state.progress import Progress
from airflow_maxcompute.tasks.state.roster import ROSTER_SUFFIX, Roster
from airflow_maxcompute.tasks.state.status import STATUS_SUFFIX, Status, StatusRecord


class _Result(NamedTuple):
    inputs: tuple[object, ...]
    """Unchanged ones are the same objects, so comparing them takes no time."""
    ledger: Ledger


class _Kept:
    """A task's latest results. Each is one tuple, so that a thread replaces all of it or none."""

    ledger: tuple[_Result, datetime, datetime] | None = None
    """With when it was made, and when time alone will change it."""
    progress: _Result | None = None
    day: tuple[Ledger, date, States] | None = None


@lru_cache(maxsize=CACHED_RECORDS)
def _kept(node: Node) -> _Kept:
    return _Kept()


@lru_cache(maxsize=CACHED_RECORDS)
def _says_active(status: str) -> bool:
    """A damaged record does not, so the walk over its graph then names it."""
    return examine(StatusRecord, status)[0].status is Status.ACTIVE


class ShownSnapshot(Snapshot):
    """It cannot write, and what it returns must not be changed."""

    def __init__(
        self,
        warehouse: Warehouse,
        store_of: Callable[[str], ShownStore],
        now: datetime,
        paused: Container[str],
        reruns: Callable[[], Mapping[Node, Collection[datetime]]],
        broken_roots: Callable[[], Collection[str]],
    ) -> None:
        self._shown = cache(store_of)
        self._ledger_inputs = cache(self._inputs_of_ledgers)
        self._is_all_active = cache(self._find_all_active)
        super().__init__(warehouse, self._shown, now, paused, reruns=reruns, broken_roots=broken_roots)

    def states_on(self, node: Node, day: date) -> States:
        ledger, kept = self.progress(node), _kept(node)
        if not (last := kept.day) or last[0] is not ledger or last[1] != day:
            last = kept.day = (ledger, day, states_on(ledger, day))
        return last[2]

    def latest_run(self, node: Node) -> Progress | None:
        return self._shown(node.root).shared(node.name, TaskState).progress

    def is_active(self, node: Node) -> bool:
        return self._is_all_active(node.root) or super().is_active(node)

    def _find_all_active(self, root: str) -> bool:
        """Nearly every graph is, and its statuses tell that without a walk over its tasks."""
        statuses = self._shown(root).texts(STATUS_SUFFIX).values()
        return root not in self._paused and all(map(_says_active, statuses))

    def _status(self, root: str, name: str) -> StatusRecord:
        return self._shown(root).shared(name + STATUS_SUFFIX, StatusRecord)

    def _backfills(self, root: str) -> Backfills:
        return self._shown(root).shared(root + BACKFILLS_SUFFIX, Backfills)

    def _read_roster(self, root: str) -> Roster:
        return self._shown(root).shared(root + ROSTER_SUFFIX, Roster)

    def _inputs_of_ledgers(self, root: str) -> tuple[Mapping[str, str], object]:
        graph = self.warehouse.graphs[root]
        return self._shown(root).texts(LEDGER_SUFFIX), (self.roster(root), graph.timing, graph.finalizer)

    def _ledger(self, node: Node) -> Ledger:
        (texts, of_graph), kept = self._ledger_inputs(node.root), _kept(node)
        inputs = (texts.get(node.name + LEDGER_SUFFIX), of_graph)
        if (last := kept.ledger) and last[0].inputs == inputs and last[1] <= self.now < last[2]:
            return last[0].ledger
        ledger = self._ledger_of_now(node)
        if type(ledger) is Ledger:  # Not the stand-in for a damaged one, which each page must name.
            kept.ledger = (_Result(inputs, ledger), self.now, self._next_change(node, ledger))
        return ledger

    def _ledger_of_now(self, node: Node) -> Ledger:
        ledger, graph = super()._ledger(node), self.warehouse.graphs[node.root]
        has_roster = self._shown(node.root).text(node.root + ROSTER_SUFFIX) is not None
        is_damaged = has_roster and not self.roster(node.root).members
        if is_damaged and graph.timing.keeps_ledger and node.name != graph.finalizer:
            # The roster says which ticks are owed. Without an entry, tonight's would count as done.
            recent = Period(graph.timing, ledger.through or self.now - OWED_FOR)
            ledger.fill(node.name, [recent], None, self.now, self.now)
        return ledger

    def _next_change(self, node: Node, ledger: Ledger) -> datetime:
        """Return when the next tick comes due, or an owed one becomes too old to run."""
        timing = self.warehouse.graphs[node.root].timing
        if not timing.keeps_ledger:
            return self.now + OWED_FOR
        too_old = (span.first + OWED_FOR for span in ledger.spans if span.state is TickState.OWED)
        return min(
            [timing.grid.schedule.next_tick(self.now), *(each for each in too_old if each >= self.now)]
        )

    def _progress(self, node: Node) -> Ledger:
        ledger, backfills, reruns = self.ledger(node), self.backfills(node.root), self._reruns().get(node)
        if not (backfills.shares or reruns):
            return ledger
        kept, inputs = _kept(node), (ledger, backfills, reruns)
        if not (last := kept.progress) or last.inputs != inputs:
            last = kept.progress = _Result(inputs, super()._progress(node))
        return last.ledger
