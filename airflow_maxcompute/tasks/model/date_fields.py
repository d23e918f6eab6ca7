"""Finds which fields (year, hour and so on) a date parameter shows, and reads them from a value."""

from __future__ import annotations

import re
from datetime import timedelta
from typing import NamedTuple

from airflow_maxcompute.tasks.model.date_expressions import Format, formats_in

DATE = frozenset({"year", "month", "day"})
CLOCK = frozenset({"hour", "minute", "second"})

_FIELDS = {
    "%Y": "year",
    "%y": "year",
    "%m": "month",
    "%d": "day",
    "%H": "hour",
    "%I": "hour",
    "%M": "minute",
    "%S": "second",
}
_DAY = timedelta(days=1)


class Moment(NamedTuple):
    """A time relative to the tick: the tick moved by `months` and `shift`."""

    months: int
    shift: timedelta

    @property
    def is_own(self) -> bool:
        """Whether this is the tick itself, or the same time on the business date."""
        return not self.months and self.shift in (timedelta(), -_DAY)

    @property
    def is_near(self) -> bool:
        """Whether this is less than a day from the tick, or from the same time on the business date."""
        return not self.months and -2 * _DAY < self.shift < _DAY


def fields_shown(expression: str) -> dict[Moment, set[str]]:
    shown: dict[Moment, set[str]] = {}
    for part in formats_in(expression):
        if isinstance(part, Format):
            fields = shown.setdefault(Moment(part.months, part.shift), set())
            fields.update(_FIELDS[piece] for piece in part.pieces if piece in _FIELDS)
    return shown


def fixes_the_day(expression: str) -> bool:
    """Tell whether digits stand in the place of the day, as in `${yyyymm}01`."""
    has_digits = any(isinstance(part, str) and re.search("[0-9]", part) for part in formats_in(expression))
    return has_digits and all(fields <= {"year", "month"} for fields in fields_shown(expression).values())


def fields_read(expression: str, value: str) -> list[tuple[Moment, str, int]]:
    """Return each field's number in a value, or nothing if the value has another form."""
    pattern, codes = "", []
    for part in formats_in(expression):
        for piece in part.pieces if isinstance(part, Format) else [part]:
            if isinstance(part, Format) and piece in _FIELDS:
                pattern += "([0-9]{4})" if piece == "%Y" else "([0-9]{2})"
                codes.append((Moment(part.months, part.shift), piece))
            else:
                pattern += re.escape(piece)
    if not (match := re.fullmatch(pattern, value)):
        return []
    return [
        (moment, _FIELDS[code], int(digits) + (2000 if code == "%y" else 0))
        for (moment, code), digits in zip(codes, match.groups(), strict=True)
        if code != "%I"  # It does not say which half of the day.
    ]
