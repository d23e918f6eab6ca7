"""Decides what a task does in a run: the run's own tick, the rest of an unfinished run, or nothing."""

from __future__ import annotations

import logging
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from airflow_maxcompute.backend import Backend
from airflow_maxcompute.errors import Error
from airflow_maxcompute.sql.lineage import tables_read
from airflow_maxcompute.sql.split import split
from airflow_maxcompute.tasks.graph import TaskGraph
from airflow_maxcompute.tasks.journal import Store
from airflow_maxcompute.tasks.ledger import TickState, ledger_journal
from airflow_maxcompute.tasks.plan import Plan
from airflow_maxcompute.tasks.progress import Phase, Progress
from airflow_maxcompute.tasks.run_requests import RunRequest
from airflow_maxcompute.tasks.stream_runs import StreamRun, StreamRunJournal, can_stop_halfway
from airflow_maxcompute.tasks.streams import streams_among, streams_asked_about

log = logging.getLogger(__name__)


class Work(NamedTuple):
    request: RunRequest
    """Where the parameters come from."""
    stream_run: str | None = None


class Ending(NamedTuple):
    """How a try ended, if it did not fail."""

    kind: Literal["ran", "already_done", "skipped", "too_old"]
    reason: str = ""

    @property
    def lets_children_run(self) -> bool:
        return self.kind in ("ran", "already_done")


@dataclass(frozen=True)
class Assigner:
    """Call `assign` once nothing that an earlier run sent is in flight. A repeat gives the same answer."""

    graph: TaskGraph
    name: str
    request: RunRequest
    progress: Progress
    graph_store: Store
    backend: Backend
    hints: Mapping[str, str]
    doubts_sources: bool = False
    """The last run failed, perhaps for want of a stream that has since been made."""

    def assign(self) -> Work | Ending:
        journal = StreamRunJournal(self.graph_store, self.graph)
        try:
            return self._for_root(journal) if self.name == self.graph.name else self._for_child(journal)
        finally:
            journal.save()

    def _for_root(self, journal: StreamRunJournal) -> Work | Ending:
        run, progress = journal.record, self.progress
        journal.follow_renames()
        journal.require_all_tasks()
        is_joined = run.taken_up_by == self.request.id and progress.stream_run == run.id
        if is_joined and not progress.is_cleared:
            return self._part_in(journal)
        if journal.unfinished():
            journal.take_up(self.request)
            return self._part_in(journal)
        return self._excuse_by_ledger() or self._begin(journal, self.request)

    def _for_child(self, journal: StreamRunJournal) -> Work | Ending:
        run, request = journal.record, self.request
        is_joined = run.taken_up_by == request.id
        # With one parent, the scheduler has already seen to it that the parent has ended.
        is_in_order = is_joined and len(self.graph.tasks[self.name].after) == 1
        unfinished = [] if is_in_order else journal.unfinished()
        if unfinished and not is_joined:
            journal.take_up(request)
        if ahead := [name for name in self.graph.ancestors(self.name) if name in unfinished]:
            return Ending("skipped", f"task {ahead[0]} has yet to finish its part")
        if is_joined or unfinished:
            return self._part_in(journal)
        if excuse := self._excuse_by_ledger():
            return excuse
        if request.only:
            return self._begin(journal, request)
        if not run.id:
            return Work(request)
        if self.progress.finished:
            return self._begin(journal, replace(request, only=(self.name,)))
        return Ending(
            "skipped", "a later run has done this task's work; clear the root too, to run it all again"
        )

    def _part_in(self, journal: StreamRunJournal) -> Work | Ending:
        run = journal.record
        if run.is_resumed and run.request:
            earlier = journal.progress_of(self.name)
            if self.name in run.waived:
                return Ending("already_done", "its part in the unfinished run was waived")
            is_own = earlier is not None and earlier.run == self.request.id and not self.progress.is_cleared
            if earlier and earlier.phase is Phase.FINISHED and not is_own:
                return Ending("already_done", "it has done its part in the unfinished run")
            log.info("Going on with the unfinished run %s", run.request.id)
        return Work(run.worked_on_by(self.request), run.id)

    def _excuse_by_ledger(self) -> Ending | None:
        timing, request = self.graph.timing, self.request
        if not (request.is_scheduled and timing.keeps_ledger) or self.progress.attempts:
            return None
        state = ledger_journal(self.graph_store, self.name).record.state_of(request.tick)
        if state is TickState.WAIVED or (state is TickState.SUCCEEDED and timing.owes_ticks):
            return Ending("already_done", f"this tick has the state {state}")
        is_too_old = timing.last_alike(request.tick, request.started) < timing.oldest_owed(request.started)
        if timing.owes_ticks and is_too_old:
            return Ending("too_old", "this tick is over 7 days old; clear this run to run it anyway")
        return None

    def _begin(self, journal: StreamRunJournal, request: RunRequest) -> Work:
        if not can_stop_halfway(self.graph):
            journal.record = StreamRun()
            return Work(self.request)
        if self.doubts_sources and not journal.record.reads_stream:
            journal.record.sources = None
        asked = {stream for task in self.graph.tasks.values() for stream in streams_asked_about(task)}
        sources = asked or self._sources()
        hints = {**self.hints, **self.graph.root.hints}
        journal.begin(request, sources, lambda: bool(asked or streams_among(self.backend, sources, hints)))
        return Work(self.request, journal.record.id)

    def _sources(self) -> set[str]:
        names = set()
        for name in self.graph.tasks:
            # A task whose SQL cannot be filled in fails when its turn comes.
            with suppress(Error):
                for step in Plan(self.graph, name, self.request.tick, self.request.overrides).steps():
                    names.update(tables_read(split(step.job.sql)))
        return names
