"""The in-memory scheduler on a fake clock, starting runs and retries when Airflow would."""

from __future__ import annotations

import heapq
from collections.abc import Callable, Iterator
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
class _Lane:
    """A graph's ticks and runs, which go one at a time."""

    graph: TaskGraph
    due: datetime | None = None
    last: datetime | None = None
    runs: list[GraphRun] = field(default_factory=list)
    was_paused: bool = False

    def unpause(self, now: datetime) -> None:
        if self.was_paused and self.graph.is_watched:  # A watcher sleeps through a pause.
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
    """A statement takes no time on the clock, so only a wait for a retry makes a run last."""

    def __init__(self, backend: Backend, clock: Clock) -> None:
        super().__init__(backend, clock)
        self.runs: list[TaskRun] = []
        self.failures: list[TaskRun] = []
        """The failed runs that no EXECUTE TASK has raised. Whoever reports one takes it away."""
        self._move_to = clock.move_to
        self._watcher = Watcher(backend, self._state)
        self._lanes: dict[str, _Lane] = {}
        """Also those of deleted graphs, which go on where they were if they come back."""
        self._awaited: GraphRun | None = None

    @property
    def retrying(self) -> list[TaskRun]:
        runs = (run for lane in self._present_lanes for each in lane.runs for run in each.tasks.values())
        return [run for run in runs if run.error and not run.outcome]

    def find(self, name: str) -> Task | None:
        task = super().find(name)
        return task and (
            task if task.graph.is_watched else replace(task, due=self._lanes[task.graph.name].due)
        )

    def resume(self, task: Task) -> None:
        super().resume(task)
        self._start_owed_run(task.graph)

    @contextmanager
    def waiving(self, task: Task) -> Iterator[Store]:
        yield self._state
        self._start_owed_run(task.graph)

    def execute(self, task: Task) -> None:
        """The clock moves on for as long as the run waits, for an earlier run or for a retry."""
        run = self._awaited = self._enqueue(self._lanes[task.graph.name], task.request_by_hand(self._clock()))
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
        agenda = [entry for lane in self._present_lanes if (entry := self._next(lane))]
        heapq.heapify(agenda)
        watchers = StreamWatchers(lane.graph for lane in self._present_lanes)
        while agenda and agenda[0][0].time <= until:
            due_try, name, run = heapq.heappop(agenda)
            self._move_to(due_try.time)
            if run:
                self._take(run, due_try)
            else:
                self._tick(self._lanes[name], watchers)
            if entry := self._next(self._lanes[name]):
                heapq.heappush(agenda, entry)
            yield
        self._move_to(until)

    @property
    def _present_lanes(self) -> list[_Lane]:
        return [lane for name, lane in self._lanes.items() if self._graphs.get(name) == lane.graph]

    def _forget(self, name: str) -> None:
        super()._forget(name)
        self._lanes.pop(name, None)

    def _follow_version(self, graph: TaskGraph) -> None:
        super()._follow_version(graph)
        lane = self._lanes.setdefault(graph.name, _Lane(graph))
        lane.graph = graph
        for run in lane.runs:
            run.graph = graph
        if follow_timing(self._state, graph, lane.last, self._clock()):
            lane.due = roster_journal(self._state, graph.name).record.first_tick
        self._start_owed_run(graph)

    def _next(self, lane: _Lane) -> tuple[DueTry, str, GraphRun | None] | None:
        """Return a lane's next try, with its run, or else its next tick."""
        now, root = self._clock(), lane.graph.name
        while ended := next((run for run in lane.runs if run.next_try(now) is None), None):
            self._close(lane, ended)
        # As under a paused DAG, a run that is under way waits too.
        is_paused = self._status(root) is not Status.ACTIVE
        run = next((run for run in lane.runs if run is self._awaited or not is_paused), None)
        if is_paused:
            lane.was_paused = True
        else:
            lane.unpause(now)
        if run and (due_try := run.next_try(now)):
            return due_try, root, run
        if is_paused or lane.due is None:
            return None
        return DueTry(max(lane.due, now), lane.graph.priority(root), root), root, None

    def _close(self, lane: _Lane, run: GraphRun) -> None:
        lane.runs.remove(run)
        request = self._end(run).follow_up
        # An owed tick is found again when the next run ends.
        is_wanted = request and not (request.is_scheduled and lane.runs)
        follow_up = self._enqueue(lane, request) if request and is_wanted else None
        if run is self._awaited:
            self._awaited = follow_up if request and not request.is_scheduled else None

    def _start_owed_run(self, graph: TaskGraph) -> None:
        lane = self._lanes[graph.name]
        if not lane.runs and (request := next_owed_run(self._state, graph, self._clock())):
            self._enqueue(lane, request)

    def _tick(self, lane: _Lane, watchers: StreamWatchers) -> None:
        graph, tick = lane.graph, lane.pop_tick(self._clock())
        wanted = not graph.is_watched or self._watcher.wants_run(Plan(graph, graph.name, tick), self._clock())
        if wanted:
            run = self._enqueue(lane, RunRequest("", tick, self._clock(), is_scheduled=True))
            run.answer = wanted if isinstance(wanted, Answer) and watchers.is_alone(graph) else None

    def _enqueue(self, lane: _Lane, request: RunRequest) -> GraphRun:
        run = self._new_run(lane.graph, request)
        lane.runs.append(run)
        self.runs += run.tasks.values()
        return run

    def _take(self, graph_run: GraphRun, due_try: DueTry) -> None:
        super()._take(graph_run, due_try)
        run = graph_run.tasks[due_try.task]
        if run.outcome != "skipped":
            self._watcher.forget()
        if run.outcome == "failed" and graph_run is not self._awaited:
            self.failures.append(run)
