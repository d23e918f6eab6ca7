"""What `keep` and `clean` remove, and what they must leave. The tests stand in for the workers."""

from datetime import UTC, datetime
from itertools import zip_longest

import pytest
from airflow.api_fastapi.execution_api.datamodels.asset import AssetProfile
from airflow.models.asset import AssetEvent
from airflow.models.backfill import Backfill, ReprocessBehavior, _create_backfill
from airflow.models.base import Base
from airflow.models.log import Log
from airflow.models.serialized_dag import SerializedDagModel
from airflow.models.taskinstance import TaskInstance
from airflow.models.xcom import XComModel
from airflow.utils.session import create_session
from sqlalchemy import func, select

from airflow_maxcompute.assets import table_asset
from airflow_maxcompute.scheduling.metadb.audit import record
from airflow_maxcompute.scheduling.metadb.new_runs import queue_run
from airflow_maxcompute.scheduling.metadb.old_runs import expiry, old_rows, removal, remove_runs
from airflow_maxcompute.scheduling.metadb.state_stores import graph_store, run_store
from airflow_maxcompute.scheduling.run_confs import request_of
from airflow_maxcompute.tasks.state.journal import TaskJournal
from airflow_maxcompute.tasks.state.ledger import TickState
from airflow_maxcompute.tasks.state.progress import Attempt, Progress
from tests.internals.idle_airflow import CHILD, DATED, LAST_TICK, put_next_run, task
from tests.internals.test_runs import WATCHED, fire_watcher
from tests.internals.test_waits import DAY, enter, finish, sql

pytestmark = pytest.mark.slow

LOADER = """
from airflow.sdk import DAG
from airflow_maxcompute import load_task_dags
load_task_dags('tasks', timezone='UTC', keep={keep!r})
load_task_dags('others', timezone='UTC')
foreign = DAG('foreign', tags=['maxcompute', 'maxcompute keeps 1 day', 'maxcompute keeps going'])
"""
CONSUMER = """
from airflow.sdk import DAG
from airflow_maxcompute.assets import table_asset
consumer = DAG('consumer', schedule=[table_asset('t')], is_paused_upon_creation=False)
"""
LONG_AGO = datetime.now(UTC) - 30 * DAY


def load(airflow, text, keep="7 days"):
    (airflow.folder / "loader.py").write_text(LOADER.format(keep=keep))
    (airflow.folder / "others").mkdir(exist_ok=True)
    (airflow.folder / "others" / "other.sql").write_text(task("other"))
    return airflow.parse(text)


def add_runs(dag_id, count, ended=LONG_AGO):
    with create_session() as session:
        runs = [queue_run(dag_id, {}, session) for _ in range(count)]
        for run in runs:
            run.state = "success"
            run.created_at = run.end_date = ended
        return [run.run_id for run in runs]


def add_failed_run(airflow, name, state):
    """And a later one, since the latest always stays."""
    with create_session() as session:
        queue_run("a", {}, session, run_after=LAST_TICK - DAY).set_state("failed")
    enter(airflow, state, name, tick=LAST_TICK - DAY)
    add_runs("a", 1)


def run_ids(airflow, dag_id):
    return [run.run_id for run in airflow.runs(dag_id)]


def clean():
    return remove_runs(datetime.now(UTC))


def row_counts():
    with create_session() as session:
        tables = Base.metadata.tables.values()
        return {table.name: session.scalar(select(func.count()).select_from(table)) for table in tables}


def run_tick(airflow, tick, state):
    put_next_run("a", tick)
    airflow.schedule()
    run = airflow.runs("a")[-1]
    enter(airflow, state, "a", tick=request_of(run).tick)
    airflow.end(run.run_id, a="success" if state is TickState.SUCCEEDED else "failed")
    return run.run_id


def write_table(run_id):
    table = table_asset("t")
    with create_session() as session:
        instance = session.scalar(select(TaskInstance).where(TaskInstance.run_id == run_id))
        TaskInstance.register_asset_changes_in_db(
            instance, [AssetProfile(name=table.name, uri=table.uri, type="Asset")], [], session=session
        )


@pytest.mark.covers(
    "metadb.old_runs.removal metadb.old_runs.old_events metadb.audit AssetEvent AssetModel Log"
)
def test_no_table_or_folder_grows_with_runs_and_the_audit_stays(airflow, tmp_path):
    airflow.start().parse(task("a", "10 seconds", "WHEN 1 = 1 AS INSERT INTO t VALUES (1)"))
    logs = tmp_path / "logs" / "dag_id=a"

    def run_twice():
        fire_watcher(airflow)
        airflow.schedule()
        airflow.end(run_id := airflow.runs("a")[-1].run_id, a="failed")
        airflow.clear(run_id)
        XComModel.set("key", 1, dag_id="a", task_id="a", run_id=run_id)
        with create_session() as session:
            run_store("a", run_id, "a", session).set("key", 1)
            session.add(Log("running", dag_id="a", task_id="a", run_id=run_id, try_number=1))
        (folder := logs / f"run_id={run_id}" / "task_id=a").mkdir(parents=True)
        (folder / "attempt=1.log.trigger.1.log").touch()
        write_table(run_id)
        airflow.end(run_id, a="success")
        return run_id

    run_twice()
    record("resume", "me", "a", "a", {})
    assert clean() == 0
    with_one_run = row_counts()
    *_, last = (run_twice() for _ in range(3))
    assert len(airflow.rows(select(AssetEvent))) == 7
    assert clean() == 3
    assert row_counts() == with_one_run
    assert [path.name for path in logs.iterdir()] == [f"run_id={last}"]
    assert airflow.rows(select(Log.event).where(Log.owner == "me")) == ["maxcompute.resume"]


@pytest.mark.covers("metadb.old_runs.expiry")
def test_the_scheduler_removes_the_old_runs_of_just_the_loader_that_asks(airflow, write_files):
    write_files({"bad.sql": "CREATE TASK bad"}, "dags/tasks")
    dags = load(airflow.start(), WATCHED)
    own = ["a", "maxcompute_alerts.loader.tasks", "maxcompute_problems.loader.tasks"]
    for dag_id in dags:
        add_runs(dag_id, 2)
        add_runs(dag_id, 2, ended=datetime.now(UTC) - 6 * DAY)
    for _ in range(10):
        airflow.beat()
    assert {dag_id: len(airflow.runs(dag_id)) for dag_id in dags} == {
        dag_id: 2 if dag_id in own else 4
        for dag_id in [*own, "other", "foreign", "maxcompute_alerts.loader.others"]
    }
    clean()
    assert (len(airflow.runs("other")), len(airflow.runs("foreign"))) == (1, 4)


def test_keep_leaves_no_address_in_a_stored_dag_or_each_parse_would_make_a_version(airflow):
    load(airflow, task("a"))
    assert " at 0x" not in str(SerializedDagModel.get("a").data)


def test_a_pass_goes_in_steps_and_gives_way_to_a_longer_keep(airflow, monkeypatch):
    monkeypatch.setattr(expiry, "_MOST_SECONDS", 0)
    monkeypatch.setattr(removal, "_TASK_INSTANCES_AT_ONCE", 2)
    load(airflow.start(), task("a"))
    add_runs("a", 8)
    counts = [airflow.beat() or len(airflow.runs("a")) for _ in range(3)]
    assert counts == [8, 6, 4]
    load(airflow, task("a"), keep="60 days")
    for _ in range(3):
        airflow.beat()
    assert len(airflow.runs("a")) == 4


def test_two_passes_at_once_spare_a_run_that_is_cleared_between_their_steps(airflow, monkeypatch):
    monkeypatch.setattr(old_rows, "_ROWS_AT_ONCE", 4)
    monkeypatch.setattr(removal, "_TASK_INSTANCES_AT_ONCE", 1)
    airflow.start().parse(task("a"))
    _, cleared, *_, latest = add_runs("a", 9)
    passes = [removal.removal_steps({"a": datetime.now(UTC)}) for _ in range(2)]
    assert [*map(next, passes)] == [0, 0]
    airflow.clear(cleared)
    assert sum(map(sum, zip_longest(*passes, fillvalue=0))) == 7
    assert run_ids(airflow, "a") == [cleared, latest]


def test_a_run_in_doubt_stays_until_its_task_has_moved_on(airflow):
    airflow.start().parse(task("a"))
    doubtful, _, latest = add_runs("a", 3)
    for progress, left in [
        (Progress(doubtful, attempts=[Attempt("key", LONG_AGO, 1, 0, unknown=True)]), [doubtful, latest]),
        (Progress(latest), [latest]),
    ]:
        with create_session() as session, TaskJournal(graph_store("a", session), "a") as state:
            state.progress, state.last_run = progress, None
        clean()
        assert run_ids(airflow, "a") == left


@pytest.mark.parametrize(
    ("body", "state", "stays"),
    [
        (DATED, TickState.FAILED, True),
        (DATED, TickState.WAITING, True),
        ("AS SELECT 1", TickState.WAITING, True),
        ("AS SELECT 1", TickState.FAILED, False),
    ],
)
def test_a_run_stays_while_its_date_waits_or_needs_repair(airflow, body, state, stays):
    airflow.start().parse(task("a", rest=body))
    add_failed_run(airflow, "a", state)
    assert clean() == (not stays)
    enter(airflow, TickState.SUCCEEDED, "a", tick=LAST_TICK - DAY)
    assert clean() == stays


def test_a_failed_date_stays_while_its_task_is_missing_from_the_graph(airflow):
    airflow.start().parse(task("a", rest=DATED) + CHILD)
    add_failed_run(airflow, "b", TickState.FAILED)
    airflow.parse(task("a", rest=DATED))
    assert clean() == 0


def test_runs_stay_if_the_state_cannot_be_read_and_other_graphs_go_on(airflow):
    airflow.start().parse(task("a", rest=DATED) + task("b"))
    for name in "ab":
        add_runs(name, 2)
    with create_session() as session:
        graph_store("a", session).set("a.ledger", {"spans": "FAILED"})
    clean()
    assert [len(airflow.runs(name)) for name in "ab"] == [2, 1]


def test_a_backfills_runs_stay_until_every_graph_has_finished_it(airflow):
    airflow.start().parse(
        task("up", rest=DATED) + task("a", rest=f"TASKPROPERTIES ('wait_for'='up') {DATED}")
    )
    sql(f"BACKFILL TASK up FROM '{LAST_TICK - 4 * DAY:%F}' TO '{LAST_TICK - 3 * DAY:%F}'")
    for name, removed in [("up", 0), ("up", 0), ("a", 0), ("a", 2)]:
        airflow.beat()
        airflow.schedule()
        finish(airflow, airflow.runs(name)[-1], name)
        assert clean() == removed


def airflow_backfill(airflow, first, last, behavior):
    options = {"max_active_runs": 1, "reverse": False, "dag_run_conf": None, "triggering_user_name": "me"}
    _create_backfill(dag_id="a", from_date=first, to_date=last, reprocess_behavior=behavior, **options)


@pytest.mark.covers("metadb.old_runs.needed_runs Backfill")
def test_the_last_tick_stays_and_so_does_a_backfill_of_airflows_until_it_ends(airflow):
    airflow.start().parse(task("a", rest=DATED))
    last_tick = run_tick(airflow, LAST_TICK, TickState.SUCCEEDED)
    airflow_backfill(airflow, LAST_TICK - 3 * DAY, LAST_TICK - 2 * DAY, ReprocessBehavior.NONE)
    for run in airflow.runs("a")[1:]:
        airflow.schedule()
        finish(airflow, run, "a")
    (latest,) = add_runs("a", 1)
    assert clean() == 0
    airflow.scheduler._mark_backfills_complete()
    assert airflow.rows(select(Backfill.completed_at)) != [None]
    clean()
    assert run_ids(airflow, "a") == [last_tick, latest]
    airflow.parse()
    assert airflow.dag("a").next_dagrun == LAST_TICK + DAY


@pytest.mark.covers("metadb.old_runs.done_dates ReprocessBehavior")
@pytest.mark.parametrize(
    ("behavior", "state"), [("none", "success"), ("failed", "success"), ("completed", None)]
)
def test_airflows_backfill_repeats_a_date_whose_run_is_gone_only_if_asked_to(airflow, behavior, state):
    airflow.start().parse(task("a", rest=DATED))
    enter(airflow, TickState.SUCCEEDED, "a", tick=LAST_TICK - DAY)
    airflow_backfill(airflow, LAST_TICK - DAY, LAST_TICK - DAY, ReprocessBehavior(behavior))
    airflow.schedule()
    assert airflow.rows(select(TaskInstance.state)) == [state]
    airflow.end(run_id := airflow.runs("a")[0].run_id, a="success")
    airflow.clear(run_id)
    assert airflow.rows(select(TaskInstance.state)) == [None]


@pytest.mark.covers("DagScheduleAssetReference")
def test_a_tables_event_stays_until_its_consumer_has_had_it_and_that_run_is_gone(airflow):
    with (airflow.folder / "loader.py").open("a") as loader:
        loader.write(CONSUMER)
    airflow.start().parse(task("a", rest="AS INSERT INTO t VALUES (1)"))
    (run_id,) = add_runs("a", 1)

    def events_left():
        clean()
        return len(airflow.rows(select(AssetEvent)))

    write_table(run_id)
    assert events_left() == 1
    airflow.schedule()
    assert events_left() == 1
    airflow.end(airflow.runs("consumer")[0].run_id)
    write_table(run_id)
    airflow.schedule()
    write_table(run_id)
    with create_session() as session:
        session.delete(airflow.runs("consumer")[0])
    assert events_left() == 2
