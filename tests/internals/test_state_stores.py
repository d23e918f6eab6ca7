import asyncio
import json

import pytest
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
        assert msg.name == state_asset_name("a")
        with create_session() as session:
            if isinstance(msg, comms.SetAssetStateStoreByName):
                return graph_store("a", session).set(msg.key, msg.value)
            return comms.AssetStateStoreResult(value=graph_store("a", session).get(msg.key))

    async def asend(self, msg):
        return self.send(msg)


@pytest.mark.covers("metadb.state_stores AssetScope TaskScope get_state_backend TaskStateStoreModel")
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
