"""Lets the tasks that have waited go on in the DAG run of their tick, which so ends green."""

from __future__ import annotations

from datetime import UTC, datetime

from airflow.models.dagrun import DagRun
from airflow.models.taskinstance import clear_task_instances
from airflow.utils.state import DagRunState, State
from sqlalchemy import select
from sqlalchemy.orm import Session

from airflow_maxcompute.scheduling.metadb.events.admissions import admit_tasks
from airflow_maxcompute.scheduling.run_confs import as_follow_up, request_of
from airflow_maxcompute.tasks.model.graph import TaskGraph
from airflow_maxcompute.tasks.model.run_requests import RunRequest


def run_of_tick(graph: TaskGraph, request: RunRequest, session: Session) -> DagRun | None:
    """Return the latest DAG run that could take up a request, if Airflow still has one."""
    runs = select(DagRun).where(DagRun.dag_id == graph.name, DagRun.run_after == request.tick)
    runs = runs.order_by(DagRun.id.desc()).with_for_update(skip_locked=True)
    for run in session.scalars(runs).all() if request.is_scheduled else ():
        own, present = request_of(run), {each.task_id for each in run.get_task_instances(session=session)}
        if (
            own.tick == request.tick
            and not own.overrides
            and all(own.includes(name) and name in present for name in filter(request.includes, graph.tasks))
        ):
            return run
    return None


def resume_run(graph: TaskGraph, run: DagRun, request: RunRequest, session: Session) -> None:
    instances = [each for each in run.get_task_instances(session=session) if request.includes(each.task_id)]
    ended = [each for each in instances if each.state in State.finished]
    # The run's state is set here, since a run that Airflow has cleared counts as started by a person.
    clear_task_instances(ended, session, dag_run_state=False, run_on_latest_version=True)
    if run.state in State.finished_dr_states:
        run.conf = as_follow_up(run.conf, request.tick)
        run.state, run.queued_at, run.last_scheduling_decision = DagRunState.QUEUED, datetime.now(UTC), None
    elif run.state == DagRunState.RUNNING:
        admit_tasks(graph, run, session, only=[each.task_id for each in ended])


def rearm_finalizer(graph: TaskGraph, run: DagRun, session: Session) -> None:
    """Clear a starting run's finalizer if it has ended before, as when only the failed tasks were cleared."""
    if graph.finalizer and request_of(run).includes(graph.finalizer):
        instances = run.get_task_instances(session=session)
        ended = [
            each for each in instances if each.task_id == graph.finalizer and each.state in State.finished
        ]
        if ended and any(each.state is None for each in instances):
            clear_task_instances(ended, session, dag_run_state=False, run_on_latest_version=True)
