"""The shape of a CSV file: its rows' lines and widths, and its header.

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

from airflow_maxcompute.errors import DataError
from airflow_maxcompute.transfer.options import Options

MAX_CELL_CHARACTERS = 8 * 2**20

_UNDECODED = re.compile("[\udc80-\udcff]")
_DELIMITERS = {",": ",", ";": "';'", "\t": r"'\t'", "|": "'|'", "\x01": r"\u0001"}


def delimiter_of(path: Path, options: Options) -> str:
    return options.delimiter or ("\t" if path.suffix.lower() == ".tsv" else ",")


class CsvLayout:
    """Reads a CSV file's rows, refusing any with a wrong width, bad quoting or a bad encoding.

    :param names: The table's columns.
    """

    def __init__(self, path: Path, options: Options, names: Sequence[str]) -> None:
        self._path = path
        self._charset = options.charset
        self._names = names
        self.delimiter = delimiter_of(path, options)

    def fault(self, line: int, cause: str, column: int | None = None, name: str = "") -> DataError:
        place = (
            f"line {line}" + ("" if column is None else f", column {column + 1}") + (name and f" ({name})")
        )
        return DataError(f"{self._path}, {place}: {cause}")

    def rows(self) -> Iterator[tuple[int, list[str]]]:
        """Yield each row with the line that it starts on. Blank lines are skipped."""
        csv.field_size_limit(MAX_CELL_CHARACTERS)
        is_utf8 = codecs.lookup(self._charset).name == "utf-8"
        line = 1
        with self._path.open(
            encoding="utf-8-sig" if is_utf8 else self._charset, errors="surrogateescape", newline=""
        ) as file:
            reader = csv.reader(file, delimiter=self.delimiter, strict=True)
            try:
                for cells in reader:
                    if len(cells) == len(self._names) or "".join(cells).strip():
                        self._check(line, cells)
                        yield line, cells
                    line = reader.line_num + 1
            except csv.Error as error:
                raise self.fault(line, _quoting_fault(str(error))) from None
            except UnicodeError:
                raise self.fault(line, self._charset_fault) from None

    def line_of(self, index: int) -> int:
        return next(itertools.islice(self.rows(), index, None))[0]

    def names_all(self, cells: Sequence[str]) -> bool:
        return sorted(titles_of(cells)) == sorted(self._names)

    def positions(self, line: int, header: Sequence[str]) -> list[int]:
        """Return where each of the table's columns is in the file: by name, or else in order."""
        titles = titles_of(header)
        if self.names_all(header):
            return [titles.index(name) for name in self._names]
        for index, (title, name) in enumerate(zip(titles, self._names, strict=True)):
            if title != name and title in self._names:
                cause = f"the header has {title} where the table has {name}; name all columns, or none"
                raise self.fault(line, cause, index)
        return list(range(len(titles)))

    @property
    def _charset_fault(self) -> str:
        return f"this is not {self._charset} text; name the file's character set, as in -c gbk or -c utf-16"

    def _check(self, line: int, cells: Sequence[str]) -> None:
        text = "".join(cells)
        if not text.isascii() and _UNDECODED.search(text):
            column = next(index for index, cell in enumerate(cells) if _UNDECODED.search(cell))
            raise self.fault(line, self._charset_fault, column)
        if len(cells) != len(self._names):
            raise self._width_fault(line, cells)

    def _width_fault(self, line: int, cells: Sequence[str]) -> DataError:
        names = self._names
        cause = f"found {len(cells)} of the table's {len(names)} columns ({', '.join(names)})"
        if len(cells) > len(names):
            cause = f"found {len(cells)} columns, and the table has {len(names)} ({', '.join(names)})"
        for other, written in _DELIMITERS.items():
            if other != self.delimiter and "".join(cells).count(other) == len(names) - 1 > 0:
                return self.fault(line, f"{cause}; if {written} separates them, give -fd {written}")
        if set(titles := titles_of(cells)) > set(names):
            extra = next(index for index, title in enumerate(titles) if title not in names)
            return self.fault(line, f"{cause}; remove the column {cells[extra]!r} from the file", extra)
        if set(titles) < set(names):
            return self.fault(line, f"{cause}; the header lacks {next(n for n in names if n not in titles)}")
        if len(cells) > len(names):
            return self.fault(line, f"{cause}; put text that holds {self.delimiter!r} in quotes", len(names))
        advice = "; remove any title or note" if len(cells) == 1 else ""
        return self.fault(line, cause + advice, len(cells), names[len(cells)])


def titles_of(header: Sequence[str]) -> list[str]:
    return [cell.strip().lower() for cell in header]


def _quoting_fault(message: str) -> str:
    if "limit" in message:
        return f"a field is longer than {MAX_CELL_CHARACTERS} characters, or its quote is never closed"
    return 'a quote is never closed, or text follows it; inside quotes, write " as ""'
