"""Reads a CSV file as Arrow batches for a table."""

from __future__ import annotations

import itertools
import os
from collections.abc import Iterator, Sequence
from functools import reduce
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from airflow_maxcompute.errors import DataError
from airflow_maxcompute.transfer.bad_values import BadValueError, converted
from airflow_maxcompute.transfer.csv_layout import CsvLayout, titles_of
from airflow_maxcompute.transfer.csv_writing import needs_guard
from airflow_maxcompute.transfer.formulas import NULL
from airflow_maxcompute.transfer.options import Options
from airflow_maxcompute.transfer.progress_bar import Progress
from airflow_maxcompute.transfer.reading_values import from_text
from airflow_maxcompute.tunnel import Field
from airflow_maxcompute.wire.arrow_types import TEXT_TYPES

_BLOCK_BYTES = 2**20
_REPORTED_ROWS = 10_000
_TITLE_ROWS = 20
_FREE_TEXT = (*TEXT_TYPES, "BINARY")


class CsvSource:
    """A CSV file to upload.

    The constructor reads the whole file, to validate its shape and find its header.
    """

    def __init__(self, path: Path, fields: Sequence[Field], options: Options, progress: Progress) -> None:
        self._path, self._fields, self._options = path, fields, options
        self._names = [field.name.lower() for field in fields]
        self._layout = CsvLayout(path, options, self._names)
        self.notes: list[str] = []
        """Notes on the guesses made about the file, which are shown once the rows are loaded."""
        self._positions = list(range(len(fields)))
        self._first_row = self._end = self._longest = 0
        self._scan(progress)

    @property
    def row_count(self) -> int:
        return self._end - self._first_row

    def place_of(self, index: int) -> str:
        return f"line {self._layout.line_of(index)}"

    def batches(self) -> Iterator[tuple[pa.Array, pa.RecordBatch]]:
        """Yield pairs of the rows' indexes in the file and the batch of those rows."""
        start = empty_rows = 0
        for batch in self._texts() if self.row_count else ():
            indexes = pa.array(range(start, start + len(batch)), pa.int64())
            start += len(batch)
            wanted = pc.greater_equal(indexes, self._first_row)
            columns = [*map(self._blanks_as_null, batch.select(self._positions).columns, self._fields)]
            if self._options.null is None:
                filled = reduce(pc.or_, (column.is_valid() for column in columns))
                empty_rows += pc.and_not(wanted, filled).true_count
                wanted = pc.and_(wanted, filled)
            indexes = indexes.filter(wanted)
            yield (
                indexes,
                self._typed([self._unescaped(column.filter(wanted)) for column in columns], indexes),
            )
        if self.row_count and start != self._end:
            raise DataError(f"{self._path} changed while it was read; upload it again")
        if empty_rows:
            self.notes.append(
                f"Rows of only empty fields were skipped: {empty_rows:,}. -ni '' loads them as NULLs."
            )

    def _scan(self, progress: Progress) -> None:
        has_begun = False
        # While this is true, an early line that names all the columns is refused as a misplaced header.
        awaits_header = self._options.header is not False
        for line, cells in self._layout.rows():
            self._end += 1
            length = len("".join(cells))
            self._longest = max(self._longest, length)
            if length and not has_begun:
                has_begun = True
                if any(cell.startswith(" ") for cell in cells[1:]):
                    self.notes.append(
                        f"Line {line} has spaces after its delimiters. In text, such spaces were kept."
                    )
                if self._is_header(line, cells):
                    self._take_header(line, cells)
                    awaits_header = not self._layout.names_all(cells)
            elif awaits_header and self._end <= _TITLE_ROWS and self._layout.names_all(cells):
                cause = "this looks like the header; remove the lines above it, or give -h false to load all"
                raise self._layout.fault(line, cause)
            if not self._end % _REPORTED_ROWS:
                progress.advance(_REPORTED_ROWS)

    def _take_header(self, line: int, cells: Sequence[str]) -> None:
        self._first_row, self._positions = self._end, self._layout.positions(line, cells)

    def _is_header(self, line: int, cells: Sequence[str]) -> bool:
        if self._options.header is not None:
            return self._options.header
        # If some column is not text, a header taken for data fails to convert, so a wrong guess cannot load
        # it silently.
        if not all(field.type.name in _FREE_TEXT for field in self._fields):
            if is_header := self._layout.names_all(cells):
                self.notes.append(f"Line {line} names the columns, so it was taken as a header.")
            return is_header
        if set(titles_of(cells)) & set(self._names):
            doubt = "this looks like a header"
        elif not self._is_like_data(cells):
            doubt = "every column is text, so this may be a header"
        else:
            self.notes.append(f"Line {line} was loaded as data. If it is a header, upload with -h true.")
            return False
        raise self._layout.fault(line, f"{doubt}; give -h true to skip it, or -h false to load it")

    def _is_like_data(self, cells: Sequence[str]) -> bool:
        """Whether the first line starts with a number, or shares a value with a line soon after it."""
        rows = (row for _, row in itertools.islice(self._layout.rows(), self._end, self._end + _TITLE_ROWS))
        # Ignore a line that repeats the whole first one: it may be the header of another file, joined to this
        # one.
        pairs = (pair for row in rows if row != cells for pair in zip(cells, row, strict=True))
        return cells[0][:1].isdigit() or any(first == later != "" for first, later in pairs)

    def _texts(self) -> Iterator[pa.RecordBatch]:
        reading = pyarrow.csv.ReadOptions(
            column_names=self._names,
            encoding=self._options.charset,
            # A block must hold a whole row: up to 4 bytes a character, and each field's quotes and delimiter.
            block_size=max(_BLOCK_BYTES, 8 * (self._longest + len(self._names))),
            use_threads=False,
        )
        parsing = pyarrow.csv.ParseOptions(
            delimiter=self._layout.delimiter,
            newlines_in_values=True,
            # `_scan` has refused every row of the wrong width except blank lines, so only those are skipped.
            invalid_row_handler=lambda row: "skip",
        )
        converting = pyarrow.csv.ConvertOptions(
            column_types=dict.fromkeys(self._names, pa.string()),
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
            return converted(columns, self._fields, lambda texts, field: from_text(texts, field.type, dates))
        except BadValueError as bad:
            index, cause = indexes[bad.row].as_py(), bad.cause
            if index == 0 and self._options.header is None:
                cause += ". If this line is a header, give -h true"
            column = self._positions[self._fields.index(bad.field)]
            raise self._layout.fault(self._layout.line_of(index), cause, column, bad.field.name) from None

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
