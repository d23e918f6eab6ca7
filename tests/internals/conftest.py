"""Airflow's own code on a metadata database, with none of its components running."""

import shutil
from contextlib import contextmanager
from datetime import UTC, datetime

import pytest
from airflow import settings
from airflow.dag_processing import processor
from airflow.dag_processing.bundles.manager import DagBundlesManager
from airflow.dag_processing.manager import DagFileProcessorManager
from airflow.jobs.scheduler_job_runner import SchedulerJobRunner
from airflow.jobs.triggerer_job_runner import TriggerRunnerSupervisor
from airflow.listeners.listener import get_listener_manager
from airflow.utils.db import initdb
from sqlalchemy import event

from airflow_maxcompute.scheduling.metadb.events import components, trigger_scans
from tests.internals.idle_airflow import IdleAirflow


@contextmanager
def settings_for(folder):
    environment = {
        "DATABASE__SQL_ALCHEMY_CONN": f"sqlite:///{folder}/airflow.db",
        "CORE__DAGS_FOLDER": f"{folder}/dags",
        "CORE__MIN_SERIALIZED_DAG_UPDATE_INTERVAL": "0",
        "LOGGING__BASE_LOG_FOLDER": f"{folder}/logs",
        "MAXCOMPUTE__PRELOAD": "False",
    }
    try:
        with pytest.MonkeyPatch.context() as patch:
            for name, value in environment.items():
                patch.setenv(f"AIRFLOW__{name}", value)
            reconnect()
            yield
    finally:
        reconnect()


def reconnect():
    settings.configure_vars()
    settings.reconfigure_orm()


def refine_clock(connection, record):
    """SQLite's has whole seconds, so a run that was made in this second would not be due yet."""
    connection.create_function("current_timestamp", 0, lambda: f"{datetime.now(UTC):%Y-%m-%d %H:%M:%S.%f}")


@pytest.fixture(scope="session")
def empty_database(tmp_path_factory):
    with settings_for(folder := tmp_path_factory.mktemp("metadata")):
        initdb()
    get_listener_manager()  # It loads the plugins, whose listeners outlast a test.
    return folder / "airflow.db"


@pytest.fixture
def airflow(empty_database, tmp_path, write_files, monkeypatch, caplog):
    """It takes back the listeners and patches of its components, as if their processes had ended."""
    shutil.copy(empty_database, tmp_path)
    ours, listen = [], event.listen

    def listen_for_now(target, name, function, **options):
        if getattr(function, "__module__", "").startswith("airflow_maxcompute"):
            ours.append((target, name, function))
        listen(target, name, function, **options)

    monkeypatch.setattr(event, "listen", listen_for_now)
    for name in ("persist_parsing_result", "prepare_file_queue", "claim_priority_files"):
        monkeypatch.setattr(DagFileProcessorManager, name, getattr(DagFileProcessorManager, name))
    monkeypatch.setattr(processor, "_parse_file", processor._parse_file)
    monkeypatch.setattr(SchedulerJobRunner, "heartbeat_callback", SchedulerJobRunner.heartbeat_callback)
    for name in ("load_triggers", "clean_unused"):
        monkeypatch.setattr(TriggerRunnerSupervisor, name, getattr(TriggerRunnerSupervisor, name))
    with settings_for(tmp_path):
        listen(settings.engine, "connect", refine_clock)
        DagBundlesManager().sync_bundles_to_db()
        yield IdleAirflow(write_files)
    for listener in ours:
        event.remove(*listener)
    get_listener_manager().clear()
    components._join.cache_clear()
    trigger_scans.space_out_scans.cache_clear()
    # Airflow only logs what a listener, a timetable or the storing of a parse raises.
    assert not [entry.getMessage() for entry in caplog.get_records("call") if entry.levelname == "ERROR"]
