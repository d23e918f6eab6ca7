"""One run of a graph, followed in memory as Airflow would follow a DAG run."""

from __future__ import annotations

import heapq
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Literal, NamedTuple

from airflow_maxcompute.errors import Error
from airflow_maxcompute.tasks.model.graph import TaskGraph
from airflow_maxcompute.tasks.model.run_requests import Admission, RunRequest
from airflow_maxcompute.tasks.running.answers import Answer

RunOutcome = Literal["success", "skipped", "failed", "upstream_failed"]


@dataclass
class TaskRun:
    """One task's part in one run of its graph."""

    task: str
    tick: datetime
    outcome: RunOutcome | None = None
    """None until its last try has ended."""
    tries: list[datetime] = field(default_factory=list)
    """When each try began."""
    error: Error | None = None
    """The error of the latest try."""


class DueTry(NamedTuple):
    """A try that waits only for its time. These sort in the order in which they are to start."""

    time: datetime
    priority: int
    task: str


class GraphRun:
    """One tick of a graph, or of some of its tasks: how each stands, and which may go next."""

    def __init__(self, graph: TaskGraph, request: RunRequest) -> None:
        self._graph = graph
        self.request = request
        self.answer: Answer | None = None
        """What the watcher's check gave, if that started the run."""
        self.tasks = {name: TaskRun(name, request.tick) for name in graph.tasks if request.includes(name)}
        self.admission: Admission | None = None
        """None until the run starts."""
        self.waiting: set[str] = set()
        """The tasks that wait. They count as skipped for now, and end in a later run of the same tick."""
        self._order: _Order | None = None
        self._assigned = graph

    @property
    def graph(self) -> TaskGraph:
        return self._graph

    @graph.setter
    def graph(self, edited: TaskGraph) -> None:
        self._graph, self._assigned, self._order = edited, edited, None

    @property
    def assigned_graph(self) -> TaskGraph:
        """The graph with the admission's priorities. The tries share it, and so all that it works out."""
        priorities = self.admission.priorities if self.admission else {}
        if priorities != self._assigned.assigned_priorities:
            self._assigned = replace(self._graph, assigned_priorities=priorities)
        return self._assigned

    @property
    def outcomes(self) -> dict[str, str | None]:
        """Each task's outcome. A task that has left the graph is `removed`, as on Airflow."""
        return {name: self.outcome_of(name) if name in self.graph.tasks else "removed" for name in self.tasks}

    @property
    def is_finalizing_failure(self) -> bool:
        """Whether the root has failed, so that only the finalizer can be left."""
        return self.outcome_of(self.graph.name) == "failed"

    def next_try(self, now: datetime) -> DueTry | None:
        """Return the try that is to start next, or None once the run has ended."""
        self._order = self._order or _Order(self)
        return min((self._due_try(self.tasks[name], now) for name in self._order.candidates()), default=None)

    def admit(self, admission: Admission, names: Collection[str]) -> None:
        self.admission = (self.admission or Admission()).updated(admission, names)
        self.waiting = self.waiting.difference(names).union(admission.waiting)
        self._order = None

    def hold(self, name: str) -> None:
        """Have a task wait, with all that follow it."""
        self.waiting |= self.tasks.keys() & {name, *self.graph.descendants(name)}
        self._order = None

    def parents_succeeded(self, name: str) -> bool:
        return all(self.outcome_of(parent) == "success" for parent in self.graph.tasks[name].after)

    def raise_for_failure(self) -> None:
        for run in self.tasks.values():
            if run.error:
                raise type(run.error)(f"task {run.task} failed: {run.error}")

    def _due_try(self, run: TaskRun, now: datetime) -> DueTry:
        due = run.tries[-1] + self.graph.retry_delay(run.task) if run.tries else now
        return DueTry(max(due, now), self.graph.priority(run.task), run.task)

    def outcome_of(self, name: str) -> RunOutcome | None:
        if name in self.waiting:
            return "skipped"
        return self.tasks[name].outcome if name in self.tasks else "success"


class _Order:
    """The tasks of a run whose parents have ended. Each end is followed once, so a try costs no search."""

    def __init__(self, run: GraphRun) -> None:
        self._run, self._graph = run, run.graph
        self._parents_left = {name: len(task.after) for name, task in run.graph.main_tasks.items()}
        self._tasks_left = len(self._parents_left)
        self._untried: list[tuple[int, str]] = []
        """A heap, by priority."""
        self._tried: set[str] = set()
        ended = [name for name in self._parents_left if run.outcome_of(name)]
        self._free(self._graph.name)
        self._follow(ended)

    def candidates(self) -> list[str]:
        """Return the tasks that wait for a retry, and the most urgent of the others."""
        run = self._run
        while True:
            while self._untried and (run.tasks[name := self._untried[0][1]].tries or run.outcome_of(name)):
                self._tried.add(heapq.heappop(self._untried)[1])
            if not (ended := [name for name in self._tried if run.outcome_of(name)]):
                return [*self._tried, *(name for _, name in self._untried[:1])]
            self._tried.difference_update(ended)
            self._follow(name for name in ended if name != self._graph.finalizer)

    def _follow(self, names: Iterable[str]) -> None:
        run, graph, ended = self._run, self._graph, list(names)
        for name in ended:
            for child in graph.children(name):
                self._parents_left[child] -= 1
                if run.outcome_of(child):
                    continue
                if run.outcome_of(name) in ("failed", "upstream_failed"):
                    run.tasks[child].outcome = "upstream_failed"
                    ended.append(child)
                elif self._parents_left[child]:
                    continue
                elif self._is_skipped(child):
                    run.tasks[child].outcome = "skipped"
                    ended.append(child)
                else:
                    self._free(child)
        self._tasks_left -= len(ended)
        if ended and not self._tasks_left and graph.finalizer:
            self._free(graph.finalizer)

    def _is_skipped(self, name: str) -> bool:
        skipped = {each for each in self._graph.tasks[name].after if self._run.outcome_of(each) == "skipped"}
        return self._graph.is_skipped_with(name, skipped)

    def _free(self, name: str) -> None:
        if self._run.outcome_of(name):
            return
        if self._run.tasks[name].tries:
            self._tried.add(name)
        else:
            heapq.heappush(self._untried, (self._graph.priority(name), name))
