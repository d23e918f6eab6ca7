"""DAG runs that we start ourselves: for EXECUTE TASK, for an owed tick, or after an unfinished run."""

from __future__ import annotations

from datetime import UTC, datetime

from airflow.models.dagbag import DBDagBag
from airflow.models.dagrun import DagRun
from airflow.utils.state import DagRunState, State, TaskInstanceState
from airflow.utils.types import DagRunTriggeredByType, DagRunType
from sqlalchemy import select
from sqlalchemy.orm import Session

from airflow_maxcompute.errors import OperationalError
from airflow_maxcompute.scheduling.metadb.state_stores import graph_store
from airflow_maxcompute.scheduling.run_confs import FOLLOWS, conf_of, request_of
from airflow_maxcompute.tasks.model.graph import TaskGraph
from airflow_maxcompute.tasks.model.run_requests import RunRequest
from airflow_maxcompute.tasks.running.owed_runs import next_owed_run


def create_run(graph: TaskGraph, request: RunRequest, session: Session, user: str | None = None) -> DagRun:
    """Queue a run within the caller's transaction, which may be the scheduler's."""
    if (dag := DBDagBag().get_latest_version_of_dag(graph.name, session=session)) is None:
        raise OperationalError(f"Airflow has no DAG for task {graph.name}")
    now = datetime.now(UTC)
    run = dag.create_dagrun(
        run_id=f"{'owed' if request.is_scheduled else 'manual'}__{now.isoformat()}",
        # Airflow starts queued runs in order of `run_after`, so older owed ticks go first.
        run_after=request.tick if request.is_scheduled else now,
        conf=conf_of(request),
        run_type=DagRunType.MANUAL,
        triggered_by=DagRunTriggeredByType.CLI if user else DagRunTriggeredByType.TIMETABLE,
        triggering_user_name=user,
        state=DagRunState.QUEUED,
        note=f"Only {', '.join(request.only)} ran."[:1000] if request.only else None,
        session=session,
    )
    if request.only:
        _leave_out_other_tasks(graph, request, run, session)
    return run


def _leave_out_other_tasks(graph: TaskGraph, request: RunRequest, run: DagRun, session: Session) -> None:
    parents = {
        parent for name in request.only if name != graph.finalizer for parent in graph.tasks[name].after
    }
    # Descendants are not marked as skipped. Airflow takes a run's state from its leaf tasks, so a failure
    # must be able to reach them as upstream_failed.
    downstream = {descendant for name in request.only for descendant in graph.descendants(name)}
    for instance in run.get_task_instances(session=session):
        if request.includes(instance.task_id):
            continue
        if instance.task_id in parents:
            instance.state = TaskInstanceState.SUCCESS  # A child starts only after a parent's success.
        elif instance.task_id not in downstream:
            instance.state = TaskInstanceState.SKIPPED


def start_follow_up(graph: TaskGraph, request: RunRequest, session: Session) -> None:
    """Queue a run, unless it is for an owed tick and another follow-up run is still open.

    Owed runs are queued one at a time: the end of each one queues the next.
    """
    if not (request.is_scheduled and any(request_of(run).is_follow_up for run in _open_runs(graph, session))):
        create_run(graph, request, session)


def start_owed_run(graph: TaskGraph, session: Session) -> None:
    """Queue a run for the next owed tick, if any. If a run is under way, its end does that instead."""
    if not graph.timing.owes_ticks or any(
        run.state == DagRunState.RUNNING for run in _open_runs(graph, session)
    ):
        return
    if request := next_owed_run(graph_store(graph.name, session), graph, datetime.now(UTC)):
        start_follow_up(graph, request, session)


def follow_up_of(run: DagRun, session: Session) -> DagRun | None:
    later = session.scalars(select(DagRun).where(DagRun.dag_id == run.dag_id, DagRun.id > run.id))
    return next((each for each in later if (each.conf or {}).get(FOLLOWS) == run.run_id), None)


def _open_runs(graph: TaskGraph, session: Session) -> list[DagRun]:
    session.flush()  # Airflow's sessions have no autoflush, and the caller may just have ended a run.
    unfinished = DagRun.state.in_(State.unfinished_dr_states)
    return list(session.scalars(select(DagRun).where(DagRun.dag_id == graph.name, unfinished)))
