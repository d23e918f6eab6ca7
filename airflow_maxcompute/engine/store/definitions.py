"""The catalog's entries, which live in memory: asking DuckDB for one costs as much as a small query.

A home also has them in its table `objects`, where each transaction writes its changes as it commits.
"""

from __future__ import annotations

import json
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field, fields
from datetime import datetime
from typing import Any

from airflow_maxcompute.backend import Row

Key = tuple[str, str, str]
"""A project, a schema and a name."""
Execute = Callable[[str, Sequence[Any]], list[Row]]

_BY_NAME = "project = ? AND schema = ? AND name = ?"


@dataclass(slots=True)
class Definition:
    """An object as JSON, as a dataclass, or as both."""

    kind: str
    text: str = ""
    decoded: Any = None
    layout: object = field(default_factory=object)
    """Is handed on for as long as only writes and reads of the object change it."""


def encode(definition: object) -> str:
    return json.dumps(definition, default=_plain)


def _plain(part: Any) -> object:
    if isinstance(part, datetime):
        return part.isoformat()
    return {each.name: getattr(part, each.name) for each in fields(part)}


class Definitions:
    """The catalog as one transaction sees it."""

    def __init__(self, latest: dict[Key, Definition], execute: Execute) -> None:
        self._latest = latest
        self._execute = execute
        self.superseded: dict[Key, Definition | None] = {}
        """What the snapshot holds in place of the entries that were committed after it."""
        self.uncertain: set[Key] = set()
        """The entries whose commit the snapshot may or may not hold. Only DuckDB knows."""
        self.changed: dict[Key, Definition | None] = {}

    def get(self, key: Key) -> Definition | None:
        return self.changed[key] if key in self.changed else self._committed(key)

    def all(self) -> dict[Key, Definition]:
        uncertain = {key: self._committed(key) for key in [*self.uncertain]}
        entries = self._latest.copy() | self.superseded | uncertain | self.changed
        return {key: definition for key, definition in entries.items() if definition}

    def _committed(self, key: Key) -> Definition | None:
        if key in self.uncertain:
            rows = self._execute(f"SELECT kind, definition FROM objects WHERE {_BY_NAME}", key)
            self.superseded[key] = Definition(*rows[0]) if rows else None
            self.uncertain.remove(key)
        # A commit fills `superseded` first, so reading in the other order needs no lock.
        latest = self._latest.get(key)
        return self.superseded.get(key, latest)

    def write(self) -> tuple[str, Sequence[Any]] | None:
        """Write the changes to `objects`. Return a query that finds one of them, if any is not a removal."""
        probe = None
        for key, definition in self.changed.items():
            if definition is None:
                self._execute(f"DELETE FROM objects WHERE {_BY_NAME}", key)
                continue
            values = [definition.kind, definition.text or encode(definition.decoded), *key]
            if self._committed(key):
                self._execute(f"UPDATE objects SET kind = ?, definition = ? WHERE {_BY_NAME}", values)
            else:
                columns = "kind, definition, project, schema, name"
                self._execute(f"INSERT INTO objects ({columns}) VALUES (?, ?, ?, ?, ?)", values)
            probe = f"FROM objects WHERE kind = ? AND definition = ? AND {_BY_NAME}", values
        return probe


class CommittedDefinitions:
    """The latest entries, and the snapshots that are open on them.

    :param stored: The rows of a home's `objects`, or None for a database in memory.
    """

    def __init__(self, stored: Iterable[Row] | None) -> None:
        self.is_stored = stored is not None
        self._latest: dict[Key, Definition] = {row[:3]: Definition(*row[3:]) for row in stored or ()}
        self._lock = threading.Lock()
        self._snapshots: set[Definitions] = set()
        self._unsettled: set[Key] = set()
        """The entries that are being committed, or whose last commit failed and may yet be on disk."""
        # A commit to disk can take seconds, so a snapshot overlaps it and asks DuckDB what it holds. In
        # memory there is nothing to ask, and the two take turns.
        self._turn: AbstractContextManager[object] = nullcontext() if self.is_stored else threading.Lock()

    @contextmanager
    def snapshot(self, begin: Callable[[], object], execute: Execute) -> Iterator[Definitions]:
        """Call `begin`, and yield the definitions that go with the rows of the snapshot that it takes."""
        definitions = Definitions(self._latest, execute)
        try:
            with self._turn:
                with self._lock:
                    self._snapshots.add(definitions)
                begin()
                with self._lock:
                    definitions.uncertain = {*self._unsettled, *definitions.superseded}
            yield definitions
        finally:
            with self._lock:
                self._snapshots.remove(definitions)

    def commit(self, definitions: Definitions, commit: Callable[[], object]) -> None:
        """Call `commit`, and publish its changes. Commits that overlap never change the same entry."""
        changed = definitions.changed
        if not changed:
            commit()
            return
        with self._turn:
            if self.is_stored:
                with self._lock:
                    self._unsettled.update(changed)
            commit()
            with self._lock:
                for key, definition in changed.items():
                    self._publish(key, definition)

    def _publish(self, key: Key, definition: Definition | None) -> None:
        for snapshot in self._snapshots:
            snapshot.superseded.setdefault(key, self._latest.get(key))
        if definition:
            self._latest[key] = definition
        else:
            self._latest.pop(key, None)
        self._unsettled.discard(key)
