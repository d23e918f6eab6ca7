"""Follows each new version of a task graph that Airflow stores: its roster, its next tick and its pool."""

from __future__ import annotations

import logging
from collections.abc import Collection, Mapping
from datetime import UTC, datetime

from airflow.models.dag import DagModel, DagTag
from airflow.models.dagrun import DagRun
from airflow.models.serialized_dag import SerializedDagModel
from airflow.utils.types import DagRunType
from sqlalchemy import func, select, tuple_
from sqlalchemy.orm import Session

from airflow_maxcompute.control.catalog import graph_in
from airflow_maxcompute.control.namesakes import forget_namesake_children
from airflow_maxcompute.control.new_runs import start_owed_run
from airflow_maxcompute.control.next_runs import set_next_run
from airflow_maxcompute.control.pools import ensure_graph_pool
from airflow_maxcompute.control.state import graph_store, read_records
from airflow_maxcompute.errors import Error
from airflow_maxcompute.registration import TAG
from airflow_maxcompute.tasks.graph import TaskGraph
from airflow_maxcompute.tasks.graph_versions import follow_tasks
from airflow_maxcompute.tasks.renames import follow_renamed_root
from airflow_maxcompute.tasks.roster import ROSTER_SUFFIX, Roster, body_digests, roster_journal
from airflow_maxcompute.tasks.stream_runs import STREAM_RUN_SUFFIX, StreamRun, StreamRunJournal
from airflow_maxcompute.time_zones import in_zone

log = logging.getLogger(__name__)


def follow_versions(parsed: Collection[str], returned: Collection[str], session: Session) -> None:
    """:param returned: Those of the DAGs that were stale until this parse."""
    if not (versions := _stored_versions(parsed, session)):
        return
    rosters = read_records(Roster, ROSTER_SUFFIX, versions, session)
    followed = {dag_id: roster.version for (dag_id, _), roster in rosters.items() if dag_id not in returned}
    changed = [dag_id for dag_id, version in versions.items() if version != followed.get(dag_id)]
    stored = SerializedDagModel.get_latest_serialized_dags(dag_ids=changed, session=session)
    graphs = list(filter(None, map(graph_in, stored)))
    gone = _gone_dags(parsed, session) if graphs else {}
    stream_roots = _roots_of_stream_runs(gone, session)
    # Airflow marks a DAG as stale only some time after the parse that has dropped it.
    just_gone = [dag_id for dag_id, is_stale in gone.items() if not is_stale]
    for graph in graphs:
        try:
            _inherit(graph, stream_roots, [] if graph.name in followed else just_gone, session)
            _follow(graph, versions[graph.name], session)
        except Error:
            log.exception("The state of graph %s cannot be read", graph.name)  # The others must not wait.


def _stored_versions(dag_ids: Collection[str], session: Session) -> dict[str, str]:
    stored = SerializedDagModel
    ours = select(DagTag.dag_id).where(DagTag.name == TAG, DagTag.dag_id.in_(dag_ids))
    query = select(stored.dag_id, func.max(stored.last_updated)).where(stored.dag_id.in_(ours))
    return {dag_id: updated.isoformat() for dag_id, updated in session.execute(query.group_by(stored.dag_id))}


def _inherit(
    graph: TaskGraph, stream_roots: Mapping[str, str], old_names: list[str], session: Session
) -> None:
    """:param old_names: Those from which the graph may just have been renamed."""
    store = graph_store(graph.name, session)
    for root in filter(None, map(stream_roots.get, body_digests(graph).values())):
        StreamRunJournal(store, graph).inherit(graph_store(root, session), root)
    for root in old_names:
        follow_renamed_root(store, graph, graph_store(root, session), root, datetime.now(UTC))


def _follow(graph: TaskGraph, version: str, session: Session) -> None:
    store, now = graph_store(graph.name, session), datetime.now(UTC)
    ensure_graph_pool(graph, session)
    forget_namesake_children(graph, session)
    follow_tasks(store, graph, now)
    with roster_journal(store, graph.name) as roster:
        roster.version = version
        last_run = _last_scheduled(graph.name, session) if graph.timing.catchup else None
        if roster.follow_timing(graph, last_run, now) and not graph.is_watched:
            set_next_run(graph.name, roster.first_tick, session)
    start_owed_run(graph, session)


def _last_scheduled(dag_id: str, session: Session) -> datetime | None:
    scheduled = (DagRun.dag_id == dag_id) & (DagRun.run_type == DagRunType.SCHEDULED)
    tick = session.scalar(select(func.max(DagRun.logical_date)).where(scheduled))
    return tick and in_zone(tick)


def _gone_dags(parsed: Collection[str], session: Session) -> dict[str, bool]:
    """Return whether each DAG that the parsed files no longer make is stale."""
    files = select(DagModel.bundle_name, DagModel.relative_fileloc).where(DagModel.dag_id.in_(parsed))
    of_loader = tuple_(DagModel.bundle_name, DagModel.relative_fileloc).in_(files)
    known = session.execute(select(DagModel.dag_id, DagModel.is_stale).where(of_loader))
    return {dag_id: is_stale for dag_id, is_stale in known if dag_id not in parsed}


def _roots_of_stream_runs(gone: Collection[str], session: Session) -> dict[str, str]:
    """Return, by the digest of its body, each root that has left a stream run."""
    runs = read_records(StreamRun, STREAM_RUN_SUFFIX, gone, session) if gone else {}
    return {run.tasks[root]: root for (root, _), run in runs.items() if root in run.tasks}
