"""Waits, a repair and a deadline on a real scheduler. The flows' last ticks have passed, and catch up."""

import shutil
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from airflow_maxcompute import Error
from tests.live.rehearsal import Run, eventually
from tests.tasks.dispatch.warehouses import guard

pytestmark = pytest.mark.slow

# A zone in which it is about noon, so that no tick comes due during the test.
ZONE = f"Etc/GMT{datetime.now(UTC).hour - 12:+d}"
TODAY = datetime.now(ZoneInfo(ZONE)).date()
FIRST, SECOND, THIRD = DATES = [f"{TODAY - timedelta(days=days):%Y%m%d}" for days in (3, 2, 1)]
TABLES = ("w_src", "w_dwd", "w_ads", "w_total", "w_late", "w_arrived")


def flow(at, more=""):
    return f"""schedule = "daily at {at}"
        timezone = "{ZONE}"
        catchup = true
        start_date = {TODAY - timedelta(days=2)}
        params.yesterday = "${{yyyymmdd-1}}"
        {more}"""


def total(target, source, more=""):
    return f"""INSERT OVERWRITE TABLE {target} PARTITION (ds = '${{bizdate}}') SELECT nvl(sum(n), 0)
        FROM (SELECT n FROM {source} WHERE ds = '${{bizdate}}' {more} UNION ALL SELECT 0L) t
        WHERE {guard(target)};"""


FILES = {
    "wa/flow.toml": flow("02:00"),
    "wa/w_dwd.sql": total("w_dwd", "w_src"),
    "wb/flow.toml": flow("03:00", 'deadline = "08:00"\nemail = "a@example.com"'),
    "wb/w_ads.sql": total("w_ads", "w_dwd"),
    "wc/flow.toml": flow("01:00"),
    "wc/w_total.sql": total("w_total", "w_src", "UNION ALL SELECT n FROM w_total WHERE ds = '${yesterday}'"),
    "wd/flow.toml": flow(
        "01:00",
        """[tasks.w_arrived]
        wait_until = "partition_exists('w_late', '${bizdate}')"
        assert.positive = "SELECT n FROM w_arrived WHERE ds = '${bizdate}' AND n <= 0" """,
    ),
    "wd/w_arrived.sql": total("w_arrived", "w_late"),
    "ends.sql": "CREATE TASK w_end FINALIZE wd AS INSERT INTO w_ends VALUES ('${bizdate}');",
}


def test_no_date_is_published_before_its_input_and_a_repair_brings_them_all(up, dags, mailbox):
    def rows(table):
        return [n for _, n in up.values(f"SELECT ds, n FROM {table} WHERE ds > ''")]

    def states(task):
        return [row["State"] for row in up.sql(f"SHOW DATES FOR TASK {task}")][::-1]

    up.sql("".join(f"CREATE TABLE {name} (n BIGINT) PARTITIONED BY (ds STRING);" for name in TABLES))
    up.sql(f"""
        CREATE TABLE w_ends (ds STRING); CREATE TABLE broken (task STRING, at STRING);
        INSERT INTO broken VALUES ('w_dwd', '{THIRD}'), ('w_total', '{SECOND}');
        INSERT INTO w_src PARTITION (ds) VALUES (1, '{FIRST}'), (2, '{SECOND}'), (3, '{THIRD}');
        INSERT INTO w_late PARTITION (ds) VALUES (0, '{FIRST}'), (3, '{THIRD}')""")
    folder = dags.parent / "warehouse"
    for name, text in FILES.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    folder = folder.rename(dags / "tasks" / "warehouse")
    eventually(lambda: {"w_ads", "w_total", "w_arrived"} <= up.statuses().keys())

    eventually(
        lambda: states("w_dwd")[2:] == ["FAILED"] and states("w_ads") == ["SUCCEEDED"] * 2 + ["WAITING"]
    )
    eventually(lambda: states("w_total") == ["SUCCEEDED", "FAILED", "WAITING"])
    eventually(lambda: states("w_arrived") == ["FAILED", "WAITING", "SUCCEEDED"])
    assert (rows("w_ads"), rows("w_total")) == ([1, 2], [1])
    assert up.describe("w_ads")["Waiting"] == f"w_ads on {THIRD} waits for w_dwd on {THIRD} (FAILED)."
    eventually(lambda: up.values("SELECT * FROM w_ends") == [(FIRST,), (THIRD,)])
    eventually(lambda: "is late for its deadline" in mailbox.subjects("wb"))
    with pytest.raises(Error, match=f"waits for w_dwd on {THIRD}"):
        up.sql("EXECUTE TASK w_ads")

    up.sql(f"""
        TRUNCATE TABLE broken; INSERT INTO w_late PARTITION (ds = '{SECOND}') VALUES (2);
        INSERT OVERWRITE TABLE w_src PARTITION (ds = '{FIRST}') VALUES (10);
        BACKFILL TASK w_dwd FROM '{FIRST}' TO '{THIRD}'""")
    failed = Run(up, "wc", up.runs("wc")[1]["dag_run_id"])
    up.api("POST", f"{failed.path}/clear", json={"dry_run": False, "only_failed": True})
    eventually(lambda: up.sql("SHOW BACKFILLS")[0]["State"] == "SUCCEEDED")
    eventually(lambda: rows("w_total") == [1, 3, 6] and rows("w_arrived") == [0, 2, 3])
    assert rows("w_ads") == [10, 2, 3]

    def scheduled(dag):
        return [run["state"] for run in up.runs(dag, run_type="scheduled")]

    eventually(lambda: scheduled("wb") == scheduled("wc") == ["success"] * 3)
    eventually(lambda: scheduled("wd") == ["failed", "success", "success"])
    assert up.values("SELECT * FROM w_ends") == [(day,) for day in DATES]

    ticks = [run["logical_date"] for run in up.runs("wc")]
    backwards = {"from_date": ticks[0], "to_date": ticks[-1], "run_backwards": True, "max_active_runs": 1}
    up.api("POST", "backfills", json={"dag_id": "wc", "reprocess_behavior": "completed", **backwards})
    eventually(lambda: rows("w_total") == [10, 12, 15])
    eventually(lambda: [run["state"] for run in up.runs("wc")] == ["success"] * 3)
    shutil.rmtree(folder)
    eventually(lambda: "w_ads" not in up.statuses())
