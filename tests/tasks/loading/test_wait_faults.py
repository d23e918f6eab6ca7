"""A wait that could never end is an error with a place, and `check` shows all the others."""

import json
from pathlib import Path

import pytest

from airflow_maxcompute import ProgrammingError
from airflow_maxcompute.tasks.loading.folder import read_folder
from tests.tasks.dispatch.warehouses import RUNNING_TOTAL, TWO_FLOWS, copy, flow, task

DATED = "SELECT '${bizdate}';\n"
UP = task("upstream", "daily at 01:00", DATED)
MUTUAL = TWO_FLOWS | {"a/dwd.sql": copy("dwd", "ads")}


@pytest.fixture
def errors(write_files):
    return lambda files, **more: [*map(str, read_folder(write_files(files), shown_as=Path(), **more).errors)]


@pytest.mark.parametrize(
    ("others", "schedule", "properties", "message"),
    [
        (UP, "hourly", {"wait_for": "upstraem"}, "which is not a task; did you mean upstream?"),
        (UP, "hourly", {"wait_for_previous": "nope"}, "for one of another loader, write ROOT.nope"),
        (UP, "hourly", {"wait_for": "upstream.nope"}, "which is not a task"),
        (UP, "hourly", {"wait_for": "a-b"}, "give names of tasks"),
        (UP, "hourly", {"wait_for": "t"}, "in its own graph; use AFTER"),
        (UP, "AFTER upstream", {"wait_for": "upstream"}, "in its own graph; use AFTER"),
        (task("quick", "10 seconds", DATED), "hourly", {"wait_for": "quick"}, "keeps no record of its ticks"),
        (UP, "10 seconds", {"wait_for": "upstream"}, "a schedule of seconds does not keep"),
        (UP, "10 seconds", {"deadline": "08:00"}, "a schedule of seconds does not keep"),
        (UP, "hourly", {"deadline": "24:00"}, "a time of day"),
        (UP, "hourly", {"wait_timeout": "soon"}, "a duration"),
        (UP, "hourly", {"wait_until": "(SELECT true)"}, "cannot hold a subquery"),
        (UP, "hourly", {"wait_until": "true; false"}, "give one condition"),
        (UP, "hourly", {"wait_until": "table_exists('${nope}')"}, "${nope} has no value"),
        (
            UP.rstrip() + "CREATE TASK last FINALIZE upstream AS SELECT 1;\n",
            "hourly",
            {"wait_for": "last"},
            "is a finalizer",
        ),
    ],
)
def test_a_bad_wait_is_an_error_at_its_key(errors, others, schedule, properties, message):
    (error,) = errors({"t.sql": others + task("t", schedule, DATED, **properties)})
    assert (error.startswith("t.sql:2:"), message in error) == (True, True), error


def test_a_task_outside_the_folder_can_be_named(errors):
    files = {"t.sql": task("t", "hourly", DATED, wait_for="other_loader.x, loaded_before")}
    assert errors(files, elsewhere=["loaded_before"]) == []


def test_a_wait_for_a_task_with_a_bad_file_adds_no_error(errors):
    (error,) = errors({"t.sql": task("t", "hourly", DATED, wait_for="upstream"), "u.sql": UP + "nonsense"})
    assert error.startswith("u.sql:")


def test_flows_that_need_each_others_same_date_are_a_cycle(errors):
    found = errors(MUTUAL)
    assert [error.partition(":")[0] for error in found] == ["a/dwd.sql", "b/ads.sql"]
    assert all(
        f"{one} waits for {other} (writes {other})" in found[0]
        for one, other in [("dwd", "ads"), ("ads", "dwd")]
    )


@pytest.mark.parametrize(
    "files",
    [
        {"a/flow.toml": flow("daily at 02:00", 'wait_for_previous = "ads"')},
        {"a/dwd.sql": "--@exclude_input=ads\n" + MUTUAL["a/dwd.sql"]},
        {"b/ads.sql": "INSERT OVERWRITE TABLE ads SELECT * FROM dwd"},
    ],
)
def test_going_back_a_day_is_no_cycle(errors, files):
    assert errors(MUTUAL | files) == []


def test_a_cycle_through_a_parent_or_on_one_weekday_is_found(errors):
    weekly = task("weekly", "weekly on sat", DATED, wait_for="child")
    files = {
        "t.sql": task("root", "hourly", DATED, wait_for="weekly")
        + task("child", "AFTER root", DATED)
        + weekly
    }
    found = errors(files)
    assert ([error.split(":")[1] for error in found], "child runs after root" in found[0]) == (
        ["1", "3"],
        True,
    )


def test_check_shows_each_wait_and_the_priority_that_it_passes_on(run, write_files):
    more = 'baseline = 7\nparams.yesterday = "${yyyymmdd-1}"\n[tasks.ads]\nwait_until = "table_exists(\'t\')"'
    folder = write_files(
        TWO_FLOWS | {"b/flow.toml": flow("daily at 03:00", more), "b/total.sql": RUNNING_TOTAL}
    )
    tasks = json.loads(run("check", folder, "--format", "json").out)["tasks"]
    assert {each["name"]: (each.get("waits_for"), each["priority"]) for each in tasks} == {
        "dwd": (None, 2),
        "ads": (["dwd (writes dwd)", "table_exists('t')"], 2),
        "total": (["the previous cycle of total"], 2),
    }
    assert "ads waits for dwd (writes dwd)." in run("check", folder).out


def test_check_names_the_writers_that_a_written_wait_leaves_out(run, write_files):
    folder = write_files(
        TWO_FLOWS | {"b/flow.toml": flow("daily at 03:00", 'wait_for = "upstream"'), "u.sql": UP}
    )
    assert "ads does not wait for dwd (writes dwd)" in run("check", folder).out


def test_sql_refuses_an_edit_that_adds_a_bad_wait(maxcompute):
    maxcompute.sql(UP + task("t", "daily at 02:00", DATED, wait_for="upstream"))
    with pytest.raises(ProgrammingError, match="wait for each other"):
        maxcompute.sql("ALTER TASK upstream SET TASKPROPERTIES ('wait_for' = 't')")
    with pytest.raises(ProgrammingError, match="which is not a task"):
        maxcompute.sql("ALTER TASK t SET TASKPROPERTIES ('wait_for' = 'nope')")
    maxcompute.sql("DROP TASK upstream; ALTER TASK t SET COMMENT 'still waiting'")
    maxcompute.advance("2 days", may_fail=True)
    assert "upstream, which is missing" in str(maxcompute.runs("t")[0].error)
