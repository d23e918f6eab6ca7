"""Keeps a run's progress with its task, for the next run, and copies it to the run, for the history."""

from __future__ import annotations

from dataclasses import MISSING, dataclass, field, fields, replace
from datetime import datetime
from functools import cache
from typing import Any

from airflow_maxcompute.tasks.model.run_requests import RunRequest
from airflow_maxcompute.tasks.model.stored import to_stored
from airflow_maxcompute.tasks.state.journal import PROGRESS_KEY, Journal, Store, TaskJournal
from airflow_maxcompute.tasks.state.progress import IN_FLIGHT, Attempt, Phase, Progress

ORPHANS_SUFFIX = ".orphans"
_ORPHANS_KEPT = 20
_CROWDED_OUT = (
    "The outcome is UNKNOWN: so many runs have died since this one began that a statement of its own may "
    "have been forgotten."
)


@dataclass
class Orphans:
    """The latest runs that died with a statement in flight, as a later run settled them."""

    runs: list[Progress] = field(default_factory=list)
    dropped: datetime | None = None
    """When the latest statement was sent for which there is no room here any more."""

    def add(self, progress: Progress) -> None:
        others = [each for each in self.runs if each.run != progress.run]
        for oldest in others[:-_ORPHANS_KEPT]:
            self.dropped = max(filter(None, (self.dropped, oldest.attempts[-1].intended)))
        self.runs = [*others[-_ORPHANS_KEPT:], replace(progress, attempts=progress.attempts[-1:])]


def orphans_journal(task: TaskJournal) -> Journal[Orphans]:
    return Journal(task.store, task.name + ORPHANS_SUFFIX, Orphans)


def forget_task(graph_store: Store, name: str) -> None:
    """Reset a deleted task's state. Keep its orphans: a run may be retried under a new task of this name."""
    task = TaskJournal(graph_store, name)
    if (left := task.record.progress) and left.run and left.phase in IN_FLIGHT:
        with orphans_journal(task) as orphans:
            orphans.add(left)
    with task as state:
        state.forget()


class _HistoryJournal(Journal[Progress]):
    """A run's own copy of its progress. Every run leaves one, so fields with their defaults are left out."""

    def _encode(self) -> dict[str, Any]:
        stored = _without_defaults(Progress, to_stored(self.record))
        return stored | {
            "attempts": [_without_defaults(Attempt, each) for each in stored.get("attempts", ())]
        }


def _without_defaults(kind: type, stored: dict[str, Any]) -> dict[str, Any]:
    defaults = _defaults(kind)
    return {key: value for key, value in stored.items() if value != defaults.get(key, MISSING)}


@cache
def _defaults(kind: type) -> dict[str, object]:
    return {
        each.name: each.default if each.default_factory is MISSING else each.default_factory()
        for each in fields(kind)
    }


class RunJournal:
    """A run's progress, in the task's state and in the run's own store.

    Each write is a round trip, so a statement in flight is saved only with the task. It stays there until the
    run's own copy has its outcome, or a later run has put it among the orphans. So a retry always finds it.
    """

    def __init__(
        self, run_store: Store, request: RunRequest, task: TaskJournal, is_new: bool = False
    ) -> None:
        self._own = _HistoryJournal(run_store, PROGRESS_KEY, Progress, is_new)
        self._task = task
        self._replaced = shared = task.record.progress
        self._own.record.run = request.id
        if shared is None or shared.run != request.id:
            if not is_new:
                self._learn_how_it_was_settled(request.started)
        elif shared.revision >= self._own.record.revision:
            self._own.record = shared
        elif task.has_saved_open_attempt:
            # The last try died between its two writes.
            task.record.progress = self._own.record
            task.save()
        self.progress = self._own.record

    @property
    def predecessor(self) -> Progress | None:
        """The progress of another run, if that is what the task's state holds."""
        shared = self._task.record.progress
        return None if shared is self.progress else shared

    def take_over(self) -> None:
        """Make this run's progress the task's, from the next save on. The old must have nothing in flight."""
        self._replaced, self._task.record.progress = self._task.record.progress, self.progress

    def undo_take_over(self) -> None:
        """Undo `take_over` for a run that has nothing to store, and save the rest of the task's state."""
        self._task.record.progress = self._replaced
        self._task.save()

    def save(self) -> None:
        self.progress.revision += 1
        is_shared = self._task.record.progress is self.progress
        if is_shared and self.progress.phase in IN_FLIGHT:
            self._task.save()
        elif is_shared and self._task.has_saved_open_attempt:
            self._own.save()
            self._task.save()
        else:
            self._task.save()
            self._own.save()

    def copy_to_history(self) -> None:
        """Bring the run's own copy up to date. Call it when a try stops."""
        if self.progress.revision:
            self._own.save()

    def _learn_how_it_was_settled(self, started: datetime) -> None:
        """Take over what a later run found out about a statement that this one left in flight."""
        own, orphans = self._own.record, orphans_journal(self._task).record
        if later := next((each for each in orphans.runs if each.run == own.run), None):
            if later.revision > own.revision:
                last = later.attempts[-1]
                earlier = [each for each in own.attempts if each.settled and each.key != last.key]
                self._own.record = replace(later, attempts=[*earlier, last])
        elif orphans.dropped and orphans.dropped >= started and own.phase in (Phase.UNCHECKED, Phase.READY):
            own.attempts.append(Attempt("", started, 0, own.done, error=_CROWDED_OUT, unknown=True))
