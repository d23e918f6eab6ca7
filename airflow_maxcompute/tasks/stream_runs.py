"""The latest run of a graph that reads a stream.

Reading a stream consumes it. So once such a run has written anything, it may hold the only copy of some
changes, and every later run of the graph finishes it before taking more.
"""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Collection
from dataclasses import dataclass, field

from airflow_maxcompute.errors import ProgrammingError
from airflow_maxcompute.tasks.definition import TaskDefinition
from airflow_maxcompute.tasks.graph import TaskGraph
from airflow_maxcompute.tasks.journal import Journal, Store, TaskJournal
from airflow_maxcompute.tasks.progress import ENDED, Phase, Progress
from airflow_maxcompute.tasks.run_requests import RunRequest

STREAM_RUN_SUFFIX = ".stream_run"


@dataclass
class StreamRun:
    """Each task's `Progress` says how far it has come. This says which tasks belong together."""

    id: str | None = None
    """None if the graph reads no stream, or has just one statement."""
    request: RunRequest | None = None
    """What it was started for, and so where its parameters come from."""
    taken_up_by: str | None = None
    """The scheduler's run that worked on it last."""
    is_resumed: bool = False
    """It was left unfinished once. From then on, no task that has finished runs again."""
    tasks: dict[str, str] = field(default_factory=dict)
    """A digest of each member's body, by which a renamed one is known."""
    waived: list[str] = field(default_factory=list)
    """The members that need not finish."""
    is_unfinished: bool = False
    """As of the end of the last run. This is all that the watcher reads."""
    sources: str | None = None
    """A digest of the names that the graph reads."""
    reads_stream: bool = False
    """Whether one of those names was a stream."""

    def worked_on_by(self, request: RunRequest) -> RunRequest:
        """Return whose work a run has done: an unfinished run's, or else its own."""
        is_displaced = self.request and self.taken_up_by == request.id != self.request.id
        return self.request if self.request and is_displaced else request


class StreamRunJournal(Journal[StreamRun]):
    """A graph's `StreamRun`, beside the graph as it is now."""

    def __init__(self, graph_store: Store, graph: TaskGraph) -> None:
        super().__init__(graph_store, graph.name + STREAM_RUN_SUFFIX, StreamRun)
        self._graph = graph

    def progress_of(self, name: str) -> Progress | None:
        progress = TaskJournal(self._store, name).record.progress
        return progress if progress and self.record.id and progress.stream_run == self.record.id else None

    @property
    def missing(self) -> list[str]:
        """The members that have left the graph's files. SQL drops a task only on purpose."""
        run, graph = self.record, self._graph
        absent = [name for name in run.tasks if name not in graph.tasks and name not in run.waived]
        return absent if graph.root.location.file else []

    def unfinished(self) -> list[str]:
        """Return the tasks that have yet to end, parents first, or none if nothing has been written."""
        run, graph = self.record, self._graph
        progress = {name: own for name in run.tasks if (own := self.progress_of(name))}
        if not any(own.may_have_written for own in progress.values()):
            return []
        skipped = {name for name, own in progress.items() if own.phase is Phase.SKIPPED}
        ended = {*run.waived, *(name for name, own in progress.items() if own.phase in ENDED)}
        left: list[str] = []
        for name, task in graph.tasks.items():
            if task.after.keys().isdisjoint(left) and graph.is_skipped_with(name, skipped):
                skipped.add(name)
            elif name in run.tasks and name not in ended:
                left.append(name)
        return [*left, *(name for name in self.missing if name not in ended)]

    def follow_renames(self) -> None:
        """A new task with the body of a missing one is that one, and goes on where it stopped."""
        run = self.record
        for old in self.missing:
            newcomers = (task for name, task in self._graph.tasks.items() if name not in run.tasks)
            if new := next((task.name for task in newcomers if _digest_of(task) == run.tasks[old]), None):
                with TaskJournal(self._store, new) as state:
                    state.progress = self.progress_of(old)
                run.tasks[new] = run.tasks.pop(old)

    def require_all_tasks(self) -> None:
        if missing := self.missing:
            raise ProgrammingError(
                f"task {', '.join(missing)} is missing from the graph, so no changes are taken from its "
                f"stream; restore it, or go on without it by ALTER TASK {self._graph.name} WAIVE"
            )

    def take_up(self, request: RunRequest) -> None:
        """Make the unfinished run the work of a later one."""
        run = self.record
        run.taken_up_by, run.is_resumed = request.id, True
        run.tasks |= self._members()

    def begin(self, request: RunRequest, sources: Collection[str], reads_stream: Callable[[], bool]) -> None:
        """Start the next run. The project is asked about the sources only when they have changed."""
        digest = _digest(" ".join(sorted(sources)))
        known = self.record.reads_stream if digest == self.record.sources else reads_stream()
        run = self.record = StreamRun(sources=digest, reads_stream=known)
        if known:
            # The same for tasks that start side by side, and new once a run that has ended is cleared.
            run.id = f"{request.id} {request.started.isoformat()}"
            run.request, run.taken_up_by, run.tasks = request, request.id, self._members()
            run.waived = [name for name in run.tasks if not request.includes(name)]

    def _members(self) -> dict[str, str]:
        return {name: _digest_of(task) for name, task in self._graph.tasks.items()}


def can_stop_halfway(graph: TaskGraph) -> bool:
    return len(graph.tasks) > 1 or len(graph.root.statements) > 1


def _digest_of(task: TaskDefinition) -> str:
    return _digest(task.body.text)


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:12]
