"""The first pass over a CSV file, which tells its rows from a header, a title or a total."""

from __future__ import annotations

import itertools
import re
from collections.abc import Sequence

from airflow_maxcompute.transfer.csv_layout import CsvLayout, Row, is_title
from airflow_maxcompute.transfer.progress_bar import Progress
from airflow_maxcompute.transfer.value_causes import shown

_REPORTED_ROWS = 10_000
_EARLY_ROWS = 20
_TOTAL = re.compile(r"\s*((grand |sub)?totals?|[合总小]\s*计|汇总)[:：]?\s*", re.IGNORECASE)
_DIGIT = re.compile(r"\d")


class CsvScan:
    """Reads the whole file, and refuses one that would load a line or a column in the wrong place.

    :param has_header: The value of `-h`, if it was given.
    :param is_all_text: Whether any text fits every column, so that no later step would refuse a header.
    """

    def __init__(
        self, layout: CsvLayout, has_header: bool | None, is_all_text: bool, progress: Progress
    ) -> None:
        self._layout, self._titles, self._has_header = layout, layout.titles, has_header
        self._early = [*itertools.islice((row for row in layout.rows() if any(row.cells)), _EARLY_ROWS)]
        self._header: Row | None = None
        self.notes: list[str] = []
        self.positions = list(range(len(self._titles.names)))
        """Where each of the table's columns is in the file."""
        self.first_row = self.end = self.longest = 0
        if self._early:
            self._read_start(self._early[0], is_all_text)
        self._read_all(progress)

    def doubt_about(self, line: int) -> str:
        """Return advice for a line with a bad value, if that line may be no row at all."""
        above = [row for row in self._early if row.line < line]
        row = next((row for row in self._early if row.line == line), None)
        if row is None or self._has_header is False or any(all(other.cells) for other in above[1:]):
            return ""
        if not above and is_title(row.cells):
            return ". If this line is a title, remove it"
        if any(cell.strip()[:1].isdigit() for cell in row.cells):
            return ""
        if not above:
            return ". If this line is a header, give -h true"
        if self._header:
            return ". If this line is a second header or holds units, leave only one line above the rows"
        return "" if all(above[0].cells) else ". If this line is the header, remove the lines above it"

    def _read_start(self, first: Row, is_all_text: bool) -> None:
        if any(cell.startswith(" ") for cell in first.cells[1:]):
            self.notes.append(
                f"Line {first.line} has spaces after its delimiters. In text, such spaces were kept."
            )
        if self._has_header is False:
            return
        self._refuse_later_header(first)
        if self._has_header:
            self._take_header(first)
        elif is_all_text:
            self._require_data(first)
        # Some column is not text, so a header taken for data fails to convert, and cannot load silently.
        elif self._titles.order(first.cells):
            self.notes.append(f"Line {first.line} names the columns, so it was taken as a header.")
            self._take_header(first)
        elif is_title(first.cells):
            self.notes.append(f"Line {first.line} has only one value, like a title. It was loaded as data.")

    def _refuse_later_header(self, first: Row) -> None:
        width, is_named = len(self.positions), bool(self._titles.order(first.cells))
        # Below the header of a single column, its name is more likely a value.
        for row in self._early[1:] if width > 1 or not is_named else ():
            if self._titles.count_named(row.cells) > width / 2 and not any(map(str.isdigit, row.cells)):
                cause = "this looks like the header; remove the lines above it"
                if self._titles.count_named(first.cells) > width / 2:
                    cause = "this looks like a second header; remove it"
                raise self._layout.fault(row.line, f"{cause}, or give -h false to load all")

    def _take_header(self, header: Row) -> None:
        self._header = header
        self.positions = self._titles.order(header.cells) or self._in_order(header)
        if len(self._early) > 2 and _is_like_units(self._early[1].cells, self._early[2].cells):
            self.notes.append(f"Line {self._early[1].line} may hold units. It was loaded as data.")

    def _in_order(self, header: Row) -> list[int]:
        """Take the columns by position, unless the header speaks against that."""
        line, cells = header
        names = self._titles.names
        if misplaced := self._titles.misplaced(cells):
            position, column = misplaced
            raise self._layout.fault(
                line,
                f"the header has {cells[position].strip()} where the table has {names[position]}, and that "
                f"seems to mean {names[column]}; give each column its name ({', '.join(names)})",
                position,
            )
        has_gaps = is_title(cells) or not all(map(str.strip, cells[1:]))
        if has_gaps and not self._titles.count_named(cells):
            cause = (
                "this has empty fields and names no column, so it looks like a title; "
                "remove the lines above the header, or give every column a title"
            )
            raise self._layout.fault(line, cause)
        pairs = [
            f"{shown(title)} into {name}"
            for position, (title, name) in enumerate(zip(cells, names, strict=True))
            if self._titles.named_by(title) != [position]
        ]
        if pairs:
            self.notes.append(
                f"The header on line {line} does not match the table, so columns went by position: "
                f"{', '.join(pairs)}."
            )
        if pairs and len(self._early) > 1 and not self._titles.count_named(cells):
            row = self._early[1]
            self.notes.append(f"The first row was line {row.line}: {shown(', '.join(row.cells))}.")
        return list(range(len(names)))

    def _require_data(self, first: Row) -> None:
        """Refuse the first line unless it starts with a number, or shares a value with one soon after it."""
        line, cells = first
        # Ignore a line that repeats the whole first one: it may be the header of another file, joined to this
        # one.
        later = (row.cells for row in self._early if row.cells != cells)
        shares = any(one == other != "" for row in later for one, other in zip(cells, row, strict=True))
        if self._titles.count_named(cells):
            doubt = "this looks like a header; give -h true to skip it"
        elif is_title(cells):
            doubt = "this looks like a title; remove it and give -h true if a header follows"
        elif not (cells[0][:1].isdigit() or shares):
            doubt = "every column is text, so this may be a header; give -h true to skip it"
        else:
            self.notes.append(f"Line {line} was loaded as data. If it is a header, upload with -h true.")
            return
        raise self._layout.fault(line, f"{doubt}, or -h false to load it")

    def _read_all(self, progress: Progress) -> None:
        header, last = self._header, None
        for row in self._layout.rows():
            self.end += 1
            if length := len("".join(row.cells)):
                self.longest, last = max(self.longest, length), row
            if header and row.cells == header.cells:
                if row.line == header.line:
                    self.first_row = self.end
                elif len(row.cells) > 1:
                    raise self._layout.fault(row.line, "this repeats the header; remove it")
            if not self.end % _REPORTED_ROWS:
                progress.advance(_REPORTED_ROWS)
        if last and last != self._early[0]:
            self._refuse_total(last)

    def _refuse_total(self, last: Row) -> None:
        label, *others = [cell for cell in last.cells if cell.strip()] or [""]
        is_total = _TOTAL.fullmatch(label) and any(map(_DIGIT.search, others))
        # A download quotes all text, so it is never refused here.
        if is_total and f'"{label}"' not in self._layout.text_of(last.line):
            cause = f'this looks like a row of totals; remove it, or write "{label}" in quotes to load it'
            raise self._layout.fault(last.line, cause)


def _is_like_units(cells: Sequence[str], below: Sequence[str]) -> bool:
    """Whether a line has gaps, and has words only above numbers."""
    filled = [(cell, value) for cell, value in zip(cells, below, strict=True) if cell]
    return len(filled) < len(cells) and all(
        not _DIGIT.search(cell) and _DIGIT.search(value) for cell, value in filled
    )
