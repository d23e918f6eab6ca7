"""Converts between a zone's wall clock and the tunnel's time since the epoch, whatever the host's zone."""

from __future__ import annotations

import re
from datetime import UTC, date, datetime, timedelta, timezone, tzinfo

from airflow_maxcompute.errors import DataError, InterfaceError
from airflow_maxcompute.time_zones import zone_named

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
MILLISECOND = timedelta(milliseconds=1)

# The first and last seconds that stay within the years 1 to 9999 in every zone.
_SAFE_SECONDS = [int(datetime(*day, tzinfo=UTC).timestamp()) for day in ((1, 1, 3), (9999, 12, 29))]
_FIXED_OFFSET = re.compile(r"(?:GMT|UTC)?([+-])([01]?\d)(?::?([0-5]\d))?")


def find_zone(name: str) -> tzinfo:
    """Look up a zone by its IANA name, or by an offset as Java writes it: `GMT+08:00`."""
    if match := _FIXED_OFFSET.fullmatch(name):
        sign, hours, minutes = match.groups("0")
        return timezone(timedelta(hours=int(sign + hours), minutes=int(sign + minutes)))
    if zone := zone_named(name):
        return zone
    raise InterfaceError(f"unknown time zone {name!r}; use a name such as Asia/Shanghai")


def since_epoch(moment: datetime, zone: tzinfo) -> timedelta:
    return (moment if moment.tzinfo else moment.replace(tzinfo=zone)) - EPOCH


def wall_clock(elapsed: timedelta, zone: tzinfo) -> datetime:
    """Return the naive time that `zone` shows when `elapsed` has passed since the epoch."""
    try:
        return (EPOCH + elapsed).astimezone(zone).replace(tzinfo=None)
    except OverflowError:
        # The first and last hours of the calendar may lie outside it in UTC.
        edge = datetime.min if elapsed.days < 0 else datetime.max
        elapsed += zone.utcoffset(edge) or timedelta()
    try:
        return EPOCH.replace(tzinfo=None) + elapsed
    except OverflowError as error:
        raise DataError("a time lies outside the years 1 to 9999; cast it to STRING to read it") from error


def offset_at_instant(seconds: int, zone: tzinfo) -> int:
    """Return how many seconds `zone` is ahead of UTC, so many seconds after the epoch."""
    return _offset(_in_calendar(seconds).astimezone(zone))


def offset_at_reading(seconds: int, zone: tzinfo) -> int:
    """Return how many seconds `zone` is ahead of UTC when its wall clock shows `seconds` after 1970.

    As in Java, a time in a repeated hour is its second occurrence, and a time in a gap moves forward.
    """
    reading = _in_calendar(seconds).replace(tzinfo=zone)
    return min(_offset(reading), _offset(reading.replace(fold=1)))


def _in_calendar(seconds: int) -> datetime:
    return EPOCH + timedelta(seconds=min(max(seconds, _SAFE_SECONDS[0]), _SAFE_SECONDS[1]))


def _offset(moment: datetime) -> int:
    return int((moment.utcoffset() or timedelta()).total_seconds())


def to_days(day: date) -> int:
    return (day - EPOCH.date()).days


def from_days(days: int) -> date:
    return wall_clock(timedelta(days), UTC).date()


def to_seconds_and_nanos(span: timedelta) -> tuple[int, int]:
    return span.days * 86400 + span.seconds, span.microseconds * 1000


def from_seconds_and_nanos(seconds: int, nanos: int) -> timedelta:
    """Python counts in microseconds, so finer digits are dropped."""
    return timedelta(seconds=seconds, microseconds=nanos // 1000)
