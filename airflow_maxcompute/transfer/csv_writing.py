"""Writes Arrow batches as a CSV file. Text is always in quotes, which tells the empty string from NULL.

The lines are joined here, since Python's writer cannot quote that way, and Arrow's accepts a text for NULL
only from pyarrow 26 on.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import reduce
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from airflow_maxcompute.errors import DataError, parse_error
from airflow_maxcompute.transfer.csv_layout import delimiter_of
from airflow_maxcompute.transfer.formulas import NULL, NUMBER, RISKY
from airflow_maxcompute.transfer.options import Options
from airflow_maxcompute.transfer.writing_values import is_number_or_truth, to_text
from airflow_maxcompute.tunnel import Field


def needs_guard(texts: pa.Array) -> pa.Array:
    return pc.and_not(pc.match_substring_regex(texts, RISKY), pc.match_substring_regex(texts, NUMBER))


def write_csv(
    path: Path, fields: Sequence[Field], batches: Iterable[pa.RecordBatch], options: Options
) -> None:
    delimiter = delimiter_of(path, options)
    if delimiter in (options.null or ""):
        raise parse_error("the text of -ni cannot hold the field delimiter")
    with path.open("w", encoding=options.charset, newline="") as file:
        try:
            if options.header:
                file.write(_lines([_text_cells(pa.array([field.name])) for field in fields], delimiter, ""))
            for batch in batches:
                columns = [_cells(*pair, options) for pair in zip(batch.columns, fields, strict=True)]
                file.write(_lines(columns, delimiter, options.null))
        except UnicodeEncodeError as error:
            character = error.object[error.start]
            raise DataError(f"{options.charset} has no {character!r}; download with -c utf-8") from None


def _cells(column: pa.Array, field: Field, options: Options) -> pa.Array:
    texts = to_text(column, field.type, options.date_pattern)
    if not is_number_or_truth(column.type):
        return _text_cells(texts)
    # Quote a value that equals the text for NULL. With -ni 0, a bare 0 would be read back as NULL.
    return pc.if_else(pc.equal(texts, options.null), _quoted(texts), texts) if options.null else texts


def _text_cells(texts: pa.Array) -> pa.Array:
    return _quoted(pc.if_else(needs_guard(texts), pc.binary_join_element_wise("'", texts, ""), texts))


def _quoted(texts: pa.Array) -> pa.Array:
    return pc.binary_join_element_wise('"', pc.replace_substring(texts, '"', '""'), '"', "")


def _lines(columns: Sequence[pa.Array], delimiter: str, null: str | None) -> str:
    """Join columns into lines. NULL is an empty field by default, unless that would leave the line blank."""
    nulls = null or pc.if_else(reduce(pc.and_, (column.is_null() for column in columns)), NULL, "")
    lines = pc.binary_join_element_wise(*(pc.coalesce(column, nulls) for column in columns), delimiter)
    return "\n".join([*lines.to_pylist(), ""])
