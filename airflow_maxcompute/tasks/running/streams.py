"""Which names are streams, and how far behind its table a stream is."""

from __future__ import annotations

import re
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from enum import IntEnum
from itertools import compress
from typing import Any, NamedTuple

from airflow_maxcompute.backend import Backend, Job, NotAllowedError, Result
from airflow_maxcompute.errors import (
    DatabaseError,
    Error,
    InterfaceError,
    InternalError,
    NotSupportedError,
    OperationalError,
    ProgrammingError,
)
from airflow_maxcompute.sql.analysis.lineage import derived_objects, tables_read
from airflow_maxcompute.sql.flags import SCHEMA, USES_SCHEMAS, is_on
from airflow_maxcompute.sql.split import split
from airflow_maxcompute.sql.tokens import Kind, quote_dotted, quote_string, string_value
from airflow_maxcompute.tasks.model.definition import TaskDefinition

USUAL_RETENTION = timedelta(hours=24)
NEARLY_EXPIRED = 0.75
JOB_TIMEOUT = timedelta(minutes=5)

_DESCRIPTIONS = {"STREAMS": "DESC STREAM", "VIEWS": "SHOW CREATE TABLE"}
_RETENTION = r"""{}\.data\.retain\.hours['"]\s*=\s*['"](\d+)"""
_ASYNC_CDC = re.compile(r"""acid\.cdc\.build\.async['"]\s*=\s*['"]true""", re.IGNORECASE)


class Stage(IntEnum):
    """Where a stream's oldest unread change stands in its table's retention."""

    SAFE = 0
    NEAR = 1
    PAST = 2


@dataclass(frozen=True)
class Backlog:
    table: str
    offset: int
    latest: int
    age: timedelta | None
    """The age of the oldest change that nothing has consumed. None if the stream is empty."""
    retention: timedelta
    empty_until: int = 0
    """The newest version at which the stream was found empty, though its table was past the offset."""

    @property
    def unread_versions(self) -> int:
        return 0 if self.age is None else self.latest - max(self.offset, self.empty_until)

    @property
    def stage(self) -> Stage:
        if self.age is None or self.age < self.retention * NEARLY_EXPIRED:
            return Stage.SAFE
        return Stage.PAST if self.age > self.retention else Stage.NEAR

    @property
    def until_next_stage(self) -> timedelta | None:
        """The time until the stage changes, or None if time alone will not change it."""
        if self.age is None or self.stage is Stage.PAST:
            return None
        if self.stage is Stage.SAFE:
            return self.retention * NEARLY_EXPIRED - self.age
        return self.retention + timedelta(seconds=1) - self.age

    @property
    def warning(self) -> str | None:
        return {
            Stage.NEAR: "Nearing retention: consume it soon, or real MaxCompute may lose changes.",
            Stage.PAST: "Past retention: real MaxCompute may have lost changes. The emulator keeps them.",
        }.get(self.stage)


class Earlier(NamedTuple):
    """What an earlier look found, which holds for as long as the stream stays at that offset."""

    offset: int | None = None
    empty_until: int = 0
    age: timedelta | None = None
    """The age that its oldest unread change has by now."""


def sources_of(task: TaskDefinition) -> set[str]:
    """Return the names that a task reads or asks `stream_has_data` about. Some may be streams."""
    return {name for name in names_read(task) if "${" not in name}


def may_read_stream(task: TaskDefinition) -> bool:
    return bool(names_read(task))


def names_read(task: TaskDefinition) -> list[str]:
    return [*tables_read(task.statements), *streams_asked_about(task)]


def streams_asked_about(task: TaskDefinition) -> list[str]:
    tokens = split(task.condition.text)[0].tokens if task.condition else []
    return [
        string_value(argument.text).lower()
        for call, argument in zip(tokens, tokens[2:], strict=False)
        if call.key == "STREAM_HAS_DATA" and argument.kind is Kind.STRING
    ]


def describe_stream(
    backend: Backend, name: str, hints: Mapping[str, str] | None = None
) -> dict[str, str] | None:
    """Return DESC STREAM's fields, named in lower case, or None for no such stream."""
    try:
        result = _run(backend, Job(f"DESC STREAM {quote_dotted(name)}", hints or {}))
    except ProgrammingError:
        return None
    return stream_fields(result) if result else None


def stream_fields(description: Result) -> dict[str, str]:
    """A field that the project did not print is left out."""
    cells = (pair for row in description.rows for pair in zip(description.columns, row, strict=True))
    return {column.name.lower(): str(cell) for column, cell in cells if cell is not None}


def read_backlog(
    backend: Backend,
    name: str,
    hints: Mapping[str, str] | None = None,
    earlier: Earlier | None = None,
) -> Backlog | None:
    """Return a stream's backlog, or None if there is no such stream.

    A version past the offset need not give the stream a row: it may be a compaction, a statement that wrote
    nothing or, in append mode, a DELETE. Nothing consumes such versions, so those that an `earlier` look
    found empty do not count towards the age of a later change.
    """
    hints = naming_hints(hints or {})
    fields = describe_stream(backend, name, hints)
    if fields is None:
        return None
    try:
        shown = f"{fields['reftableproject']}.{fields['reftablename']}"
        offset, latest = int(fields["offsetversion"]), int(fields["reftableversion"])
    except (KeyError, ValueError):
        raise DatabaseError(
            f"DESC STREAM {name} gives no versions; its table may have been dropped"
        ) from None
    if not (earlier and earlier.offset == offset and earlier.empty_until <= latest):
        earlier = Earlier()
    table, age, empty_until = _table_of(backend, name, fields, hints), None, earlier.empty_until
    if versions := max(latest - max(offset, empty_until), 0):
        try:
            age = _age_of_unread(backend, name, table, versions, hints)
        except DatabaseError:
            # MaxCompute may forget the time of a version along with its data.
            if (age := earlier.age) is None:
                raise
    kind = "cdc" if fields.get("readmode") == "cdc" else "acid"
    definition = _value(backend, Job(f"SHOW CREATE TABLE {quote_dotted(table)}", hints))
    # Asynchronous CDC shows a version's changes only later.
    if versions and age is None and not (kind == "cdc" and _ASYNC_CDC.search(definition)):
        empty_until = latest
    hours = re.search(_RETENTION.format(kind), definition)
    retention = timedelta(hours=int(hours[1])) if hours else USUAL_RETENTION
    return Backlog(shown, offset, latest, age, retention, empty_until)


def _age_of_unread(
    backend: Backend, stream: str, table: str, versions: int, hints: Mapping[str, str]
) -> timedelta | None:
    """Return the age of the first of the table's last `versions`, or None if the stream is empty."""
    # With its type stated, an answer needs no download session.
    if not _value(backend, Job(f"SELECT CAST(stream_has_data({quote_string(stream)}) AS BOOLEAN)", hints)):
        return None
    oldest = f"get_latest_timestamp({quote_string(table)}, {versions})"
    query = Job(f"SELECT CAST(datediff(current_timestamp(), {oldest}, 'ss') AS BIGINT)", hints)
    return timedelta(seconds=_value(backend, query))


def _table_of(backend: Backend, stream: str, fields: Mapping[str, str], hints: Mapping[str, str]) -> str:
    """Return the name of a stream's table.

    DESC STREAM names no schema, so the table is looked for in each. Its id tells it from other tables of the
    same name.
    """
    project, table = fields["reftableproject"], fields["reftablename"]
    is_beside = fields.get("project") == project
    if not (is_on(hints, USES_SCHEMAS) or stream.count(".") == 2):
        return qualify_like(stream, table) if is_beside else f"{project}.{table}"
    likeliest = qualify_like(stream, table) if is_beside else f"{project}.default.{table}"
    with suppress(ProgrammingError, NotAllowedError):
        schemas = _words(_run(backend, Job(f"SHOW SCHEMAS IN {quote_dotted(project)}", hints)))
        found = _existing(backend, [f"{project}.{schema}.{table}" for schema in sorted(schemas)], hints)
        for name in found:
            if len(found) == 1 or _has_id(backend, name, fields.get("reftableid", ""), hints):
                return name
    return likeliest


def _existing(backend: Backend, tables: Sequence[str], hints: Mapping[str, str]) -> Sequence[str]:
    if len(tables) < 2:
        return tables
    calls = ", ".join(f"table_exists({quote_string(name)})" for name in tables)
    result = _run(backend, Job(f"SELECT {calls}", hints))
    return [*compress(tables, result.rows[0])] if result else []


def _has_id(backend: Backend, table: str, table_id: str, hints: Mapping[str, str]) -> bool:
    try:
        history = _run(backend, Job(f"SHOW HISTORY FOR TABLE {quote_dotted(table)}", hints))
    except (ProgrammingError, NotSupportedError, NotAllowedError):
        return False
    return bool(table_id and history and any(table_id in str(cell) for row in history.rows for cell in row))


def _value(backend: Backend, job: Job) -> Any:
    result = _run(backend, job)
    if not (result and result.rows) or result.rows[0][0] is None:
        raise DatabaseError(f"{job.sql} gives no value")
    return result.rows[0][0]


def _run(backend: Backend, job: Job) -> Result | None:
    """Run a job, but stop it at a timeout, so that one that hangs does not hold up the other streams."""
    instance_id, deadline = backend.submit(job), time.monotonic() + JOB_TIMEOUT.total_seconds()
    while not (instance := backend.poll(instance_id, wait=5)).terminated:
        if time.monotonic() > deadline:
            backend.stop(instance_id)
            raise OperationalError(f"{job.sql} did not end within {JOB_TIMEOUT}")
    if instance.error:
        raise instance.error
    return backend.result(instance_id)


def stream_names(backend: Backend, hints: Mapping[str, str] | None = None) -> set[str]:
    """Return every word of SHOW STREAMS, whose layout is not documented. The streams are among them."""
    return _words(_run(backend, Job("SHOW STREAMS", hints or {})))


def naming_hints(hints: Mapping[str, str]) -> dict[str, str]:
    """Return the flags that decide what a name means. Others, such as script mode, may fail a DESC."""
    return {flag: hints[flag] for flag in (USES_SCHEMAS, SCHEMA) if flag in hints}


def full_name(name: str, project: str, hints: Mapping[str, str]) -> str:
    """Return an object's name with its project and any schema, so that all its spellings are equal."""
    schema = [hints.get(SCHEMA, "default")] if is_on(hints, USES_SCHEMAS) else []
    return qualify_like(".".join([project, *schema, ""]), name).lower()


class StreamFinder:
    """Resolves names to streams, from any thread, and remembers the answers.

    All unqualified names together cost one SHOW STREAMS and, if some are not streams, one SHOW VIEWS.
    A qualified name costs one job if it is a stream, and else two.
    """

    def __init__(self, backend: Backend, hints: Mapping[str, str]) -> None:
        self._backend = backend
        self._hints = naming_hints(hints)
        self._found: dict[str, list[str]] = {}
        self._answers: dict[str, Result | Error | None] = {}
        self._listings: dict[str, set[str] | None] = {}
        self._listing_lock = threading.Lock()

    def streams_behind(self, name: str) -> list[str]:
        """Return the stream of this name, or the streams that the view of this name reads."""
        return self._resolve(name.lower(), ())

    def names_behind(self, name: str) -> list[str]:
        """Return this name and, if it is a view's, all that the view reads in the end."""
        reached = [name.lower()]
        for each in reached:
            reached += [source for source in self._view_sources(each) if source not in reached]
        return reached

    def took_own_job(self, name: str) -> bool:
        """Tell whether resolving a name took a job of its own, beyond the shared listings."""
        return any(f"{verb} {quote_dotted(name)}" in self._answers for verb in _DESCRIPTIONS.values())

    def _resolve(self, name: str, open_views: tuple[str, ...]) -> list[str]:
        if name in open_views:
            return []
        if name not in self._found:
            if self._is_stream(name):
                self._found[name] = [name]
            else:
                behind = (self._resolve(source, (*open_views, name)) for source in self._view_sources(name))
                self._found[name] = sorted(set().union(*behind))
        return self._found[name]

    def _is_stream(self, name: str) -> bool:
        if "." not in name and (streams := self._listing("STREAMS")) is not None:
            return name in streams
        return self._describe("STREAMS", name) is not None

    def _view_sources(self, name: str) -> list[str]:
        if "." not in name and (views := self._listing("VIEWS")) is not None and name not in views:
            return []
        result = self._describe("VIEWS", name)
        definition = split("\n".join(text for text, *_ in result.rows)) if result else []
        return [qualify_like(name, source) for source in next(iter(derived_objects(definition).values()), [])]

    def _listing(self, kind: str) -> set[str] | None:
        """Return None if the project refuses to list these."""
        with self._listing_lock:
            if kind not in self._listings:
                # A project that does not know the statement has no streams, and so no views of one.
                if isinstance(self._ask("SHOW STREAMS"), ProgrammingError | NotSupportedError):
                    return set()
                answer = self._ask(f"SHOW {kind}")
                self._listings[kind] = None if isinstance(answer, Error) else _words(answer)
            return self._listings[kind]

    def _describe(self, kind: str, name: str) -> Result | None:
        answer = self._ask(f"{_DESCRIPTIONS[kind]} {quote_dotted(name)}")
        return None if isinstance(answer, Error) else answer

    def _ask(self, sql: str) -> Result | Error | None:
        """Run SQL once, and return its result or the project's refusal. Raise a failure such as an outage."""
        if sql not in self._answers:
            try:
                self._answers[sql] = _run(self._backend, Job(sql, self._hints))
            except Error as error:
                self._answers[sql] = error
        if isinstance(answer := self._answers[sql], InterfaceError | InternalError | OperationalError):
            raise answer
        return answer


class StreamFinders:
    """A finder for each set of hints that gives names another meaning."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._finders: dict[tuple[tuple[str, str], ...], StreamFinder] = {}

    def __getitem__(self, hints: Mapping[str, str]) -> StreamFinder:
        key = tuple(naming_hints(hints).items())
        if key not in self._finders:
            self._finders[key] = StreamFinder(self._backend, hints)
        return self._finders[key]


def qualify_like(name: str, other: str) -> str:
    """Qualify `other` with the project and schema of `name`, as a name in a view's text is qualified."""
    parts = other.split(".")
    return ".".join([*name.split(".")[: -len(parts)], *parts])


def _words(result: Result | None) -> set[str]:
    return {
        word for (text, *_) in (result.rows if result else []) for word in re.findall(r"\w+", text.lower())
    }
