"""Graphs, backfills, priorities, quarantine and alerts on a real scheduler."""

import re
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from datetime import datetime, timedelta
from threading import Event
from zoneinfo import ZoneInfo

import pytest

from airflow_maxcompute import Error, ProgrammingError
from airflow_maxcompute.tasks.running.task_try import SPARE_TRIES
from tests.live.rehearsal import Run, eventually

pytestmark = pytest.mark.slow

NEVER = "SCHEDULE='yearly on 02-29'"
NIGHTLY = ("nightly", "nightly_clean", "nightly_report")


@contextmanager
def busy_database(up):
    """Write to Airflow's database without rest, as many running tasks do."""
    done = Event()

    def write():
        with closing(sqlite3.connect(up.home / "airflow/airflow.db", timeout=60)) as database:
            database.execute("PRAGMA synchronous = OFF")  # Or a slow disk would starve Airflow.
            while not done.wait(0.001):
                with database:
                    database.execute("INSERT INTO log (dttm, event) VALUES (datetime(), 'busy')")

    with ThreadPoolExecutor() as pool:
        writer = pool.submit(write)
        try:
            yield
        finally:
            done.set()
        writer.result()


def test_a_backfill_and_a_manual_run_go_one_at_a_time_through_the_whole_graph(up):
    days = {"from_date": "2026-03-01T00:00:00+08:00", "to_date": "2026-03-03T12:00:00+08:00"}
    with busy_database(up):
        up.api("POST", "backfills", json={"dag_id": "nightly", "max_active_runs": 10, **days})
    up.trigger("nightly", bizdate="x'; DROP TABLE log; --")
    runs = eventually(lambda: len(runs := up.runs("nightly", state="success")) == 4 and runs, seconds=180)
    expected = ["20260228", "20260301", "20260302", "x'; DROP TABLE log; --"]
    assert up.values("SELECT * FROM nightly_days") == [(day, f"{day} clean") for day in expected]

    instances = [
        (row["InstanceId"], name) for name in NIGHTLY for row in up.sql(f"SHOW HISTORY FOR TASK {name}")
    ]
    order = [name for _, name in sorted(instances)]
    assert order == ["nightly", *NIGHTLY] * 4
    assert "${bizdate} is '20260228'" in "".join(
        Run(up, "nightly", run["dag_run_id"]).log("nightly") for run in runs
    )
    log = Run(up, "nightly", runs[-1]["dag_run_id"]).log("nightly")
    assert re.search(
        r"Statement 2 of 2:.*CREATE TABLE nightly_scratch.*Instance \w+ ended as Success after", log
    )
    eventually(lambda: up.runs("on_new_days", state="success"))


def test_a_run_with_no_date_uses_its_start_and_a_child_can_run_alone(up):
    up.sql("TRUNCATE TABLE nightly_days; EXECUTE TASK nightly; EXECUTE TASK nightly_report")
    started = datetime.fromisoformat(up.runs("nightly")[-2]["run_after"]).astimezone(
        ZoneInfo("Asia/Shanghai")
    )
    yesterday = f"{started - timedelta(days=1):%Y%m%d}"
    assert [seen for _, seen in up.values("SELECT * FROM nightly_days")] == [f"{yesterday} clean"] * 2


def test_a_middle_child_that_fails_alone_fails_its_execute(up):
    with pytest.raises(Error, match=r"task nightly_clean failed: .*nightly_scratch"):
        up.sql("DROP TABLE IF EXISTS nightly_scratch; EXECUTE TASK nightly_clean")
    assert up.runs("nightly")[-1]["state"] == "failed"


def test_editing_a_graph_keeps_each_tasks_state_and_history(up, dags):
    up.sql("EXECUTE TASK nightly; ALTER TASK nightly_clean SUSPEND")
    history = up.sql("SHOW HISTORY FOR TASK nightly_report")
    for file in (dags / "tasks").glob("nightly*.sql"):
        file.write_text(file.read_text().replace("\nAS ", " COMMENT 'edited'\nAS "))
    eventually(lambda: all(up.sql(f"DESC TASK {name}")[0]["Comment"] == "edited" for name in NIGHTLY))
    assert [up.statuses()[name] for name in NIGHTLY] == ["ACTIVE", "SUSPENDED", "ACTIVE"]
    up.sql("EXECUTE TASK nightly; ALTER TASK nightly_clean RESUME")
    assert up.sql("SHOW HISTORY FOR TASK nightly_report") == history


def test_a_graph_made_by_sql(up):
    up.sql("""
        CREATE TASK head SCHEDULE='yearly on 02-29' AS SELECT 1;
        CREATE TASK tail AFTER head AS INSERT INTO log VALUES ('tail'); EXECUTE TASK head;
        DROP TASK tail; EXECUTE TASK head; DROP TASK head""")
    assert up.values("SELECT * FROM log").count(("tail",)) == 1
    with pytest.raises(ProgrammingError, match="put its children in files too"):
        up.sql("CREATE TASK tail AFTER nightly AS SELECT 1")


def test_a_failing_task_is_quarantined_with_one_mail_and_comes_back(up, mailbox):
    properties = "'quarantine'='3', 'email'='oncall@example.com'"
    up.sql(
        f"CREATE TASK flaky SCHEDULE='10 seconds' TASKPROPERTIES({properties}) AS SELECT * FROM flaky_input"
    )
    eventually(lambda: up.dag("flaky")["is_paused"])
    (task,) = up.sql("DESC EXTENDED TASK flaky")
    assert (task["Status"], "flaky_input" in task["StoppedBecause"]) == ("QUARANTINED", True)
    assert mailbox.subjects("flaky") == ["has failed", "is in quarantine"]

    up.api("PATCH", "dags/flaky", json={"is_paused": False})
    assert up.statuses()["flaky"] == "ACTIVE"
    eventually(lambda: up.dag("flaky")["is_paused"])
    assert len(up.sql("SHOW HISTORY FOR TASK flaky")) == 6

    up.sql("CREATE TABLE flaky_input (a INT); ALTER TASK flaky RESUME; EXECUTE TASK flaky")
    assert up.sql("DESC EXTENDED TASK flaky")[0]["FailuresInARow"] == "0"
    up.sql("DROP TASK flaky")
    assert mailbox.subjects("flaky") == ["has failed", "is in quarantine"] * 2 + ["has recovered"]


def test_workers_that_keep_dying_fail_the_run_and_end_in_quarantine(up, dags, proxy, mailbox):
    proxy.hold("doomed")
    # In a pool that does not count deferred tasks it keeps its worker, which we can then kill.
    up.api("POST", "pools", json={"name": "held", "slots": 1})
    properties = "'email'='a@example.com', 'quarantine'='2', 'retry_delay'='1 second', 'pool'='held'"
    sql = f"CREATE TASK doomed {NEVER} TASKPROPERTIES({properties}) AS SELECT 'doomed'"
    (dags / "faulty_tasks" / "doomed.sql").write_text(sql)
    for _ in range(2):
        run = up.trigger("doomed")
        eventually(lambda: proxy.submissions)
        for number in range(1, SPARE_TRIES + 2):
            up.kill(run.await_try("doomed", number)["pid"])
        run.await_state("doomed", "failed")
    assert len(proxy.submissions) == 1
    eventually(lambda: up.dag("doomed")["is_paused"])
    eventually(lambda: "is in quarantine" in mailbox.subjects("doomed"))
    assert mailbox.subjects("doomed") == ["has failed", "is in quarantine"]
    mail = mailbox.messages[-1].get_body().get_content()
    assert re.search("2 runs in a row failed; the last: Its worker died.*Open the log", mail)


def test_the_most_urgent_task_takes_a_pools_one_slot_and_lifts_its_parent(up, dags, proxy):
    (dags / "faulty_tasks" / "pooled.sql").write_text(f"""
        CREATE TASK idle {NEVER} TASKPROPERTIES('pool'='narrow', 'odps.instance.priority'='9')
        AS SELECT 'idle';
        CREATE TASK parent {NEVER} TASKPROPERTIES('pool'='narrow') AS SELECT 'parent';
        CREATE TASK urgent AFTER parent TASKPROPERTIES('pool'='narrow', 'odps.instance.priority'='0')
        AS SELECT 'urgent'""")
    up.api("POST", "pools", json={"name": "narrow", "slots": 0})
    runs = {name: up.trigger(name) for name in ("idle", "parent")}
    for name, run in runs.items():
        run.await_state(name, "scheduled")
    up.api(
        "PATCH",
        "pools/narrow",
        params={"update_mask": "slots"},
        json={"pool": "narrow", "slots": 1, "include_deferred": False},
    )
    eventually(lambda: len(proxy.submissions) == 3)
    assert (proxy.submissions[0].sql, proxy.submissions[0].priority) == ("SELECT 'parent';", 0)
    assert sorted(submission.priority for submission in proxy.submissions) == [0, 0, 9]


def test_up_makes_a_pool_and_a_missing_one_is_reported(up, dags):
    assert up.trigger("from_file").task("from_file")["pool"] == up.api("GET", "pools/maxcompute")["name"]
    sql = "CREATE TASK poolless SCHEDULE='yearly on 02-29' TASKPROPERTIES('pool'='absent') AS SELECT 1"
    with pytest.raises(ProgrammingError, match="needs the pool absent"):
        up.sql(sql)
    (dags / "tasks" / "poolless.sql").write_text(sql)
    eventually(lambda: "poolless" in up.statuses())
    assert "needs the pool absent" in up.sql("DESC EXTENDED TASK poolless")[0]["StoppedBecause"]
    assert "needs the pool absent" in up.output
    with pytest.raises(Error, match="needs the pool absent"):
        up.sql("EXECUTE TASK poolless")


def test_our_listener_does_not_make_airflow_refuse_other_dags(up):
    assert up.trigger("ends_from_trigger").await_end("wait")["state"] == "success"
