"""Matches the titles in a CSV file's header to a table's columns."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Sequence
from functools import cached_property, lru_cache

from airflow_maxcompute.tunnel import Field

# Chinese has no spaces between words, so each of its characters counts as one.
_WORD = re.compile(r"[a-z]+|[0-9]+|[^\W_]")
_FILLER = re.compile(r"[\s_\-\u00ad\u200b-\u200f\u202a-\u202e\u2060\ufeff]")
_LONGEST_TITLE = 1024


class ColumnTitles:
    """The titles by which a header may name a table's columns: their names, or their comments."""

    def __init__(self, fields: Sequence[Field]) -> None:
        self.names = [field.name.lower() for field in fields]
        # A header that gives all the names goes by them, whatever the comments say.
        self._labels = [self.names, [field.comment for field in fields]]

    def order(self, header: Sequence[str]) -> list[int] | None:
        """Return where each column is in a header that names every one of them, and otherwise None."""
        if len(header) != len(self.names):
            return None
        for labels in self._labels:
            titles, wanted = [*map(_trimmed, header)], [*map(_trimmed, labels)]
            if all(wanted) and len(set(titles)) == len(titles) and set(titles) == set(wanted):
                return [titles.index(label) for label in wanted]
        named = [*map(self.named_by, header)]
        each = [[column] for column in range(len(header))]
        return [*map(named.index, each)] if sorted(named) == each else None

    def named_by(self, title: str) -> list[int]:
        """Return the columns that a title names. Case, width, spaces, `_` and `-` do not count."""
        key = _squeezed(title)
        return self._columns.get(key, []) if key else []

    def count_named(self, cells: Sequence[str]) -> int:
        """Count the cells that name a column, each column at most once."""
        named = [columns for cell in cells if (columns := self.named_by(cell))]
        return min(len(named), len({column for columns in named for column in columns}))

    def misplaced(self, header: Sequence[str]) -> tuple[int, int] | None:
        """Find a title that belongs over another column, and return its position and that column's."""
        for position, title in enumerate(header):
            if (named := self.named_by(title)) and position not in named:
                return position, named[0]
        # A title such as "City name" or "城市名称" is too loose to move a column by, but enough to doubt.
        unsure = [position for position, title in enumerate(header) if not self.named_by(title)]
        for position in unsure:
            own = self._likeness(header[position], position)
            for column in unsure:
                likeness = self._likeness(header[position], column)
                if likeness > own and likeness > self._likeness(header[column], column):
                    return position, column
        return None

    @cached_property
    def _columns(self) -> dict[str, list[int]]:
        columns: dict[str, list[int]] = {}
        for labels in self._labels:
            for column, label in enumerate(labels):
                if column not in (sharing := columns.setdefault(_squeezed(label), [])):
                    sharing.append(column)
        return columns

    def _likeness(self, title: str, column: int) -> int:
        """Count the words that a title shares with a label, if either has all the words of the other."""
        words = _words(title)
        others = (_words(labels[column]) for labels in self._labels)
        return max(len(words & other) if words <= other or other <= words else 0 for other in others)


def _trimmed(title: str) -> str:
    return title.strip().lower()


def _folded(title: str) -> str:
    return unicodedata.normalize("NFKC", title[:_LONGEST_TITLE]).casefold()


def _squeezed(title: str) -> str:
    return _FILLER.sub("", _folded(title))


@lru_cache(maxsize=4096)
def _words(title: str) -> frozenset[str]:
    return frozenset(_WORD.findall(_folded(title)))
