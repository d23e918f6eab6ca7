"""A backfill that meets a suspension, a retry or a STOP leaves no date green on stale rows."""

import pytest

from tests.tasks.dispatch.warehouses import RUNNING_TOTAL, TWO_FLOWS, copy, flow

pytestmark = pytest.mark.slow

ONE_FLOW = {
    "a/flow.toml": flow("daily at 02:00"),
    "a/dwd.sql": copy("dwd", "src"),
    "a/ads.sql": copy("ads", "dwd"),
}
RETRYING = flow("daily at 02:00", 'schedule_strategy = 1\nretry_delay = "1 hour"')
STAGE = "INSERT OVERWRITE TABLE stage SELECT n FROM src WHERE ds = '${bizdate}';"


def test_an_owed_tick_does_not_run_before_the_backfill_of_its_parent(house):
    house.load(ONE_FLOW)
    house.sql("ALTER TASK ads SUSPEND")
    house.until("02 12:00")
    house.set_source(1, 10)
    house.backfill("dwd", 1)
    house.sql("ALTER TASK ads RESUME")
    house.settle()
    assert (house.rows("ads"), house.states("ads")) == ({1: 10}, ["SUCCEEDED"])


def test_an_owed_tick_does_not_read_the_scratch_table_of_a_backfilled_date(house):
    house.sql("CREATE TABLE stage (n BIGINT)")
    files = {"a/stage.sql": STAGE, "a/dwd.sql": copy("dwd", "stage", "true"), "a/flow.toml": RETRYING}
    house.load(files | {"a/ads.sql": copy("ads", "stage", "true")})
    house.until("02 12:00")
    house.sql("ALTER TASK ads SUSPEND")
    house.until("03 12:00")
    house.fail("dwd", "20260301")
    house.backfill("stage", 1)
    house.settle()
    house.sql("ALTER TASK ads RESUME")
    house.mend()
    house.until("03 14:00")
    assert (house.rows("ads"), house.sql("SELECT n FROM stage")) == ({1: 1, 2: 2}, [(2,)])


def test_a_suspension_that_ends_within_the_run_does_not_pass_for_a_false_when(house):
    house.load(ONE_FLOW | {"a/flow.toml": RETRYING, "a/total.sql": copy("total", "dwd")})
    house.until("02 12:00")
    house.set_source(1, 10)
    house.fail("total", "20260301")
    house.backfill("dwd", 1)
    house.fail("dwd", "20260301")
    house.settle()
    house.sql(
        "ALTER TASK ads SUSPEND; INSERT OVERWRITE TABLE broken SELECT * FROM broken WHERE task = 'total'"
    )
    house.until("02 13:30")
    house.sql("ALTER TASK ads RESUME")
    house.mend()
    house.until("02 15:00")
    assert (house.rows("ads"), house.records("SHOW BACKFILLS")[0]["Detail"]) == ({1: 10}, "3 succeeded")


def test_a_false_when_ends_a_date_of_a_backfill(house):
    house.load(ONE_FLOW | {"a/flow.toml": flow("daily at 02:00", "when = \"'${bizdate}' > '20260301'\"")})
    house.until("03 12:00")
    house.backfill("a", 1, 2)
    house.settle()
    assert house.records("SHOW BACKFILLS")[0]["Detail"] == "3 succeeded, 3 skipped"


def test_a_stop_shows_a_date_that_its_last_run_then_fails_to_reach(house):
    house.load(ONE_FLOW | {"a/flow.toml": RETRYING})
    house.until("02 12:00")
    house.fail("dwd", "20260301")
    name = house.backfill("dwd", 1)["Id"]
    house.settle()
    house.sql(f"STOP BACKFILL '{name}'; ALTER TASK ads SUSPEND")
    house.mend()
    house.until("02 14:00")
    assert (house.states("dwd"), house.states("ads")) == (["SUCCEEDED"], ["MISSING"])


def test_a_task_that_dies_without_a_word_holds_up_the_rest_of_its_backfill(house, monkeypatch):
    def die(self, run, due_try):
        run.tasks[due_try.task].outcome = "failed"

    house.load(TWO_FLOWS)
    house.until("02 12:00")
    house.backfill("dwd", 1)
    with monkeypatch.context() as patch:
        patch.setattr("airflow_maxcompute.tasks.admin.memory_scheduler.MemoryScheduler._take", die)
        house.settle()
    assert (house.states("dwd"), house.states("ads")) == (["MISSING"], ["OWED"])


def test_a_date_whose_input_cannot_be_rebuilt_is_missing_until_it_is_repaired(house):
    house.sql("CREATE TABLE stage (n BIGINT); CREATE TABLE log (n BIGINT)")
    both = "(SELECT n FROM stage UNION ALL SELECT n FROM dwd WHERE ds = '${bizdate}') u"
    files = {"b/stage.sql": STAGE + "INSERT INTO log VALUES (1);", "b/ads.sql": copy("ads", both, "true")}
    house.load(TWO_FLOWS | files)
    house.until("03 12:00")
    house.set_source(1, 10)
    house.backfill("dwd", 1)
    house.settle()
    assert house.states("ads") == ["MISSING", "SUCCEEDED"]
    house.backfill("stage", 1, more="FORCE")
    house.settle()
    assert house.rows("ads") == {1: 20, 2: 4}
    assert [row["State"] for row in house.records("SHOW BACKFILLS")] == ["SUCCEEDED"] * 2


@pytest.mark.parametrize("days", ["tue,wed", "thu,fri"])
def test_a_window_that_reaches_an_earlier_tick_on_only_some_days_waits_for_it(house, days):
    files = {
        "a/flow.toml": flow(f"weekly on {days} at 02:00", 'params.start = "${yyyymmdd-1}"'),
        "a/ads.sql": copy("ads", "dwd", "ds BETWEEN '${start}' AND '${bizdate}'"),
    }
    house.load(ONE_FLOW | files)
    house.project.insert("broken", [("dwd", "20260302"), ("dwd", "20260304")])
    house.until("07 12:00")
    assert house.states("ads") == ["MISSING", "WAITING"]


def test_a_waived_writer_of_a_scratch_table_is_not_run_for_its_reader(house):
    house.sql("CREATE TABLE stage (n BIGINT)")
    house.load({"a/flow.toml": RETRYING, "a/stage.sql": STAGE, "a/ads.sql": copy("ads", "stage", "true")})
    house.until("02 12:00")
    house.sql("ALTER TASK stage SUSPEND")
    house.until("03 12:00")
    house.sql("ALTER TASK ads SUSPEND; ALTER TASK stage WAIVE '20260302'; ALTER TASK stage RESUME")
    house.sql("ALTER TASK ads RESUME")
    house.settle()
    assert house.states("stage") == ["SUCCEEDED", "WAIVED"]


def test_a_repair_reaches_later_dates_that_ran_at_another_time_of_day(house):
    def totals(time):
        settings = flow(f"daily at {time}", 'params.yesterday = "${yyyymmdd-1}"')
        return {"a/flow.toml": settings, "a/total.sql": RUNNING_TOTAL}

    house.load(totals("02:00"))
    house.until("04 12:00")
    house.load(totals("03:00"))
    house.set_source(1, 10)
    house.backfill("total", 1)
    house.settle()
    assert (house.rows("total"), house.states("total")) == ({1: 10, 2: 12, 3: 15}, ["SUCCEEDED"] * 3)


@pytest.mark.timeout(10)
def test_a_backfill_of_early_dates_outlives_an_edit_of_the_schedule(house):
    house.until("05 12:00")
    house.load(ONE_FLOW)
    house.backfill("a", 1, 2)
    house.load({"a/flow.toml": flow("daily at 03:00")})
    house.settle()
    assert (house.rows("ads"), house.records("SHOW BACKFILLS")[0]["State"]) == ({1: 1, 2: 2}, "SUCCEEDED")


def test_the_timeout_of_a_date_that_is_put_back_counts_from_then(house):
    house.sql("CREATE TABLE stage (n BIGINT)")
    reader = {"b/flow.toml": flow("daily at 03:00", 'wait_timeout = "2 hours"'), "b/ads.sql": None}
    house.load(TWO_FLOWS | {"a/flow.toml": RETRYING})
    house.load(reader | {"b/stage.sql": STAGE.replace("src", "dwd")})
    house.until("03 12:00")
    house.fail("dwd", "20260302")
    house.backfill("dwd", 1, 2)
    house.settle()
    house.mend()
    house.until("03 14:00")
    assert (house.states("stage"), house.project.alerts) == (["SUCCEEDED"] * 2, [])


@pytest.mark.timeout(10)
def test_a_date_is_missing_if_when_keeps_its_scratch_table_from_being_rebuilt(house):
    house.sql("CREATE TABLE stage (n BIGINT)")
    when = "[tasks.stage]\nwhen = \"partition_exists('src', '${bizdate}')\""
    files = {"a/stage.sql": STAGE, "a/dwd.sql": copy("dwd", "stage", "true")}
    house.load(files | {"a/flow.toml": RETRYING + "\n" + when, "a/ads.sql": copy("ads", "stage", "true")})
    house.until("02 12:00")
    house.sql("ALTER TASK ads SUSPEND")
    house.until("03 12:00")
    house.sql("ALTER TABLE src DROP PARTITION (ds = '20260302')")
    house.fail("dwd", "20260301")
    house.backfill("stage", 1)
    house.settle()
    house.sql("ALTER TASK ads RESUME")
    house.mend()
    house.until("03 14:00")
    assert (house.rows("ads"), house.states("ads")) == ({1: 1}, ["SUCCEEDED", "MISSING"])
