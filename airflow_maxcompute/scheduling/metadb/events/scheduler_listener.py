"""The scheduler's listener. As a run starts or ends, it does what workers cannot: they have no database."""

from __future__ import annotations

from airflow.listeners import hookimpl
from airflow.models.dag import DagModel
from airflow.models.dagrun import DagRun
from airflow.utils.state import DagRunState, TaskInstanceState
from sqlalchemy import update
from sqlalchemy.orm import Session, object_session

from airflow_maxcompute.scheduling.metadb.events.admissions import admit_tasks
from airflow_maxcompute.scheduling.metadb.events.ended_runs import end_dag_run
from airflow_maxcompute.scheduling.metadb.events.handovers import take_over_stream_runs
from airflow_maxcompute.scheduling.metadb.events.lost_tries import count_lost_tries
from airflow_maxcompute.scheduling.metadb.events.resumed_runs import rearm_finalizer
from airflow_maxcompute.scheduling.metadb.known_tasks import graph_of_run
from airflow_maxcompute.scheduling.metadb.old_runs.done_dates import pass_over_done_date
from airflow_maxcompute.scheduling.metadb.pools import note_uncounting_pools
from airflow_maxcompute.scheduling.metadb.state_stores import graph_store
from airflow_maxcompute.scheduling.metadb.version_compat import pause_columns
from airflow_maxcompute.tasks.state.status import status_journal


@hookimpl
def on_dag_run_running(dag_run: DagRun) -> None:
    if (session := object_session(dag_run)) and (graph := graph_of_run(dag_run, session)):
        try:
            note_uncounting_pools(graph, session)
            take_over_stream_runs(graph, session)
            rearm_finalizer(graph, dag_run, session)
            pass_over_done_date(graph, dag_run, session)
        finally:
            # Airflow only logs what a listener raises, and would then run the tasks unchecked.
            admit_tasks(graph, dag_run, session)


@hookimpl
def on_dag_run_success(dag_run: DagRun) -> None:
    """End the run, and mark it as failed if it left work undone.

    Airflow counts a skipped or removed task as a success, even if its data is missing. It also overlooks
    a finalizer's failure.
    """
    if (session := object_session(dag_run)) and (graph := graph_of_run(dag_run, session)):
        if graph.finalizer and dag_run.get_task_instances([TaskInstanceState.FAILED], session=session):
            dag_run.set_state(DagRunState.FAILED)
            on_dag_run_failed(dag_run)
            return
        is_whole = end_dag_run(graph, dag_run, session)
        dag_run.set_state(DagRunState.SUCCESS if is_whole else DagRunState.FAILED)


@hookimpl
def on_dag_run_failed(dag_run: DagRun) -> None:
    if (session := object_session(dag_run)) and (graph := graph_of_run(dag_run, session)):
        try:
            count_lost_tries(graph, dag_run, session)
            end_dag_run(graph, dag_run, session)
        finally:
            _pause_if_stopped(dag_run.dag_id, session)


def _pause_if_stopped(dag_id: str, session: Session) -> None:
    with status_journal(graph_store(dag_id, session), dag_id) as record:
        if record.reason and not record.paused_dag:
            record.paused_dag = True
            session.execute(update(DagModel).where(DagModel.dag_id == dag_id).values(pause_columns(True)))
