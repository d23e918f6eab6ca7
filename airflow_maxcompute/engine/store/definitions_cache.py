"""The catalog's committed rows, kept in memory: asking DuckDB for one costs as much as a small query."""

from __future__ import annotations

import threading
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field

Definition = tuple[str, str]
"""An object's kind, and its fields as JSON."""


@dataclass
class Definitions:
    """What is known of the catalog in one transaction."""

    committed: dict[Hashable, Definition]
    """Shared with, and filled by, every transaction whose snapshot has the same catalog."""
    changed: dict[Hashable, Definition | None] = field(default_factory=dict)


class DefinitionsCache:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._latest: dict[Hashable, Definition] = {}
        self._committing = 0

    def around(self, take_snapshot: Callable[[], object]) -> Definitions:
        """Take a snapshot, and return the cached definitions valid in it: none, if a commit overlapped it."""
        before = self._latest
        take_snapshot()
        with self._lock:
            return Definitions(before if before is self._latest and not self._committing else {})

    @contextmanager
    def committing(self, changed: Mapping[Hashable, Definition | None]) -> Iterator[None]:
        """Wrap a commit, and update the cache after it. Overlapping commits never change the same object."""
        if not changed:
            yield
            return
        with self._lock:
            self._committing += 1
        stored = {}
        try:
            yield
            stored = {name: definition for name, definition in changed.items() if definition}
        finally:
            with self._lock:
                latest = self._latest.copy()
                for name in changed:
                    latest.pop(name, None)
                self._latest = latest | stored
                self._committing -= 1
