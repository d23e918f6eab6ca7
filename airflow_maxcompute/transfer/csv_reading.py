"""Reads a CSV file as Arrow batches for a table."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from functools import reduce
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from airflow_maxcompute.errors import DataError
from airflow_maxcompute.transfer.bad_values import BadValueError, converted
from airflow_maxcompute.transfer.csv_layout import CsvLayout
from airflow_maxcompute.transfer.csv_scan import CsvScan
from airflow_maxcompute.transfer.csv_writing import needs_guard
from airflow_maxcompute.transfer.formulas import NULL
from airflow_maxcompute.transfer.options import Options
from airflow_maxcompute.transfer.progress_bar import Progress
from airflow_maxcompute.transfer.reading_values import from_text
from airflow_maxcompute.tunnel import Field
from airflow_maxcompute.wire.arrow_types import TEXT_TYPES

_BLOCK_BYTES = 2**20
_FREE_TEXT = (*TEXT_TYPES, "BINARY")


class CsvSource:
    """A CSV file to upload.

    The constructor reads the whole file, to validate its shape and find its header.
    """

    def __init__(self, path: Path, fields: Sequence[Field], options: Options, progress: Progress) -> None:
        self._path, self._fields, self._options = path, fields, options
        self._layout = CsvLayout(path, options, fields)
        is_all_text = all(field.type.name in _FREE_TEXT for field in fields)
        self._scan = CsvScan(self._layout, options.header, is_all_text, progress)
        self.notes = self._scan.notes
        """Notes on the guesses made about the file, which are shown once the rows are loaded."""

    @property
    def row_count(self) -> int:
        return self._scan.end - self._scan.first_row

    def place_of(self, index: int) -> str:
        return f"line {self._layout.line_of(index)}"

    def batches(self) -> Iterator[tuple[pa.Array, pa.RecordBatch]]:
        """Yield pairs of the rows' indexes in the file and the batch of those rows."""
        start = empty_rows = 0
        for batch in self._texts() if self.row_count else ():
            indexes = pa.array(range(start, start + len(batch)), pa.int64())
            start += len(batch)
            wanted = pc.greater_equal(indexes, self._scan.first_row)
            columns = [*map(self._blanks_as_null, batch.select(self._scan.positions).columns, self._fields)]
            if self._options.null is None:
                filled = reduce(pc.or_, (column.is_valid() for column in columns))
                empty_rows += pc.and_not(wanted, filled).true_count
                wanted = pc.and_(wanted, filled)
            indexes = indexes.filter(wanted)
            yield (
                indexes,
                self._typed([self._unescaped(column.filter(wanted)) for column in columns], indexes),
            )
        if self.row_count and start != self._scan.end:
            raise DataError(f"{self._path} changed while it was read; upload it again")
        if empty_rows:
            self.notes.append(
                f"Rows of only empty fields were skipped: {empty_rows:,}. -ni '' loads them as NULLs."
            )

    def _texts(self) -> Iterator[pa.RecordBatch]:
        names = [*map(str, range(self._layout.width))]
        reading = pyarrow.csv.ReadOptions(
            column_names=names,
            encoding=self._options.charset,
            # A block must hold a whole row: up to 4 bytes a character, and each field's quotes and delimiter.
            block_size=max(_BLOCK_BYTES, 8 * (self._scan.longest + len(names))),
            use_threads=False,
        )
        parsing = pyarrow.csv.ParseOptions(
            delimiter=self._layout.delimiter,
            newlines_in_values=True,
            # The scan has refused every row of the wrong width except blank lines, so only those are skipped.
            invalid_row_handler=lambda row: "skip",
        )
        converting = pyarrow.csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.string()),
            null_values=[self._options.null or ""],
            strings_can_be_null=True,
            quoted_strings_can_be_null=False,
        )
        try:
            with pa.OSFile(os.fsencode(self._path)) as file:
                yield from pyarrow.csv.open_csv(file, reading, parsing, converting)
        except (pa.ArrowInvalid, UnicodeError) as error:
            raise DataError(f"{self._path} cannot be read as CSV: {error}") from error

    def _typed(self, columns: Sequence[pa.Array], indexes: pa.Array) -> pa.RecordBatch:
        dates = self._options.date_pattern
        try:
            return converted(
                columns, self._fields, lambda texts, field: from_text(texts, field.type, dates), dates
            )
        except BadValueError as bad:
            line = self._layout.line_of(indexes[bad.row].as_py())
            column = self._scan.positions[self._fields.index(bad.field)]
            cause = bad.cause + self._scan.doubt_about(line)
            raise self._layout.fault(line, cause, column, bad.field.name) from None

    def _blanks_as_null(self, texts: pa.Array, field: Field) -> pa.Array:
        if self._options.null or field.type.name in _FREE_TEXT:
            return texts
        return pc.if_else(pc.equal(pc.utf8_trim_whitespace(texts), ""), None, texts)

    def _unescaped(self, texts: pa.Array) -> pa.Array:
        """Turn the marker for NULL into NULL, and remove the leading `'` that `formulas` describes."""
        if not self._options.null:
            texts = pc.if_else(pc.equal(texts, NULL), None, texts)
        is_marked = pc.starts_with(texts, "'")
        if not is_marked.true_count:
            return texts
        return pc.if_else(pc.and_(is_marked, needs_guard(texts)), pc.utf8_slice_codeunits(texts, 1), texts)
