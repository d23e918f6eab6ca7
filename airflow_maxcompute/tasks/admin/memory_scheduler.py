"""A scheduler without Airflow, for `connect()` and for tests. By itself it ticks only when told to."""

from __future__ import annotations

import getpass
import logging
import threading
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from itertools import count, filterfalse, islice
from pathlib import PurePath
from typing import TypeVar

from airflow_maxcompute.backend import Backend
from airflow_maxcompute.errors import Error
from airflow_maxcompute.tasks.admin.graph_run import DueTry, GraphRun
from airflow_maxcompute.tasks.admin.protocol import Activity, Entry, Run, Task, ancestors_of, instances_of
from airflow_maxcompute.tasks.dependencies.warehouse import Warehouse
from airflow_maxcompute.tasks.dispatch.admission import admit
from airflow_maxcompute.tasks.dispatch.explanations import waiting_error
from airflow_maxcompute.tasks.dispatch.next_runs import dispatch
from airflow_maxcompute.tasks.dispatch.snapshot import Snapshot
from airflow_maxcompute.tasks.model.definition import TaskDefinition
from airflow_maxcompute.tasks.model.graph import TaskGraph, build_graphs
from airflow_maxcompute.tasks.model.run_requests import Admission, RunRequest
from airflow_maxcompute.tasks.running.holds import hold_on, unfinished_error
from airflow_maxcompute.tasks.running.run_endings import RunEnding, end_run
from airflow_maxcompute.tasks.running.runner import Try
from airflow_maxcompute.tasks.running.steps.binding import Binding
from airflow_maxcompute.tasks.running.task_try import SPARE_TRIES, TaskTry, TryContext
from airflow_maxcompute.tasks.state.alerts import Alert
from airflow_maxcompute.tasks.state.backfills import BACKFILLS_SUFFIX
from airflow_maxcompute.tasks.state.checks import Check, check_journal
from airflow_maxcompute.tasks.state.dates import shown_ledger
from airflow_maxcompute.tasks.state.journal import (
    PROGRESS_KEY,
    Journal,
    MemoryStore,
    Store,
    TaskState,
)
from airflow_maxcompute.tasks.state.progress import Progress
from airflow_maxcompute.tasks.state.roster import ROSTER_SUFFIX, Roster, roster_journal
from airflow_maxcompute.tasks.state.routine_runs import is_routine
from airflow_maxcompute.tasks.state.run_journal import ORPHANS_SUFFIX, forget_task
from airflow_maxcompute.tasks.state.status import Status, StatusRecord, status_journal
from airflow_maxcompute.tasks.state.stream_runs import STREAM_RUN_SUFFIX, StreamRun, disown_stream_run
from airflow_maxcompute.tasks.versioning.graph_versions import follow_tasks
from airflow_maxcompute.tasks.versioning.handovers import Handovers, complete_handovers
from airflow_maxcompute.tasks.versioning.moves import Moves
from airflow_maxcompute.tasks.versioning.reused_names import is_different_task

T = TypeVar("T")

log = logging.getLogger(__name__)


@dataclass
class _Record:
    definition: TaskDefinition
    created: datetime
    modified: datetime
    default_timezone: str | None = None
    runs: dict[str, MemoryStore] = field(default_factory=dict)
    last: Activity = field(
        default_factory=lambda: Activity(StatusRecord(), TaskState(), Check(), datetime.min)
    )


class MemoryScheduler:
    """Keeps tasks and their state in memory. It sends no mail: alerts are logged, and kept in `alerts`."""

    def __init__(self, backend: Backend, clock: Callable[[], datetime] = lambda: datetime.now(UTC)) -> None:
        self.alerts: list[Alert] = []
        self.bindings: dict[str, Binding] = {}
        """The code behind each step."""
        self._backend = backend
        self._clock = clock
        self._records: dict[str, _Record] = {}
        self._deleted: dict[str, tuple[TaskGraph, _Record]] = {}
        """The tasks that have left their folder and may come back, each with the graph that it had."""
        self._graphs: dict[str, TaskGraph] = {}
        self._state = MemoryStore()
        self._run_numbers = count(1)
        self._running = threading.Lock()
        self._warehouse = Warehouse([])
        self.user = getpass.getuser()

    def tasks(self) -> Sequence[Task]:
        return [task for task in map(self.find, self._records) if task]

    def find(self, name: str) -> Task | None:
        if (record := self._records.get(name)) is None:
            return None
        graph = self._graphs[name]
        made = (self.user, record.created, record.modified)
        return Task(graph, name, *made, self._status(name), self._status(graph.name))

    def save(self, definition: TaskDefinition, replacing: TaskDefinition | None) -> None:
        if definition.name in self._deleted:
            self._forget(definition.name)
        self._keep(definition)
        self._join_graphs()

    def load(self, graphs: Sequence[TaskGraph], folder: PurePath) -> None:
        """Follow a folder: add or change its tasks, and take away those that have left it."""
        loaded = {name for graph in graphs for name in graph.tasks}
        for name in self._records.keys() - loaded:
            if folder in PurePath(self._records[name].definition.location.file or "").parents:
                self._deleted[name] = self._graphs[name], self._records.pop(name)
        for graph in graphs:
            deleted, _ = self._deleted.get(graph.name, (None, None))
            for name in (
                deleted.tasks.keys() & self._deleted if deleted and is_different_task(deleted, graph) else ()
            ):
                self._forget(name)
            with roster_journal(self._state, graph.name) as roster:
                for name in roster.namesakes(graph):
                    del roster.members[name]
                    self._forget(name)
            for definition in graph.tasks.values():
                self._keep(definition).default_timezone = graph.default_timezone
        self._join_graphs()

    def drop(self, task: Task) -> None:
        del self._records[task.name]
        self._forget(task.name)
        self._join_graphs()

    def suspend(self, task: Task) -> None:
        with status_journal(self._state, task.name) as record:
            record.suspend()

    def resume(self, task: Task) -> None:
        with status_journal(self._state, task.name) as record:
            record.resume()

    def execute(self, task: Task) -> None:
        """Run a task to its end. Retries come at once, since nothing moves the clock here."""
        with self._running:
            request: RunRequest | None = task.request_by_hand(self._clock())
            while request and not request.is_scheduled:
                run = self._run_at_once(task.graph, request)
                request = self._end(run).follow_up
                self._raise_unless_whole(run)

    @contextmanager
    def waiving(self, task: Task) -> Iterator[Store]:
        yield self._state

    @contextmanager
    def snapshot(self) -> Iterator[Snapshot]:
        yield self._snapshot()
        self._run_backfills(
            [key.removesuffix(BACKFILLS_SUFFIX) for key in self._state if key.endswith(BACKFILLS_SUFFIX)]
        )

    def history(self, task: Task, limit: int | None, offset: int) -> Sequence[Entry]:
        stores = reversed(self._records[task.name].runs.items())
        runs = (Run(run_id, Journal(store, PROGRESS_KEY, Progress).record) for run_id, store in stores)
        return list(islice(instances_of(runs), offset, limit and offset + limit))

    def activity(self, task: Task) -> Activity:
        last, now = self._records[task.name].last, self._clock()
        running = last.last_tick if last.under_way else None
        return replace(
            last,
            status_record=status_journal(self._state, task.name).record,
            state=Journal(self._state, task.name, TaskState).record,
            check=check_journal(self._state, task.name).record,
            now=now,
            ancestors=ancestors_of(task, self._state),
            hold=hold_on(self._state, task.graph),
            ledger=shown_ledger(self._state, task.graph, task.name, now, running),
        ).with_waits(task, self._snapshot())

    def _snapshot(self) -> Snapshot:
        return Snapshot(self._warehouse, lambda _: self._state, self._clock())

    def _run_backfills(self, roots: Collection[str]) -> None:
        """Run these graphs' backfills to their ends, since nothing else would."""
        graphs = [graph for graph in map(self._warehouse.graphs.get, roots) if graph]
        with self._running:
            while due := [
                (graph, each) for graph in graphs if (each := dispatch(self._snapshot(), graph).backfill)
            ]:
                for graph, request in due:
                    self._end(self._run_at_once(graph, request))

    def _run_at_once(self, graph: TaskGraph, request: RunRequest) -> GraphRun:
        self._admit(run := self._new_run(graph, request), run.tasks)
        while due_try := run.next_try(self._clock()):
            self._take(run, due_try)
        return run

    def _admit(self, run: GraphRun, names: Collection[str]) -> None:
        if run.graph.timing.keeps_ledger:
            run.admit(admit(self._snapshot(), run.graph, run.request, names), names)
        else:
            run.admit(Admission(is_routine=is_routine(self._state, run.graph, run.request)), names)

    def _status(self, name: str) -> Status:
        return status_journal(self._state, name).record.status

    def _keep(self, definition: TaskDefinition) -> _Record:
        now = self._clock()
        if definition.name in self._deleted:
            _, self._records[definition.name] = self._deleted.pop(definition.name)
        record = self._records.setdefault(definition.name, _Record(definition, now, now))
        record.definition, record.modified = definition, now
        return record

    def _forget(self, name: str) -> None:
        self._deleted.pop(name, None)
        kept = {name + STREAM_RUN_SUFFIX, name + ORPHANS_SUFFIX}
        for key in {key for key in self._state if key.startswith(f"{name}.")} - kept:
            del self._state[key]
        disown_stream_run(self._state, name)
        forget_task(self._state, name)

    def _join_graphs(self) -> None:
        by_zone = defaultdict(list)
        for record in self._records.values():
            by_zone[record.default_timezone].append(record.definition)
        graphs = [graph for zone, tasks in by_zone.items() for graph in build_graphs(tasks, zone)[0]]
        earlier, self._graphs = self._graphs, {name: graph for graph in graphs for name in graph.tasks}
        self._warehouse = Warehouse(graphs)
        gone = {graph.name for graph in earlier.values()} - {graph.name for graph in graphs}
        if changed := [graph for graph in graphs if earlier.get(graph.name) != graph]:
            rosters = self._by_root(Roster, ROSTER_SUFFIX, [*gone, *(graph.name for graph in graphs)])
            moves = Moves(rosters, gone, lambda _: self._state)
            roots = [
                key.removesuffix(STREAM_RUN_SUFFIX) for key in self._state if key.endswith(STREAM_RUN_SUFFIX)
            ]
            left = self._by_root(StreamRun, STREAM_RUN_SUFFIX, filterfalse(self._is_root, roots))
            handovers = Handovers(left, gone, lambda _: self._state)
            for graph in changed:
                handovers.arrange(graph)
                moves.follow(graph, self._clock())
                self._take_over_stream_runs(graph)
                self._follow_version(graph)

    def _by_root(self, kind: type[T], suffix: str, roots: Iterable[str]) -> dict[str, T]:
        return {root: Journal(self._state, root + suffix, kind).record for root in roots}

    def _is_root(self, name: str) -> bool:
        return name in self._graphs and self._graphs[name].name == name

    def _take_over_stream_runs(self, graph: TaskGraph) -> None:
        complete_handovers(
            self._state, graph, lambda root: MemoryStore() if self._is_root(root) else self._state
        )

    def _follow_version(self, graph: TaskGraph) -> None:
        follow_tasks(self._state, graph, self._clock())

    def _new_run(self, graph: TaskGraph, request: RunRequest) -> GraphRun:
        self._take_over_stream_runs(graph)
        return GraphRun(graph, replace(request, id=str(next(self._run_numbers)), started=self._clock()))

    def _end(self, run: GraphRun) -> RunEnding:
        return end_run(self._state, run.graph, run.request, run.outcomes, self._clock())

    def _raise_unless_whole(self, run: GraphRun) -> None:
        run.raise_for_failure()
        if hold := hold_on(self._state, run.graph):
            raise unfinished_error(hold)
        if run.waiting and (error := waiting_error(self._snapshot(), run.graph.name)):
            raise error

    def _notify(self, alert: Alert) -> bool:
        if wanted := alert.is_among(self._records[alert.task].definition.properties.wanted_alerts):
            log.info("%s", alert.text)
            self.alerts.append(replace(alert, raised=self._clock()))
        return wanted

    def _take(self, graph_run: GraphRun, due_try: DueTry) -> None:
        record, run = self._records[due_try.task], graph_run.tasks[due_try.task]
        request, properties = graph_run.request, record.definition.properties
        run.tries.append(self._clock())
        store = record.runs.setdefault(request.id, MemoryStore())

        context = TryContext(
            request,
            Try(len(run.tries), clock=self._clock),
            store,
            self._state,
            lambda: (self._backend, {}),
            lambda alert, subscribers: self._notify(alert),
            parents_succeeded=lambda: graph_run.parents_succeeded(run.task),
            is_first=len(run.tries) == 1,
            is_last_try=len(run.tries) > properties.schedule_strategy + SPARE_TRIES,
            watcher_answer=graph_run.answer if run.task == graph_run.graph.name else None,
            admission=graph_run.admission or Admission(),
            binding=self.bindings.get(run.task),
        )
        task_try = TaskTry(graph_run.assigned_graph, run.task, context)
        try:
            ending, run.error = task_try.run(), None
            if ending.kind == "waiting":
                graph_run.hold(run.task)
                run.tries.pop()
            else:
                run.outcome = "success" if ending.lets_children_run else "skipped"
        except Error as error:
            run.outcome, run.error = "failed" if task_try.has_failed else None, error
        if not store:
            del record.runs[request.id]
        if run.task in graph_run.waiting:
            return
        record.last = replace(
            record.last,
            last_tick=run.tick,
            last_start=run.tries[0],
            last_outcome=run.outcome,
            last_failure=str(run.error) if run.error else None,
            under_way=None if run.outcome else "up_for_retry",
        )
