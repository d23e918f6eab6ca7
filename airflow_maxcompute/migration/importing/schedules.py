"""DataWorks' cron expressions, as this package's schedules."""

from __future__ import annotations

import re
from datetime import datetime, timedelta
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple
from zoneinfo import ZoneInfo

from airflow_maxcompute.errors import START, Error
from airflow_maxcompute.sql.reader import Property
from airflow_maxcompute.tasks.loading.flows.cycles import Cycle, cycle_of
from airflow_maxcompute.tasks.model.calendars import expand_cron
from airflow_maxcompute.tasks.model.schedules import Manual, parse_schedule

EVERY_DAY = "* * *"
_MINUTES_A_DAY = 24 * 60
_LONGEST_CRON = 400
_FIELD_ENDS = (60, 24)


class Cron(NamedTuple):
    minutes: str
    hours: str
    days: str
    """The day, month and weekday fields."""

    def __str__(self) -> str:
        return f"USING CRON {' '.join(self)}"

    @property
    def time(self) -> int | None:
        """The minute of the day, if it fires at most once a day."""
        is_once = self.minutes.isdecimal() and self.hours.isdecimal()
        return int(self.hours) * 60 + int(self.minutes) if is_once else None

    def at(self, time: int) -> Cron:
        return Cron(str(time % 60), str(time // 60), self.days)

    def delayed(self, delay: timedelta) -> Cron | None:
        """Return the later schedule, unless a tick would leave its day or its hour."""
        minutes = -(-delay // timedelta(minutes=1))
        if self.time is not None:
            return self.at(self.time + minutes) if self.time + minutes < _MINUTES_A_DAY else None
        if self.minutes.isdecimal() and int(self.minutes) + minutes < 60:
            return self._replace(minutes=str(int(self.minutes) + minutes))
        return None


class Parsed(NamedTuple):
    cron: Cron
    has_seconds: bool
    years: tuple[int, int] | None


@lru_cache(maxsize=4096)
def parse_cron(text: str) -> Parsed:
    """Read second, minute, hour, day, month, weekday and perhaps year. Monday is 1, as in Unix's cron."""
    shown = repr(text[:80])
    fields = ("0 0 0 * * ?" if text.lower() == "day" else text).lower().replace("?", "*").split()
    if len(fields) not in (6, 7) or len(text) > _LONGEST_CRON:
        raise ValueError(f"the cron {shown} needs six fields: second, minute, hour, day, month and weekday")
    second, minute, hour, day, month, weekday, year = (
        re.sub(r"\b0+(?=[0-9])", "", field) for field in [*fields, "*"][:7]
    )
    # Quartz writes the month's last Friday as 5L, and croniter as L5.
    weekday = re.sub(r"\b([1-7])l\b", r"l\1", weekday)
    years = re.fullmatch(r"([2-8][0-9]{3})(?:-([2-8][0-9]{3}))?", year)
    if not second.isdecimal() or not (years or year == "*"):
        raise ValueError(f"the cron {shown} must have one second, and no more than one range of years")
    try:
        parse_schedule(f"USING CRON {minute} {hour} {day} {month} {weekday}")
    except Error:
        raise ValueError(f"no time matches the cron {shown}; check each of its fields") from None
    written = [minute, hour, day, month, weekday]
    minute, hour, day, month, weekday = map(_shortest, range(5), written)
    if "*" not in (day, weekday):
        raise ValueError(f"the cron {shown} gives both a day and a weekday; write ? for one of them")
    span = (int(years[1]), int(years[2] or years[1])) if years else None
    return Parsed(Cron(minute, hour, f"{day} {month} {weekday}"), second != "0", span)


def _shortest(place: int, field: str) -> str:
    """Give a field the one spelling that all those with its values share."""
    expanded, special = expand_cron(" ".join(field if each == place else "*" for each in range(5)))
    if special:
        return field
    values = expanded[place]
    numbers = [each for each in values if isinstance(each, int)]
    steps = {later - earlier for earlier, later in pairwise(numbers)}
    if len(numbers) < max(len(values), 3) or len(steps) > 1:
        return ",".join(map(str, values))
    step = steps.pop()
    is_whole = place < len(_FIELD_ENDS) and numbers[0] == 0 and numbers[-1] + step >= _FIELD_ENDS[place]
    return ("*" if is_whole else f"{numbers[0]}-{numbers[-1]}") + (f"/{step}" if step > 1 else "")


@lru_cache(maxsize=4096)
def in_words(cron: Cron | None, zone: str) -> str:
    """Spell a schedule, in words if it has such a form."""
    if cron is None:
        return Manual.text
    if period := _period(cron, zone):
        return f"{period} minute{'s' * (period > 1)}"
    day, month, weekday = cron.days.split()
    if cron.time is not None and weekday == "*":
        at = f"at {cron.time // 60:02}:{cron.time % 60:02}"
        if (day, month) == ("l", "*"):
            return f"monthly on 31 {at}"
        # In other years 'yearly on 02-29' would take the 28th, which cron does not.
        if day.isdecimal() and month.isdecimal() and (month, day) != ("2", "29"):
            return f"yearly on {int(month):02}-{int(day):02} {at}"
    return cycle_in("", Manual.text, str(cron), zone).schedule.value


def cycle_in(flow: str, own_schedule: str, schedule: str, zone: str) -> Cycle:
    return cycle_of(Property(schedule, START), Cycle(flow, Property(own_schedule, START)), zone)


def _period(cron: Cron, zone: str) -> int | None:
    """Return the minutes of the interval that has the same ticks. Intervals count from 1970, in UTC."""
    if (cron.hours, cron.days) != ("*", EVERY_DAY):
        return None
    minutes = expand_cron(f"{cron.minutes} * * * *")[0][0]
    offsets = [ZoneInfo(zone).utcoffset(datetime(2026, month, 1)) or timedelta() for month in (1, 7)]
    period = 1 if minutes == ["*"] else 60 // len(minutes)
    is_even = minutes in (["*"], list(range(0, 60, period))) and period < 60 and not 60 % period
    return period if is_even and not any(each % timedelta(minutes=period) for each in offsets) else None
