"""The tasks that Airflow knows: from their Variables if made by SQL, and else from their serialised DAGs."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from functools import lru_cache
from typing import Any, NamedTuple

import msgspec
from airflow.models.asset import TaskInletAssetReference
from airflow.models.connection import Connection
from airflow.models.dag import DagModel, DagTag
from airflow.models.dagbag import DBDagBag
from airflow.models.dagrun import DagRun
from airflow.models.serialized_dag import SerializedDagModel
from airflow.utils.session import create_session
from sqlalchemy import func, select
from sqlalchemy.orm import Session

from airflow_maxcompute.errors import Error
from airflow_maxcompute.scheduling.metadb.state_stores import read_records
from airflow_maxcompute.scheduling.metadb.task_variables import CACHED_TASKS, read_registrations
from airflow_maxcompute.scheduling.names import PROBLEMS_DAG_PREFIX, TAG
from airflow_maxcompute.scheduling.steps.step_operator import StepOperator
from airflow_maxcompute.scheduling.task_operator import TaskOperator
from airflow_maxcompute.scheduling.unsupported_settings import require_supported_setup
from airflow_maxcompute.tasks.admin.protocol import Task
from airflow_maxcompute.tasks.dependencies.warehouse import Warehouse
from airflow_maxcompute.tasks.loading.problems import Problem
from airflow_maxcompute.tasks.model.graph import TaskGraph
from airflow_maxcompute.tasks.model.registration import RegisteredGraph, Registration, registered_graphs
from airflow_maxcompute.tasks.state.status import STATUS_SUFFIX, Status, StatusRecord

_OPERATOR_NAMES = (TaskOperator.custom_operator_name, StepOperator.custom_operator_name)
_OPERATOR_TYPES = (TaskOperator.__name__, StepOperator.__name__)


class _Dag(NamedTuple):
    dag_id: str
    owners: str | None
    is_paused: bool
    is_stale: bool
    due: datetime | None
    created: datetime
    modified: datetime


# Decoding a thousand DAGs takes most of a second, so each is kept until Airflow stores it again.
_decoded: dict[str, tuple[datetime, list[RegisteredGraph]]] = {}
_stored_graphs_cache: tuple[list[Registration], list[RegisteredGraph]] = ([], [])


def read_tasks(conn_id: str | None, only: str | None = None) -> list[Task]:
    """Return the tasks of one connection, or of all; or just the one named `only`."""
    require_supported_setup()  # Every task statement begins by looking for its task.
    stored = [graph for graph in _stored_graphs() if not only or only in graph.tasks]
    with create_session() as session:
        dags = _dags(session, only, [graph.name for graph, _ in stored])
        loaded = _loaded_graphs([dag for dag in dags.values() if not dag.is_stale], session)
        from_files = [each for each in loaded if each.tasks[each.graph.name].origin is None]
        records = read_records(StatusRecord, STATUS_SUFFIX, dags, session, _unreadable_record)
    tasks, default = {}, StatusRecord()
    warehouse = Warehouse(graph for graph, _ in (*from_files, *stored))
    for own, registrations in (*from_files, *stored):
        root = own.name
        graph = warehouse.with_raised_priorities(root)
        root_record, dag = records.get((root, root), default), dags.get(root)
        root_status = _root_status(root_record, dag is not None and dag.is_paused)
        due = dag.due if dag and not dag.is_stale else None
        for name, task in registrations.items():
            record = records.get((root, name), default)
            status = root_status if name == root else record.status
            replaced = record.replaced or root_record.replaced
            if origin := task.origin:
                made = (origin.owner, origin.created, origin.modified)
            else:
                made = (dags[root].owners or "", replaced or dags[root].created, dags[root].modified)
            if conn_id in (None, task.conn_id) and only in (None, name):
                since = origin.created if origin else replaced
                tasks[name] = Task(graph, name, *made, status, root_status, task.conn_id, due, since)
    return list(tasks.values())


def _unreadable_record(error: Error) -> StatusRecord:
    """Stand in for a status record that cannot be read.

    Every run of the task fails on that record, so the task is listed as quarantined rather than active.
    """
    return StatusRecord(Status.QUARANTINED, reason=error.message)


def read_problems() -> dict[str, list[Problem]]:
    """Return what each loader's problems DAG reports, by that DAG's id."""
    current = select(DagModel.dag_id).where(
        DagModel.dag_id.startswith(f"{PROBLEMS_DAG_PREFIX}."), ~DagModel.is_stale
    )
    with create_session(scoped=False) as session:
        versions = SerializedDagModel.get_latest_serialized_dags(
            dag_ids=list(session.scalars(current)), session=session
        )
    return {
        version.dag_id: msgspec.json.decode(task["doc_json"], type=list[Problem])
        for version in versions
        for task in serialized_tasks(version)
    }


def serialized_tasks(version: SerializedDagModel | None) -> list[dict[str, Any]]:
    return [encoded["__var"] for encoded in (version.data or {})["dag"]["tasks"]] if version else []


def registrations_in(version: SerializedDagModel | None) -> Iterator[Registration]:
    for task in serialized_tasks(version):
        # Match on the operator's name, since its module differs in DAG versions that earlier releases stored.
        if task.get("_operator_name") in _OPERATOR_NAMES:
            # Skip a task that cannot be read, as when a later release stored it, and keep the others.
            with suppress(Error):
                yield Registration.from_json(task["doc_json"])


def graph_in(version: SerializedDagModel | None) -> TaskGraph | None:
    return next((graph for graph, _ in registered_graphs(registrations_in(version))[0]), None)


def graph_of_run(run: DagRun, session: Session) -> TaskGraph | None:
    """Return the run's task graph. For a DAG that is not a task graph, return None, and do so cheaply."""
    dag = run.dag or DBDagBag().get_latest_version_of_dag(run.dag_id, session=session)
    tasks = dag.tasks if dag and TAG in dag.tags else []
    return _graph_of(tuple(task.doc_json or "" for task in tasks if task.task_type in _OPERATOR_TYPES))


@lru_cache(maxsize=CACHED_TASKS)
def _graph_of(documents: tuple[str, ...]) -> TaskGraph | None:
    graphs, _ = registered_graphs(map(Registration.from_json, documents))
    return graphs[0].graph if graphs else None


def _stored_graphs() -> list[RegisteredGraph]:
    global _stored_graphs_cache
    registrations, joined = list(read_registrations().values()), _stored_graphs_cache
    if registrations != joined[0]:
        joined = _stored_graphs_cache = (registrations, registered_graphs(registrations)[0])
    return joined[1]


def loaded_graphs(session: Session) -> list[RegisteredGraph]:
    """Return the graph of each DAG that a file makes at present."""
    return _loaded_graphs([dag for dag in _dags(session, None, ()).values() if not dag.is_stale], session)


def _loaded_graphs(dags: Sequence[_Dag], session: Session) -> list[RegisteredGraph]:
    changed = {dag.dag_id: dag for dag in dags if _decoded.get(dag.dag_id, [None])[0] != dag.modified}
    if changed:
        for version in SerializedDagModel.get_latest_serialized_dags(dag_ids=list(changed), session=session):
            graphs, _ = registered_graphs(registrations_in(version))
            _decoded[version.dag_id] = (changed[version.dag_id].modified, graphs)
    return [graph for dag in dags if dag.dag_id in _decoded for graph in _decoded[dag.dag_id][1]]


def _dags(session: Session, only: str | None, also: Sequence[str]) -> dict[str, _Dag]:
    version = SerializedDagModel
    facts = (DagModel.dag_id, DagModel.owners, DagModel.is_paused, DagModel.is_stale, DagModel.next_dagrun)
    query = select(*facts, func.min(version.created_at), func.max(version.last_updated)).group_by(*facts)
    query = query.join(DagTag).join(version, version.dag_id == DagModel.dag_id).where(DagTag.name == TAG)
    if only:
        # Every task has its graph's asset as an inlet, which makes this an index from tasks to DAGs.
        holders = select(TaskInletAssetReference.dag_id).where(TaskInletAssetReference.task_id == only)
        query = query.where(DagModel.dag_id.in_(holders) | DagModel.dag_id.in_(also))
    return {row[0]: _Dag(*row) for row in session.execute(query)}


def _root_status(record: StatusRecord, is_paused: bool) -> Status:
    # A root that has stopped itself has that status as soon as it is stored, even before the scheduler pauses
    # the DAG, and until someone unpauses the DAG.
    if record.reason and (is_paused or not record.paused_dag):
        return record.status
    return Status.SUSPENDED if is_paused else Status.ACTIVE


def team_of_dag(dag_id: str) -> str | None:
    return DagModel.get_team_name(dag_id)


def team_of_connection(conn_id: str) -> str | None:
    return Connection.get_team_name(conn_id)
