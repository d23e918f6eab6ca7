"""The pages on waits and backfills, followed step by step on the fixture."""

import shutil
from contextlib import closing

import pytest

from airflow_maxcompute.testing.rehearsal import Rehearsal
from tests.docs.code_blocks import ROOT, blocks, page, run_test, table

LATE = page("wait-for-late-data.md", "how-to")
REPAIR = page("repair-a-date.md", "how-to")
RANKING = "SELECT city, revenue FROM ads_city_rank"


def states(project, name):
    return [row["State"] for row in project.records(f"SHOW DATES FOR TASK {name}")]


@pytest.fixture
def project(tmp_path):
    folder = shutil.copytree(ROOT / "dags" / "tasks" / "nightly", tmp_path / "nightly")
    (folder / "flow.toml").write_text(*blocks(LATE, "toml"), encoding="utf-8")
    with closing(Rehearsal(tmp_path)) as rehearsal:
        yield rehearsal


def test_the_rehearsal_of_a_late_night(project):
    run_test(*blocks(LATE, "python"), project)


@pytest.mark.parametrize(("comes", "state", "revenue"), [(True, "SUCCEEDED", 35), (False, "WAIVED", 5)])
def test_data_that_comes_too_late_or_never(project, comes, state, revenue):
    describe, backfill, waive = blocks(LATE, "sql")
    project.load("nightly", at="2026-03-01 12:00")
    project.advance(to="2026-03-02 06:00")
    assert [project.records(describe)[0]["Waiting"] + "\n"] == blocks(LATE, "text")

    project.insert("ods_order", [(2, 1, 5, "paid", "20260302")])
    project.advance(to="2026-03-03 03:00", may_fail="nightly")
    alerts = [(alert.kind, f"{alert.raised:%d %R}") for alert in project.alerts]
    assert alerts[:2] == [("deadline", "02 08:00"), ("failed", "02 14:00")]
    assert states(project, "nightly") == ["WAITING", "FAILED"]

    if comes:
        project.insert("ods_order", [(1, 1, 30, "paid", "20260301")])
    project.sql(backfill if comes else waive)
    project.advance("1 minute")
    assert states(project, "nightly") == ["SUCCEEDED", state]
    assert project.sql(RANKING) == [("Hangzhou", revenue)]


def test_the_repair_reaches_the_latest_ranking(maxcompute):
    dates, mend, explain, backfill, watch = blocks(REPAIR, "sql")
    maxcompute.load("dags/tasks/nightly", at="2026-03-01 12:00")
    maxcompute.insert("ods_order", [(day, 1, 10, "paid", f"2026030{day}") for day in range(1, 5)])
    maxcompute.advance(to="2026-03-05 09:00")
    assert "20260302" in [row["BizDate"] for row in maxcompute.records(dates)]

    maxcompute.sql(mend)
    plan = [(row["Task"], row["BizDates"], row["Hazards"]) for row in maxcompute.records(explain)]
    assert plan == [tuple(map("".join, row[:3])) for row in table(REPAIR, "Task")]

    maxcompute.sql(backfill)
    maxcompute.advance("1 minute")
    assert [row["State"] for row in maxcompute.records(watch)] == ["SUCCEEDED"]
    assert maxcompute.sql(RANKING) == [("Hangzhou", 80)]


def test_the_references_example_waits_for_its_table(maxcompute):
    maxcompute.advance(to="2026-03-01 12:00")
    maxcompute.sql(*blocks(page("waits.md"), "sql"))
    maxcompute.advance(to="2026-03-02 08:00")
    assert states(maxcompute, "load_clicks") == states(maxcompute, "total_clicks") == ["WAITING"]
    assert "held up by load_clicks on 20260301" in maxcompute.alerts[0].detail

    maxcompute.sql("CREATE TABLE raw_20260301 AS SELECT 7L AS n")
    maxcompute.advance("5 minutes")
    assert maxcompute.sql("SELECT n FROM click_totals WHERE ds = '20260301'") == [(7,)]
