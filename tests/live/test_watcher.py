"""Ticks that cost no DAG run."""

import sqlite3
import subprocess
from contextlib import closing
from datetime import datetime

import pytest

from airflow_maxcompute.cli.up.private_airflow import airflow_command
from airflow_maxcompute.scheduling.names import state_asset_name
from airflow_maxcompute.tasks.model.stored import from_json
from airflow_maxcompute.tasks.state.journal import TaskState
from tests.live.rehearsal import Run, eventually

pytestmark = pytest.mark.slow


def described(up, task):
    return up.sql(f"DESC EXTENDED TASK {task}")[0]


def await_checks(up, task):
    return eventually(lambda: (fields := described(up, task))["LastCheck"] and fields)


def has_watcher(up, task):
    """A trigger that has lost its asset counts, since it runs until the triggerer has removed it."""
    query = """
        SELECT 1 FROM trigger
        LEFT JOIN asset_watcher ON trigger_id = trigger.id LEFT JOIN asset ON asset.id = asset_id
        WHERE classpath LIKE '%WhenWatcher' AND coalesce(asset.name, :name) = :name"""
    with closing(sqlite3.connect(up.home / "airflow/airflow.db")) as db:
        return bool(db.execute(query, {"name": state_asset_name(task)}).fetchall())


def checks_by_runs(up, task):
    with closing(sqlite3.connect(up.home / "airflow/airflow.db")) as db:
        (stored,) = db.execute("SELECT value FROM asset_state_store WHERE key = ?", [task]).fetchone()
    return from_json(TaskState, stored).checks


def test_an_idle_task_makes_no_run_and_a_busy_one_gets_its_ticks_time(up):
    up.sql("""
        CREATE TABLE quiet_src (id BIGINT NOT NULL PRIMARY KEY) TBLPROPERTIES ('transactional'='true');
        CREATE STREAM quiet_stream ON TABLE quiet_src VERSION AS OF 1 STRMPROPERTIES ('read_mode'='append');
        CREATE TABLE quiet_dest (id BIGINT, tick STRING);
        CREATE TASK quiet SCHEDULE='10 seconds' TASKPROPERTIES ('timezone'='UTC')
          WHEN stream_has_data('quiet_stream')
          AS INSERT INTO quiet_dest SELECT id, '${cyctime}' FROM quiet_stream;
        CREATE TASK noisy SCHEDULE='10 seconds' TASKPROPERTIES ('idle_runs'='true') WHEN false AS SELECT 1""")
    assert await_checks(up, "quiet")["Now"].startswith("WHEN has been false since")
    eventually(lambda: len(up.runs("noisy", state="success")) >= 2)
    assert (up.runs("quiet"), up.sql("SHOW HISTORY FOR TASK quiet")) == ([], [])

    up.sql("DROP TASK noisy; INSERT INTO quiet_src VALUES (1)")
    ((_, tick),) = eventually(lambda: up.values("SELECT * FROM quiet_dest"))
    assert datetime.strptime(tick, "%Y%m%d%H%M%S").second % 10 == 0
    run = Run(up, "quiet", up.runs("quiet")[0]["dag_run_id"])
    run.await_end("quiet")
    assert len(up.sql("SHOW HISTORY FOR TASK quiet")) == 1
    assert checks_by_runs(up, "quiet") == 0
    assert int(described(up, "quiet")["Checks"]) >= 2
    up.sql("DROP TASK quiet")
    eventually(lambda: not has_watcher(up, "quiet"))


def test_a_deleted_file_takes_its_watcher_away_and_brings_it_back(up, dags, proxy):
    def checks():
        return sum("'deleted'" in submission.sql for submission in proxy.submissions)

    file = dags / "leaving" / "leaving.sql"
    file.parent.mkdir()
    text = "CREATE TASK leaving SCHEDULE='10 seconds' WHEN table_exists('deleted') AS SELECT 1"
    file.write_text(text)
    loader = "from airflow_maxcompute import load_task_dags\nload_task_dags('leaving', conn_id='faulty')"
    (dags / "leaving.py").write_text(f"{loader}  # An airflow DAG file")
    eventually(checks)
    file.unlink()  # The loader now makes no DAG at all.
    eventually(lambda: not has_watcher(up, "leaving"))
    before = checks()
    file.write_text(text)
    eventually(lambda: has_watcher(up, "leaving") and checks() > before)
    (dags / "leaving.py").unlink()
    eventually(lambda: not has_watcher(up, "leaving"))
    file.unlink()


def test_a_watcher_follows_edits_and_the_pause_switch_and_its_failures_count(up):
    up.sql("""
        CREATE TASK edited SCHEDULE='10 seconds' TASKPROPERTIES ('quarantine'='2') WHEN false AS SELECT 1;
        ALTER TASK edited MODIFY WHEN stream_has_data('absent')""")
    eventually(lambda: up.statuses()["edited"] == "QUARANTINED")
    assert "absent" in described(up, "edited")["StoppedBecause"]
    up.sql("ALTER TASK edited MODIFY WHEN true")
    eventually(lambda: up.dag("edited")["is_paused"] and not has_watcher(up, "edited"))
    up.api("PATCH", "dags/edited", json={"is_paused": False})
    eventually(lambda: up.sql("SHOW HISTORY FOR TASK edited"))
    up.sql("DROP TASK edited")


def test_a_triggerer_that_is_missing_or_full_is_reported(up, airflow, tmp_path):
    up.sql("CREATE TASK unwatched SCHEDULE='10 seconds' WHEN false AS SELECT 1")
    await_checks(up, "unwatched")
    copy = tmp_path / "airflow.db"

    def health(patience, change=""):
        """Ask of a copy of the database, which the running triggerer cannot set right."""
        with (
            closing(sqlite3.connect(up.home / "airflow/airflow.db")) as live,
            closing(sqlite3.connect(copy)) as db,
        ):
            live.backup(db)
            db.executescript(f"UPDATE trigger SET created_date = '2000-01-01 00:00:00.000000'; {change}")
        settings = {
            "AIRFLOW__DATABASE__SQL_ALCHEMY_CONN": f"sqlite:///{copy}",
            "AIRFLOW__TRIGGERER__TRIGGERER_HEALTH_CHECK_THRESHOLD": str(patience),
        }
        command = airflow_command("maxcompute", "health")
        return subprocess.run(command, env=airflow.environment | settings, capture_output=True, text=True)

    missing = health(patience=0)
    assert (missing.returncode, "Airflow has no triggerer running" in missing.stdout) == (1, True)
    assert "triggerer" not in health(600).stdout
    assert "no triggerer has room" in health(600, "UPDATE trigger SET triggerer_id = NULL").stdout
    died = (
        "INSERT INTO job (id, job_type, latest_heartbeat) VALUES (-1, 'TriggererJob', '2000-01-01 00:00:00')"
    )
    assert "no triggerer has room" in health(600, f"{died}; UPDATE trigger SET triggerer_id = -1").stdout
    up.sql("DROP TASK unwatched")
