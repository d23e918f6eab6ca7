"""A parse builds and stores only what has changed, and nothing that has changed is missed."""

from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest
from airflow import settings
from airflow.api.common.delete_dag import delete_dag
from airflow.dag_processing import manager
from airflow.models.asset import AssetWatcherModel
from airflow.models.dag import DagModel
from airflow.models.dagcode import DagCode
from airflow.models.serialized_dag import SerializedDagModel
from airflow.models.trigger import Trigger
from airflow.policies import hookimpl
from airflow.utils.session import create_session
from sqlalchemy import select, update

from airflow_maxcompute.scheduling import parse_memory
from airflow_maxcompute.scheduling.metadb.events import changed_dags
from airflow_maxcompute.scheduling.metadb.parsing import active_dags, request_parse
from airflow_maxcompute.scheduling.names import is_of_graph
from airflow_maxcompute.tasks.state.ledger import TickState
from tests.internals.idle_airflow import BUNDLE, DATED, LAST_TICK, LOADER, put_next_run, task
from tests.internals.test_broken_files import dates, listed
from tests.internals.test_waits import enter

pytestmark = pytest.mark.slow

WRITES = "AS INSERT INTO t SELECT '${bizdate}'"


def watched(stream="s"):
    return task("w", "10 seconds", f"WHEN stream_has_data('{stream}') AS SELECT 1")


@pytest.fixture
def parse(airflow, write_files, monkeypatch):
    """Write files and parse. Return the graphs that were built, and those stored in each transaction."""
    monkeypatch.setattr(changed_dags, "_STORED_ANYWAY", 0)
    stored, store = [], manager.update_dag_parsing_results_in_db

    def noting(**arguments):
        stored.append(graphs(dag.dag_id for dag in arguments["dags"]))
        store(**arguments)

    def parse(files=None, loader=None):
        write_files(files or {}, "dags/tasks")
        write_files({"loader.py": loader} if loader else {}, "dags")
        stored.clear()
        return graphs(airflow.parse_loader().dags), [*filter(None, stored)]

    monkeypatch.setattr(manager, "update_dag_parsing_results_in_db", noting)
    airflow.start()
    airflow.processor.load_dag_bundles()
    airflow.processor.stale_dag_threshold = 0
    assert parse({"a.sql": task("a", rest=WRITES), "b.sql": task("b"), "w.sql": watched()}) == (
        "abw",
        ["abw"],
    )
    return parse


def graphs(dag_ids):
    return "".join(sorted(filter(is_of_graph, dag_ids)))


def is_requested(airflow):
    return airflow.processor.claim_priority_files() == [airflow.loader]


def change(dag_id, **columns):
    with create_session() as session:
        session.execute(update(DagModel).where(DagModel.dag_id == dag_id).values(**columns))


def watchers(airflow):
    return [each.kwargs["task"] for each in airflow.rows(select(Trigger).join(AssetWatcherModel))]


@pytest.mark.covers("metadb.events.changed_dags retry_db_transaction")
def test_an_edit_costs_only_its_own_graph_and_a_removed_one_stops_at_once(airflow, parse):
    airflow.processor._scan_stale_dags()
    assert parse() == ("", [])
    assert parse({"b.sql": task("b", rest="AS SELECT 2")}) == ("b", ["b"])
    assert airflow.task("b").definition.body.text == "SELECT 2"
    (airflow.folder / "tasks/b.sql").unlink()
    assert parse({"c.sql": task("c")}) == ("c", ["c"])
    airflow.processor._scan_stale_dags()
    assert graphs(active_dags()) == "acw"
    assert parse({"b.sql": task("b", rest="AS SELECT 2")}) == ("b", ["b"])


def test_a_changed_watcher_needs_one_parse_and_follows_the_pause_switch(airflow, parse):
    parse({"w.sql": watched("other")})
    assert ["other" in each for each in watchers(airflow)] == [True]
    for is_paused in (True, False):
        change("w", is_paused=is_paused)
        assert parse()[0] == ""
        assert len(watchers(airflow)) == (not is_paused)


def test_a_graph_changes_with_another_that_waits_for_it(airflow, parse):
    waits = f"TASKPROPERTIES ('wait_for'='a', 'baseline'='8') {DATED}"
    assert parse({"b.sql": task("b", rest=waits)}) == ("ab", ["ab"])


def test_a_row_that_storing_would_change_is_stored_without_being_built(airflow, parse):
    for columns in ({"is_stale": True}, {"exceeds_max_non_backfill": True}, {"next_dagrun": None}):
        change("b", **columns)
        assert parse() == ("", ["b"])
        assert parse() == ("", [])
    put_next_run("b", LAST_TICK - timedelta(days=3))
    parse()
    assert airflow.dag("b").next_dagrun == LAST_TICK
    airflow.processor._bundle_versions[BUNDLE] = "next commit"
    assert parse() == ("", ["abw"])
    assert parse(loader=f"{LOADER}# edited") == ("", ["abw"])
    assert DagCode.code("a").endswith("# edited")


def test_unchanged_dags_are_stored_in_turn(parse, monkeypatch):
    monkeypatch.setattr(changed_dags, "_STORED_ANYWAY", 1)
    assert sorted(parse()[1][0] for _ in range(3)) == ["a", "b", "w"]


def test_a_dag_that_airflow_lacks_is_built_again(airflow, parse, monkeypatch):
    delete_dag("b")
    assert (parse(), is_requested(airflow), parse()) == (("", []), True, ("b", ["b"]))
    monkeypatch.setenv("AIRFLOW__CORE__MIN_SERIALIZED_DAG_UPDATE_INTERVAL", "600")
    parse({"b.sql": task("b", rest="AS SELECT 2")})
    monkeypatch.setenv("AIRFLOW__CORE__MIN_SERIALIZED_DAG_UPDATE_INTERVAL", "0")
    assert (parse(), airflow.task("b").definition.body.text) == (("b", ["b"]), "SELECT 2")


@pytest.mark.covers("metadb.events.parses get_policy_plugin_manager processor")
def test_whatever_else_may_change_a_dag_has_it_built(airflow, parse):
    def called(arguments):
        return LOADER.replace("timezone=", f"{arguments}, timezone=")

    for arguments in ("tags=['x']", "keep='1 day'", "default_args={'owner': 'li'}", "conn_id='other'"):
        assert (parse(loader=called(arguments))[0], parse()[0]) == ("abw", "")
    parse(loader=called("default_args={'on_failure_callback': print}"))
    assert parse() == ("abw", [])

    parse(loader=LOADER)
    parse(loader=LOADER.replace("\nload", "\nfor dag in load").rstrip() + ": dag.description = 'mine'")
    assert airflow.dag("b").description == "mine"
    parse(loader=LOADER)
    assert airflow.dag("b").description is None

    policy = SimpleNamespace(dag_policy=hookimpl(lambda dag: setattr(dag, "description", "ruled")))
    name = settings.get_policy_plugin_manager().register(type("Policy", (), vars(policy)))
    try:
        parse()
    finally:
        settings.get_policy_plugin_manager().unregister(name=name)
    assert airflow.dag("b").description == "ruled"


def test_a_loader_that_raises_after_its_call_keeps_no_dag(airflow, parse, caplog):
    parse(loader=f"{LOADER}raise ValueError")
    caplog.clear()
    assert active_dags() == set()
    assert (parse(loader=LOADER), graphs(active_dags())) == (("abw", ["abw"]), "abw")


def test_breaking_and_renaming_work_among_unchanged_graphs(airflow, parse):
    enter(airflow, TickState.SUCCEEDED, "a")
    assert parse({"a.sql": "\nCREATE TSK"}) == ("", [])
    assert listed() == {"a": "a.sql:2", "b": None, "w": None}
    assert parse({"a.sql": task("z", rest=WRITES)}) == ("z", ["z"])
    assert (listed(), dates("z")) == ({"b": None, "w": None, "z": None}, ["SUCCEEDED"])


def test_a_task_that_returns_in_another_graph_at_a_later_parse_keeps_its_dates(airflow, parse):
    child = "CREATE TASK k AFTER {} AS INSERT INTO u SELECT '${{bizdate}}'"
    parse({"k.sql": child.format("a")})
    enter(airflow, TickState.SUCCEEDED, "a", "k")
    parse({"k.sql": "-- none"})
    assert (parse({"k.sql": child.format("b")}), dates("k")) == (("b", ["b"]), ["SUCCEEDED"])


def test_many_graphs_take_several_parses_and_transactions_but_a_rename_takes_one(airflow, parse, monkeypatch):
    def until_stored(files):
        results = [parse(files)]
        while is_requested(airflow):
            results.append(parse())
        return results

    monkeypatch.setattr(parse_memory, "_TASKS_PER_PARSE", 2)
    monkeypatch.setattr(changed_dags, "_BATCH", 2)
    began = datetime.now(UTC)
    assert until_stored({f"{name}.sql": task(name) for name in "cde"}) == [("cd", []), ("e", ["cd", "e"])]
    assert airflow.dag("a").last_parsed_time > began
    enter(airflow, TickState.SUCCEEDED, "a")
    edits = {f"{name}.sql": task(name, rest="AS SELECT 2") for name in "cde"}
    assert until_stored(edits | {"a.sql": task("z", rest=WRITES)})[-1] == ("de", ["z", "cd", "e"])
    assert dates("z") == ["SUCCEEDED"]


def test_a_processor_that_parses_only_once_stores_everything(airflow, parse, monkeypatch):
    monkeypatch.setattr(parse_memory, "_TASKS_PER_PARSE", 1)
    airflow.processor.max_runs = 1
    airflow.processor.prepare_file_queue({BUNDLE: {airflow.loader}})
    parse({f"{name}.sql": task(name) for name in "cde"})
    assert not any(airflow.dag(name).is_stale for name in "cde")


def test_a_request_outlasts_the_parse_that_is_under_way(airflow, parse):
    request_parse()
    airflow.processor._processors[airflow.loader] = object()
    assert not is_requested(airflow)
    airflow.processor._processors.clear()
    assert (is_requested(airflow), is_requested(airflow)) == (True, False)


def test_a_failure_to_store_stops_no_other_graph_and_loses_no_edit(airflow, parse, monkeypatch, caplog):
    with monkeypatch.context() as patch:
        patch.setattr(SerializedDagModel, "_prefetch_dag_write_metadata", None)
        parse({"b.sql": task("b", rest="AS SELECT 2")})
    caplog.clear()
    airflow.processor._scan_stale_dags()
    assert (graphs(active_dags()), airflow.task("b").definition.body.text) == ("abw", "SELECT 1")
    assert (parse()[0], airflow.task("b").definition.body.text) == ("abw", "SELECT 2")
