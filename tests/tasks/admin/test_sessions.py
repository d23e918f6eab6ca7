"""The text of a task file means the same when a session runs it."""

import pytest

from airflow_maxcompute import Error, ProgrammingError
from airflow_maxcompute.backend import Job, run_job
from airflow_maxcompute.dbapi import Connection
from airflow_maxcompute.errors import Location
from airflow_maxcompute.remote.backend import RemoteBackend
from airflow_maxcompute.server import Server
from airflow_maxcompute.tasks.admin.memory_scheduler import MemoryScheduler
from airflow_maxcompute.tasks.admin.routing import SchedulingBackend
from airflow_maxcompute.tasks.loading.folder import read_folder

ON = "SET odps.sql.periodic.task.enabled=true;"
A, B = (f"CREATE TASK {name} SCHEDULE='1 minute' AS SELECT 1;" for name in "ab")
SCRIPT = {"odps.sql.submit.mode": "script"}


@pytest.fixture
def scheduler(emulator):
    return MemoryScheduler(emulator)


@pytest.fixture(params=["in process", "through a server"])
def session(request, emulator, scheduler):
    """Its connection has a hint of its own."""
    backend, hints = SchedulingBackend(emulator, scheduler), {"of.the.connection": "1"}
    if request.param == "in process":
        yield Connection(backend, hints).cursor()
        return
    with Server(backend, timezone=emulator.timezone) as server:
        yield Connection(RemoteBackend(server.address), hints).cursor()


def hints_of(scheduler):
    return {task.name: task.definition.hints for task in scheduler.tasks()}


@pytest.mark.parametrize("at_once", [True, False])
@pytest.mark.parametrize(
    ("statements", "a", "b"),
    [
        ([A, "SET x.y=1;", B, "SET x.y=2;"], {}, {"x.y": "1"}),
        (["SET x.y=1;", A, "SET x.y=2;", B], {"x.y": "1"}, {"x.y": "2"}),
        (
            [r"SET x.y='it\'s; \n -- 杭州';", A, 'SET x.y={"k":\n[1]};', B],
            {"x.y": "it's; \n -- 杭州"},
            {"x.y": '{"k":\n[1]}'},
        ),
        (
            ["SET x.y=1;", A.replace(" AS", " TASKPROPERTIES ('x.y'='2') AS"), B],
            {"x.y": "2"},
            {"x.y": "1"},
        ),
        (["SET odps.sql.submit.mode=script;", A, "CREATE TABLE t (n INT);", B], SCRIPT, SCRIPT),
        ([A, "SET odps.instance.priority=2;", B], {}, {"odps.instance.priority": "2"}),
        ([A, "USE SCHEMA sales;", B], {}, {"odps.default.schema": "sales"}),
    ],
)
def test_a_task_keeps_the_sets_before_it(session, scheduler, write_files, statements, a, b, at_once):
    text = "\n".join([ON, *statements])
    for sql in [text] if at_once else [ON, *statements]:
        session.execute(sql)
    in_file = {task.name: task.hints for task in read_folder(write_files({"a.sql": text})).tasks}
    assert hints_of(scheduler) == in_file == {"a": a, "b": b}


def test_the_hints_of_a_call_or_a_client_are_not_kept(session, scheduler):
    session.execute(ON + A, hints=SCRIPT)
    hints = {"odps.sql.periodic.task.enabled": "true", "of.the.client": "1"}
    run_job(session.connection.backend, Job("SET x.y=1;" + B, hints))
    assert hints_of(scheduler) == {"a": {}, "b": {"x.y": "1"}}


def test_alter_leaves_the_kept_sets_and_replace_takes_the_present_ones(session, scheduler):
    session.execute(f"{ON} SET x.y=1; {A} {B} SET x.y=2; ALTER TASK a SET COMMENT 'c'")
    session.execute(B.replace("CREATE", "CREATE OR REPLACE"))
    assert hints_of(scheduler) == {"a": {"x.y": "1"}, "b": {"x.y": "2"}}


def test_places_do_not_count_the_kept_sets(session, scheduler):
    session.execute(f"{ON} SET x.y=1; {A}")
    assert scheduler.find("a").definition.location == Location(1, 13)
    with pytest.raises(ProgrammingError) as refusal:
        session.execute("CREATE TASK b SCHEDULE='never' AS SELECT 1")
    assert refusal.value.location == Location(1, 24)


def test_a_script_that_writes_is_not_cut_at_a_task_statement(session):
    session.execute(f"{ON} CREATE TABLE t (n INT)")
    with pytest.raises(Error):
        session.execute(f"INSERT INTO t SELECT 1; {A}", hints=SCRIPT)
    assert session.execute("SELECT * FROM t").fetchall() == []


def test_a_kept_set_holds_when_the_task_runs(maxcompute):
    maxcompute.sql("""
        CREATE TABLE log (zone STRING);
        SET odps.sql.timezone=Europe/Paris;
        CREATE TASK a SCHEDULE='1 minute' AS INSERT INTO log SELECT current_timezone();
        SET odps.sql.timezone=UTC""")
    maxcompute.advance("1 minute")
    assert maxcompute.sql("SELECT * FROM log") == [("Europe/Paris",)]
