"""Setups of Airflow that tasks cannot work in are refused by name, at every way in."""

import asyncio
import re
from argparse import Namespace

import httpx
import pytest
from airflow.dag_processing.dagbag import DagBag
from airflow.sdk.exceptions import AirflowFailException

from airflow_maxcompute import NotSupportedError
from airflow_maxcompute.cli.maintenance import health
from airflow_maxcompute.dbapi import Connection
from airflow_maxcompute.scheduling import stored_tasks
from airflow_maxcompute.scheduling.metadb.airflow_scheduler import AirflowScheduler
from airflow_maxcompute.scheduling.metadb.health import scheduler_fault
from airflow_maxcompute.tasks.admin.routing import SchedulingBackend

PROBLEMS = "maxcompute_problems.loader.tasks"
FILES = {
    "loader.py": "from airflow.sdk import DAG\nfrom airflow_maxcompute import load_task_dags\n"
    "load_task_dags('tasks')\nown = DAG('own')\n",
    "tasks/a.sql": "CREATE TASK a SCHEDULE='10 seconds' AS INSERT INTO t SELECT * FROM s;",
}


@pytest.fixture(
    params=[
        ("workers", "state_store_backend", "my.Backend"),
        ("state_store", "backend", "my.Backend"),
        ("state_store", "clear_on_success", "True"),
        ("core", "multi_team", "True"),
    ],
    ids=lambda setting: setting[1],
)
def refusal(request, monkeypatch):
    section, key, value = request.param
    monkeypatch.setenv(f"AIRFLOW__{section}__{key}".upper(), value)
    return rf"cannot run with .*\[{section}\] {key}, since .+; (unset|turn) it"


def test_a_loader_makes_only_a_dag_that_fails_and_spares_the_rest_of_its_file(refusal, write_files):
    dags = DagBag(write_files(FILES, "dags")).dags
    assert set(dags) == {PROBLEMS, "own"}
    assert re.search(refusal, dags[PROBLEMS].description)
    with pytest.raises(AirflowFailException, match=refusal):
        dags[PROBLEMS].tasks[0].execute({})


@pytest.mark.parametrize("dag_id", ["a", "maxcompute_retention.loader.tasks", PROBLEMS])
def test_a_worker_finds_its_task_and_fails_it_before_it_touches_anything(
    refusal, write_files, monkeypatch, dag_id
):
    monkeypatch.setenv("_AIRFLOW_PARSING_CONTEXT_DAG_ID", dag_id)
    (task,) = DagBag(write_files(FILES, "dags")).dags[dag_id].tasks
    with pytest.raises(AirflowFailException, match=refusal):
        task.execute({})


def test_task_statements_and_health_are_refused_but_other_sql_runs(refusal, emulator):
    backend = SchedulingBackend(emulator, AirflowScheduler("c", emulator.project), emulator.timezone)
    cursor = Connection(backend, {"odps.sql.periodic.task.enabled": "true"}).cursor()
    assert cursor.execute("SELECT 1").fetchall() == [(1,)]
    for statement in (
        "CREATE TASK a SCHEDULE='10 seconds' AS SELECT 1",
        "ALTER TASK a RESUME",
        "EXECUTE TASK a",
        "DROP TASK IF EXISTS a",
        "DESC TASK a",
        "SHOW TASKS",
    ):
        with pytest.raises(NotSupportedError, match=refusal):
            cursor.execute(statement)
    with pytest.raises(NotSupportedError, match=refusal):
        health(Namespace())


@pytest.mark.parametrize("path", ["/", "/tasks/a", "/dags/a"])
def test_the_pages_show_the_refusal(refusal, monkeypatch, path):
    from airflow_maxcompute.ui.access import admit
    from airflow_maxcompute.ui.app import app

    monkeypatch.setitem(app.dependency_overrides, admit, lambda: None)
    client = httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://localhost")
    response = asyncio.run(client.get(path))
    assert response.status_code == 409
    assert re.search(refusal, response.text)


def test_a_scheduler_that_ignores_schedules_is_reported(monkeypatch):
    monkeypatch.setenv("AIRFLOW__SCHEDULER__USE_JOB_SCHEDULE", "False")
    assert "[scheduler] use_job_schedule is off" in scheduler_fault()


@pytest.mark.parametrize("is_dropped", [False, True])
def test_a_variable_that_airflow_fails_to_return_is_not_taken_for_a_dropped_task(monkeypatch, is_dropped):
    key = "maxcompute.task.root.child"
    monkeypatch.setattr(stored_tasks, "_is_supervised", lambda: True)
    monkeypatch.setattr(stored_tasks.Variable, "keys", lambda prefix: [] if is_dropped else [key])
    monkeypatch.setattr(stored_tasks.Variable, "get", lambda key, default: default)
    _, problems = stored_tasks.load_stored_tasks("root", lambda: [key])
    assert [f"{key} exists" in problem.message for problem in problems] == ([] if is_dropped else [True])


def test_an_empty_folder_makes_no_dag(write_files):
    files = {**FILES, "tasks/a.sql": "-- Nothing yet."}
    assert set(DagBag(write_files(files, "dags")).dags) == {"own"}
