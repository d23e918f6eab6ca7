"""A result's first rows as the CSV that MaxCompute gives without the tunnel."""

from __future__ import annotations

import io
import json
import re
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime, timedelta
from typing import Any

import pyarrow as pa

from airflow_maxcompute.backend import ROW_LIMIT, Row
from airflow_maxcompute.engine.arrow_rows import ArrowRows
from airflow_maxcompute.sql.column_types import ColumnType
from airflow_maxcompute.tunnel import Field
from airflow_maxcompute.wire.arrow_times import exact_texts
from airflow_maxcompute.wire.result_csv import BACKSLASH_N, NULL

MAX_CHARACTERS = 10 * 2**20

_UNQUOTED = {"BOOLEAN", "TINYINT", "SMALLINT", "INT", "BIGINT", "FLOAT", "DOUBLE", "DATETIME"}
_ESCAPED_BYTE = re.compile(rb"[^ -<>-~]")


def write_csv(columns: Sequence[Field], rows: Sequence[Row], chosen: Sequence[int] = ()) -> tuple[str, bool]:
    """Return the text, and whether it holds every row. `chosen` says where the columns are in a wider row."""
    text = io.StringIO()
    text.write(",".join(_quoted(column.name) for column in columns) + "\r\n")
    types, written = [column.type for column in columns], 0
    for row in _with_nanoseconds(rows[:ROW_LIMIT]):
        if text.tell() > MAX_CHARACTERS:
            break
        cells = [row[index] for index in chosen] if chosen else row
        text.write(",".join(map(_cell, cells, types)) + "\r\n")
        written += 1
    return text.getvalue(), written == len(rows)


def _with_nanoseconds(rows: Sequence[Row]) -> Iterator[Row]:
    """Give each TIMESTAMP as its text, since a Python datetime would drop three digits."""
    if not isinstance(rows, ArrowRows):
        yield from rows
        return
    for batch in rows.batches():
        columns = [exact_texts(column) for column in batch.columns]
        yield from ArrowRows(pa.table(columns, names=batch.schema.names))


def _cell(cell: Any, of: ColumnType) -> str:
    if cell is None:
        return NULL
    text = _text(cell, of)
    if of.name in _UNQUOTED:
        return text
    return BACKSLASH_N if (quoted := _quoted(text)) == NULL else quoted


def _quoted(text: str) -> str:
    return '"' + text.replace('"', '""') + '"'


def _text(cell: Any, of: ColumnType) -> str:
    if cell is None:
        return "NULL"
    if of.name == "ARRAY":
        return f"[{', '.join(_text(item, of.items[0]) for item in cell)}]"
    if of.name == "VECTOR":
        return f"[{', '.join(map(_WRITERS['FLOAT'], cell))}]"
    if of.name == "MAP":
        return "{" + ", ".join(":".join(map(_text, entry, of.items)) for entry in cell.items()) + "}"
    if of.name == "STRUCT":
        return "{" + ", ".join(map("{}:{}".format, cell, map(_text, cell.values(), of.items))) + "}"
    return str(cell).ljust(of.sizes[0]) if of.name == "CHAR" else _WRITERS.get(of.name, str)(cell)


def _timestamp(cell: datetime | str) -> str:
    text = cell if isinstance(cell, str) else f"{cell.isoformat(' ', 'microseconds')}000"
    return text.removesuffix(".000000000")


def _day_time(span: timedelta) -> str:
    minutes, seconds = divmod(abs(span).seconds, 60)
    clock = f"{minutes // 60:02}:{minutes % 60:02}:{seconds:02}.{abs(span).microseconds:06}000"
    return "-" * (span.days < 0) + f"{abs(span).days} {clock}"


_WRITERS: dict[str, Callable[[Any], str]] = {
    "BOOLEAN": lambda truth: "true" if truth else "false",
    "FLOAT": "{:.7g}".format,
    "DOUBLE": lambda number: re.sub(r"e\+?(-?)0*", r"e\1", json.dumps(number)),
    "DECIMAL": lambda amount: re.sub(r"\.0*$|(\.\d*[1-9])0+$", r"\1", f"{amount:f}"),
    "BINARY": lambda data: _ESCAPED_BYTE.sub(lambda byte: b"=%02X" % ord(byte[0]), data).decode(),
    "DATETIME": lambda moment: moment.isoformat(" ", "seconds"),
    "TIMESTAMP": _timestamp,
    "TIMESTAMP_NTZ": _timestamp,
    "INTERVAL_DAY_TIME": _day_time,
    "INTERVAL_YEAR_MONTH": lambda months: "-" * (months < 0) + "{}-{}".format(*divmod(abs(months), 12)),
}
