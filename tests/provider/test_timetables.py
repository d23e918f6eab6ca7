from datetime import timedelta

import pendulum
import pytest
from airflow.timetables.base import DataInterval, TimeRestriction

from airflow_maxcompute import ProgrammingError
from airflow_maxcompute.tasks.model.schedules import parse_schedule
from airflow_maxcompute.timetables import TaskTimetable


def at(time):
    return time and pendulum.parse(f"2026-03-01T{time}Z")


@pytest.fixture
def next_run(monkeypatch):
    def ask(schedule, now, last=None, earliest=None, latest=None, catchup=False):
        monkeypatch.setattr(pendulum, "now", lambda zone: at(now))
        timetable = TaskTimetable.deserialize(TaskTimetable(schedule).serialize())
        info = timetable.next_dagrun_info(
            last_automated_data_interval=last and DataInterval.exact(at(last)),
            restriction=TimeRestriction(at(earliest), at(latest), catchup),
        )
        assert info is None or info.run_after == info.logical_date
        return info and info.run_after.to_time_string()

    return ask


@pytest.mark.parametrize("cron_data_intervals", ["True", "False"])
def test_the_first_run_is_the_next_tick_as_check_previews_it(next_run, monkeypatch, cron_data_intervals):
    monkeypatch.setenv("AIRFLOW__SCHEDULER__CREATE_CRON_DATA_INTERVALS", cron_data_intervals)
    assert parse_schedule("5 minutes").next_tick(at("10:02:00")) == at("10:05:00")
    assert next_run("5 minutes", now="10:02:00") == "10:05:00"
    assert next_run("5 minutes", now="10:05:01", last="10:05:00") == "10:10:00"


def test_a_parse_does_not_skip_a_tick_that_is_due(next_run):
    assert next_run("5 minutes", now="10:05:01") == "10:05:00"
    assert next_run("USING CRON 0 2,14 * * *", now="02:05:00") == "02:00:00"
    assert next_run("5 minutes", now="10:09:00", last="10:00:00") == "10:05:00"


def test_missed_ticks_are_dropped_and_the_grid_holds(next_run):
    assert next_run("10 seconds", now="10:10:03.5", last="10:00:00") == "10:10:00"


def test_catchup_and_the_dags_dates(next_run):
    assert next_run("10 seconds", now="11:00:00", earliest="10:00:00", catchup=True) == "10:00:00"
    assert next_run("10 seconds", now="11:00:00", last="10:00:00", catchup=True) == "10:00:10"
    assert next_run("10 seconds", now="09:00:00", earliest="10:00:01") == "10:00:10"
    assert next_run("10 seconds", now="10:00:01", last="10:00:00", latest="10:00:09") is None


def test_ticks_are_multiples_since_the_epoch_in_any_zone():
    tick = parse_schedule("7 minutes").next_tick(at("10:02:00").in_timezone("Asia/Kathmandu"))
    assert tick.timestamp() % 420 == 0
    assert timedelta() < tick - at("10:02:00") <= timedelta(minutes=7)


def test_a_bad_schedule_is_refused_with_the_range():
    with pytest.raises(ProgrammingError, match="'10 seconds' to '59 seconds'"):
        TaskTimetable("9 seconds")


def test_a_changed_schedule_does_not_run_a_tick_that_was_never_due(next_run):
    assert next_run("hourly at :30", now="15:00:00", last="14:00:00") == "15:30:00"
    assert next_run("hourly at :30", now="15:00:00", last="12:30:00") == "14:30:00"


def test_a_calendar_keeps_its_zone_and_first_day_when_serialised():
    timetable = TaskTimetable.deserialize(
        TaskTimetable("every 3 days at 02:00", "Asia/Shanghai", "2026-02-27").serialize()
    )
    assert timetable.summary == "every 3 days at 02:00 Asia/Shanghai"
    assert timetable.schedule.next_tick(at("00:00:00")) == at("18:00:00")
