"""What a worker reads, and asks the API server, to load an ordinary task."""

from datetime import UTC, datetime
from pathlib import Path
from types import SimpleNamespace

import pytest
import structlog
from airflow.api_fastapi.execution_api.datamodels.taskinstance import AssetEventDagRunReference
from airflow.models.asset import AssetEvent, AssetModel
from airflow.sdk.api.datamodels._generated import BundleInfo, TaskInstance, TIRunContext
from airflow.sdk.execution_time import comms, task_runner
from airflow.utils.session import create_session
from sqlalchemy import select

from airflow_maxcompute.scheduling.names import VARIABLE_PREFIX, state_asset_name
from airflow_maxcompute.tasks.loading import sql_files, task_files
from tests.internals.idle_airflow import BUNDLE, CHILD, LOADER, task

WATCHED = task("a", "10 seconds", "WHEN stream_has_data('s') AS INSERT INTO t SELECT * FROM s")
FILES = {"1.sql": WATCHED, "deep/2.sql": CHILD, "3.sql": task("other")}


class Worker:
    """Runs Airflow's own loading of a task, and notes each request and each file that is read."""

    def __init__(self, monkeypatch):
        self._monkeypatch = monkeypatch
        self.keys = []

    def send(self, msg):
        self.requests.append(type(msg).__name__)
        if isinstance(msg, comms.GetAssetByName):
            asset = self._event().asset
            return comms.AssetResult(name=asset.name, uri=asset.uri, group="", extra=asset.extra)
        if isinstance(msg, comms.GetVariableKeys):
            return comms.VariableKeysResult(keys=self.keys, total_entries=len(self.keys))
        return comms.AssetStateStoreResult(value=None)

    def _event(self):
        with create_session() as session:
            asset = session.scalar(select(AssetModel).where(AssetModel.name == state_asset_name("a")))
            event = AssetEvent(asset=asset, extra={}, timestamp=datetime.now(UTC))
            sent = AssetEventDagRunReference.model_validate(event)
            session.rollback()
        return sent

    def load(self, name="a", by_watcher=True):
        self.requests, self.files = [], set()
        run = SimpleNamespace(consumed_asset_events=[self._event()] if by_watcher else [])
        details = comms.StartupDetails.model_construct(
            ti=TaskInstance.model_construct(dag_id="a", task_id=name),
            dag_rel_path="loader.py",
            bundle_info=BundleInfo(name=BUNDLE),
            ti_context=TIRunContext.model_construct(dag_run=run, max_tries=0),
            start_date=None,
            sentry_integration="",
        )
        with self._monkeypatch.context() as patch:
            for module, reader in ((task_files, "read_sql_file"), (sql_files, "salvage_text")):
                patch.setattr(module, reader, self._noting(getattr(module, reader)))
            patch.setattr(task_runner, "SUPERVISOR_COMMS", self, raising=False)
            patch.setenv("_AIRFLOW_PARSING_CONTEXT_DAG_ID", "a")
            patch.setenv("_AIRFLOW_PARSING_CONTEXT_TASK_ID", name)
            return task_runner.parse(details, structlog.get_logger()).task

    def _noting(self, read):
        return lambda file, *rest: self.files.add(Path(file).name) or read(file, *rest)


@pytest.fixture
def worker(airflow, write_files, monkeypatch):
    monkeypatch.syspath_prepend(airflow.folder)
    write_files({"loader.py": f"{LOADER}load_task_dags()"}, "dags")
    write_files(FILES, "dags/tasks")
    worker = Worker(monkeypatch)
    worker.parsed = airflow.parse()["a"]
    return worker


@pytest.mark.covers("stored_tasks AssetResult GetAssetByName StartupDetails")
def test_a_worker_reads_only_its_graphs_files_and_asks_nothing_in_a_watchers_run(worker):
    for name in "ab":
        operator = worker.load(name)
        assert (worker.files, worker.requests) == ({"1.sql", "2.sql"}, [])
        assert operator.graph == worker.parsed.get_task(name).graph
    worker.load(by_watcher=False)
    assert (worker.files, worker.requests) == ({"1.sql", "2.sql"}, ["GetAssetByName"])


def test_after_an_edit_a_worker_finds_the_graph_as_it_now_is(airflow, worker, write_files):
    def bodies():
        return {name: each.body.text[:8] for name, each in worker.load().graph.tasks.items()}

    write_files({"deep/2.sql": CHILD.replace("2", "3")}, "dags/tasks")
    assert bodies() == {"a": "INSERT I", "b": "SELECT 3"}
    write_files({"deep/2.sql": task("unrelated"), "4.sql": CHILD}, "dags/tasks")
    assert bodies() == {"a": "INSERT I", "b": "SELECT 2"}
    (airflow.folder / "tasks/1.sql").rename(airflow.folder / "tasks/5.sql")
    assert bodies() == {"a": "INSERT I", "b": "SELECT 2"}
    airflow.parse()
    assert (bodies(), worker.files) == ({"a": "INSERT I", "b": "SELECT 2"}, {"4.sql", "5.sql"})


def test_a_task_that_has_left_sql_for_a_file_is_found_before_the_next_parse(worker):
    with create_session() as session:
        asset = session.scalar(select(AssetModel).where(AssetModel.name == state_asset_name("a")))
        asset.extra = asset.extra | {"files": []}
    worker.keys = [f"{VARIABLE_PREFIX}unrelated"]
    assert worker.load().registration.definition.location.file == "tasks/1.sql"
