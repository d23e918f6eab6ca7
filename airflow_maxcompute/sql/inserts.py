"""Rows as INSERT statements that stay within MaxCompute's limit on SQL text."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

from airflow_maxcompute.errors import Error, ProgrammingError
from airflow_maxcompute.sql.literals import literal
from airflow_maxcompute.sql.tokens import quote_dotted, quote_name

# The limit is 2 MB of SQL, but also 1 MB for the plan that holds the values.
_BATCH_BYTES = 500_000

R = TypeVar("R")


def insert_statements(
    table: str,
    rows: Iterable[Sequence[Any]],
    columns: Sequence[str] | None = None,
    partition: Mapping[str, object] | None = None,
    max_rows: int = 0,
) -> Iterator[str]:
    """Yield statements of at most `max_rows` rows each, or of as many as fit if that is 0."""
    keys = [f"{_name(key)} = {literal(value)}" for key, value in (partition or {}).items()]
    head = insert_head(table, keys, [*map(_name, columns or ())])
    batch: list[str] = []
    size = 0
    for values in value_lists(rows, lambda row: map(literal, row)):
        size += len(values.encode())
        if batch and (size > _BATCH_BYTES or len(batch) == max_rows):
            yield f"{head} {', '.join(batch)}"
            batch, size = [], len(values.encode())
        batch.append(values)
    if batch:
        yield f"{head} {', '.join(batch)}"


def insert_head(table: str, partition: Sequence[str], columns: Sequence[str] = ()) -> str:
    """Return an INSERT up to its first row. The partition's items and the columns are given as SQL."""
    head = f"INSERT INTO TABLE {quote_dotted(table)}"
    if partition:
        head += f" PARTITION ({', '.join(partition)})"
    if columns:
        head += f" ({', '.join(columns)})"
    return f"{head} VALUES"


def value_lists(rows: Iterable[R], cells: Callable[[R], Iterable[str]]) -> Iterator[str]:
    """Yield `(a, b)` for each row. An error from `cells` gets the row's number."""
    for number, row in enumerate(rows, 1):
        try:
            values = ", ".join(cells(row))
        except Error as error:
            raise ProgrammingError(f"row {number}: {error.detail}") from None
        yield f"({values})"


def _name(name: str) -> str:
    return quote_name(name.strip("`"))
