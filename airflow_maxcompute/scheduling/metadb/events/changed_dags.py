"""Picks the DAGs of a parse that Airflow must store, which takes it several milliseconds for each."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import islice
from typing import NamedTuple

from airflow.models.asset import AssetWatcherModel, DagScheduleAssetReference
from airflow.models.dag import DagModel
from airflow.models.serialized_dag import SerializedDagModel
from airflow.serialization.serialized_objects import LazyDeserializedDAG
from airflow.utils.retries import retry_db_transaction
from sqlalchemy import ColumnElement, exists, select, update
from sqlalchemy.orm import Session

from airflow_maxcompute.scheduling.metadb.known_tasks import graphs_with_broken_tasks, serialized_tasks
from airflow_maxcompute.scheduling.names import TAG, is_of_graph
from airflow_maxcompute.scheduling.parse_memory import Report
from airflow_maxcompute.timetables import GraphTimetable, WatchedTimetable

# Each parse also stores this many unchanged DAGs, in turn. That mends what someone has changed in Airflow's
# database, such as a DAG's permissions.
_STORED_ANYWAY = 50
# On SQLite nothing else can write during a transaction, and this many take a second or two.
_BATCH = 200

Dags = dict[str, LazyDeserializedDAG]


class DagFile(NamedTuple):
    bundle: str
    path: str

    @property
    def has_dag(self) -> ColumnElement[bool]:
        return (DagModel.bundle_name == self.bundle) & (DagModel.relative_fileloc == self.path)


@dataclass
class FileMemory:
    """What the DAG processor keeps of a file's graphs between its parses."""

    report: Report = field(default_factory=Report)
    waiting: Dags = field(default_factory=dict)
    """Those of partial parses. None is stored until all are built, since a task may have moved."""
    hashes: dict[str, str] = field(default_factory=dict)
    """Airflow's hash of each DAG as it was stored, the longest ago first."""
    source: bytes = b""
    """A hash of the file's own text, which Airflow stores with each DAG."""


class StoredDags:
    """The DAGs that Airflow has of one file."""

    def __init__(self, file: DagFile, bundle_version: str | None, session: Session) -> None:
        self._file, self._session = file, session
        query = select(DagModel.dag_id, DagModel.is_stale, _is_settled(bundle_version)).where(file.has_dag)
        rows = session.execute(query).all()
        self.active = {dag_id for dag_id, is_stale, _ in rows if not is_stale}
        self._stale = {dag_id for dag_id, is_stale, _ in rows if is_stale}
        self._settled = {dag_id for dag_id, _, is_settled in rows if is_settled}

    def hashes(self, only: Collection[str] | None = None) -> dict[str, str]:
        stored = SerializedDagModel
        dag_ids = select(DagModel.dag_id).where(self._file.has_dag) if only is None else only
        query = select(stored.dag_id, stored.dag_hash).where(stored.dag_id.in_(dag_ids))
        return {row[0]: row[1] for row in self._session.execute(query.order_by(stored.created_at))}

    def unchanged(self, same: Iterable[str]) -> set[str]:
        """Return those that need no storing, of the DAGs whose stored version is the parsed one."""
        return self._settled.intersection(islice(same, _STORED_ANYWAY, None))

    def read(self, dag_ids: Collection[str]) -> Dags:
        versions = SerializedDagModel.get_latest_serialized_dags(dag_ids=[*dag_ids], session=self._session)
        return {version.dag_id: LazyDeserializedDAG(data=version.data or {}) for version in versions}

    def batches(self, dags: Dags, same: Collection[str], present: Collection[str]) -> list[Dags]:
        """Split DAGs into transactions. The first has all that a task may have joined or left.

        :param same: Those whose stored version is the parsed one.
        :param present: All that the file makes.
        """
        if len(dags) <= _BATCH:
            return [dags]
        graphs = {dag_id for dag_id, dag in dags.items() if is_graph(dag)}
        before = self.read(graphs.intersection(self.active).difference(same))
        regrouped = {dag_id for dag_id, dag in before.items() if _names(dag) != _names(dags[dag_id])}
        apart = graphs - regrouped - self._stale
        gone = (self.active | self._stale).difference(present)
        if regrouped or gone & self.active or graphs_with_broken_tasks(gone, self._session):
            apart &= self.active
        # What has changed goes first, so that an edit does not wait for the rest.
        later = sorted(apart, key=lambda dag_id: (dag_id in same, dag_id))
        parts = [dags.keys() - apart, *(later[at : at + _BATCH] for at in range(0, len(later), _BATCH))]
        return [{dag_id: dags[dag_id] for dag_id in part} for part in parts]


def is_graph(dag: LazyDeserializedDAG) -> bool:
    return is_of_graph(dag.dag_id) and TAG in dag.data["dag"].get("tags", ())


def hashes_of(dags: Mapping[str, LazyDeserializedDAG]) -> dict[str, str]:
    """Leave out a graph with `catchup`, whose next tick each parse works out from its runs."""
    return {dag_id: dag.hash for dag_id, dag in dags.items() if is_graph(dag) and not dag.catchup}


def _names(dag: LazyDeserializedDAG) -> set[str]:
    return {task["task_id"] for task in serialized_tasks(dag)}


def _is_settled(bundle_version: str | None) -> ColumnElement[bool]:
    """Build the SQL condition that storing the same DAG again would change nothing."""

    def has_timetable(kind: type) -> ColumnElement[bool]:
        return DagModel.timetable_type == f"{kind.__module__}.{kind.__name__}"

    reference = DagScheduleAssetReference
    has_watcher = exists().where(
        reference.dag_id == DagModel.dag_id, AssetWatcherModel.asset_id == reference.asset_id
    )
    has_no_tick_due = ~DagModel.timetable_periodic | (DagModel.next_dagrun > datetime.now(UTC))
    return (
        ~(DagModel.is_stale | DagModel.has_import_errors | DagModel.exceeds_max_non_backfill)
        & DagModel.bundle_version.is_not_distinct_from(bundle_version)
        & (
            (has_timetable(WatchedTimetable) & (has_watcher != DagModel.is_paused))
            | (has_timetable(GraphTimetable) & has_no_tick_due)
        )
    )


@retry_db_transaction
def note_parsed(file: DagFile, gone: Sequence[str], seconds: float, *, session: Session) -> None:
    """Commit that the file still makes its other DAGs, or Airflow would mark those not stored as stale."""
    kept = update(DagModel).where(file.has_dag, ~DagModel.is_stale, DagModel.dag_id.not_in(gone))
    kept = kept.values(last_parsed_time=datetime.now(UTC), last_parse_duration=seconds)
    session.execute(kept.execution_options(synchronize_session=False))
    session.commit()
