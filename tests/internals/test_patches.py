"""Where we change how Airflow, or one of its providers, behaves."""

import sqlite3
from contextlib import closing
from datetime import UTC, datetime

import pytest
from airflow import settings
from airflow.cli.cli_parser import get_parser
from airflow.configuration import conf
from airflow.providers.openlineage.utils.utils import DagRunInfo
from airflow.utils.session import create_session
from sqlalchemy import func, select, text

from airflow_maxcompute.cli.up.private_airflow import PrivateAirflow, add_indexes
from airflow_maxcompute.plugin import MaxComputePlugin
from airflow_maxcompute.scheduling.metadb.new_runs import create_run
from tests.internals.idle_airflow import task


@pytest.fixture
def settings_of_up(tmp_path):
    return PrivateAirflow(tmp_path, tmp_path, None, "maxcompute_default", 1, 2).environment


@pytest.mark.covers("openlineage plugin DagRunInfo is_disabled")
def test_openlineage_gets_a_runs_conf_masked(airflow, monkeypatch, closed_port):
    monkeypatch.setattr(DagRunInfo, "casts", dict(DagRunInfo.casts))
    airflow.parse(task("a"))
    monkeypatch.setenv("OPENLINEAGE_URL", f"http://127.0.0.1:{closed_port}")
    MaxComputePlugin.on_load()
    with create_session() as session:
        chosen = airflow.task("a")
        run = create_run(chosen.graph, chosen.request_by_hand(chosen.created), session)
        run.conf = {"access_key_secret": "hunter2hunter2", "city": "Xi'an"}
        shown = DagRunInfo(run)["conf"]
    assert shown["city"] == "Xi'an"
    assert "hunter2" not in shown["access_key_secret"]


def test_airflow_knows_every_setting_that_up_gives_it(settings_of_up):
    options = [name.lower().split("__")[1:] for name in settings_of_up if name.startswith("AIRFLOW__")]
    known = conf.configuration_description
    assert [key for section, key in options if key not in known[section]["options"]] == []


def test_under_up_a_savepoint_takes_the_write_lock(airflow, settings_of_up, tmp_path, monkeypatch):
    name = "AIRFLOW__DATABASE__SQL_ALCHEMY_CONNECT_ARGS"
    with monkeypatch.context() as patch:
        patch.setenv(name, settings_of_up[name])
        settings.reconfigure_orm()
    with create_session() as session, session.begin_nested():
        session.execute(text("SELECT 1"))
        other = sqlite3.connect(tmp_path / "airflow.db", timeout=0)
        with closing(other), pytest.raises(sqlite3.OperationalError, match="locked"):
            other.execute("BEGIN IMMEDIATE")


def test_under_up_a_dags_version_and_code_are_found_by_an_index(airflow, tmp_path):
    for _start in range(2):
        add_indexes(tmp_path / "airflow.db")
    with closing(sqlite3.connect(tmp_path / "airflow.db")) as database:
        for table in ("serialized_dag", "dag_code"):
            plan = database.execute(f"EXPLAIN QUERY PLAN SELECT * FROM {table} WHERE dag_id = 'a'")
            assert "USING INDEX" in plan.fetchone()[-1]


def test_under_up_the_databases_clock_has_fractions_of_a_second(airflow, settings_of_up, monkeypatch):
    name = "AIRFLOW__DATABASE__SQL_ALCHEMY_CONNECT_ARGS"
    with monkeypatch.context() as patch:
        patch.setenv(name, settings_of_up[name])
        settings.reconfigure_orm()
    with create_session() as session:
        for _ in range(2):  # The second time, the statement is already prepared.
            before = datetime.now(UTC)
            assert before <= session.scalar(select(func.now())).replace(tzinfo=UTC) <= datetime.now(UTC)


@pytest.mark.covers("cli.airflow_commands ActionCommand Arg GroupCommand")
def test_airflows_command_line_has_ours(airflow):
    arguments = get_parser().parse_args(["maxcompute", "clean", "--keep", "1 day"])
    with pytest.raises(SystemExit) as end:
        arguments.func(arguments)
    assert not end.value.code
