"""Under pytest, the command line says nothing about which component this is."""

import os
import subprocess
import sys

import pytest
from airflow.jobs.job import Job
from airflow.jobs.triggerer_job_runner import TriggererJobRunner
from airflow.listeners.listener import get_listener_manager

from airflow_maxcompute.scheduling.metadb.events import scheduler_listener
from airflow_maxcompute.scheduling.metadb.health import is_alive

WORKER = """
import sys
sys.argv = ["airflow", "celery", "worker"]  # A try inherits it.
import airflow.sdk.execution_time.task_runner
from airflow import plugins_manager
from airflow.listeners.listener import get_listener_manager
assert "maxcompute" in [plugin["name"] for plugin in plugins_manager.get_plugin_info()]
assert not get_listener_manager().has_listeners
heavy = {"duckdb", "odps", "sqlglot", "airflow_maxcompute.scheduling.metadb.known_tasks"} & {*sys.modules}
assert not heavy, heavy
"""


@pytest.mark.covers("metadb.events.components Job JobState get_listener_manager")
def test_of_the_jobs_only_the_scheduler_has_a_listener_and_its_forks_do_not(airflow):
    airflow.start_dag_processor()
    TriggererJobRunner(Job()).job.prepare_for_execution()
    assert not get_listener_manager().has_listeners
    airflow.start_scheduler()
    assert get_listener_manager().pm.get_plugins() == {scheduler_listener}
    if (child := os.fork()) == 0:
        os._exit(get_listener_manager().has_listeners)
    assert os.waitpid(child, 0)[1] == 0


@pytest.mark.slow
def test_a_worker_has_no_listener_and_loads_nothing_heavy_for_the_plugin():
    # Airflow then loads the plugin in the middle of its own import.
    eager = {"AIRFLOW__CORE__LAZY_LOAD_PLUGINS": "False"}
    subprocess.run([sys.executable, "-c", WORKER], env=os.environ | eager, check=True)


@pytest.mark.covers("metadb.health most_recent_job")
def test_a_component_is_alive_from_its_start(airflow):
    parts = ("scheduler", "dag-processor", "triggerer")
    assert not any(map(is_alive, parts))
    airflow.start()
    TriggererJobRunner(Job()).job.prepare_for_execution()
    assert all(map(is_alive, parts))


def test_a_scheduler_starts_although_preloading_fails(airflow, monkeypatch, caplog):
    monkeypatch.setenv("AIRFLOW__MAXCOMPUTE__PRELOAD", "True")
    monkeypatch.setattr("airflow_maxcompute.scheduling.preload._MODULES", ("no_such_module",))
    airflow.start_scheduler()
    assert is_alive("scheduler")
    assert "could not preload" in caplog.text
    caplog.clear()  # The fixture allows no other error.
