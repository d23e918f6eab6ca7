"""When a task fires."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from typing import Protocol
from zoneinfo import ZoneInfo

from airflow_maxcompute.errors import Location, semantic_error
from airflow_maxcompute.tasks.model.calendars import CALENDAR_EXAMPLES, parse_calendar
from airflow_maxcompute.time_zones import in_zone

INSTANT = timedelta(microseconds=1)

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_NEVER = datetime(9000, 1, 1, tzinfo=UTC)
_INTERVAL = re.compile(r"(\d{1,9}) ?(second|minute)s?", re.IGNORECASE)
_COUNTS = {"second": range(10, 60), "minute": range(1, 60)}
_INTERVAL_EXAMPLES = "'10 seconds' to '59 seconds', '1 minute' to '59 minutes'"


class Schedule(Protocol):
    @property
    def text(self) -> str:
        """The normal spelling, which DESC TASK prints and `parse_schedule` reads."""

    @property
    def summary(self) -> str: ...

    def next_tick(self, moment: datetime) -> datetime:
        """Return the first tick after `moment`."""

    def latest_tick(self, moment: datetime) -> datetime:
        """Return the last tick at or before `moment`."""


@dataclass(frozen=True)
class Interval:
    """Fires on the multiples of a period since the epoch, so lateness never shifts later ticks."""

    count: int
    unit: str

    @property
    def text(self) -> str:
        return f"{self.count} {self.unit}"

    @property
    def summary(self) -> str:
        return f"every {self.unit}" if self.count == 1 else f"every {self.count} {self.unit}s"

    @property
    def period(self) -> timedelta:
        return timedelta(**{f"{self.unit}s": self.count})

    def latest_tick(self, moment: datetime) -> datetime:
        # Pendulum's subclass does its own arithmetic, so go through a plain datetime.
        elapsed = in_zone(moment.replace(microsecond=0)) - _EPOCH
        return _EPOCH + elapsed // self.period * self.period

    def next_tick(self, moment: datetime) -> datetime:
        return self.latest_tick(moment) + self.period


class Manual:
    """Never fires. Its graph runs when someone starts it."""

    text = summary = "manual"

    def latest_tick(self, moment: datetime) -> datetime:
        return _EPOCH

    def next_tick(self, moment: datetime) -> datetime:
        return _NEVER


def parse_schedule(
    text: str, location: Location | None = None, zone: ZoneInfo | None = None, start: date | None = _EPOCH
) -> Schedule:
    """Read a SCHEDULE. A calendar fires in `zone` unless it names its own, and counts days from `start`."""
    text = " ".join(text.split())
    if text.lower() == Manual.text:
        return Manual()
    if match := _INTERVAL.fullmatch(text):
        if int(match[1]) in _COUNTS[match[2].lower()]:
            return Interval(int(match[1]), match[2].lower())
        raise semantic_error(f"{text!r} is out of range; write {_INTERVAL_EXAMPLES}, or 'hourly'", location)
    try:
        calendar = parse_calendar(text, zone or ZoneInfo("UTC"), start)
    except ValueError as fault:
        raise semantic_error(f"{text!r} is not a schedule; {fault}", location) from None
    if calendar is None:
        raise semantic_error(
            f"{text!r} is not a schedule; write {_INTERVAL_EXAMPLES}, 'manual', {CALENDAR_EXAMPLES}", location
        )
    return calendar


def ticks_after(
    schedule: Schedule, moment: datetime, start: datetime | None = None, end: datetime | None = None
) -> Iterator[datetime]:
    """Yield the ticks after `moment` that lie from `start` to `end`, both included."""
    tick = schedule.next_tick(max(moment, start - INSTANT) if start else moment)
    while tick < _NEVER and (end is None or tick <= end):
        yield tick
        tick = schedule.next_tick(tick)
