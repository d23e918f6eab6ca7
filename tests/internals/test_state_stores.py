import asyncio
import json

import pytest
from airflow.dag_processing.dagbag import DagBag
from airflow.sdk.execution_time import comms, task_runner
from airflow.sdk.execution_time.context import AssetStateStoreAccessor, AssetStateStoreAccessors
from airflow.utils.session import create_session

from airflow_maxcompute.scheduling.metadb.airflow_scheduler import AirflowScheduler
from airflow_maxcompute.scheduling.metadb.runs import read_activity, read_run
from airflow_maxcompute.scheduling.metadb.state_stores import graph_store, read_records
from airflow_maxcompute.scheduling.names import state_asset_name
from airflow_maxcompute.tasks.state.status import STATUS_SUFFIX, StatusRecord, status_journal
from tests.internals.idle_airflow import task


class Supervisor:
    """Answers a trigger or a worker from the store of graph `a`, as the API server would."""

    def send(self, msg):
        if isinstance(msg, comms.GetVariableKeys):
            return comms.VariableKeysResult(keys=[], total_entries=0)
        assert msg.name == state_asset_name("a")
        if isinstance(msg, comms.GetAssetByName):
            return comms.AssetResult(name=msg.name, uri=msg.name, group="", extra={})
        with create_session() as session:
            if isinstance(msg, comms.SetAssetStateStoreByName):
                return graph_store("a", session).set(msg.key, msg.value)
            return comms.AssetStateStoreResult(value=graph_store("a", session).get(msg.key))

    async def asend(self, msg):
        return self.send(msg)


@pytest.mark.covers("metadb.state_stores AssetScope TaskScope get_state_backend TaskStateStoreModel")
@pytest.mark.slow
def test_what_a_worker_records_is_read_from_the_database(airflow, server, monkeypatch):
    address = server.address
    connection = {"conn_type": "odps", "host": address.endpoint, "schema": address.project}
    keys = {"login": address.access_id, "password": address.secret}
    monkeypatch.setenv("AIRFLOW_CONN_MAXCOMPUTE_DEFAULT", json.dumps(connection | keys))
    run = airflow.parse(task("a"))["a"].test()
    assert run.state == "success"
    assert read_run(airflow.task("a"), run.run_id).progress.finished
    assert len(AirflowScheduler().history(airflow.task("a"), None, 0)) == 1
    assert read_activity(airflow.task("a")).last_outcome == "success"


@pytest.mark.covers("loader_operator AssetStateStoreAccessor AssetStateStoreModel")
def test_a_worker_reaches_a_store_by_name_and_a_trigger_without_blocking(airflow, monkeypatch):
    (state_asset,) = airflow.parse(task("a"))["a"].tasks[0].inlets
    monkeypatch.setattr(task_runner, "SUPERVISOR_COMMS", Supervisor(), raising=False)
    with status_journal(AssetStateStoreAccessor(name=state_asset_name("a")), "a") as record:
        record.failures = 2
    with create_session() as session:
        assert read_records(StatusRecord, STATUS_SUFFIX, ["a"], session) == {("a", "a"): record}
    of_trigger = AssetStateStoreAccessors([state_asset])
    asyncio.run(of_trigger.aset("key", {"n": 1}))
    assert asyncio.run(of_trigger.aget("key")) == {"n": 1}


@pytest.mark.covers("stored_tasks AssetStateStoreAccessor")
def test_a_worker_builds_just_its_task_until_its_file_changes(airflow, write_files, monkeypatch):
    def built_for(name):
        with monkeypatch.context() as worker:
            worker.setattr(task_runner, "SUPERVISOR_COMMS", Supervisor(), raising=False)
            worker.setenv("_AIRFLOW_PARSING_CONTEXT_DAG_ID", "a")
            worker.setenv("_AIRFLOW_PARSING_CONTEXT_TASK_ID", name)
            return sorted(DagBag(airflow.folder).dags["a"].task_ids)

    files = {"flow.toml": 'schedule = "daily"', "x.sql": "SELECT 1", "y.sql": "SELECT 2"}
    folder = write_files(files, "dags/tasks/a")
    airflow.start().parse("")
    assert (built_for("x"), built_for("a")) == (["x"], ["a", "x", "y"])
    (folder / "x.sql").write_text("SELECT 3")
    assert (built_for("x"), built_for("y")) == (["a", "x", "y"], ["y"])
    (folder / "y.sql").unlink()
    airflow.parse("")
    with create_session() as session:
        assert (built_for("x"), graph_store("a", session).get("y.excerpt")) == (["x"], None)
