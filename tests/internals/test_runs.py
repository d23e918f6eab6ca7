import inspect
from datetime import UTC, datetime, timedelta

import pytest
from airflow.jobs.job import Job
from airflow.jobs.triggerer_job_runner import TriggererJobRunner
from airflow.models.asset import AssetWatcherModel
from airflow.models.dag import DagModel
from airflow.models.dagrun import DagRun
from airflow.models.trigger import Trigger
from airflow.models.xcom import XComModel
from airflow.triggers.base import TriggerEvent
from airflow.utils.session import create_session
from sqlalchemy import select, update

from airflow_maxcompute.links import LogviewLink
from airflow_maxcompute.scheduling.metadb import watchers
from airflow_maxcompute.scheduling.metadb.airflow_scheduler import AirflowScheduler
from airflow_maxcompute.scheduling.metadb.events import watcher_removal
from airflow_maxcompute.scheduling.metadb.past_runs import definitions_at, logview_links
from airflow_maxcompute.scheduling.metadb.runs import read_activity, recent_runs, start_run
from airflow_maxcompute.scheduling.metadb.state_stores import graph_store, read_progress
from airflow_maxcompute.scheduling.metadb.subscriptions import read_deliveries
from airflow_maxcompute.scheduling.metadb.watchers import awaiting_parse, watcher_fault
from airflow_maxcompute.scheduling.run_confs import admission_of
from airflow_maxcompute.scheduling.task_operator import COUNTED_XCOM
from airflow_maxcompute.tasks.state.journal import TaskJournal
from airflow_maxcompute.tasks.state.progress import Attempt, Progress
from tests.internals.idle_airflow import CHILD, DATED, LAST_TICK, put_next_run, task

WATCHED = task("a", "10 seconds", "WHEN 1 = 1 AS SELECT 1")


def running(airflow, name="a"):
    run_id = start_run(airflow.task(name), "me")
    airflow.schedule()
    return run_id


def push(run_id, key, value):
    XComModel.set(key, value, dag_id="a", task_id="a", run_id=run_id)


def fire_watcher(airflow):
    (trigger_id,) = airflow.rows(select(Trigger.id))
    Trigger.submit_event(trigger_id, TriggerEvent({"tick": datetime.now(UTC).isoformat()}))


def test_the_scheduler_tells_a_worker_that_its_run_is_routine(airflow):
    airflow.start().parse(WATCHED)
    for outcome in ("failed", "success"):
        fire_watcher(airflow)
        airflow.schedule()
        airflow.end(airflow.runs("a")[-1].run_id, a=outcome)
    assert [admission_of(run).is_routine for run in airflow.runs("a")] == [True, False]


def test_a_failed_runs_history_gets_the_statement_that_its_dead_worker_left_in_flight(airflow):
    airflow.start().parse(WATCHED)
    run_id = running(airflow)
    left = Progress(run_id, 2, attempts=[Attempt("key", datetime.now(UTC), 1, 0, "an instance")])
    with create_session() as session, TaskJournal(graph_store("a", session), "a") as state:
        state.progress = left
    airflow.end(run_id, a="failed")
    with create_session() as session:
        assert read_progress("a", run_id, "a", session) == left


@pytest.mark.covers("timetables AssetTriggeredTimetable")
def test_a_watchers_waiting_events_make_one_run(airflow, monkeypatch):
    monkeypatch.setenv("AIRFLOW__SCHEDULER__BATCH_ASSET_EVENTS", "False")
    airflow.start().parse(WATCHED)
    for _ in range(3):
        fire_watcher(airflow)
    airflow.schedule()
    (run,) = airflow.runs("a")
    airflow.end(run.run_id, a="success")
    airflow.schedule()
    assert len(airflow.runs("a")) == 1


@pytest.mark.covers("metadb.watchers AssetWatcherModel DagScheduleAssetReference Trigger")
def test_a_watcher_is_known_by_its_trigger(airflow):
    airflow.start().parse(WATCHED)
    assert "no triggerer running" in watcher_fault()
    TriggererJobRunner(Job()).job.prepare_for_execution()
    assert watcher_fault() is None
    AirflowScheduler().suspend(airflow.task("a"))
    airflow.parse(WATCHED)
    AirflowScheduler().resume(airflow.task("a"))
    assert awaiting_parse() == {"a"}
    airflow.parse(WATCHED)
    assert not awaiting_parse()


def test_a_triggerer_gets_time_to_take_on_its_watchers(airflow, monkeypatch):
    monkeypatch.setattr(watchers, "_START_GRACE_PER_WATCHER", timedelta(hours=1))
    airflow.start().parse(WATCHED)
    TriggererJobRunner(Job()).job.prepare_for_execution()
    with create_session() as session:
        session.execute(update(Trigger).values(created_date=LAST_TICK))
    assert watcher_fault() is None
    with create_session() as session:
        session.execute(update(Job).values(start_date=LAST_TICK))
    assert "no triggerer has room" in watcher_fault()


@pytest.mark.covers("metadb.events.watcher_removal DagFileProcessorManager")
def test_a_watcher_goes_at_the_parse_that_drops_its_files_last_task(airflow):
    airflow.start().parse(WATCHED)
    assert airflow.rows(select(AssetWatcherModel))
    airflow.parse("")
    assert not airflow.rows(select(AssetWatcherModel))
    for _ in range(2):  # It comes back with its task, and stays.
        airflow.parse(WATCHED)
        assert airflow.rows(select(AssetWatcherModel))


@pytest.mark.covers("metadb.events.active_runs DagModel DagRun")
def test_a_run_that_ends_after_a_parse_has_counted_it_does_not_hold_up_the_next(airflow, monkeypatch):
    airflow.start().parse(WATCHED)
    airflow.end(running(airflow), a="success")
    count_runs, outdated = DagRun.active_runs_of_dags, [{"a": 1}]
    monkeypatch.setattr(
        DagRun, "active_runs_of_dags", lambda **of: outdated.pop() if outdated else count_runs(**of)
    )
    airflow.parse(WATCHED)
    fire_watcher(airflow)
    airflow.schedule()
    assert (outdated, len(airflow.runs("a"))) == ([], 2)


def test_a_parse_that_is_stored_as_the_scheduler_ends_a_run_does_not_hold_up_the_next(airflow):
    airflow.start().parse(WATCHED)
    run_id = running(airflow)
    with create_session(scoped=False) as session:
        dag = session.get(DagModel, "a")
        airflow.parse(WATCHED)
        airflow.end(run_id, a="success")
        airflow.scheduler._set_exceeds_max_active_runs(dag_model=dag, session=session)
    fire_watcher(airflow)
    airflow.schedule()
    assert len(airflow.runs("a")) == 2


@pytest.mark.parametrize("text", [WATCHED, task("a", rest=DATED)], ids=["watched", "timed"])
def test_a_parse_lets_no_second_run_start(airflow, text):
    airflow.start().parse(text)
    running(airflow)
    airflow.parse(text)
    fire_watcher(airflow) if text is WATCHED else put_next_run("a", LAST_TICK)
    airflow.schedule()
    assert [run.state for run in airflow.runs("a")].count("running") == 1


@pytest.mark.covers("DagFileInfo")
def test_a_watcher_goes_when_the_processor_queues_a_file_that_is_missing(airflow):
    assert "self.prepare_file_queue(" in inspect.getsource(airflow.processor._run_parsing_loop)
    airflow.start().parse(WATCHED)
    airflow.loader.absolute_path.unlink()
    watcher_removal.remove_watchers_of_deleted_files.cache_clear()
    airflow.processor.prepare_file_queue(known_files={airflow.loader.bundle_name: {airflow.loader}})
    assert not airflow.rows(select(AssetWatcherModel))


@pytest.mark.covers("metadb.new_runs run_confs DBDagBag DagRun DagRunType DagRunTriggeredByType")
def test_a_child_runs_alone_in_a_run_that_we_create(airflow):
    airflow.start().parse(task("a") + CHILD)
    running(airflow, "b")
    (run,) = airflow.runs("a")
    assert (run.state, run.triggering_user_name) == ("running", "me")
    assert {each.task_id: each.state for each in run.get_task_instances()} == {"a": "success", "b": None}


@pytest.mark.covers("metadb.events.scheduler_listener metadb.events.ended_runs TaskInstance")
@pytest.mark.parametrize(("child", "outcome"), [("success", "success"), ("skipped", "failed")])
def test_the_listener_can_turn_a_run_red(airflow, child, outcome):
    airflow.start().parse(task("a", rest=DATED) + f"CREATE TASK b AFTER a {DATED};")
    put_next_run("a", LAST_TICK)
    airflow.schedule()
    airflow.end(airflow.runs("a")[0].run_id, a="success", b=child)
    assert airflow.runs("a")[0].state == outcome


@pytest.mark.covers("metadb.events.lost_tries XComModel")
def test_a_lost_try_is_counted_and_its_alert_is_not_sent_again_after_a_clear(airflow):
    airflow.start().parse(task("a", rest="TASKPROPERTIES('email'='a@example.com') AS SELECT 1"))
    airflow.end(run_id := running(airflow), a="failed")
    assert read_activity(airflow.task("a")).status_record.failures == 1
    (delivery,) = read_deliveries(airflow.task("a"))
    assert "/dags/a/runs/" in delivery.log_url
    airflow.clear(run_id)
    push(run_id, COUNTED_XCOM, True)
    airflow.end(run_id, a="failed")
    assert read_deliveries(airflow.task("a")) == [delivery]


@pytest.mark.covers("metadb.version_compat metadb.airflow_scheduler")
@pytest.mark.parametrize("how", ["quarantine", "suspend"])
def test_a_task_that_stops_pauses_its_dag_even_while_that_drains(airflow, how):
    airflow.start().parse(task("a", rest="TASKPROPERTIES('quarantine'='1') AS SELECT 1"))
    run_id = running(airflow)
    if hasattr(DagModel, "is_draining"):
        with create_session() as session:
            session.execute(update(DagModel).values(is_draining=True))
    if how == "suspend":
        AirflowScheduler().suspend(airflow.task("a"))
    else:
        airflow.end(run_id, a="failed")
    assert airflow.dag("a").is_paused
    AirflowScheduler().resume(airflow.task("a"))
    assert not airflow.dag("a").is_paused


@pytest.mark.covers("metadb.runs metadb.past_runs")
def test_of_a_cleared_run_the_latest_try_counts(airflow):
    airflow.start().parse(task("a"))
    airflow.end(run_id := running(airflow), a="failed")
    airflow.parse(task("a", rest="AS SELECT 2"))
    airflow.clear(run_id)
    push(run_id, LogviewLink().xcom_key, "link")
    airflow.end(run_id, a="success")
    airflow.parse(task("a", rest="AS SELECT 3"))
    assert [run.outcome for run in recent_runs([airflow.task("a")], 5)["a"]] == ["success"]
    assert read_activity(airflow.task("a")).last_outcome == "success"
    assert [each.body.text for each in definitions_at("a", run_id, "a")] == ["SELECT 2"]
    assert logview_links("a", run_id) == ["link"]


def test_a_run_that_ends_under_a_pause_does_not_hold_up_the_next(airflow):
    airflow.start().parse(task("a"))
    put_next_run("a", LAST_TICK)
    airflow.schedule()
    assert airflow.dag("a").exceeds_max_non_backfill
    AirflowScheduler().suspend(airflow.task("a"))
    airflow.end(airflow.runs("a")[0].run_id, a="success")
    assert not airflow.dag("a").exceeds_max_non_backfill
