"""Updates a graph's stored list of tasks, next tick and pool when Airflow stores a new version of its DAG."""

from __future__ import annotations

import logging
from collections.abc import Collection
from datetime import UTC, datetime
from functools import cache, partial
from typing import Any, TypeVar

from airflow.models.dag import DagModel, DagTag
from airflow.models.dagrun import DagRun
from airflow.models.serialized_dag import SerializedDagModel
from airflow.utils.types import DagRunType
from sqlalchemy import func, select, tuple_, update
from sqlalchemy.orm import Session

from airflow_maxcompute.errors import Error
from airflow_maxcompute.scheduling.metadb.events.handovers import stop_scheduling, take_over_stream_runs
from airflow_maxcompute.scheduling.metadb.known_tasks import graph_in, graphs_with_broken_tasks
from airflow_maxcompute.scheduling.metadb.new_runs import start_owed_run
from airflow_maxcompute.scheduling.metadb.next_runs import set_next_run
from airflow_maxcompute.scheduling.metadb.pools import ensure_graph_pool
from airflow_maxcompute.scheduling.metadb.reused_names import forget_namesake_children
from airflow_maxcompute.scheduling.metadb.state_stores import graph_store, read_records, replace_records
from airflow_maxcompute.scheduling.names import TAG
from airflow_maxcompute.tasks.model.graph import TaskGraph
from airflow_maxcompute.tasks.state.dates import fill_ledger
from airflow_maxcompute.tasks.state.excerpts import EXCERPT_SUFFIX, OUTLINE_SUFFIX
from airflow_maxcompute.tasks.state.journal import Store
from airflow_maxcompute.tasks.state.ledger import ledger_journal
from airflow_maxcompute.tasks.state.roster import ROSTER_SUFFIX, Roster, roster_journal
from airflow_maxcompute.tasks.state.status import status_journal
from airflow_maxcompute.tasks.state.stream_runs import STREAM_RUN_SUFFIX, StreamRun, StreamRunJournal
from airflow_maxcompute.tasks.versioning.excerpts import excerpts_of
from airflow_maxcompute.tasks.versioning.graph_versions import follow_tasks, follow_timing
from airflow_maxcompute.tasks.versioning.handovers import Handovers
from airflow_maxcompute.tasks.versioning.moves import Moves
from airflow_maxcompute.time_zones import in_zone

T = TypeVar("T")

log = logging.getLogger(__name__)


class _Draft:
    """Reads and writes each record once, though several steps change it. A first parse has thousands."""

    def __init__(self, store: Store) -> None:
        self._store, self._read = store, cache(store.get)
        self._changed: dict[str, Any] = {}

    def get(self, key: str) -> Any:
        return self._changed[key] if key in self._changed else self._read(key)

    def set(self, key: str, value: Any) -> None:
        self._changed[key] = value

    def save(self) -> None:
        for key, value in self._changed.items():
            self._store.set(key, value)


def follow_versions(
    parsed: Collection[str], returned: Collection[str], present: Collection[str], session: Session
) -> None:
    """Update the stored state of each parsed graph that has a new version, or that has come back.

    :param returned: The DAGs among `parsed` that were stale until this parse.
    :param present: All that their file makes, the unchanged ones included.
    """
    if not (versions := _stored_versions(parsed, session)):
        return
    rosters = _by_root(Roster, ROSTER_SUFFIX, versions, session)
    followed = {root: roster.version for root, roster in rosters.items() if root not in returned}
    if not (changed := [root for root, version in versions.items() if version != followed.get(root)]):
        return
    gone, store_of = _gone_dags(parsed, present, session), partial(graph_store, session=session)
    # Airflow marks a DAG as stale only some time after the parse that has dropped it.
    just_gone = {dag_id for dag_id, is_stale in gone.items() if not is_stale}
    # The edit that mends a graph may also rename it.
    just_gone |= graphs_with_broken_tasks(gone, session)
    handovers = Handovers(_by_root(StreamRun, STREAM_RUN_SUFFIX, gone, session), just_gone, store_of)
    stored = SerializedDagModel.get_latest_serialized_dags(dag_ids=changed, session=session)
    graphs = [*filter(None, map(graph_in, stored))]
    # A task may come from a graph that it left at an earlier parse. Only a new name can, so most edits
    # need not read the rosters of all the others.
    own = [(rosters.get(graph.name, Roster()), graph) for graph in graphs]
    has_newcomers = any(roster.newcomers(graph) or roster.namesakes(graph) for roster, graph in own)
    others = {*just_gone, *(present if has_newcomers else ())} - rosters.keys()
    moves = Moves(rosters | _by_root(Roster, ROSTER_SUFFIX, others, session), just_gone, store_of)
    _unpin_runs(changed, session)
    for roster, graph in own:
        try:
            if roster.namesakes(graph):
                forget_namesake_children(graph, session)
            awaited = handovers.arrange(graph)
            stop_scheduling(just_gone & {*awaited, *moves.follow(graph, datetime.now(UTC))}, session)
            # A graph that has a stream run of its own on record may be working on it. It takes over the
            # awaited runs later, as its next DAG run starts.
            if awaited and not StreamRunJournal(store_of(graph.name), graph).record.id:
                take_over_stream_runs(graph, session)
            _follow(graph, versions[graph.name], session)
        except Error:
            log.exception("The state of graph %s cannot be read", graph.name)  # Go on with the others.


def _stored_versions(dag_ids: Collection[str], session: Session) -> dict[str, str]:
    stored = SerializedDagModel
    ours = select(DagTag.dag_id).where(DagTag.name == TAG, DagTag.dag_id.in_(dag_ids))
    query = select(stored.dag_id, func.max(stored.last_updated)).where(stored.dag_id.in_(ours))
    return {dag_id: updated.isoformat() for dag_id, updated in session.execute(query.group_by(stored.dag_id))}


def _by_root(kind: type[T], suffix: str, roots: Collection[str], session: Session) -> dict[str, T]:
    return {root: record for (root, _), record in read_records(kind, suffix, roots, session).items()}


def _gone_dags(parsed: Collection[str], present: Collection[str], session: Session) -> dict[str, bool]:
    """Return the DAGs that the parsed files no longer make, each with whether Airflow has marked it stale."""
    files = select(DagModel.bundle_name, DagModel.relative_fileloc).where(DagModel.dag_id.in_(parsed))
    of_loader = tuple_(DagModel.bundle_name, DagModel.relative_fileloc).in_(files)
    known = session.execute(select(DagModel.dag_id, DagModel.is_stale).where(of_loader))
    return {dag_id: is_stale for dag_id, is_stale in known if dag_id not in present}


def _follow(graph: TaskGraph, version: str, session: Session) -> None:
    store, now = graph_store(graph.name, session), datetime.now(UTC)
    ensure_graph_pool(graph, session)
    draft = _Draft(store)
    follow_tasks(draft, graph, now)
    replaced = status_journal(draft, graph.name).record.replaced if graph.timing.catchup else None
    is_retimed = follow_timing(draft, graph, _last_scheduled(graph, replaced, session), now)
    with roster_journal(draft, graph.name) as roster:
        is_new, roster.version = not roster.version, version
    draft.save()
    if (excerpts := excerpts_of(draft, graph)) or not is_new:
        replace_records(graph.name, (EXCERPT_SUFFIX, OUTLINE_SUFFIX), excerpts, session)
    if is_retimed and not graph.is_watched:
        due = roster.first_tick
        # The runs of a deleted task of the same name already have those logical dates, and Airflow allows one
        # run for each. So the ticks up to its last one go into the ledger, to run as owed ticks.
        if replaced and due and (taken := _last_scheduled(graph, None, session)) and due <= taken:
            with ledger_journal(store, graph.name) as ledger:
                fill_ledger(ledger, roster, graph.name, taken, now)
            due = next(graph.timing.ticks_after(taken), None)
        set_next_run(graph.name, due, session)
    start_owed_run(graph, session)


def _unpin_runs(dag_ids: Collection[str], session: Session) -> None:
    """Clear the bundle version of the DAGs' runs, so that a cleared run does not send an old commit's SQL.

    Only runs from the release that wrote format 1 have one.
    """
    pinned = update(DagRun).where(DagRun.dag_id.in_(dag_ids), DagRun.bundle_version.is_not(None))
    session.execute(pinned.values(bundle_version=None).execution_options(synchronize_session=False))


def _last_scheduled(graph: TaskGraph, made_after: datetime | None, session: Session) -> datetime | None:
    """Return the tick of the last scheduled run. Only a graph with `catchup` needs it, so others get None."""
    if not graph.timing.catchup:
        return None
    query = select(func.max(DagRun.logical_date))
    query = query.where(DagRun.dag_id == graph.name, DagRun.run_type == DagRunType.SCHEDULED)
    tick = session.scalar(query.where(DagRun.created_at > made_after) if made_after else query)
    return tick and in_zone(tick)
