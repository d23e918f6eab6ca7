from datetime import timedelta

import pytest
from airflow.models.dag import DagModel
from airflow.models.dagbag import DagPriorityParsingRequest
from airflow.models.pool import Pool
from airflow.models.variable import Variable
from airflow.utils.session import create_session
from sqlalchemy import select, update

from airflow_maxcompute.scheduling.metadb.events.handovers import stop_scheduling
from airflow_maxcompute.scheduling.metadb.known_tasks import read_problems, read_tasks
from airflow_maxcompute.scheduling.metadb.parsing import request_parse
from airflow_maxcompute.scheduling.metadb.pools import ensure_pool, missing_pool
from airflow_maxcompute.scheduling.metadb.runs import start_run
from airflow_maxcompute.scheduling.metadb.state_stores import graph_store
from airflow_maxcompute.scheduling.metadb.task_variables import read_registrations, write_registration
from airflow_maxcompute.tasks.model.registration import Registration
from airflow_maxcompute.tasks.state.roster import roster_journal
from airflow_maxcompute.timetables import TaskTimetable
from tests.internals.idle_airflow import CHILD, DATED, LAST_TICK, put_next_run, task


@pytest.mark.covers("metadb.known_tasks DagModel DagTag SerializedDagModel TaskInletAssetReference")
def test_tasks_and_problems_are_read_back_from_the_stored_dags(airflow, write_files):
    write_files({"bad.sql": task("bad", "never")}, "dags/tasks")
    airflow.parse(task("a") + CHILD)
    assert sorted(each.name for each in read_tasks(None)) == ["a", "b"]
    assert airflow.task("b").definition.body.text == "SELECT 2"
    ((problem,),) = read_problems().values()
    assert "never" in problem.message


@pytest.mark.covers("metadb.events.parses metadb.events.dag_versions")
def test_each_stored_version_is_followed(airflow):
    airflow.start_dag_processor()
    for text, members in ((task("a"), {"a"}), (task("a") + CHILD, {"a", "b"})):
        airflow.parse(text)
        with create_session() as session:
            assert set(roster_journal(graph_store("a", session), "a").record.members) == members


@pytest.mark.covers("metadb.next_runs timetables")
def test_the_tick_that_is_down_as_next_outlasts_a_parse_and_becomes_a_run(airflow):
    airflow.start().parse(text := task("a", rest=DATED))
    put_next_run("a", tick := LAST_TICK - timedelta(days=2))
    airflow.parse(text)
    assert airflow.dag("a").next_dagrun == tick
    airflow.schedule()
    assert [run.logical_date for run in airflow.runs("a")] == [tick]
    assert airflow.dag("a").next_dagrun > tick


@pytest.mark.covers("metadb.events.handovers")
def test_a_dag_that_we_mark_as_stale_gets_no_run_until_a_parse_brings_it_back(airflow):
    airflow.start().parse(task("a"))
    put_next_run("a", LAST_TICK)
    with create_session() as session:
        stop_scheduling(["a"], session)
    airflow.schedule()
    assert not airflow.runs("a")
    airflow.parse(task("a"))
    put_next_run("a", LAST_TICK)
    airflow.schedule()
    assert len(airflow.runs("a")) == 1


@pytest.mark.covers("metadb.reused_names AssetDagRunQueue")
def test_a_stale_dags_return_as_another_task_ends_the_waiting_run(airflow):
    airflow.start().parse(task("a", rest="AS INSERT INTO old SELECT 1"))
    start_run(airflow.task("a"), "me")
    with create_session() as session:
        stop_scheduling(["a"], session)
    (airflow.folder / "tasks/other.sql").write_text(task("a", rest="AS INSERT INTO new SELECT 2"))
    airflow.parse(task("b"))
    (run,) = airflow.runs("a")
    assert (run.state, [each.state for each in run.get_task_instances()]) == ("failed", ["skipped"])


@pytest.mark.covers("metadb.events.upgrade")
def test_a_scheduler_starts_by_taking_over_an_overdue_schedule_of_format_1(airflow):
    airflow.parse(task("a"))
    put_next_run("a", LAST_TICK - timedelta(days=3))
    with create_session() as session:
        session.execute(update(DagModel).values(timetable_type=TaskTimetable("5 minutes").type_name))
    airflow.start_scheduler()
    assert airflow.dag("a").next_dagrun is None


@pytest.mark.covers("metadb.parsing DagBundlesManager LocalDagBundle DagPriorityParsingRequest")
def test_a_loader_is_asked_for_once_also_before_it_has_made_a_dag(airflow):
    request_parse()
    request_parse()
    (request,) = airflow.rows(select(DagPriorityParsingRequest))
    assert (request.bundle_name, request.relative_fileloc) == ("dags-folder", "loader.py")


@pytest.mark.covers("metadb.pools Pool")
def test_a_tasks_pool_is_missing_until_it_is_made(airflow):
    airflow.parse(task("a", rest="TASKPROPERTIES('pool'='p') AS SELECT 1"))
    with create_session(scoped=False) as session:
        assert "needs the pool p" in missing_pool("a", ["a"], session)
        ensure_pool("p", 3, "")
        assert missing_pool("a", ["a"], session) is None
    assert Pool.get_pool("p").slots == 3


@pytest.mark.covers("metadb.task_variables Variable")
def test_a_task_in_a_variable_is_read_anew_after_each_write(airflow):
    for body in ("SELECT 1", "SELECT 2"):
        dags = airflow.parse(task("a", rest=f"AS {body}"))
        write_registration("a", Registration.from_json(dags["a"].tasks[0].doc_json))
        assert read_registrations()["a"].definition.body.text == body
    write_registration("a", None)
    assert not airflow.rows(select(Variable))
