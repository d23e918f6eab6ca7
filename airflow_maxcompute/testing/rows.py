"""Rows of Python values, put into a table by one INSERT."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from decimal import Decimal
from difflib import get_close_matches
from typing import Any, NamedTuple

from airflow_maxcompute.backend import Backend, Job, run_job
from airflow_maxcompute.errors import Error, ProgrammingError
from airflow_maxcompute.sql.column_types import ColumnType, parse_type
from airflow_maxcompute.sql.inserts import insert_head, value_lists
from airflow_maxcompute.sql.literals import literal
from airflow_maxcompute.sql.tokens import quote_dotted, quote_name, quote_string

GivenRow = Mapping[str, Any] | Sequence[Any]

# Whatever the session has set, a value that does not convert is an error, and never a NULL.
_STRICT = {
    "odps.sql.udf.strict.mode": "true",
    "odps.sql.hive.compatible": "false",
    "odps.sql.type.system.odps2": "true",
}


class _Column(NamedTuple):
    name: str
    type: ColumnType
    default: str
    is_partition: bool


def insert_rows(backend: Backend, table: str, rows: Iterable[GivenRow], flags: Mapping[str, str]) -> None:
    hints = {**flags, **_STRICT}
    try:
        columns = _columns(backend, table, hints)
        head = insert_head(table, [quote_name(column.name) for column in columns if column.is_partition])
        if values := ",\n".join(value_lists(rows, lambda row: _cells(columns, row))):
            run_job(backend, Job(f"{head}\n{values}", hints))
    except Error as error:
        raise type(error)(f"cannot insert into {table}: {error.detail}") from None


def _columns(backend: Backend, table: str, hints: Mapping[str, str]) -> list[_Column]:
    described = run_job(backend, Job(f"DESC EXTENDED {quote_dotted(table)}", hints))
    assert described is not None
    return [
        _Column(name, parse_type(type_name), default or "NULL", is_partition)
        for name, type_name, _, default, _, is_partition, _ in described.rows
    ]


def _cells(columns: Sequence[_Column], row: GivenRow) -> list[str]:
    given = _by_name(row, [column.name for column in columns])
    return [_cell(column, given) for column in columns]


def _by_name(row: GivenRow, names: Sequence[str]) -> dict[str, Any]:
    if isinstance(row, Mapping):
        given = {str(key).lower(): value for key, value in row.items()}
        for key in given.keys() - names:
            nearest = get_close_matches(key, names, n=1)
            fix = f"did you mean {nearest[0]}?" if nearest else f"there are {', '.join(names)}"
            raise ProgrammingError(f"there is no {key}; {fix}")
        return given
    if not isinstance(row, tuple | list):
        raise ProgrammingError(f"{row!r} is not a dict or a tuple; give a list of rows")
    if len(row) != len(names):
        raise ProgrammingError(f"give a value for each of ({', '.join(names)}), not {len(row)}")
    return dict(zip(names, row, strict=True))


def _cell(column: _Column, given: Mapping[str, Any]) -> str:
    if column.is_partition and given.get(column.name) is None:
        raise ProgrammingError(f"the partition column {column.name} needs a value")
    return _typed(given[column.name], column.type) if column.name in given else column.default


def _typed(value: Any, of: ColumnType) -> str:
    """Return SQL for one value of a type. A text may spell a number or a time."""
    match value, of.name:
        case list() | tuple(), "ARRAY":
            sql = f"ARRAY({', '.join(_typed(item, of.items[0]) for item in value)})"
        case Mapping(), "MAP":
            parts = (part for pair in value.items() for part in map(_typed, pair, of.items))
            sql = f"MAP({', '.join(parts)})"
        case Mapping() | list() | tuple(), "STRUCT":
            given = _by_name(value, of.field_names)
            parts = (f"{quote_string(name)}, {_typed(given.get(name), item)}" for name, item in of.fields)
            return f"NAMED_STRUCT({', '.join(parts)})"
        case str(), "JSON":
            return f"JSON_PARSE({literal(value)})"
        case Mapping() | list(), "JSON":
            return _typed(json.dumps(value), of)
        case str(), "DATETIME" | "TIMESTAMP" | "TIMESTAMP_NTZ":
            sql = literal(_time(value))
        case str(), "CHAR" | "VARCHAR" if len(value) > of.sizes[0]:
            raise ProgrammingError(f"{value!r} is too long for a {of}")
        case float() | Decimal(), name if name.endswith("INT") and value % 1:
            raise ProgrammingError(f"{value} is not a whole number, as a {of} must be")
        case _:
            sql = literal(value)
    return f"CAST({sql} AS {_spelled(of)})"


def _time(text: str) -> datetime | str:
    """Parse an ISO time, since CAST reads only one format.

    A text with a fraction is left as it is, since that may be finer than Python can hold.
    """
    try:
        return text if "." in text else datetime.fromisoformat(text)
    except ValueError:
        return text


def _spelled(of: ColumnType) -> str:
    """Return a type as SQL. Field names are quoted, since one may be a keyword."""
    fields = [f"{quote_name(name)}:{_spelled(item)}" for name, item in of.fields] if of.field_names else []
    items = fields or list(map(_spelled, of.items))
    return f"{of.name}<{','.join(items)}>" if items else str(of)
