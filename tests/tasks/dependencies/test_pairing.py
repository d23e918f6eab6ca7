"""The expected values follow DataWorks' page on dependencies between cycles, unless marked as a guess."""

from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from airflow_maxcompute.tasks.dependencies.pairing import paired_ticks, previous_ticks
from airflow_maxcompute.tasks.model.timing import Grid

ZONE = "Asia/Shanghai"
DAILY, LATER, HOURLY = "daily at 02:00", "daily at 05:00", "hourly"
THREE_A_DAY = "USING CRON 0 1,9,17 * * *"


def spelled(find, own, at, upstream, **options):
    """10 March 2026 is a Tuesday."""
    tick = datetime.fromisoformat(f"2026-03-10 {at}").replace(tzinfo=ZoneInfo(ZONE))
    window = find(Grid(own, ZONE), tick, Grid(upstream, ZONE), **options)
    return window and " to ".join(
        dict.fromkeys(f"{each.astimezone(tick.tzinfo):%d %H:%M}" for each in window)
    )


@pytest.mark.parametrize(
    ("own", "at", "upstream", "expected"),
    [
        (DAILY, "02:00", LATER, "10 05:00"),
        (DAILY, "02:00", HOURLY, "10 00:00 to 10 23:00"),
        (DAILY, "02:00", "30 minutes", "10 00:00 to 10 23:30"),
        (HOURLY, "01:00", LATER, "10 05:00"),
        ("5 minutes", "23:55", DAILY, "10 02:00"),
        (HOURLY, "03:00", "hourly at :30", "10 03:30"),
        (THREE_A_DAY, "09:00", "USING CRON 0 20,21,22 * * *", "10 21:00"),
        (THREE_A_DAY, "09:00", HOURLY, "10 02:00 to 10 09:00"),
        (THREE_A_DAY, "01:00", HOURLY, "09 18:00 to 10 01:00"),  # A guess: it crosses midnight.
        (HOURLY, "12:00", THREE_A_DAY, "10 09:00"),
        (HOURLY, "00:00", THREE_A_DAY, "10 01:00"),
        (HOURLY, "03:00", "15 minutes", "10 03:00 to 10 03:45"),
        ("15 minutes", "03:15", "hourly at :30", "10 02:30"),
        ("30 minutes", "03:30", "10 minutes", "10 03:10 to 10 03:30"),
        (DAILY, "02:00", "weekly on tue at 06:00", "10 06:00"),
        (DAILY, "02:00", "weekly on mon at 06:00", None),
        (HOURLY, "02:00", "monthly on 1 at 06:00", None),
        ("weekly on tue at 01:00", "01:00", DAILY, "10 02:00"),
    ],
)
def test_a_tick_is_paired_as_in_dataworks(own, at, upstream, expected):
    assert spelled(paired_ticks, own, at, upstream) == expected


def test_a_self_dependent_upstream_task_needs_only_its_latest_tick():
    assert spelled(paired_ticks, LATER, "05:00", "hourly at :30", upstream_is_serial=True) == "10 04:30"
    hourly = (paired_ticks, HOURLY, "03:00", "15 minutes")
    assert spelled(*hourly, upstream_is_serial=True) == "10 03:00 to 10 03:45"
    assert spelled(*hourly, upstream_is_serial=True, is_serial=True) == "10 03:00"


@pytest.mark.parametrize(
    ("own", "at", "upstream", "expected"),
    [
        (DAILY, "02:00", DAILY, "09 02:00"),
        (HOURLY, "00:00", HOURLY, "09 23:00"),
        (DAILY, "02:00", HOURLY, "09 00:00 to 09 23:00"),
        (HOURLY, "07:00", DAILY, "09 02:00"),  # A guess.
        ("weekly on tue at 01:00", "01:00", "weekly on tue at 01:00", "03 01:00"),
    ],
)
def test_the_previous_cycle(own, at, upstream, expected):
    assert spelled(previous_ticks, own, at, upstream) == expected


def test_days_in_different_zones_pair_by_their_dates():
    tick = datetime(2026, 3, 10, 3, tzinfo=ZoneInfo(ZONE))
    window = paired_ticks(Grid("daily at 03:00", ZONE), tick, Grid(DAILY, "UTC"))
    assert window.last == datetime(2026, 3, 10, 2, tzinfo=ZoneInfo("UTC"))
