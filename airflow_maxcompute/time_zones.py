"""Finding a time zone by name, and giving a moment in one."""

from __future__ import annotations

from datetime import UTC, datetime, tzinfo
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError


def zone_named(name: str) -> ZoneInfo | None:
    """Return the zone with this IANA name, if there is one."""
    try:
        return ZoneInfo(name)
    # The name is taken as a path, so it may also be a folder, another kind of file, or no path at all.
    except (ZoneInfoNotFoundError, ValueError, OSError):
        return None


def in_zone(moment: datetime, zone: tzinfo = UTC) -> datetime:
    """Return the moment in `zone`, as a plain datetime.

    Airflow's pendulum datetimes do their arithmetic differently, and cannot be stored.
    """
    return datetime.fromtimestamp(moment.timestamp(), zone)
