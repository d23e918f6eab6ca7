"""The in-memory scheduler on a fake clock, starting runs and retries when Airflow would."""

from __future__ import annotations

import heapq
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime

from airflow_maxcompute.backend import Backend
from airflow_maxcompute.tasks.admin.graph_run import DueTry, GraphRun, TaskRun
from airflow_maxcompute.tasks.admin.memory_scheduler import MemoryScheduler
from airflow_maxcompute.tasks.admin.protocol import Task
from airflow_maxcompute.tasks.model.graph import TaskGraph
from airflow_maxcompute.tasks.model.run_requests import RunRequest
from airflow_maxcompute.tasks.running.answers import Answer, StreamWatchers
from airflow_maxcompute.tasks.running.owed_runs import next_owed_run
from airflow_maxcompute.tasks.running.plan import Plan
from airflow_maxcompute.tasks.state.journal import Store
from airflow_maxcompute.tasks.state.roster import roster_journal
from airflow_maxcompute.tasks.state.status import Status
from airflow_maxcompute.tasks.versioning.graph_versions import follow_timing
from airflow_maxcompute.testing.dispatcher import Dispatcher
from airflow_maxcompute.testing.watcher import Watcher

_FOR_EVER = datetime.max.replace(tzinfo=UTC)


@dataclass
class Clock:
    now: datetime
    """In UTC, where adding a day adds 24 hours."""
    on_move: Callable[[], None] = lambda: None

    def __call__(self) -> datetime:
        return self.now

    def move_to(self, moment: datetime) -> None:
        if moment > self.now:
            self.now = moment.astimezone(UTC)
            self.on_move()


@dataclass
class _GraphQueue:
    """A graph's ticks and runs, which go one at a time."""

    graph: TaskGraph
    due: datetime | None = None
    last: datetime | None = None
    runs: list[GraphRun] = field(default_factory=list)
    was_paused: bool = False

    def unpause(self, now: datetime) -> None:
        if self.was_paused and self.graph.is_watched:  # A watcher drops the ticks of a pause.
            self.due = next(self.graph.timing.ticks_after(now), None)
        self.was_paused = False

    def pop_tick(self, now: datetime) -> datetime:
        assert self.due is not None
        tick = self.last = self.due
        timing = self.graph.timing
        self.due = (
            next(timing.ticks_after(now), None) if self.graph.is_watched else timing.after_run(tick, now)
        )
        return tick


class Timeline(MemoryScheduler):
    """Runs ticks and retries as the clock moves. Statements take no time, so only retries make a run last."""

    def __init__(self, backend: Backend, clock: Clock) -> None:
        super().__init__(backend, clock)
        self.runs: list[TaskRun] = []
        self.failures: list[TaskRun] = []
        """The failed runs that no EXECUTE TASK has raised. The caller that reports them empties the list."""
        self._move_to = clock.move_to
        self._watcher = Watcher(backend, self._state)
        self._queues: dict[str, _GraphQueue] = {}
        """By root. Deleted graphs are kept too, so that they go on where they were if they come back."""
        self._awaited: GraphRun | None = None
        self._dispatcher = Dispatcher(backend, self._notify)
        self._waiting: dict[tuple[str, datetime], TaskRun] = {}
        """By task and tick. As on Airflow, a task that has waited goes on in the run that it began."""

    @property
    def retrying(self) -> list[TaskRun]:
        runs = (run for queue in self._present_queues for each in queue.runs for run in each.tasks.values())
        return [run for run in runs if run.error and not run.outcome]

    def find(self, name: str) -> Task | None:
        task = super().find(name)
        return task and (
            task if task.graph.is_watched else replace(task, due=self._queues[task.graph.name].due)
        )

    def suspend(self, task: Task) -> None:
        super().suspend(task)
        self._note_change(task.graph)

    def resume(self, task: Task) -> None:
        super().resume(task)
        self._start_owed_run(task.graph)

    @contextmanager
    def waiving(self, task: Task) -> Iterator[Store]:
        yield self._state
        self._start_owed_run(task.graph)

    def execute(self, task: Task) -> None:
        """Run a task by hand, moving the clock on while it waits for an earlier run or for a retry."""
        run = self._awaited = self._enqueue(
            self._queues[task.graph.name], task.request_by_hand(self._clock())
        )
        try:
            for _ in self.play(_FOR_EVER):
                if self._awaited is None:
                    break
                run = self._awaited
        finally:
            self._awaited = None
        self._raise_unless_whole(run)

    def play(self, until: datetime) -> Iterator[None]:
        """Take every tick and try up to a moment, by time and then priority, and yield after each."""
        self._watcher.forget()
        agenda = self._agenda()
        watchers = StreamWatchers(queue.graph for queue in self._present_queues)
        while True:
            # The tries of one moment go before the look at what they have changed.
            look = self._dispatcher.next_look(self._clock())
            if agenda and agenda[0][0].time <= min(until, look or until):
                due_try, name, run = heapq.heappop(agenda)
                self._move_to(due_try.time)
                if run:
                    self._take(run, due_try)
                else:
                    self._tick(self._queues[name], watchers)
                if entry := self._next(self._queues[name]):
                    heapq.heappush(agenda, entry)
            elif look and look <= until:
                self._move_to(look)
                agenda = self._agenda() if self._dispatch() else agenda
            else:
                break
            yield
        self._move_to(until)

    def _agenda(self) -> list[tuple[DueTry, str, GraphRun | None]]:
        return sorted(entry for queue in self._present_queues if (entry := self._next(queue)))

    def _dispatch(self) -> bool:
        """Start the runs of waits that are over and of backfills, and tell whether there were any."""
        has_started = False
        for graph, request in self._dispatcher.look(self._snapshot()):
            queue = self._queues[graph.name]
            names = list(filter(request.includes, graph.main_tasks))
            if not queue.runs:
                self._enqueue(queue, request)
            elif (
                request.is_scheduled
                and (run := queue.runs[0]).request.tick == request.tick
                and run.waiting >= {*names}
            ):
                self._admit(run, names)
            else:
                continue  # The end of the graph's run brings another look.
            has_started = True
        return has_started

    def _run_backfills(self, roots: Collection[str]) -> None:
        self._dispatcher.watch(roots)

    def _note_change(self, graph: TaskGraph) -> None:
        if graph.timing.keeps_ledger:
            self._dispatcher.watch([graph.name])

    @property
    def _present_queues(self) -> list[_GraphQueue]:
        return [queue for name, queue in self._queues.items() if self._graphs.get(name) == queue.graph]

    def _forget(self, name: str) -> None:
        super()._forget(name)
        self._queues.pop(name, None)

    def _follow_version(self, graph: TaskGraph) -> None:
        super()._follow_version(graph)
        queue = self._queues.setdefault(graph.name, _GraphQueue(graph))
        queue.graph = graph
        for run in queue.runs:
            run.graph = graph
        if follow_timing(self._state, graph, queue.last, self._clock()):
            queue.due = roster_journal(self._state, graph.name).record.first_tick
        self._start_owed_run(graph)

    def _next(self, queue: _GraphQueue) -> tuple[DueTry, str, GraphRun | None] | None:
        """Return a queue's next try, with its run, or else its next tick."""
        now, root = self._clock(), queue.graph.name
        while ended := next((run for run in queue.runs if run.next_try(now) is None), None):
            self._close(queue, ended)
        # As under a paused DAG, a run that is under way waits too.
        is_paused = self._status(root) is not Status.ACTIVE
        # But a root that stops itself pauses its DAG only once the run has ended.
        may_go_on = (
            run for run in queue.runs if not is_paused or run is self._awaited or run.is_finalizing_failure
        )
        run = next(may_go_on, None)
        if is_paused:
            queue.was_paused = True
        else:
            queue.unpause(now)
        if run and run.admission is None:
            self._admit(run, run.tasks)
            return self._next(queue)
        if run and (due_try := run.next_try(now)):
            return due_try, root, run
        if is_paused or queue.due is None:
            return None
        return DueTry(max(queue.due, now), queue.graph.priority(root), root), root, None

    def _close(self, queue: _GraphQueue, run: GraphRun) -> None:
        queue.runs.remove(run)
        request = self._end(run).follow_up
        self._waiting |= {(name, run.request.tick): run.tasks[name] for name in run.waiting}
        if queue.graph.timing.keeps_ledger:
            self._dispatcher.note_end(queue.graph.name, run.request)
        # Queue an owed tick only if no other run is waiting. It is found again when the next run ends.
        is_wanted = request and not (request.is_scheduled and queue.runs)
        follow_up = self._enqueue(queue, request) if request and is_wanted else None
        if run is self._awaited:
            self._awaited = follow_up if request and not request.is_scheduled else None

    def _start_owed_run(self, graph: TaskGraph) -> None:
        queue = self._queues[graph.name]
        self._note_change(graph)
        if not queue.runs and (request := next_owed_run(self._state, graph, self._clock())):
            self._enqueue(queue, request)

    def _tick(self, queue: _GraphQueue, watchers: StreamWatchers) -> None:
        graph, tick = queue.graph, queue.pop_tick(self._clock())
        wanted = not graph.is_watched or self._watcher.wants_run(Plan(graph, graph.name, tick), self._clock())
        if wanted:
            run = self._enqueue(queue, RunRequest("", tick, self._clock(), is_scheduled=True))
            run.answer = wanted if isinstance(wanted, Answer) and watchers.is_alone(graph) else None

    def _enqueue(self, queue: _GraphQueue, request: RunRequest) -> GraphRun:
        run = self._new_run(queue.graph, request)
        queue.runs.append(run)
        for name, own in run.tasks.items():
            run.tasks[name] = self._waiting.pop((name, request.tick), own)
            self.runs += [own] if run.tasks[name] is own else []
        return run

    def _take(self, graph_run: GraphRun, due_try: DueTry) -> None:
        super()._take(graph_run, due_try)
        run = graph_run.tasks[due_try.task]
        self._note_change(graph_run.graph)
        if run.outcome != "skipped":
            self._watcher.forget()
        if run.outcome == "failed" and graph_run is not self._awaited:
            self.failures.append(run)
