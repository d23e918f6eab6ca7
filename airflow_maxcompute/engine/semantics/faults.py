"""Faults that DuckDB alone would pass over: those of a constant that no row reaches, and a cell too large."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from airflow_maxcompute.engine.context import Context
from airflow_maxcompute.engine.types import BINARY, JSON, STRING
from airflow_maxcompute.engine.values import Query, Value, comma_separated, fail, render
from airflow_maxcompute.errors import data_overflow, semantic_error

_MAX_CELL = "odps.sql.cfile2.field.maxsize"
_USUAL_KILOBYTES = 8192
_SIZES = {STRING: "strlen($0)", JSON: "strlen($0)", BINARY: "octet_length($0)"}


def raise_faults(context: Context, constants: Iterable[Value]) -> None:
    """Compute, now and in one query, expressions that depend on no row."""
    sound = context.sound_constants
    if new := [value.sql for value in constants if not (value.is_literal or value.sql in sound)]:
        # A constant that is sound now will be so for a later job, so this query is no part of the basis.
        with context.transaction.recording():
            # Unlike IS NULL, a hash cannot be had without the value.
            context.transaction.execute(f"SELECT [{', '.join(f'hash({sql})' for sql in new)}]")
        sound.update(new)


def is_short_literal(context: Context, cell: Value) -> bool:
    """Tell whether a cell is surely within the limit. A script's variable is a literal of any length."""
    most_bytes = 4 * len(cell.sql)
    return cell.is_literal and _MAX_CELL not in context.flags and most_bytes <= _USUAL_KILOBYTES * 1024


def within_cell_limit(context: Context, query: Query) -> Query:
    """Return a query that fails on a cell that is too large for a table."""
    if not any(output.type in _SIZES for output in query.outputs):
        return query
    kilobytes = context.flags.get(_MAX_CELL, str(_USUAL_KILOBYTES)).strip()
    if not (kilobytes.isascii() and kilobytes.isdecimal() and len(kilobytes) < 10):
        raise semantic_error(f"{_MAX_CELL} is {kilobytes!r}; give a number of kilobytes")
    source, columns = query.aliased(context.new_alias())
    for index, (name, of) in enumerate(query.outputs):
        if of in _SIZES:
            refusal = fail(
                data_overflow, f"a value of {name} is over {kilobytes} KB, which {_MAX_CELL} allows"
            )
            template = f"CASE WHEN {_SIZES[of]} > {int(kilobytes) * 1024} THEN {refusal} ELSE $0 END"
            columns[index] = render(of, template, columns[index])
    return replace(query, sql=f"SELECT {comma_separated(columns)} FROM {source}")
