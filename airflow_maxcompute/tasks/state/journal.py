"""Reads and writes records in a store, and among them what one run of a task leaves for the next."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any, Generic, Protocol, TypeVar

from airflow_maxcompute.tasks.model.stored import from_stored, to_stored
from airflow_maxcompute.tasks.state.progress import IN_FLIGHT, Phase, Progress

PROGRESS_KEY = "maxcompute.progress"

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
        self.store = store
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
            self.store.set(self._key, stored)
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

    def _key_in_flight(self) -> str | None:
        progress = self.record.progress
        is_open = progress and progress.phase in (*IN_FLIGHT, Phase.STEPPING)
        return progress.attempts[-1].key if progress and is_open else None
