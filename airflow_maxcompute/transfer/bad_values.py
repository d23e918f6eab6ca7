"""Converts a file's columns, and says which value is at fault when one will not convert."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable, Sequence

import pyarrow as pa

from airflow_maxcompute.tunnel import Field
from airflow_maxcompute.wire.arrow_types import arrow_schema

Convert = Callable[[pa.Array, Field], pa.Array]

_FAULTS = (ValueError, RecursionError, pa.ArrowException)
_TIME = "write 2025-03-14 09:30:00, with no zone, or give the form with -dfp"
_ADVICE = {
    "BOOLEAN": "write true or false",
    "DATE": "write 2025-03-14, or give the form with -dfp",
    "DATETIME": _TIME,
    **dict.fromkeys(("TIMESTAMP", "TIMESTAMP_NTZ"), f"{_TIME}; the years are 1678 to 2261"),
    **dict.fromkeys(("CHAR", "VARCHAR"), "it is too long"),
    "JSON": "write valid JSON",
    "ARRAY": "write a JSON list",
    **dict.fromkeys(("MAP", "STRUCT"), "write a JSON object"),
}
_NUMBER = "write a number that fits, without a unit or a comma"
_SHOWN_CHARACTERS = 80


class BadValueError(Exception):
    def __init__(self, row: int, field: Field, cause: str) -> None:
        self.row = row
        """The row's index in the batch."""
        self.field = field
        self.cause = cause


def converted(columns: Sequence[pa.Array], fields: Sequence[Field], convert: Convert) -> pa.RecordBatch:
    """Convert each column for its field, or raise a BadValueError for the first row at fault."""
    results = [_attempt(column, field, convert) for column, field in zip(columns, fields, strict=True)]
    failed = [(columns[index], fields[index]) for index, result in enumerate(results) if result is None]
    if failed:
        raise min((_first_fault(*pair, convert) for pair in failed), key=lambda fault: fault.row)
    return pa.record_batch(results, schema=arrow_schema(fields))


def _attempt(column: pa.Array, field: Field, convert: Convert) -> pa.Array | None:
    try:
        return None if column.null_count and not field.nullable else convert(column, field)
    except _FAULTS:
        return None


def _first_fault(column: pa.Array, field: Field, convert: Convert) -> BadValueError:
    row = bisect_left(
        range(len(column)), True, key=lambda last: _attempt(column[: last + 1], field, convert) is None
    )
    if not column[row].is_valid:
        return BadValueError(row, field, "it is empty or NULL, and the column is NOT NULL")
    text = str(column[row])
    shown = repr(text[:_SHOWN_CHARACTERS]) + "…" * (len(text) > _SHOWN_CHARACTERS)
    return BadValueError(
        row, field, f"{shown} is not a {field.type}; {_ADVICE.get(field.type.name, _NUMBER)}"
    )
