"""Tells which runs must stay, however long ago they ended."""

from __future__ import annotations

import json
from collections.abc import Collection, Iterator, Sequence
from typing import Any

from airflow.models.asset import AssetModel
from airflow.models.asset_state_store import AssetStateStoreModel
from airflow.models.backfill import Backfill
from airflow.models.dagrun import DagRun
from airflow.models.serialized_dag import SerializedDagModel
from airflow.utils.types import DagRunType
from sqlalchemy import ColumnElement, or_, select
from sqlalchemy.orm import Session, aliased

from airflow_maxcompute.errors import InterfaceError
from airflow_maxcompute.scheduling.metadb.known_tasks import graph_in
from airflow_maxcompute.scheduling.names import state_asset_name
from airflow_maxcompute.scheduling.run_confs import request_of
from airflow_maxcompute.tasks.model.stored import from_json
from airflow_maxcompute.tasks.state.backfills import BACKFILLS_SUFFIX, PENDING, Backfills
from airflow_maxcompute.tasks.state.dates import tick_of
from airflow_maxcompute.tasks.state.excerpts import EXCERPT_SUFFIX
from airflow_maxcompute.tasks.state.ledger import LEDGER_SUFFIX, NEEDING_REPAIR, Ledger, TickState


def is_needed_by_airflow() -> ColumnElement[bool]:
    """Return a condition that holds for these runs of a DAG.

    They are its latest, those from which Airflow counts the next tick and the next asset events, and those of
    one of Airflow's own backfills that is under way.
    """
    later = aliased(DagRun)

    def has_none(order: Any, *conditions: ColumnElement[bool]) -> ColumnElement[bool]:
        # With the order of an index and a limit, no database is tempted to read the whole table.
        first = select(later.id).where(later.dag_id == DagRun.dag_id, *conditions).order_by(order).limit(1)
        return first.scalar_subquery().is_(None)

    is_alike = later.run_type == DagRun.run_type
    is_last_tick = DagRun.run_type.in_([DagRunType.SCHEDULED, DagRunType.BACKFILL_JOB]) & has_none(
        later.logical_date,
        later.logical_date > DagRun.logical_date,
        is_alike | (later.run_type == DagRunType.SCHEDULED),
    )
    # The id of such a run begins with its time.
    is_last_of_events = (DagRun.run_type == DagRunType.ASSET_TRIGGERED) & has_none(
        later.run_id, later.run_id > DagRun.run_id, is_alike
    )
    is_in_backfill = select(Backfill.id).where(
        Backfill.id == DagRun.backfill_id, Backfill.completed_at.is_(None)
    )
    is_latest = has_none(later.run_id.desc(), later.id > DagRun.id)
    return is_last_tick | is_last_of_events | is_latest | is_in_backfill.exists()


def needed_by_tasks(dag_id: str, runs: Sequence[DagRun], session: Session) -> set[str]:
    """Return the ids of those runs of a DAG that the state of its tasks still depends on."""
    row = AssetStateStoreModel
    query = select(row.key, row.value).join(AssetModel, AssetModel.id == row.asset_id)
    query = query.where(AssetModel.name == state_asset_name(dag_id), ~row.key.endswith(EXCERPT_SUFFIX))
    records = {record.key: record.value for record in session.execute(query)}
    # A record names each task's last run, and any that is in doubt or unfinished. Were one of those removed,
    # a later backfill could get its id, and be taken for it.
    text = "".join(records.values())
    needed = {run.run_id for run in runs if json.dumps(run.run_id) in text}
    needed.update(_of_open_ticks(dag_id, records, runs, session))
    if backfills := records.get(dag_id + BACKFILLS_SUFFIX):
        needed.update(_of_open_backfills(from_json(Backfills, backfills), runs, session))
    return needed


def _of_open_ticks(
    dag_id: str, records: dict[str, str], runs: Sequence[DagRun], session: Session
) -> Iterator[str]:
    """Yield the runs whose tick waits, is owed, or has yet to be repaired."""
    words = _as_stored([*PENDING, *NEEDING_REPAIR])
    ledgers = [text for key, text in records.items() if key.endswith(LEDGER_SUFFIX)]
    ledgers = [text for text in ledgers if any(word in text for word in words)]
    if not ledgers:
        return
    if (graph := graph_in(SerializedDagModel.get(dag_id, session=session))) is None:
        raise InterfaceError("the latest version of its DAG has no task that this release can read")
    # Without a date, the next run does whatever a failed one would have.
    states = [*PENDING, *(NEEDING_REPAIR if graph.timing.is_dated else ())]
    requests = [request_of(run) for run in runs]
    # Also the ledgers of tasks that have left the graph, since their files may only be broken.
    for text in ledgers:
        ledger, left = from_json(Ledger, text), []
        for request in requests:
            if (tick := tick_of(graph, ledger, request)) and ledger.state_of(tick) in states:
                yield request.id
            else:
                left.append(request)
        if not (requests := left):
            return


def _of_open_backfills(own: Backfills, runs: Sequence[DagRun], session: Session) -> Iterator[str]:
    """Yield the runs made since a backfill began that this or any other graph has yet to finish."""
    if not (runs := [run for run in runs if request_of(run).is_backfill]):
        return
    row = AssetStateStoreModel
    is_open = or_(*map(row.value.contains, _as_stored(PENDING)))
    texts = session.scalars(select(row.value).where(row.key.endswith(BACKFILLS_SUFFIX), is_open))
    shares = (share for text in texts for share in from_json(Backfills, text).shares)
    starts = [share.backfill.created for share in shares if share.is_open and own.holds(share.backfill.id)]
    yield from (run.run_id for run in runs if starts and run.created_at >= min(starts))


def _as_stored(states: Collection[TickState]) -> list[str]:
    return [json.dumps(state) for state in states]
