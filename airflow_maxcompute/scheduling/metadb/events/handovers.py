"""Passes a removed graph's unfinished run to the graph that its tasks have moved to, as after a rename."""

from __future__ import annotations

from collections.abc import Collection
from functools import partial

from airflow.models.dag import DagModel
from airflow.models.taskinstance import TaskInstance
from airflow.utils.state import TaskInstanceState
from sqlalchemy import select, update
from sqlalchemy.orm import Session

from airflow_maxcompute.scheduling.metadb.state_stores import graph_store
from airflow_maxcompute.tasks.model.graph import TaskGraph
from airflow_maxcompute.tasks.state.journal import MemoryStore, Store
from airflow_maxcompute.tasks.versioning.handovers import complete_handovers

_WORKING = (TaskInstanceState.QUEUED, TaskInstanceState.RUNNING, TaskInstanceState.DEFERRED)


def stop_scheduling(dag_ids: Collection[str], session: Session) -> None:
    """Mark the DAGs as stale at once. Airflow would go on scheduling a removed DAG for a minute or more."""
    if dag_ids:
        session.execute(update(DagModel).where(DagModel.dag_id.in_(dag_ids)).values(is_stale=True))


def take_over_stream_runs(graph: TaskGraph, session: Session) -> None:
    complete_handovers(graph_store(graph.name, session), graph, partial(_released_store, session=session))


def _released_store(dag_id: str, session: Session) -> Store | None:
    """Return the state store of a removed graph, or None while one of its tasks may still run."""
    dag = session.execute(
        select(DagModel.is_stale, DagModel.is_paused).where(DagModel.dag_id == dag_id)
    ).first()
    if dag is None or not dag.is_stale:
        return MemoryStore()  # Nothing to take over: a DAG that has come back keeps its run.
    # Airflow still queues a stale DAG's scheduled tasks, but not a paused one's.
    states = [*_WORKING, *([] if dag.is_paused else [TaskInstanceState.SCHEDULED])]
    working = select(TaskInstance.id).where(TaskInstance.dag_id == dag_id, TaskInstance.state.in_(states))
    return None if session.scalar(working.limit(1)) else graph_store(dag_id, session)
