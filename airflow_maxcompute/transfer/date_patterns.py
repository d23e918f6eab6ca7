"""Reads and writes dates by the Java pattern given with `-dfp`. Only numeric fields are supported."""

from __future__ import annotations

import itertools
import re
from collections.abc import Sequence
from datetime import date, datetime

from airflow_maxcompute.errors import parse_error

_PIECE = re.compile(r"'([^']*)'|(([A-Za-z])\3*)|(.)", re.DOTALL)
_USUAL = re.compile(r"\d{4}\D\d\d?\D\d\d?日?([ T]\d\d?:.*)?")
_WIDTHS = {"yyyy": "4", "SSS": "3"} | {letter * width: "1,2" for letter in "MdHms" for width in (1, 2)}
_ATTRIBUTES = {"y": "year", "M": "month", "d": "day", "H": "hour", "m": "minute", "s": "second"}


class DatePattern:
    def __init__(self, pattern: str) -> None:
        self.text, self._writing = pattern, ""
        pieces = [(field, quoted or other) for quoted, field, _, other in _PIECE.findall(pattern)]
        letters = ""
        for field, literal in pieces:
            if not field:
                self._writing += literal.replace("{", "{{").replace("}", "}}")
            elif field in _WIDTHS and (letter := field[0]) not in letters:
                letters += letter
                self._writing += "{1:03}" if letter == "S" else f"{{0.{_ATTRIBUTES[letter]}:0{len(field)}}}"
            else:
                raise parse_error(f"-dfp cannot use {field}; use yyyy, MM, dd, HH, mm, ss and SSS, each once")
        if not set("yMd") <= set(letters):
            raise parse_error("-dfp needs yyyy, MM and dd, as in 'dd/MM/yyyy HH:mm:ss'")
        self.has_time = len(letters) > len("yMd")
        self._is_day_after_year = letters.index("y") < letters.index("d") < letters.index("M")
        runs = itertools.groupby(pieces, lambda piece: bool(piece[0]) or piece[1].isdigit())
        self._reading = re.compile("".join(_expression([*run]) for _, run in runs), re.IGNORECASE)

    @property
    def example(self) -> str:
        return self.format(datetime(2025, 3, 14, 9, 30))

    def to_iso(self, text: str, is_date: bool) -> str:
        """Rewrite text that matches the pattern in ISO form, or raise a ValueError.

        One pattern cannot match both a file's DATE and its DATETIME columns, so the usual forms are left as
        they are, unless their reading could contradict the pattern.
        """
        if match := self._reading.fullmatch(text):
            parts = {letter: int(digits) for letter, digits in match.groupdict().items()}
            year, month, day, hour, minute, second, millisecond = (parts.get(key, 0) for key in "yMdHmsS")
            time = datetime(year, month, day, hour, minute, second, millisecond * 1000)
            return time.isoformat(" ", "milliseconds")
        if not self._is_day_after_year and _USUAL.fullmatch(text):
            return text
        if is_date and self.text.startswith("yyyyMMdd") and re.fullmatch("[0-9]{8}", text):
            return text
        raise ValueError(text)

    def format(self, time: date) -> str:
        return self._writing.format(time, time.microsecond // 1000 if isinstance(time, datetime) else 0)


def _expression(run: Sequence[tuple[str, str]]) -> str:
    """Return the regular expression for a run of fields with nothing between them, or for a run of text."""
    short = [field for field, _ in run if len(field) == 1]
    if len(short) > 1:
        one, other = short[:2]
        raise parse_error(
            f"-dfp cannot tell where {one} ends and {other} begins; write {one * 2} and {other * 2}"
        )
    expression = ""
    for field, literal in run:
        if field:
            # Only its width shows where a field ends if digits follow or precede it.
            width = "2" if len(field) == 2 and len(run) > 1 else _WIDTHS[field]
            expression += f"(?P<{field[0]}>[0-9]{{{width}}})"
        else:
            expression += re.escape(literal)
    return re.sub(r"(\\\s)+", r"\\s+", expression)
