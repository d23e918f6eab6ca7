"""The stored state of a warehouse at one moment. Each record is read once, when it is first needed."""

from __future__ import annotations

from collections.abc import Callable, Collection, Container, Iterator, Mapping
from contextlib import contextmanager
from datetime import date, datetime
from functools import cache
from typing import Any, TypeVar, TypeVarTuple

from airflow_maxcompute.tasks.dependencies.warehouse import Node, Warehouse
from airflow_maxcompute.tasks.dispatch.day_states import States, states_on
from airflow_maxcompute.tasks.model.graph import TaskGraph
from airflow_maxcompute.tasks.model.schedules import INSTANT
from airflow_maxcompute.tasks.state.absences import absences_journal
from airflow_maxcompute.tasks.state.backfills import Backfills, backfills_journal
from airflow_maxcompute.tasks.state.dates import ledger_until_now, read_roster
from airflow_maxcompute.tasks.state.journal import Store, TaskJournal
from airflow_maxcompute.tasks.state.ledger import Ledger, Span, TickState
from airflow_maxcompute.tasks.state.progress import Progress
from airflow_maxcompute.tasks.state.roster import Roster
from airflow_maxcompute.tasks.state.shared_records import read_record
from airflow_maxcompute.tasks.state.status import STATUS_SUFFIX, Status, StatusRecord
from airflow_maxcompute.tasks.state.upstream_writers import read_lost_writers
from airflow_maxcompute.tasks.state.waiting import waiting_journal

T = TypeVar("T")
Given = TypeVarTuple("Given")


class Snapshot:
    def __init__(
        self,
        warehouse: Warehouse,
        store_of: Callable[[str], Store],
        now: datetime,
        paused: Container[str] = (),
        lock_backfills: Callable[[str], None] = lambda root: None,
        reruns: Callable[[], Mapping[Node, Collection[datetime]]] = dict,
        broken_roots: Callable[[], Collection[str]] = tuple,
    ) -> None:
        """Read nothing yet.

        :param paused: The roots that the scheduler has paused, whatever their records say.
        :param lock_backfills: Keeps others from changing a graph's backfills until the caller commits.
        :param reruns: Gives the ticks that the scheduler is about to run again for a person.
        :param broken_roots: Gives the graphs with a broken task. The warehouse may lack all of such a graph.
        """
        self.warehouse, self.now, self._paused = warehouse, now, paused
        self.store_of = store_of = cache(store_of)
        self._lock_backfills = lock_backfills
        self._reruns = cache(reruns)
        self.broken_roots = cache(broken_roots)
        self.absences = cache(lambda root: absences_journal(store_of(root), root).record)
        self.ledger = cache(self._ledger)
        self.progress = cache(self._progress)
        self.backfills = cache(self._backfills)
        self.lost_writers = cache(lambda root: read_lost_writers(store_of(root), root))
        self.waiting = cache(lambda node: waiting_journal(store_of(node.root), node.name).record)
        self.roster = cache(self._read_roster)
        self._stopped: dict[str, set[str]] = {}
        self._derived: dict[object, Any] = {}

    def derived(self, work_out: Callable[[Snapshot, *Given], T], *given: *Given) -> T:
        """Call a function of the records just once for these arguments, until `forget`."""
        if (key := (work_out, given)) not in self._derived:
            self._derived[key] = work_out(self, *given)
        result: T = self._derived[key]
        return result

    def is_active(self, node: Node) -> bool:
        """Tell whether neither the task nor an ancestor is suspended or quarantined."""
        if node.root not in self._stopped:
            graph, stopped = self.warehouse.graphs[node.root], self._stopped.setdefault(node.root, set())
            for name, task in graph.tasks.items():
                if (
                    node.root in self._paused
                    or not stopped.isdisjoint(task.after)
                    or self._has_stopped(graph, name)
                ):
                    stopped.add(name)
        return node.name not in self._stopped[node.root]

    def _has_stopped(self, graph: TaskGraph, name: str) -> bool:
        record = self._status(graph.name, name)
        # Un-pausing a DAG that had stopped itself resumes it, though only its next run records that.
        return record.status is not Status.ACTIVE and not record.paused_dag

    def states_on(self, node: Node, day: date) -> States:
        return states_on(self.progress(node), day)

    def latest_run(self, node: Node) -> Progress | None:
        return TaskJournal(self.store_of(node.root), node.name).record.progress

    def next_tick(self, root: str, earliest: datetime) -> datetime | None:
        """Return the first tick to come that a graph will run, from `earliest` on."""
        # After an edit of the schedule, the current period may begin only tomorrow.
        begins = [period.after for period in self.roster(root).periods[-1:]]
        return next(
            self.warehouse.graphs[root].timing.ticks_after(max(self.now, earliest - INSTANT, *begins)), None
        )

    @contextmanager
    def changing_backfills(self, root: str) -> Iterator[Backfills]:
        self._lock_backfills(root)
        with backfills_journal(self.store_of(root), root) as backfills:
            yield backfills
        self.forget()

    def forget(self) -> None:
        """Call this when a record may have changed."""
        for records in (self.ledger, self.progress, self.backfills, self.waiting):
            records.cache_clear()
        self._derived.clear()

    def _status(self, root: str, name: str) -> StatusRecord:
        return read_record(self.store_of(root), name + STATUS_SUFFIX, StatusRecord)

    def _backfills(self, root: str) -> Backfills:
        return backfills_journal(self.store_of(root), root).record

    def _read_roster(self, root: str) -> Roster:
        return read_roster(self.store_of(root), root)

    def _ledger(self, node: Node) -> Ledger:
        graph, roster = self.warehouse.graphs[node.root], self.roster(node.root)
        return ledger_until_now(self.store_of(node.root), graph, node.name, self.now, roster=roster)

    def _progress(self, node: Node) -> Ledger:
        """Return a task's ledger, in which the ticks that are to be run again are owed."""
        ledger = self.backfills(node.root).laid_over(node.name, self.ledger(node))
        grid = self.warehouse.graphs[node.root].timing.grid
        for tick in self._reruns().get(node, ()):
            if ledger.state_of(tick) is not TickState.WAITING and grid.is_tick(tick):
                ledger.put(Span(tick, tick, TickState.OWED, grid))
        return ledger
