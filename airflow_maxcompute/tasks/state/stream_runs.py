"""The record of a stream run: the latest run of a graph that reads a stream.

Reading a stream consumes it. So once such a run has written anything, it may hold the only copy of some
changes, and every later run of the graph finishes it before taking more.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta

from airflow_maxcompute.tasks.model.graph import TaskGraph
from airflow_maxcompute.tasks.model.run_requests import RunRequest
from airflow_maxcompute.tasks.model.signatures import Signature, recognise, renames, signatures
from airflow_maxcompute.tasks.model.stored import digest_of
from airflow_maxcompute.tasks.state.journal import Journal, Store, TaskJournal
from airflow_maxcompute.tasks.state.progress import ENDED, Phase, Progress

STREAM_RUN_SUFFIX = ".stream_run"

# How long to trust that a graph reads no stream. A view may be replaced by one that reads a stream.
_LOOKUP_LIFE = timedelta(hours=1)


@dataclass(frozen=True)
class Lookup:
    """The project's answer to whether any name that a graph reads is a stream, or a view of one."""

    digest: str
    found_stream: bool
    at: datetime
    run: str | None = None
    """A run for some tasks only has no root to ask for all, so its first task leaves the answer here."""


@dataclass
class StreamRun:
    """Which tasks belong to a stream run. Each task's own `Progress` says how far that task has come."""

    id: str | None = None
    """None if the graph reads no stream, or has just one statement."""
    request: RunRequest | None = None
    """The request that began the stream run, which gives its parameters."""
    taken_up_by: str | None = None
    """The id of the scheduler's run that worked on it last."""
    taken_up: datetime | None = None
    """When the run in `taken_up_by` started. None if that run began the stream run."""
    tasks: dict[str, Signature] = field(default_factory=dict)
    excused: list[str] = field(default_factory=list)
    """The members that need not finish: they were waived, or the run was for other tasks."""
    is_unfinished: bool = False
    """A run has ended without finishing it, and none has finished it since."""
    is_disowned: bool = False
    """The root was deleted. A new task of that name goes on with this run only if it has the same SQL."""
    awaited: list[str] = field(default_factory=list)
    """The roots of graphs that are gone, whose runs this graph must take over before it starts another."""
    lookup: Lookup | None = None

    @property
    def needs_run(self) -> bool:
        """Whether the graph needs a run even if WHEN is false."""
        return self.is_unfinished or bool(self.awaited)

    def worked_on_by(self, request: RunRequest) -> RunRequest:
        """Return the request whose work a run does: that of the unfinished run it took up, or its own."""
        is_displaced = self.request and self.taken_up_by == request.id != self.request.id
        return self.request if self.request and is_displaced else request

    def was_worked_on_by(self, request: RunRequest) -> bool:
        if self.request is None:
            return False
        # Only the first and the last run's ids are stored. The others are known by when they started.
        is_between = self.taken_up is not None and self.request.started <= request.started <= self.taken_up
        return request.id in (self.request.id, self.taken_up_by) or is_between


class StreamRunJournal(Journal[StreamRun]):
    """A graph's stored `StreamRun`, read together with the graph's current definition."""

    def __init__(self, graph_store: Store, graph: TaskGraph, tasks: Iterable[TaskJournal] = ()) -> None:
        """:param tasks: The states that the caller has just read, since each read is a round trip."""
        super().__init__(graph_store, graph.name + STREAM_RUN_SUFFIX, StreamRun)
        self._graph = graph
        self._tasks = {task.name: task for task in tasks}

    def progress_of(self, name: str) -> Progress | None:
        progress = self._task(name).record.progress
        return progress if progress and self.record.id and progress.stream_run == self.record.id else None

    @property
    def missing(self) -> list[str]:
        """The run's tasks that are missing from the files. A deliberate DROP TASK does not count."""
        graph = self._graph
        return [name for name in self.record.tasks if name not in graph.tasks and graph.root.location.file]

    def unfinished(self) -> list[str]:
        """Return the tasks that have yet to end, parents first, or none if nothing has been written."""
        run, graph = self.record, self._graph
        progress = {name: own for name in run.tasks if (own := self.progress_of(name))}
        if not any(own.may_have_written for own in progress.values()):
            return []
        skipped = {name for name, own in progress.items() if own.phase is Phase.SKIPPED}
        ended = {*run.excused, *(name for name, own in progress.items() if own.phase in ENDED)}
        left: list[str] = []
        for name, task in graph.main_tasks.items():
            if task.after.keys().isdisjoint(left) and graph.is_skipped_with(name, skipped):
                skipped.add(name)
            elif name in run.tasks and name not in ended:
                left.append(name)
        return [*left, *(name for name in self.missing if name not in ended)]

    def follow_renames(self) -> None:
        """Move each renamed task's progress to its new name, so that it goes on where it stopped."""
        run = self.record
        is_any_gone = any(name not in self._graph.tasks for name in run.tasks)
        for old, new in renames(run.tasks, signatures(self._graph)).items() if is_any_gone else ():
            with self._task(new) as state:
                state.progress = self.progress_of(old)
            run.tasks[new] = run.tasks.pop(old)
            run.excused += [new] if old in run.excused else []

    def claim(self) -> None:
        """Keep a deleted root's run if it is unfinished and this graph has its SQL, and else forget it."""
        run, present = self.record, signatures(self._graph)
        run.is_disowned = False
        is_ours = any(present[name].first_copy for name in recognise(run.tasks, present).values())
        if not (is_ours and self.unfinished()):
            self.begin(None)

    def inherit(self, old_store: Store, old_root: str) -> None:
        """Replace this graph's stream run, which must be finished, with that of a graph that is gone."""
        with Journal(old_store, old_root + STREAM_RUN_SUFFIX, StreamRun) as old:
            run = replace(old, is_disowned=False, awaited=self.record.awaited, lookup=None)
            old.id, old.tasks, old.excused, old.is_unfinished = None, {}, [], False
        if run.id:
            self.record = run
            for name in run.tasks:
                with self._task(name) as state:
                    state.progress = TaskJournal(old_store, name).record.progress
            self.follow_renames()
            self._excuse_other_tasks(old_root)
            run.is_unfinished = bool(self.unfinished())
        self.save()

    def _excuse_other_tasks(self, old_root: str) -> None:
        """Excuse the tasks that are neither in the inherited run nor descendants of those that are.

        They must not take changes or repeat their work while that run is being finished.
        """
        run, graph = self.record, self._graph
        if old_root not in graph.tasks and (part := self.progress_of(old_root)) and part.phase in ENDED:
            run.tasks.pop(old_root, None)
        joining = {*run.tasks, *(each for name in run.tasks for each in graph.descendants(name))}
        run.excused += [name for name in graph.main_tasks if name not in joining]

    def take_up(self, request: RunRequest) -> None:
        """Record that a later run is going on with the unfinished one."""
        run = self.record
        run.taken_up_by, run.taken_up, run.is_unfinished = request.id, request.started, True
        run.tasks |= signatures(self._graph)

    def reads_stream(self, sources: Collection[str], request: RunRequest, ask: Callable[[], bool]) -> bool:
        """Tell whether the graph reads a stream. Call `ask` only if the stored answer may be out of date."""
        known, digest, now = self.record.lookup, digest_of(" ".join(sorted(sources))), request.started
        if not (known and known.digest == digest and (known.found_stream or now - known.at < _LOOKUP_LIFE)):
            known = Lookup(digest, ask(), now)
        self.record.lookup = replace(known, run=request.id if request.only else None)
        return known.found_stream

    def begin(self, request: RunRequest | None) -> None:
        """Start the next stream run or, given None, note that the graph needs none."""
        run = self.record = StreamRun(awaited=self.record.awaited, lookup=self.record.lookup)
        if request:
            # The id is the same for all tasks of one run, and changes when a run that has ended is cleared.
            run.id = f"{request.id} {request.started.isoformat()}"
            run.request, run.taken_up_by, run.tasks = request, request.id, signatures(self._graph)
            run.excused = [name for name in run.tasks if not request.includes(name)]

    def _task(self, name: str) -> TaskJournal:
        return self._tasks.get(name) or TaskJournal(self.store, name)


def disown_stream_run(graph_store: Store, root: str) -> None:
    """Mark a deleted root's stream run as having no owner, but keep it.

    People mend a task by dropping it and creating it again, which must not lose what it has staged.
    """
    with Journal(graph_store, root + STREAM_RUN_SUFFIX, StreamRun) as run:
        run.is_disowned, run.awaited, run.lookup = run.id is not None, [], None


def can_stop_halfway(graph: TaskGraph) -> bool:
    return graph.has_children or len(graph.root.statements) > 1 or bool(graph.root.properties.assertions)
