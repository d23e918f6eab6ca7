"""Creates and inspects Airflow's pools. A task whose pool does not exist would wait for ever."""

from __future__ import annotations

from collections.abc import Collection, Iterable

from airflow.models.pool import Pool
from airflow.models.serialized_dag import SerializedDagModel
from airflow.utils.session import create_session
from sqlalchemy import select
from sqlalchemy.orm import Session

from airflow_maxcompute.scheduling.graph_pools import default_pool, most_in_flight, uncounting_pools_journal
from airflow_maxcompute.scheduling.metadb.known_tasks import serialized_tasks
from airflow_maxcompute.scheduling.metadb.state_stores import graph_store
from airflow_maxcompute.scheduling.names import graph_pool_name
from airflow_maxcompute.tasks.model.definition import TaskDefinition
from airflow_maxcompute.tasks.model.graph import TaskGraph


def ensure_pool(name: str, slots: int, description: str) -> None:
    """Create a pool, unless it exists: someone may have resized it."""
    with create_session() as session:
        if not Pool.get_pool(name, session=session):
            session.add(Pool(pool=name, slots=slots, description=description, include_deferred=False))


def ensure_graph_pool(graph: TaskGraph, session: Session) -> None:
    name = graph_pool_name(graph.name)
    if default_pool(graph) == name and not Pool.get_pool(name, session=session):
        description = f"The statements that the MaxCompute graph {graph.name} may have in flight."
        session.add(Pool(pool=name, slots=most_in_flight(), description=description, include_deferred=True))


def note_uncounting_pools(graph: TaskGraph, session: Session) -> None:
    """Record which of the graph's named pools do not count deferred tasks.

    Workers cannot read pools. They read this record, and wait without deferring in such a pool.
    """
    if named := {task.properties.pool for task in graph.tasks.values()} - {None}:
        uncounting = select(Pool.pool).where(Pool.pool.in_(named), ~Pool.include_deferred).order_by(Pool.pool)
        with uncounting_pools_journal(graph_store(graph.name, session)) as pools:
            pools.names = list(session.scalars(uncounting))


def pool_fault(name: str, pool: str | None, session: Session) -> str | None:
    if pool is None or session.scalar(select(Pool.id).where(Pool.pool == pool)):
        return None
    return f"task {name} needs the pool {pool}, which Airflow lacks; add it under Admin > Pools"


def pool_faults(tasks: Iterable[TaskDefinition]) -> list[str]:
    with create_session() as session:
        return list(filter(None, (pool_fault(task.name, task.properties.pool, session) for task in tasks)))


def missing_pool(dag_id: str, names: Collection[str], session: Session) -> str | None:
    """Say which of these tasks of a DAG lacks its pool, if one does."""
    tasks = serialized_tasks(SerializedDagModel.get(dag_id, session=session))
    faults = (
        pool_fault(task["task_id"], task.get("pool"), session) for task in tasks if task["task_id"] in names
    )
    return next(filter(None, faults), None)
