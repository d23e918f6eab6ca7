"""Schedules that follow a wall clock. Each local time fires once, whatever daylight saving does."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from functools import lru_cache
from itertools import count
from typing import Literal, Protocol
from zoneinfo import ZoneInfo

from dateutil.relativedelta import relativedelta

from airflow_maxcompute.time_zones import in_zone, zone_named

CALENDAR_EXAMPLES = (
    "'hourly at :15', 'daily at 02:00', 'every 3 days at 02:00', 'weekly on mon,thu at 06:00', "
    "'monthly on 15 at 06:00', 'yearly on 03-15 at 06:00' or 'USING CRON 0 2 * * * Asia/Shanghai'"
)

Direction = Literal[1, -1]

_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_NUMBERS = {
    **{name[:3]: number % 7 for number, name in enumerate(_WEEKDAYS, 1)},
    **dict(zip(("jan", "feb", "mar", "apr", "may", "jun"), count(1))),
    **dict(zip(("jul", "aug", "sep", "oct", "nov", "dec"), count(7))),
}
_RANGE = re.compile(r"\b([0-9]{1,9}|[a-z]{3})-([0-9]{1,9}|[a-z]{3})\b(?:/0*[1-9][0-9]*\b)?")
_CACHED_TICKS = 50_000
_LEAP_YEAR = 2000
_LONGEST_CLOCK_CHANGE = timedelta(hours=3)


class Rule(Protocol):
    def times(self, around: datetime, direction: Direction) -> Iterator[datetime]:
        """Yield naive times in order, starting at `around` or a little short of it."""


@dataclass(frozen=True)
class _Cron:
    expression: str

    def times(self, around: datetime, direction: Direction) -> Iterator[datetime]:
        from croniter import croniter  # Imported late: most workers never need it.

        times = croniter(_without_equal_ends(self.expression), around)
        while True:
            yield times.get_next(datetime) if direction > 0 else times.get_prev(datetime)


def expand_cron(expression: str) -> tuple[list[list[int | str]], str]:
    """Return the values of each of five fields, and a text for any nth or nearest weekdays."""
    from croniter import croniter  # Imported late: most workers never need it.

    fields, nth = croniter.expand(_without_equal_ends(expression))
    # croniter follows 15W, the weekday nearest to the 15th, but expands it to a plain 15.
    nearest = "w" if "w" in expression.lower().split()[2] else ""
    return [[*values] for values in fields], (repr(sorted(nth.items())) if nth else "") + nearest


def _without_equal_ends(expression: str) -> str:
    """Write a range such as 8-8 as its one value, since croniter takes it for the whole field."""

    def shorten(match: re.Match[str]) -> str:
        low, high = (int(end) if end.isdecimal() else _NUMBERS.get(end, end) for end in match.groups())
        # Sunday is both 7 and 0, so 7-0 is one day, while 0-7 is the week.
        is_sunday = (low, high) == (7, 0) and " " not in expression[match.end() :]
        return match[1] if low == high or is_sunday else match[0]

    return _RANGE.sub(shorten, expression.lower())


@dataclass(frozen=True)
class _Every:
    first: datetime
    period: timedelta

    def times(self, around: datetime, direction: Direction) -> Iterator[datetime]:
        steps = count((around - self.first) // self.period, direction)
        return (self.first + step * self.period for step in steps)


@dataclass(frozen=True)
class _EveryMonths:
    """Counts every tick from `first`, so that a short month does not move later ticks to an earlier day."""

    first: datetime
    months: int

    def times(self, around: datetime, direction: Direction) -> Iterator[datetime]:
        elapsed = (around.year - self.first.year) * 12 + around.month - self.first.month
        steps = count(elapsed // self.months, direction)
        return (self.first + relativedelta(months=step * self.months) for step in steps)


@dataclass(frozen=True)
class Calendar:
    text: str
    rule: Rule
    zone: ZoneInfo
    names_zone: bool = False

    @property
    def summary(self) -> str:
        return self.text if self.names_zone else f"{self.text} {self.zone.key}"

    def next_tick(self, moment: datetime) -> datetime:
        return _nearest_tick(self, moment.astimezone(UTC), 1)

    def latest_tick(self, moment: datetime) -> datetime:
        return _nearest_tick(self, moment.astimezone(UTC), -1)

    def _search(self, moment: datetime, direction: Direction) -> datetime:
        if direction > 0:
            return next(tick for tick in self._ticks(self._wall_clock(moment), 1) if tick > moment)
        ticks = self._ticks(self._wall_clock(moment) + _LONGEST_CLOCK_CHANGE, -1)
        return next(tick for tick in ticks if tick <= moment)

    def _wall_clock(self, moment: datetime) -> datetime:
        return in_zone(moment, self.zone).replace(tzinfo=None, fold=0)

    def _ticks(self, around: datetime, direction: Direction) -> Iterator[datetime]:
        return filter(None, map(self._instant, self.rule.times(around, direction)))

    def _instant(self, local: datetime) -> datetime | None:
        """Turn a local time into UTC, also when a clock change repeats or skips it.

        A repeated time gives its first occurrence. A skipped time gives the end of the gap or, if that is on
        the next day, the minute before the gap.
        """
        for step in (timedelta(minutes=1), timedelta(minutes=-1)):
            candidate = local
            while candidate.date() == local.date():
                instant = candidate.replace(tzinfo=self.zone).astimezone(UTC)
                if self._wall_clock(instant) == candidate:
                    return instant
                candidate += step
        return None


# All the tasks of a graph ask about the same moments. These must be in UTC, since the two occurrences of a
# repeated local time compare as equal.
_nearest_tick = lru_cache(maxsize=_CACHED_TICKS)(Calendar._search)


def parse_zone(name: str) -> ZoneInfo:
    if zone := zone_named(name):
        return zone
    raise ValueError("a time zone such as 'Asia/Shanghai' or 'UTC'")


def require_zone(name: str) -> ZoneInfo:
    """Parse a `timezone` argument, with an error that names the argument and its value."""
    try:
        return parse_zone(name)
    except ValueError as wanted:
        raise ValueError(f"timezone is {name!r}; give {wanted}") from None


def parse_calendar(text: str, zone: ZoneInfo, start: date | None) -> Calendar | None:
    """Return None for text of no known form. A bad value in a known form raises ValueError, with the fix."""
    if match := re.fullmatch(r"using cron\b ?(.*)", text, re.IGNORECASE):
        return _cron(match[1].split(), zone)
    text = re.sub(r" ?, ?", ",", text.lower())
    if match := re.fullmatch(r"hourly(?: at :([0-9]{2}))?", text):
        if int(match[1] or 0) > 59:
            raise ValueError("give a minute from :00 to :59")
        return Calendar(
            text, _Every(datetime(_LEAP_YEAR, 1, 1, 0, int(match[1] or 0)), timedelta(hours=1)), zone
        )
    days, _, clock = text.partition(" at ")
    for pattern, build in _DAY_FORMS.items():
        if match := re.fullmatch(pattern, days):
            at = _time_of_day(clock or "00:00")
            return Calendar(f"{days} at {at:%H:%M}", build(match, at, start), zone)
    return None


def _time_of_day(text: str) -> time:
    try:
        return datetime.strptime(text, "%H:%M").time()
    except ValueError:
        raise ValueError(
            "give a time from 00:00 to 23:59; the zone goes in the property 'timezone'"
        ) from None


def _daily(match: re.Match[str], at: time, start: date | None) -> Rule:
    return _Every(datetime.combine(date(_LEAP_YEAR, 1, 1), at), timedelta(days=1))


def _every_days(match: re.Match[str], at: time, start: date | None) -> Rule:
    if not 1 <= int(match[1]) <= 999:
        raise ValueError("give 1 to 999 days")
    if start is None:
        raise ValueError("its days are counted from start_date, so give that too")
    return _Every(datetime.combine(start, at), timedelta(days=int(match[1])))


def _weekly(match: re.Match[str], at: time, start: date | None) -> Rule:
    names = match[1].split(",")
    if not all(len(name) >= 3 and any(day.startswith(name) for day in _WEEKDAYS) for name in names):
        raise ValueError("give days from mon, tue, wed, thu, fri, sat and sun")
    return _Cron(f"{at.minute} {at.hour} * * {','.join(name[:3] for name in names)}")


def _monthly(match: re.Match[str], at: time, start: date | None) -> Rule:
    if not 1 <= int(match[1]) <= 31:
        raise ValueError("give a day from 1 to 31; a month that lacks it uses its last")
    return _EveryMonths(datetime.combine(date(_LEAP_YEAR, 1, int(match[1])), at), 1)


def _yearly(match: re.Match[str], at: time, start: date | None) -> Rule:
    month, day = int(match[1]), int(match[2])
    if not (1 <= month <= 12 and 1 <= day <= 31):
        raise ValueError("give the month and then the day, as in 03-15")
    return _EveryMonths(datetime.combine(date(_LEAP_YEAR, month, 1), at) + relativedelta(day=day), 12)


_DAY_FORMS: dict[str, Callable[[re.Match[str], time, date | None], Rule]] = {
    r"daily": _daily,
    r"every ([0-9]{1,9}) days?": _every_days,
    r"weekly on ([a-z,]+)": _weekly,
    r"monthly on ([0-9]{1,9})": _monthly,
    r"yearly on ([0-9]{1,2})-([0-9]{1,2})": _yearly,
}


def _cron(fields: list[str], zone: ZoneInfo) -> Calendar:
    names_zone = len(fields) == 6 and fields[5][0].isalpha()
    if len(fields) - names_zone != 5:
        raise ValueError("give five fields (minute, hour, day, month, weekday), and then the zone")
    rule = _Cron(" ".join(fields[:5]))
    # croniter would pick another time for a random field at every parse.
    if re.search(r"\b[rh]\b", rule.expression, re.IGNORECASE):
        raise ValueError("give fixed values, not random or hashed ones")
    try:
        next(rule.times(datetime(_LEAP_YEAR, 1, 1), 1))
    except ValueError:
        raise ValueError(
            "no time matches its fields; check each of minute, hour, day, month, weekday"
        ) from None
    try:
        return Calendar(
            f"USING CRON {' '.join(fields)}", rule, parse_zone(fields[5]) if names_zone else zone, names_zone
        )
    except ValueError as wanted:
        raise ValueError(f"end it with {wanted}") from None
