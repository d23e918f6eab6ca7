"""One run of a graph, followed in memory as Airflow would follow a DAG run."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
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
        self.graph = graph
        self.request = request
        self.answer: Answer | None = None
        """What the watcher's check gave, if that started the run."""
        self.tasks = {name: TaskRun(name, request.tick) for name in graph.tasks if request.includes(name)}
        self.admission: Admission | None = None
        """None until the run starts."""
        self.waiting: set[str] = set()
        """The tasks that wait. They count as skipped for now, and end in a later run of the same tick."""

    @property
    def outcomes(self) -> dict[str, str | None]:
        """Each task's outcome. A task that has left the graph is `removed`, as on Airflow."""
        return {name: self._outcome(name) if name in self.graph.tasks else "removed" for name in self.tasks}

    @property
    def is_finalizing_failure(self) -> bool:
        """Whether the root has failed, so that only the finalizer can be left."""
        return self._outcome(self.graph.name) == "failed"

    def next_try(self, now: datetime) -> DueTry | None:
        """Return the try that is to start next, or None once the run has ended."""
        return min(self._due_tries(now), default=None)

    def admit(self, admission: Admission, names: Collection[str]) -> None:
        self.admission = (self.admission or Admission()).updated(admission, names)
        self.waiting = self.waiting.difference(names).union(admission.waiting)

    def hold(self, name: str) -> None:
        """Have a task wait, with all that follow it."""
        self.waiting |= self.tasks.keys() & {name, *self.graph.descendants(name)}

    def parents_succeeded(self, name: str) -> bool:
        return all(self._outcome(parent) == "success" for parent in self.graph.tasks[name].after)

    def raise_for_failure(self) -> None:
        for run in self.tasks.values():
            if run.error:
                raise type(run.error)(f"task {run.task} failed: {run.error}")

    def _due_tries(self, now: datetime) -> Iterator[DueTry]:
        for name in self.graph.tasks:
            if (run := self.tasks.get(name)) is None or self._outcome(name):
                continue
            parents = {parent: self._outcome(parent) for parent in self.graph.tasks[name].after}
            skipped = [parent for parent, outcome in parents.items() if outcome == "skipped"]
            if name == self.graph.finalizer:
                if all(map(self._outcome, self.graph.main_tasks)):
                    yield self._due_try(run, now)
            elif {*parents.values()} & {"failed", "upstream_failed"}:
                run.outcome = "upstream_failed"
            elif None in parents.values():
                continue
            elif self.graph.is_skipped_with(name, skipped):
                run.outcome = "skipped"
            else:
                yield self._due_try(run, now)

    def _due_try(self, run: TaskRun, now: datetime) -> DueTry:
        due = run.tries[-1] + self.graph.retry_delay(run.task) if run.tries else now
        return DueTry(max(due, now), self.graph.priority(run.task), run.task)

    def _outcome(self, name: str) -> RunOutcome | None:
        if name in self.waiting:
            return "skipped"
        return self.tasks[name].outcome if name in self.tasks else "success"
