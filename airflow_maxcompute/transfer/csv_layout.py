"""The shape of a CSV file: its character set, and its rows' lines and widths.

Arrow reads the values, since it tells `""` from an empty field. But it knows no line numbers, and lets an
unclosed quote swallow the rows after it, so Python's strict reader goes through the file first.
"""

from __future__ import annotations

import codecs
import csv
import itertools
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, TextIO

from airflow_maxcompute.errors import DataError
from airflow_maxcompute.transfer.column_titles import ColumnTitles
from airflow_maxcompute.transfer.options import Options
from airflow_maxcompute.transfer.value_causes import odd_character
from airflow_maxcompute.tunnel import Field

MAX_CELL_CHARACTERS = 8 * 2**20

_UNDECODED = re.compile("[\udc80-\udcff]")
_DELIMITERS = {",": ",", ";": "';'", "\t": r"'\t'", "|": "'|'", "\x01": r"\u0001"}
_FULL_WIDTH = {"，": "comma", "；": "semicolon", "｜": "bar"}
# UTF-32's marks come first, since one of them starts with UTF-16's.
_MARKS = {
    "utf-32": (codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE),
    "utf-16": (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE),
    "utf-8": (codecs.BOM_UTF8,),
}
_START_BYTES = 2**16


class Row(NamedTuple):
    line: int
    """The line that the row starts on."""
    cells: list[str]


def is_title(cells: Sequence[str]) -> bool:
    """Whether a line is one text and empty fields, as a spreadsheet saves a title."""
    filled = [cell for cell in cells if cell.strip()]
    return len(cells) > len(filled) == 1 and not filled[0].isdigit()


def delimiter_of(path: Path, options: Options) -> str:
    return options.delimiter or ("\t" if path.suffix.lower() == ".tsv" else ",")


class CsvLayout:
    """Reads a CSV file's rows, refusing any with a wrong width, bad quoting or a bad encoding."""

    def __init__(self, path: Path, options: Options, fields: Sequence[Field]) -> None:
        self._path = path
        self._charset = codecs.lookup(options.charset).name
        self._has_header = options.header
        self.titles = ColumnTitles(fields)
        self.delimiter = delimiter_of(path, options)
        self._check_mark()
        self.width = self._width()
        """How many fields each line has."""

    def fault(self, line: int, cause: str, column: int | None = None, name: str = "") -> DataError:
        place = (
            f"line {line}" + ("" if column is None else f", column {column + 1}") + (name and f" ({name})")
        )
        return DataError(f"{self._path}, {place}: {cause}")

    def rows(self) -> Iterator[Row]:
        """Yield the rows, without blank lines and without the empty columns after the table's."""
        count = len(self.titles.names)
        for row in self._records():
            if len(row.cells) == self.width or "".join(row.cells).strip():
                self._check(*row)
                del row.cells[count:]
                yield row

    def line_of(self, index: int) -> int:
        return next(itertools.islice(self.rows(), index, None)).line

    def text_of(self, line: int) -> str:
        with self._open() as file:
            return next(itertools.islice(file, line - 1, None), "")

    def _open(self) -> TextIO:
        charset = "utf-8-sig" if self._charset == "utf-8" else self._charset
        return self._path.open(encoding=charset, errors="surrogateescape", newline="")

    def _records(self) -> Iterator[Row]:
        csv.field_size_limit(MAX_CELL_CHARACTERS)
        line = 1
        with self._open() as file:
            reader = csv.reader(file, delimiter=self.delimiter, strict=True)
            try:
                for cells in reader:
                    yield Row(line, cells)
                    line = reader.line_num + 1
            except csv.Error as error:
                raise self._quoting_fault(line, str(error)) from None
            except UnicodeError:
                raise self.fault(line, self._charset_fault) from None

    def _width(self) -> int:
        """Count the table's columns, and the empty ones that a spreadsheet has left after the header."""
        count = len(self.titles.names)
        first = next((cells for _, cells in self._records() if any(cells)), [])
        is_header = self._has_header or self.titles.order(first[:count])
        return max(count, len(first)) if is_header and not any(first[count:]) else count

    def _check_mark(self) -> None:
        """Refuse a file whose byte order mark contradicts -c, and name every option that it needs."""
        with self._path.open("rb") as file:
            start = file.read(_START_BYTES)
        charset = next((name for name, marks in _MARKS.items() if start.startswith(marks)), None)
        if charset and not self._charset.startswith(charset):
            fix = f"give -c {charset}"
            if written := self._other_delimiter(start.decode(charset, "replace").splitlines()[:20]):
                fix += f" -fd {written}"
            if self._has_header is None:
                fix += ", with -h true if it has a header and -h false if not"
            raise self.fault(1, f"this is {charset} text, not {self._charset}; {fix}")

    def _other_delimiter(self, lines: Sequence[str]) -> str | None:
        """Return the text for -fd that would split one of these lines into the table's columns."""
        for line, other in itertools.product(lines, _DELIMITERS):
            if other != self.delimiter and line.count(other) == len(self.titles.names) - 1 > 0:
                return _DELIMITERS[other]
        return None

    @property
    def _charset_fault(self) -> str:
        return f"this is not {self._charset} text; name the file's character set, as in -c gbk or -c utf-16"

    def _check(self, line: int, cells: Sequence[str]) -> None:
        if line == 1 and re.fullmatch("sep=.", text := self.delimiter.join(cells), re.IGNORECASE):
            raise self.fault(line, f"{text!r} is a line for Excel, and no row; remove it")
        text = "".join(cells)
        if not text.isascii() and _UNDECODED.search(text):
            column = next(index for index, cell in enumerate(cells) if _UNDECODED.search(cell))
            written = len(cells) != self.width and self._other_delimiter([text])
            raise self.fault(
                line, self._charset_fault + (f", and give -fd {written}" if written else ""), column
            )
        if len(cells) != self.width or any(cells[len(self.titles.names) :]):
            raise self._width_fault(line, cells)

    def _width_fault(self, line: int, cells: Sequence[str]) -> DataError:
        names, text = self.titles.names, self.delimiter.join(cells)
        cause = f"found {len(cells)} of the table's {len(names)} columns ({', '.join(names)})"
        if len(cells) > len(names):
            cause = f"found {len(cells)} columns, and the table has {len(names)} ({', '.join(names)})"
        if written := self._other_delimiter([text]):
            return self.fault(line, f"{cause}; if {written} separates them, give -fd {written}")
        for mark, name in _FULL_WIDTH.items():
            if len(cells) < len(names) <= len(cells) + text.count(mark):
                advice = f"the full-width {name} {mark!r} does not separate columns; write {self.delimiter!r}"
                return self.fault(line, f"{cause}; {advice}")
        if not any(map(str.isprintable, text.strip())) and (odd := odd_character(text)):
            return self.fault(line, f"the line looks blank, but {odd}")
        if len(cells) >= len(names):
            return self._excess_fault(line, cells, cause)
        if self.titles.count_named(cells) >= len(cells):
            named = {column for cell in cells for column in self.titles.named_by(cell)}
            lacking = [name for column, name in enumerate(names) if column not in named]
            return self.fault(line, f"{cause}; the header lacks {', '.join(lacking) or 'a column'}")
        advice = "; remove any title or note" if len(cells) == 1 or line == 1 else ""
        return self.fault(line, cause + advice, len(cells), names[len(cells)])

    def _excess_fault(self, line: int, cells: Sequence[str], cause: str) -> DataError:
        count = len(self.titles.names)
        if len(cells) < self.width and not any(cells[count:]):
            advice = f"remove the {self.delimiter!r} at the end of the header"
            return self.fault(line, f"found {len(cells)} fields, and the header has {self.width}; {advice}")
        extras = [index for index, cell in enumerate(cells) if cell and not self.titles.named_by(cell)]
        if extras and self.titles.count_named(cells) == count:
            return self.fault(
                line, f"{cause}; remove the column {cells[extras[0]]!r} from the file", extras[0]
            )
        extra = "the extra column" if any(cells[count:]) else f"the {self.delimiter!r} at the end of the line"
        return self.fault(
            line, f"{cause}; remove {extra}, or put text that holds {self.delimiter!r} in quotes", count
        )

    def _quoting_fault(self, line: int, message: str) -> DataError:
        if "limit" in message:
            cause = f"a field is longer than {MAX_CELL_CHARACTERS} characters, or its quote is never closed"
            return self.fault(line, cause)
        cause = 'a quote is never closed, or text follows it; inside quotes, write " as ""'
        text = self.text_of(line)
        if written := self._other_delimiter([text]):
            cause = f"text follows a quote; if {written} separates the columns, give -fd {written}"
        elif (after := re.search('"([，；｜\u200b\ufeff])', text)) and (odd := odd_character(after[1])):
            cause = f"text follows a quote: {odd}"
        return self.fault(line, cause)
