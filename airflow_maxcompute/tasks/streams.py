"""Which names are streams, and how far behind its table a stream is."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property
from typing import Any

from airflow_maxcompute.backend import Backend, Job, Result, run_job
from airflow_maxcompute.errors import (
    DatabaseError,
    InternalError,
    NotSupportedError,
    OperationalError,
    ProgrammingError,
)
from airflow_maxcompute.sql.flags import SCHEMA, USES_SCHEMAS
from airflow_maxcompute.sql.lineage import derived_objects, tables_read
from airflow_maxcompute.sql.split import split
from airflow_maxcompute.sql.tokens import Kind, quote_dotted, quote_string, string_value
from airflow_maxcompute.tasks.definition import TaskDefinition

USUAL_RETENTION = timedelta(hours=24)
NEARLY_EXPIRED = 0.75

_RETENTION = r"""{}\.data\.retain\.hours['"]\s*=\s*['"](\d+)"""
_PRINTED_FIELD = re.compile(r"""^[|"\t ]*(\w+(?: \w+)*)(?:"? *:|\t|  )[\t "]*([^|"\n]*)""", re.MULTILINE)


@dataclass(frozen=True)
class Backlog:
    table: str
    offset: int
    latest: int
    age: timedelta | None
    """Of the oldest change that nothing has consumed."""
    retention: timedelta

    @property
    def warning(self) -> str | None:
        if self.age is None or self.age < self.retention * NEARLY_EXPIRED:
            return None
        if self.age >= self.retention:
            return "Past retention: real MaxCompute may have lost changes. The emulator keeps them."
        return "Nearing retention: consume it soon, or real MaxCompute may lose changes."


def sources_of(task: TaskDefinition) -> set[str]:
    """Return the names that a task reads or asks `stream_has_data` about. Some may be streams."""
    return {name for name in (*tables_read(task.statements), *streams_asked_about(task)) if "${" not in name}


def streams_asked_about(task: TaskDefinition) -> list[str]:
    tokens = split(task.condition.text)[0].tokens if task.condition else []
    return [
        string_value(argument.text).lower()
        for call, argument in zip(tokens, tokens[2:], strict=False)
        if call.key == "STREAM_HAS_DATA" and argument.kind is Kind.STRING
    ]


def describe_stream(
    backend: Backend, name: str, hints: dict[str, str] | None = None
) -> dict[str, str] | None:
    """Return DESC STREAM's fields, named in lower case without spaces, or None for no such stream."""
    try:
        result = run_job(backend, Job(f"DESC STREAM {quote_dotted(name)}", hints or {}))
    except ProgrammingError:
        return None
    return {_field_name(label): str(value).strip() for label, value in _fields(result)} if result else None


def read_backlog(backend: Backend, name: str) -> Backlog | None:
    fields = describe_stream(backend, name)
    if fields is None:
        return None
    try:
        table = f"{fields['reftableproject']}.{fields['reftablename']}"
        offset, latest = int(fields["offsetversion"]), int(fields["reftableversion"])
    except (KeyError, ValueError):
        raise DatabaseError(
            f"DESC STREAM {name} gives no versions; its table may have been dropped"
        ) from None
    age = None
    if latest > offset:
        oldest = f"get_latest_timestamp({quote_string(table)}, {latest - offset})"
        age = timedelta(seconds=_value(backend, f"SELECT datediff(current_timestamp(), {oldest}, 'ss')"))
    kind = "cdc" if fields.get("readmode") == "cdc" else "acid"
    hours = re.search(_RETENTION.format(kind), _value(backend, f"SHOW CREATE TABLE {quote_dotted(table)}"))
    return Backlog(table, offset, latest, age, timedelta(hours=int(hours[1])) if hours else USUAL_RETENTION)


def _fields(result: Result) -> list[tuple[str, object]]:
    # MaxCompute prints text where the emulator gives a row, and the manual does not show its layout.
    if len(result.columns) == 1:
        return _PRINTED_FIELD.findall(result.rows[0][0])
    return [(column.name, value) for column, value in zip(result.columns, result.rows[0], strict=True)]


def _field_name(label: str) -> str:
    return label.lower().replace(" ", "").replace("_", "").replace("reference", "ref")


def _value(backend: Backend, sql: str) -> Any:
    result = run_job(backend, Job(sql))
    if not (result and result.rows) or result.rows[0][0] is None:
        raise DatabaseError(f"{sql} gives no value")
    return result.rows[0][0]


def stream_names(backend: Backend) -> set[str]:
    """Return every word of SHOW STREAMS, which MaxCompute prints as text. The streams are among them."""
    return _words(run_job(backend, Job("SHOW STREAMS")))


def streams_among(backend: Backend, names: Collection[str], hints: Mapping[str, str]) -> list[str]:
    """Return the names that are streams, or views that read one. Raises if the project gives no answer."""
    finder = StreamFinder(backend, hints)
    return [name for name in names if finder.streams_behind(name)]


def naming_hints(hints: Mapping[str, str]) -> dict[str, str]:
    """Return the flags that decide what a name means. Others, such as script mode, may fail a DESC."""
    return {flag: hints[flag] for flag in (USES_SCHEMAS, SCHEMA) if flag in hints}


class StreamFinder:
    """Resolves names to streams, and remembers the answers.

    All bare names together cost one listing of the streams and, if some are none, one of the views.
    A qualified name costs one job if it is a stream, and else two.
    """

    def __init__(self, backend: Backend, hints: Mapping[str, str]) -> None:
        self._backend = backend
        self._hints = naming_hints(hints)
        self._found: dict[str, list[str]] = {}

    def streams_behind(self, name: str) -> list[str]:
        """Return the stream of this name, or the streams that the view of this name reads."""
        return self._resolve(name.lower(), ())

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
        if "." not in name and self._streams is not None:
            return name in self._streams
        return isinstance(self._ask(f"DESC STREAM {quote_dotted(name)}"), Result)

    def _view_sources(self, name: str) -> list[str]:
        if "." not in name and (self._lacks_streams or (self._views is not None and name not in self._views)):
            return []
        answer = self._ask(f"SHOW CREATE TABLE {quote_dotted(name)}")
        if not isinstance(answer, Result):
            return []
        definition = split("\n".join(text for text, *_ in answer.rows))
        sources = next(iter(derived_objects(definition).values()), [])
        return [_beside(name, source) for source in sources]

    @cached_property
    def _stream_listing(self) -> Result | DatabaseError | None:
        return self._ask("SHOW STREAMS")

    @property
    def _lacks_streams(self) -> bool:
        return isinstance(self._stream_listing, ProgrammingError | NotSupportedError)

    @cached_property
    def _streams(self) -> set[str] | None:
        return set() if self._lacks_streams else _listed(self._stream_listing)

    @cached_property
    def _views(self) -> set[str] | None:
        return _listed(self._ask("SHOW VIEWS"))

    def _ask(self, sql: str) -> Result | DatabaseError | None:
        """Return a refusal, which is an answer too. Raise a failure that another try may not meet."""
        try:
            return run_job(self._backend, Job(sql, self._hints))
        except (OperationalError, InternalError):
            raise
        except DatabaseError as refusal:
            return refusal


def _beside(name: str, other: str) -> str:
    """Complete `other` with the project and schema of `name`, as a name in a view's text is."""
    parts = other.split(".")
    return ".".join([*name.split(".")[: -len(parts)], *parts])


def _listed(answer: Result | DatabaseError | None) -> set[str] | None:
    return None if isinstance(answer, DatabaseError) else _words(answer)


def _words(result: Result | None) -> set[str]:
    return {
        word for (text, *_) in (result.rows if result else []) for word in re.findall(r"\w+", text.lower())
    }
