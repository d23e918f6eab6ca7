from datetime import UTC, date, datetime, timedelta
from itertools import islice, pairwise
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from airflow_maxcompute import ProgrammingError
from airflow_maxcompute.tasks.model.schedules import INSTANT, parse_schedule, ticks_after

# Clocks that change at 02:00, at midnight, at 23:00, by half an hour, and in the southern summer.
ZONES = ["America/New_York", "Europe/London", "America/Santiago", "America/Nuuk", "Australia/Lord_Howe"]
START = date(2026, 1, 2)


def ticks(text, after, count=3, zone="UTC"):
    zone = ZoneInfo(zone)
    moment = datetime.fromisoformat(after).replace(tzinfo=zone)
    found = ticks_after(parse_schedule(text, zone=zone, start=START), moment)
    return [tick.astimezone(zone).isoformat(" ", "minutes") for tick in islice(found, count)]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("hourly", ["01-30 11:00", "01-30 12:00", "01-30 13:00"]),
        ("Hourly at :15", ["01-30 10:15", "01-30 11:15", "01-30 12:15"]),
        ("daily  at 2:00", ["01-31 02:00", "02-01 02:00", "02-02 02:00"]),
        ("every 3 days at 02:00", ["02-01 02:00", "02-04 02:00", "02-07 02:00"]),
        ("weekly on Monday, thu at 06:00", ["02-02 06:00", "02-05 06:00", "02-09 06:00"]),
        ("monthly on 31 at 06:00", ["01-31 06:00", "02-28 06:00", "03-31 06:00"]),
        ("using cron 0 2 1,15 * *", ["02-01 02:00", "02-15 02:00", "03-01 02:00"]),
        ("USING CRON 0 2 * * MON Asia/Shanghai", ["02-01 18:00", "02-08 18:00", "02-15 18:00"]),
    ],
)
def test_each_form(text, expected):
    assert ticks(text, "2026-01-30 10:00") == [f"2026-{tick}+00:00" for tick in expected]
    assert ticks(parse_schedule(text).text, "2026-01-30 10:00") == ticks(text, "2026-01-30 10:00")


def test_a_leap_day_falls_back_to_the_28th():
    assert [tick[:10] for tick in ticks("yearly on 02-29 at 06:00", "2026-03-01")] == [
        "2027-02-28",
        "2028-02-29",
        "2029-02-28",
    ]


def test_a_skipped_time_fires_when_the_gap_ends_and_a_repeated_one_once():
    spring = ticks("daily at 02:30", "2026-03-07 12:00", 2, "America/New_York")
    assert spring == ["2026-03-08 03:00-04:00", "2026-03-09 02:30-04:00"]
    autumn = ticks("hourly at :30", "2026-11-01 01:00", 2, "America/New_York")
    assert autumn == ["2026-11-01 01:30-04:00", "2026-11-01 02:30-05:00"]


def last_day(day):
    return (day + timedelta(1)).day == 1


DAY_RULES = {
    "daily at {at}": lambda day: True,
    "every 3 days at {at}": lambda day: (day - START).days % 3 == 0,
    "weekly on sat,sun at {at}": lambda day: day.weekday() >= 5,
    "monthly on 29 at {at}": lambda day: day.day == 29 or (day.day < 29 and last_day(day)),
    "yearly on 03-29 at {at}": lambda day: (day.month, day.day) == (3, 29),
    "USING CRON {minute} {hour} * * *": lambda day: True,
}


@pytest.mark.parametrize("form", DAY_RULES)
@pytest.mark.parametrize("zone", [*map(ZoneInfo, ZONES)], ids=str)
@settings(derandomize=True, max_examples=8, deadline=None)
@given(hour=st.sampled_from([0, 1, 2, 23]), minute=st.integers(0, 59), year=st.integers(2025, 2030))
def test_no_local_date_is_missed_or_doubled(form, zone, hour, minute, year):
    schedule = parse_schedule(
        form.format(at=f"{hour}:{minute}", hour=hour, minute=minute), zone=zone, start=START
    )
    first, end = (datetime(number, 1, 1, tzinfo=zone).astimezone(UTC) for number in (year, year + 1))
    found = list(ticks_after(schedule, first - INSTANT, end=end - INSTANT))
    days = (date(year, 1, 1) + timedelta(offset) for offset in range(366))
    assert [tick.astimezone(zone).date() for tick in found] == [
        day for day in days if day.year == year and DAY_RULES[form](day)
    ]


@pytest.mark.parametrize(
    "text", ["7 minutes", "hourly at :10", "USING CRON 15,35 * * * *", "daily at 01:45", "daily at 23:30"]
)
@pytest.mark.parametrize("zone", [*map(ZoneInfo, ZONES)], ids=str)
def test_ticks_strictly_increase_and_agree_both_ways_around_each_clock_change(text, zone):
    schedule = parse_schedule(text, zone=zone)
    days = [datetime(2026, 1, 1, tzinfo=UTC) + timedelta(offset) for offset in range(365)]
    changes = [
        day
        for day, after in pairwise(days)
        if day.astimezone(zone).utcoffset() != after.astimezone(zone).utcoffset()
    ]
    assert len(changes) == 2
    for change in changes:
        for earlier, later in pairwise(
            ticks_after(schedule, change - timedelta(1), end=change + timedelta(2))
        ):
            assert earlier < later
            assert schedule.latest_tick(later - INSTANT) == schedule.latest_tick(earlier) == earlier


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("nightly", "'daily at 02:00'"),
        ("60 minutes", "or 'hourly'"),
        ("hourly at :60", ":00 to :59"),
        ("daily at 24:00", "00:00 to 23:59"),
        ("daily at 02:00 Asia/Shanghai", "the property 'timezone'"),
        ("every 0 days", "1 to 999"),
        ("weekly on mo at 01:00", "mon, tue"),
        ("monthly on 32", "1 to 31"),
        ("yearly on 15-03", "the month and then the day"),
        ("USING CRON 0 0 2 * * *", "five fields"),
        ("USING CRON 0 0 30 2 *", "no time matches"),
        ("USING CRON 61 0 * * *", "no time matches"),
        ("USING CRON R 0 * * *", "fixed values"),
        ("USING CRON 0 2 * * * Asia/Shangai", "a time zone such as"),
    ],
)
def test_a_bad_schedule_gets_its_fix(text, advice):
    with pytest.raises(ProgrammingError) as refusal:
        parse_schedule(text)
    assert advice in str(refusal.value)


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ("30 8-8 * * *", ["03-01 08:30", "03-02 08:30"]),
        ("5-05/2 8-08/1,9-9 * * *", ["03-01 08:05", "03-01 09:05"]),
        ("0 2 3-3 Apr-4 *", ["04-03 02:00", "04-03 02:00"]),
        ("0 2 * * 1-MON", ["03-02 02:00", "03-09 02:00"]),
        ("0 2 * * 7-0", ["03-01 02:00", "03-08 02:00"]),
        ("0 2 * * 0-7", ["03-01 02:00", "03-02 02:00"]),
        # 15 March 2026 is a Sunday.
        ("0 2 15W * *", ["03-16 02:00", "04-15 02:00"]),
    ],
)
def test_a_range_with_equal_ends_is_one_value_and_w_is_the_nearest_weekday(fields, expected):
    assert [tick[5:16] for tick in ticks(f"USING CRON {fields}", "2026-03-01 00:00", 2)] == expected


@pytest.mark.parametrize("zone", ["America/New_York", "Australia/Lord_Howe", "Asia/Kathmandu"])
@pytest.mark.parametrize("day", ["2026-03-08", "2026-04-04", "2026-10-03", "2026-11-01"])
def test_an_hourly_schedule_fires_as_its_cron_does_across_clock_changes(zone, day):
    hourly, cron = (
        parse_schedule(text, zone=ZoneInfo(zone)) for text in ("hourly at :15", "USING CRON 15 * * * *")
    )
    for step in range(12, 72, 3):
        moment = datetime.fromisoformat(f"{day}T00:00Z") + step * timedelta(minutes=15)
        assert hourly.next_tick(moment) == cron.next_tick(moment)
        assert hourly.latest_tick(moment) == cron.latest_tick(moment)
