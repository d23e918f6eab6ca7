"""Reads and writes records in a store. A run's progress is kept with its task, and copied to the run."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import MISSING, dataclass, field, fields, replace
from datetime import UTC, datetime
from functools import cache
from typing import Any, Generic, Protocol, TypeVar

from airflow_maxcompute.tasks.model.run_requests import RunRequest
from airflow_maxcompute.tasks.model.stored import from_stored, to_stored
from airflow_maxcompute.tasks.state.progress import IN_FLIGHT, Attempt, Phase, Progress

PROGRESS_KEY = "maxcompute.progress"

_ORPHANS_SUFFIX = ".orphans"
_ORPHANS_KEPT = 20
_CROWDED_OUT = (
    "The outcome is UNKNOWN: so many runs have died since this one began that a statement of its own may "
    "have been forgotten."
)
_AFTER_ANY_CHECK = datetime(9000, 1, 1, tzinfo=UTC)

T = TypeVar("T")


class Store(Protocol):
    """The part of Airflow's task and asset state stores that a journal uses."""

    def get(self, key: str) -> Any: ...

    def set(self, key: str, value: Any) -> None: ...


class MemoryStore(dict[str, Any]):
    def set(self, key: str, value: Any) -> None:
        self[key] = value


class ReadOnlyStore(ABC):
    """A store that decodes its records itself, and may put a stand-in in place of a damaged one."""

    @abstractmethod
    def record(self, key: str, kind: type[T]) -> T:
        """Return a record that is the caller's own."""

    def get(self, key: str) -> Any:
        raise TypeError(f"read the record {key} through a journal")

    def set(self, key: str, value: Any) -> None:
        raise TypeError(f"the record {key} was read only to be shown, and cannot be saved")


class Journal(Generic[T]):
    """One record in a store. Change `record` and `save()` it, or change it in a `with` block."""

    def __init__(self, store: Store, key: str, kind: type[T], is_new: bool = False) -> None:
        self._store = store
        self._key = key
        self._saved = None
        if isinstance(store, ReadOnlyStore):
            self.record = store.record(key, kind)
            return
        stored = None if is_new else store.get(key)
        self.record = kind() if stored is None else from_stored(kind, stored)
        self._saved = self._encode()

    def __enter__(self) -> T:
        return self.record

    def __exit__(self, *exception: object) -> None:
        self.save()

    def save(self) -> None:
        """Write the record if it has changed; each write is a round trip."""
        stored = self._encode()
        if stored != self._saved:
            self._store.set(self._key, stored)
            self._saved = stored

    def _encode(self) -> dict[str, Any]:
        return to_stored(self.record)


@dataclass
class TaskState:
    """What one run of a task leaves for the next."""

    last_run: str | None = None
    """The id of the run that submitted a statement last."""
    progress: Progress | None = None
    """The progress of the latest run that stored any."""
    instances: int = 0
    compute_seconds: float = 0
    checks: int = 0
    """How many times its runs have asked WHEN."""
    last_ended: datetime | None = None
    """When its last instance ended, by the project's clock."""
    last_idle: datetime | None = None
    """The tick of the last run that found WHEN false."""

    @staticmethod
    def from_format_1(stored: dict[str, Any]) -> dict[str, Any]:
        """Convert format 1, which holds only the attempt in flight, to a `Progress` that has no run id."""
        left = stored.get("in_flight")
        return stored | {"progress": left and {"attempts": [left["attempt"] | {"job": left["job"]}]}}

    def forget(self) -> None:
        """Reset the state of a deleted task.

        A later task of this name keeps only a running instance to wait for, and the place in a stream run.
        """
        left = self.progress or Progress()
        running = left.attempts[-1:] if left.phase is Phase.RUNNING else []
        kept = replace(left, failure=None) if left.stream_run else Progress()
        self.progress = replace(kept, attempts=running) if running or left.stream_run else None
        self.last_run, self.instances, self.compute_seconds, self.checks = None, 0, 0, 0


class TaskJournal(Journal[TaskState]):
    """A task's stored state. Saving it adds an instance that has just ended to the task's totals."""

    def __init__(self, graph_store: Store, name: str) -> None:
        super().__init__(graph_store, name, TaskState)
        self.name = name
        self._in_flight = self._key_in_flight()

    def save(self) -> None:
        state = self.record
        if state.progress:
            for attempt in state.progress.attempts[-1:]:
                if attempt.key == self._in_flight and attempt.outcome:
                    state.instances += 1
                    state.compute_seconds += attempt.compute_seconds or 0
                    state.last_ended = attempt.ended or _AFTER_ANY_CHECK
        if key := self._key_in_flight():
            state.last_run = (state.progress and state.progress.run) or state.last_run
        self._in_flight = key
        super().save()

    @property
    def has_saved_open_attempt(self) -> bool:
        return self._in_flight is not None

    def orphans(self) -> Journal[Orphans]:
        return Journal(self._store, self.name + _ORPHANS_SUFFIX, Orphans)

    def _key_in_flight(self) -> str | None:
        progress = self.record.progress
        is_open = progress and progress.phase in (*IN_FLIGHT, Attempt, Phase.STEPPING)
        return progress.attempts[-1].key if progress and is_open else None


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
    """A run's progress. The task's state has it for the next run, and its own store for the history.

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
        own, orphans = self._own.record, self._task.orphans().record
        if later := next((each for each in orphans.runs if each.run == own.run), None):
            if later.revision > own.revision:
                last = later.attempts[-1]
                earlier = [each for each in own.attempts if each.settled and each.key != last.key]
                self._own.record = replace(later, attempts=[*earlier, last])
        elif orphans.dropped and orphans.dropped >= started and own.phase in (Phase.UNCHECKED, Phase.READY):
            own.attempts.append(Attempt("", started, 0, own.done, error=_CROWDED_OUT, unknown=True))
