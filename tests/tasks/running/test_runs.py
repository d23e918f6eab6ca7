"""Graphs, output tables, quarantine and alerts, by SQL on the in-memory scheduler."""

from contextlib import suppress
from datetime import UTC, datetime

import pytest

from airflow_maxcompute import Error, ProgrammingError
from airflow_maxcompute.dbapi import Connection
from airflow_maxcompute.remote.backend import RemoteBackend
from airflow_maxcompute.tasks.admin.memory_scheduler import MemoryScheduler
from airflow_maxcompute.tasks.admin.routing import SchedulingBackend

ROOT = "SCHEDULE='daily at 02:00'"


class Project:
    def __init__(self, backend, **options):
        self.scheduler = MemoryScheduler(backend, **options)
        self.cursor = Connection(SchedulingBackend(backend, self.scheduler)).cursor()
        self("SET odps.sql.periodic.task.enabled=true; CREATE TABLE log (name STRING)")

    def __call__(self, sql):
        return self.cursor.fetchall() if self.cursor.execute(sql).description else None

    def logging(self, **tasks):
        for name, clauses in tasks.items():
            self(f"CREATE OR REPLACE TASK {name} {clauses} AS INSERT INTO log VALUES ('{name}')")

    def ran(self, task):
        self("TRUNCATE TABLE log")
        with suppress(Error):
            self(f"EXECUTE TASK {task}")
        return "".join(sorted(name for (name,) in self("SELECT name FROM log")))

    def describe(self, task):
        (row,) = self(f"DESC EXTENDED TASK {task}")
        return dict(zip([column[0] for column in self.cursor.description], row, strict=True))

    def play(self, outcomes):
        """Run task t once for each letter: Succeed, Fail, or be Idle. Return the alerts that this raised."""
        self.scheduler.alerts.clear()
        conditions = {"S": "true", "F": "stream_has_data('nope')", "I": "false"}
        for outcome in outcomes:
            self(f"ALTER TASK t MODIFY WHEN {conditions[outcome]}")
            self.ran("t")
        return [str(alert.kind) for alert in self.scheduler.alerts]


@pytest.fixture
def project(emulator):
    return Project(emulator)


@pytest.mark.parametrize(
    ("b", "c", "ran"),
    [
        ("true", "true", "abcd"),
        ("false", "true", "acd"),
        ("false", "false", "a"),
        ("stream_has_data('x')", "true", "ac"),
    ],
)
def test_a_child_runs_when_no_parent_failed_and_one_ran(project, b, c, ran):
    project.logging(a=ROOT, b=f"AFTER a WHEN {b}", c=f"AFTER a WHEN {c}", d="AFTER b, c")
    assert project.ran("a") == ran


def test_a_suspended_child_stops_its_descendants_only_and_a_child_runs_alone(project):
    project.logging(a=ROOT, b="AFTER a", c="AFTER a", d="AFTER b", e="AFTER c, d")
    project("ALTER TASK b SUSPEND")
    project.logging(b="AFTER a COMMENT 'edited'")
    assert (project.ran("a"), project.ran("c")) == ("ac", "c")
    project("ALTER TASK b RESUME")
    assert project.ran("a") == "abcde"


@pytest.mark.parametrize(
    ("sql", "message"),
    [
        ("DROP TASK a", "b would be left without a parent"),
        ("CREATE OR REPLACE TASK a AFTER b AS SELECT 1", "wait for each other"),
        ("CREATE TASK c AFTER nope AS SELECT 1", r"\[1,21\] .*not a task"),
        ("ALTER TASK b SET SCHEDULE='hourly'", "cannot have a SCHEDULE"),
    ],
)
def test_no_statement_breaks_a_graph(project, sql, message):
    project.logging(a=ROOT, b="AFTER a")
    with pytest.raises(ProgrammingError, match=message):
        project(sql)
    assert project.ran("a") == "ab"


def test_parameters_come_from_the_tick(emulator):
    project = Project(emulator, clock=lambda: datetime(2026, 2, 28, 18, tzinfo=UTC))
    project(f"""
        CREATE TASK t {ROOT} TASKPROPERTIES('timezone'='Asia/Shanghai',
            'output_table'='day_${{bizdate}}', 'output_mode'='create')
        AS SELECT '${{cyctime}}' AS tick; EXECUTE TASK t""")
    assert project("SELECT tick FROM day_20260228") == [("20260301020000",)]
    assert project.describe("t")["NextTick"] == "2026-03-02 02:00:00+08:00"


def test_an_output_table_is_created_once_and_gets_each_change_once(project):
    project(f"""
        CREATE TABLE src (id BIGINT NOT NULL PRIMARY KEY) TBLPROPERTIES ('transactional'='true');
        CREATE STREAM s ON TABLE src VERSION AS OF 1 STRMPROPERTIES ('read_mode'='append');
        CREATE TASK t {ROOT} TASKPROPERTIES('output_table'='copies', 'output_mode'='create')
        COMMENT "it's new"
        AS WITH fresh (id) AS (SELECT id FROM s), none AS (SELECT 0L AS id LIMIT 0)
        (SELECT id FROM fresh) UNION ALL SELECT id FROM none;
        INSERT INTO src VALUES (1); EXECUTE TASK t; INSERT INTO src VALUES (2); EXECUTE TASK t""")
    assert sorted(project("SELECT id FROM copies")) == [(1,), (2,)]
    assert "COMMENT 'it\\'s new'" in project("SHOW CREATE TABLE copies")[0][0]


def test_append_does_not_create_the_table(project):
    with pytest.raises(ProgrammingError, match="ODPS-0130131"):
        project(f"CREATE TASK t {ROOT} TASKPROPERTIES('output_table'='nope') AS SELECT 1; EXECUTE TASK t")


@pytest.mark.parametrize(
    "body",
    [
        "INSERT INTO log SELECT 'a'",
        "WITH a AS (SELECT 1) INSERT INTO log SELECT * FROM a",
        "BEGIN CREATE TABLE u AS SELECT 1; SELECT 1; END",
    ],
)
def test_a_body_that_writes_cannot_have_an_output_table(project, body):
    with pytest.raises(ProgrammingError, match="keep only the query"):
        project(f"CREATE TASK t {ROOT} TASKPROPERTIES('output_table'='log') AS {body}")


def test_a_skip_does_not_reset_the_count_but_resume_does(project):
    project.logging(t=f"{ROOT} TASKPROPERTIES('quarantine'='3', 'alerts'='quarantine')")
    assert project.play("FIFF") == ["quarantine"]
    task = project.describe("t")
    assert (task["Status"], task["FailuresInARow"]) == ("QUARANTINED", "3")
    assert task["StoppedBecause"].startswith("3 runs in a row failed")
    assert "nope" in task["StoppedBecause"]
    assert project.scheduler.alerts[0].detail == task["StoppedBecause"]
    assert project.play("S") == []

    project("ALTER TASK t RESUME")
    assert project.play("FFSFF") == []
    assert project.describe("t")["Status"] == "ACTIVE"


@pytest.mark.parametrize(
    ("setting", "failures", "status"),
    [("true", 9, "ACTIVE"), ("true", 10, "QUARANTINED"), ("false", 11, "ACTIVE")],
)
def test_quarantine_is_opt_in_and_takes_ten_failures(project, setting, failures, status):
    project.logging(t=f"{ROOT} TASKPROPERTIES('quarantine'='{setting}')")
    project.play("F" * failures)
    assert project.describe("t")["Status"] == status


@pytest.mark.parametrize(
    ("alerts", "outcomes", "raised"),
    [
        ("failed", "SFFIFSSF", ["failed", "recovered", "failed"]),
        ("start, success", "SIS", ["start", "success", "start", "success"]),
        ("start,success,failed", "FFS", ["failed", "recovered"]),
        ("", "FS", []),
    ],
)
def test_a_streak_gets_one_message_and_its_end_another(project, alerts, outcomes, raised):
    project.logging(t=f"{ROOT} TASKPROPERTIES('alerts'='{alerts}')")
    assert project.play(outcomes) == raised


def test_only_the_last_try_counts_as_a_failure(project):
    project(f"""
        INSERT INTO log VALUES ('x');
        CREATE TASK t {ROOT} TASKPROPERTIES('schedule_strategy'='2')
        AS SELECT CAST(name AS BIGINT) FROM log""")
    with pytest.raises(Error):
        project("EXECUTE TASK t")
    task = project.describe("t")
    assert (task["Instances"], task["FailuresInARow"], len(project.scheduler.alerts)) == ("3", "1", 1)


def test_a_slow_run_raises_one_delay_alert(proxy):
    project = Project(RemoteBackend(proxy.address))
    proxy.hold("'slow'", seconds=2)
    project(f"CREATE TASK t {ROOT} TASKPROPERTIES('alert_after'='1 second') AS SELECT 'slow'")
    assert project.play("S") == ["delay"]


def test_compute_time_adds_up(project):
    project.logging(t=ROOT)
    project.play("SS")
    seconds = [float(row[-1]) for row in project("SHOW HISTORY FOR TASK t")]
    assert len(seconds) == 2
    assert 0 < float(project.describe("t")["ComputeSeconds"]) == pytest.approx(sum(seconds), abs=0.002)
