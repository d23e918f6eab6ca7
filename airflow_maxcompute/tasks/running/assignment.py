"""Decides what a task does in a run: the run's own tick, the rest of an unfinished run, or nothing."""

from __future__ import annotations

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from airflow_maxcompute.backend import Backend
from airflow_maxcompute.errors import ProgrammingError
from airflow_maxcompute.tasks.model.graph import TaskGraph
from airflow_maxcompute.tasks.model.run_requests import RunRequest
from airflow_maxcompute.tasks.running.missing_writers import require_writers
from airflow_maxcompute.tasks.running.moved_statements import refuse_moved_statements
from airflow_maxcompute.tasks.running.stream_readers import reads_stream
from airflow_maxcompute.tasks.state.journal import Store, TaskJournal
from airflow_maxcompute.tasks.state.ledger import TickState, ledger_journal
from airflow_maxcompute.tasks.state.progress import Phase, Progress
from airflow_maxcompute.tasks.state.roster import roster_journal
from airflow_maxcompute.tasks.state.stream_runs import StreamRunJournal, can_stop_halfway

log = logging.getLogger(__name__)


class Work(NamedTuple):
    request: RunRequest
    """The request that gives the parameters: the run's own, or that of an unfinished run."""
    stream_run: str | None = None


class Ending(NamedTuple):
    """How a try ended, if it did not fail."""

    kind: Literal["ran", "already_done", "skipped", "postponed", "too_old", "waiting"]
    reason: str = ""

    @property
    def lets_children_run(self) -> bool:
        return self.kind in ("ran", "already_done")


@dataclass(frozen=True, kw_only=True)
class Assigner:
    """Decides a task's work. Call `assign` once no earlier run has a job in flight; it is safe to repeat."""

    graph: TaskGraph
    name: str
    request: RunRequest
    progress: Progress
    graph_store: Store
    backend: Backend
    hints: Mapping[str, str]
    tasks: Sequence[TaskJournal]
    """The state of this task and, if it is the root, of all the others."""

    def assign(self) -> Work | Ending:
        journal = StreamRunJournal(self.graph_store, self.graph, self.tasks)
        if self.name == self.graph.finalizer:
            # It takes the parameters of the work that it follows, but has no part in an unfinished run.
            return Work(journal.record.worked_on_by(self.request))
        follows_failure = any(task.record.progress and task.record.progress.failure for task in self.tasks)
        if follows_failure and not journal.record.id:
            # Ask the project again: a task may have failed for want of a stream that has since been made.
            journal.record.lookup = None
        try:
            if journal.record.is_disowned:
                journal.claim()
            journal.follow_renames()
            assigned = self._for_root(journal) if self.name == self.graph.name else self._for_child(journal)
        finally:
            journal.save()
        properties = self.graph.tasks[self.name].properties
        if self.graph.root.flow and isinstance(assigned, Work) and not properties.is_inert:
            require_writers(self.graph_store, self.graph, self.name)
        return assigned

    def _for_root(self, journal: StreamRunJournal) -> Work | Ending:
        run, progress = journal.record, self.progress
        has_begun_it = run.taken_up_by == self.request.id and progress.stream_run == run.id
        if has_begun_it and not progress.is_cleared:
            return self._part_in(journal)
        self._require_all_tasks(journal)
        if journal.unfinished():
            self._take_up(journal)
            return self._part_in(journal)
        return self._ending_from_ledger() or self._begin(journal, self.request)

    def _for_child(self, journal: StreamRunJournal) -> Work | Ending:
        is_taken_up = journal.record.taken_up_by == self.request.id
        # With one parent, the scheduler has already seen to it that the parent has ended.
        is_in_order = is_taken_up and len(self.graph.tasks[self.name].after) == 1
        unfinished = [] if is_in_order else journal.unfinished()
        if unfinished and not is_taken_up:
            self._take_up(journal)
        if ahead := [
            name for name in unfinished if name in self.graph.tasks and self.graph.precedes(name, self.name)
        ]:
            return Ending("skipped", f"task {ahead[0]} has yet to finish its part")
        if is_taken_up or unfinished:
            return self._part_in(journal)
        return self._ending_from_ledger() or self._without_root(journal)

    def _without_root(self, journal: StreamRunJournal) -> Work | Ending:
        """Assign a child whose run began no stream run, or whose stream run is no longer the latest."""
        if self.request.only:
            return self._begin(journal, self.request)
        if not journal.record.id:
            return Work(self.request)
        if self.progress.finished:
            return self._begin(journal, replace(self.request, only=(self.name,)))
        return Ending(
            "skipped", "a later run has done this task's work; clear the root too, to run it all again"
        )

    def _part_in(self, journal: StreamRunJournal) -> Work | Ending:
        run = journal.record
        if run.taken_up and self.name in run.excused:
            return Ending("already_done", "it has no part left in the unfinished run")
        earlier = journal.progress_of(self.name) if run.is_unfinished else None
        if (
            earlier
            and earlier.phase is Phase.FINISHED
            and (earlier.run != self.request.id or self.progress.is_cleared)
        ):
            return Ending("already_done", "it has done its part in the unfinished run")
        if (request := run.worked_on_by(self.request)) is not self.request:
            log.info("Going on with the unfinished run %s", request.id)
        return Work(request, run.id)

    def _ending_from_ledger(self) -> Ending | None:
        """Return an ending if a scheduled tick is not to run: it is settled in the ledger, or too old."""
        timing, request = self.graph.timing, self.request
        if not (request.is_scheduled and timing.keeps_ledger) or self.progress.has_sent:
            return None
        state = ledger_journal(self.graph_store, self.name).record.state_of(request.tick)
        if state is TickState.WAIVED or (state is TickState.SUCCEEDED and timing.owes_ticks):
            return Ending("already_done", f"this tick has the state {state}")
        if state is TickState.FAILED and request.is_follow_up and not self.progress.failure:
            return Ending("skipped", "another run has failed on this tick since it was owed")
        if (
            timing.owes_ticks
            and not request.is_follow_up
            and timing.is_too_old(request.tick, request.started)
        ):
            return Ending("too_old", "this tick is over 7 days old; clear this run to run it anyway")
        return None

    def _require_all_tasks(self, journal: StreamRunJournal) -> None:
        if not self.graph.root.location.file:
            return
        departed = roster_journal(self.graph_store, self.graph.name).record.departed(self.graph)
        missing = sorted({*departed, *journal.missing})
        if missing and (journal.record.id or self._reads_stream(journal)):
            raise ProgrammingError(
                f"task {', '.join(missing)} is missing from the graph, so no changes are taken from its "
                f"stream; restore it, or go on without it by ALTER TASK {self.graph.name} WAIVE"
            )

    def _take_up(self, journal: StreamRunJournal) -> None:
        refuse_moved_statements(self.graph, journal)
        journal.take_up(self.request)

    def _begin(self, journal: StreamRunJournal, request: RunRequest) -> Work | Ending:
        if awaited := journal.record.awaited:
            return Ending(
                "postponed", f"the last run of {awaited[0]}, whose tasks these were, has yet to end"
            )
        journal.begin(request if can_stop_halfway(self.graph) and self._reads_stream(journal) else None)
        return Work(self.request, journal.record.id)

    def _reads_stream(self, journal: StreamRunJournal) -> bool:
        return reads_stream(self.graph, self.request, journal, self.backend, self.hints)
