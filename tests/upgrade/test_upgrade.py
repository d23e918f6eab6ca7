"""A home that an earlier release's `up` made goes on working under today's."""

import json
import os
import re
import sqlite3
import subprocess
from contextlib import closing
from datetime import UTC, date, datetime, timedelta

import pytest

from airflow_maxcompute.home import FORMAT_FILE
from tests.live.rehearsal import COMMAND, Rehearsal, eventually
from tests.upgrade.released import extract

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]

DAILY = ("daily", "suspended")
# This puts the next run of a daily task five days back.
OUTAGE = timedelta(days=6)

TASKS = """
CREATE TABLE source (id BIGINT NOT NULL PRIMARY KEY) TBLPROPERTIES ('transactional' = 'true');
CREATE STREAM changes ON TABLE source VERSION AS OF 1 STRMPROPERTIES ('read_mode' = 'append');
-- These have no key, so that a row which comes twice stays twice.
CREATE TABLE copies (id BIGINT);
CREATE TABLE dates (task STRING, ds STRING);
CREATE TABLE beats (n BIGINT);

CREATE TASK watched SCHEDULE = '10 seconds' WHEN stream_has_data('changes')
AS INSERT INTO copies SELECT id FROM changes;

CREATE TASK daily SCHEDULE = 'daily at HH:MM' AS INSERT INTO dates VALUES ('daily', '${bizdate}');
CREATE TASK suspended SCHEDULE = 'daily at HH:MM' AS INSERT INTO dates VALUES ('suspended', '${bizdate}');
"""
TYPED = "CREATE TASK typed SCHEDULE = '10 seconds' AS INSERT INTO beats VALUES (1)"


class EarlierRelease(Rehearsal):
    """Its `up`, and its own `sql` command, so that none of today's code touches the home."""

    def __init__(self, arguments, home, source):
        source.mkdir()
        extract(source, "airflow_maxcompute")
        self._source = source
        super().__init__([*COMMAND, *arguments], home, {"PYTHONPATH": str(source)}, cwd=source)

    def results(self, *statements):
        text = ";".join(["SET odps.sql.periodic.task.enabled=true", *statements])
        done = subprocess.run(
            [*COMMAND, "sql", "--home", self.home, "--format", "json", "-e", text],
            env=os.environ | {"PYTHONPATH": str(self._source)},
            cwd=self._source,
            check=True,
            stdout=subprocess.PIPE,
        )
        return [json.loads(line) for line in done.stdout.splitlines()]


def age(home, dag_id):
    """Move back every time that Airflow holds of a DAG, also inside run ids and stored records."""

    def earlier(text):
        day = r"\d{4}-\d\d-\d\d(?=[ T]\d\d:)"
        return text and re.sub(day, lambda match: str(date.fromisoformat(match[0]) - OUTAGE), text)

    columns = """
        SELECT t.name, c.name FROM sqlite_master t, pragma_table_info(t.name) c
        WHERE t.type = 'table' AND 'dag_id' IN (SELECT name FROM pragma_table_info(t.name))
        AND (c.type IN ('DATETIME', 'TIMESTAMP') OR c.name IN ('run_id', 'value'))
    """
    with closing(sqlite3.connect(home / "airflow" / "airflow.db")) as database, database:
        database.create_function("earlier", 1, earlier)
        for table, column in database.execute(columns).fetchall():
            database.execute(
                f'UPDATE {table} SET "{column}" = earlier("{column}") WHERE dag_id = ?', [dag_id]
            )
        database.execute(
            "UPDATE asset_state_store SET value = earlier(value), updated_at = earlier(updated_at) "
            "WHERE asset_id = (SELECT id FROM asset WHERE name = ?)",
            [f"maxcompute.state.{dag_id}"],
        )
        query = "SELECT next_dagrun_create_after FROM dag WHERE dag_id = ?"
        return datetime.fromisoformat(database.execute(query, [dag_id]).fetchone()[0]).replace(tzinfo=UTC)


def successes(rows):
    return {row["InstanceId"] for row in rows if row["Outcome"] == "Success"}


def is_idle(up, dag_id):
    return not up.runs(dag_id, state=["queued", "running"])


def next_run(up, dag_id):
    return datetime.fromisoformat(up.dag(dag_id)["next_dagrun_run_after"] or "1970-01-01T00:00Z")


def test_a_home_of_format_1_goes_on_and_runs_no_date_from_before_the_upgrade(tmp_path, write_files):
    # That release runs a tick that has just passed, which gives the daily tasks a scheduled run.
    tick = datetime.now(UTC).replace(second=0, microsecond=0)
    bizdate = f"{tick - timedelta(days=1):%Y%m%d}"
    folder = write_files({"tasks.sql": TASKS.replace("HH:MM", f"{tick:%H:%M}")})
    home, arguments = tmp_path / "home", ["up", folder, "--timezone", "UTC", "--port", 0]
    names = ("watched", "typed", *DAILY)

    with EarlierRelease(arguments, home, tmp_path / "earlier") as old:
        old.results("INSERT INTO source VALUES (1)", TYPED)
        eventually(lambda: all(old.runs(name, state="success") for name in names))
        *histories, tasks = old.results(
            "ALTER TASK suspended SUSPEND", *(f"SHOW HISTORY FOR TASK {name}" for name in names), "SHOW TASKS"
        )
        # A run that is cut short would make the test wait for Airflow's heartbeat timeout.
        eventually(lambda: is_idle(old, "typed"))
    ((beats,),) = old.results("INSERT INTO source VALUES (2)", "SELECT count(*) AS n FROM beats")
    assert (home / FORMAT_FILE).read_text() == "1\n"
    assert [age(home, name) for name in DAILY] == [tick - timedelta(days=5)] * 2

    with Rehearsal([*COMMAND, *arguments], home) as up:
        statuses = dict.fromkeys(names, "ACTIVE") | {"suspended": "SUSPENDED"}
        assert up.statuses() == {task["Name"]: task["Status"] for task in tasks} == statuses
        for name, history in zip(names, histories, strict=True):
            assert set() < successes(history) <= successes(up.sql(f"SHOW HISTORY FOR TASK {name}"))

        up.sql("ALTER TASK suspended RESUME; INSERT INTO source VALUES (3)")
        eventually(lambda: (3,) in up.values("SELECT id FROM copies"))
        assert up.values("SELECT id FROM copies") == [(1,), (2,), (3,)]
        eventually(lambda: up.values("SELECT count(*) FROM beats") > [(beats["n"],)])

        eventually(
            lambda: all(next_run(up, name) > datetime.now(UTC) and is_idle(up, name) for name in DAILY)
        )
        assert up.values("SELECT * FROM dates") == [(name, bizdate) for name in DAILY]
        for name in DAILY:
            (task,) = up.sql(f"DESC EXTENDED TASK {name}")
            assert datetime.fromisoformat(task["NextTick"]) == next_run(up, name) == tick + timedelta(days=1)
            # A date that is owed would be run later.
            dates = up.sql(f"SHOW DATES FOR TASK {name}")
            assert [row for row in dates if row["State"] == "OWED" and row["BizDate"] <= bizdate] == []
