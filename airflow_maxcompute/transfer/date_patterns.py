"""Reads and writes dates by the Java pattern given with `-dfp`. Only numeric fields are supported."""

from __future__ import annotations

import re
from datetime import date, datetime

from airflow_maxcompute.errors import parse_error

_PIECE = re.compile(r"'([^']*)'|(([A-Za-z])\3*)|(.)", re.DOTALL)
_DIRECTIVES = {"yyyy": "%Y", "SSS": "%f"} | {
    letter * width: f"%{directive}"
    for letter, directive in zip("MdHms", "mdHMS", strict=True)
    for width in (1, 2)
}
_ATTRIBUTES = {"y": "year", "M": "month", "d": "day", "H": "hour", "m": "minute", "s": "second"}


class DatePattern:
    def __init__(self, pattern: str) -> None:
        self._reading = self._writing = ""
        letters = []
        for quoted, field, letter, other in _PIECE.findall(pattern):
            if not field:
                self._reading += (quoted or other).replace("%", "%%")
                self._writing += (quoted or other).replace("{", "{{").replace("}", "}}")
            elif field in _DIRECTIVES and letter not in letters:
                letters.append(letter)
                self._reading += _DIRECTIVES[field]
                self._writing += "{1:03}" if letter == "S" else f"{{0.{_ATTRIBUTES[letter]}:0{len(field)}}}"
            else:
                raise parse_error(f"-dfp cannot use {field}; use yyyy, MM, dd, HH, mm, ss and SSS, each once")
        if not set("yMd") <= set(letters):
            raise parse_error("-dfp needs yyyy, MM and dd, as in 'dd/MM/yyyy HH:mm:ss'")
        self.has_time = len(letters) > len("yMd")

    def to_iso(self, text: str) -> str:
        """Rewrite text that matches the pattern in ISO form.

        Other text is left as it is, since one pattern cannot match both a file's DATE and its DATETIME
        columns.
        """
        try:
            return datetime.strptime(text, self._reading).isoformat(" ", "milliseconds")
        except ValueError:
            return text

    def format(self, time: date) -> str:
        return self._writing.format(time, time.microsecond // 1000 if isinstance(time, datetime) else 0)
