"""Reads and writes the records in Airflow's state stores from outside a worker, through the database."""

from __future__ import annotations

import json
import logging
from collections.abc import Callable, Collection, Iterator, Mapping
from datetime import datetime
from typing import Any, TypeVar

from airflow.models.asset import AssetModel
from airflow.models.asset_state_store import AssetStateStoreModel
from airflow.models.task_state_store import TaskStateStoreModel
from airflow.state import AssetScope, TaskScope, get_state_backend
from sqlalchemy import ColumnElement, delete, func, or_, select, update
from sqlalchemy.orm import Session

from airflow_maxcompute.errors import InterfaceError
from airflow_maxcompute.scheduling.metadb.pages.damage import Place, decode_record
from airflow_maxcompute.scheduling.metadb.pages.records import ShownStore, current_reading
from airflow_maxcompute.scheduling.names import state_asset_name
from airflow_maxcompute.tasks.admin.protocol import Run
from airflow_maxcompute.tasks.model.stored import from_json, to_stored
from airflow_maxcompute.tasks.state.backfills import BACKFILLS_SUFFIX, PENDING
from airflow_maxcompute.tasks.state.journal import PROGRESS_KEY, Journal, MemoryStore, Store
from airflow_maxcompute.tasks.state.ledger import LEDGER_SUFFIX, TickState
from airflow_maxcompute.tasks.state.progress import Progress
from airflow_maxcompute.tasks.state.run_journal import ORPHANS_SUFFIX, forget_task
from airflow_maxcompute.tasks.state.status import STATUS_SUFFIX
from airflow_maxcompute.tasks.state.stream_runs import STREAM_RUN_SUFFIX, disown_stream_run
from airflow_maxcompute.tasks.state.waiting import WAITING_SUFFIX

_PAGE = 200

T = TypeVar("T")

log = logging.getLogger(__name__)


class _StateStore:
    """Airflow's state backend, with the `get` and `set` that a worker's state store has."""

    def __init__(self, scope: AssetScope | TaskScope, session: Session) -> None:
        self._scope = scope
        self._session = session

    def get(self, key: str) -> Any:
        try:
            return json.loads(get_state_backend().get(self._scope, key, session=self._session) or "null")
        except json.JSONDecodeError as error:
            raise InterfaceError(f"the stored record {key} is not JSON: {error}") from error

    def set(self, key: str, value: Any) -> None:
        get_state_backend().set(self._scope, key, json.dumps(value), session=self._session)


def graph_store(dag_id: str, session: Session) -> Store:
    """Return the store of a graph's asset, or an empty one for a DAG that has none."""
    if reading := current_reading():
        return ShownStore(reading, dag_id, session)
    asset_id = session.scalar(select(AssetModel.id).where(AssetModel.name == state_asset_name(dag_id)))
    return MemoryStore() if asset_id is None else _StateStore(AssetScope(asset_id), session)


def lock_backfills(dag_id: str, session: Session) -> None:
    """Keep others from changing a graph's backfills, or adding the first, until this session commits."""
    if not lock_stored_backfills(dag_id, session):
        asset = select(AssetModel.id).where(AssetModel.name == state_asset_name(dag_id))
        session.execute(asset.with_for_update(key_share=True))
        # Whoever had that lock has now stored the record.
        lock_stored_backfills(dag_id, session)


def lock_stored_backfills(dag_id: str, session: Session) -> bool:
    """Lock a graph's record of backfills, and tell whether it has one. That is enough if none is added."""
    row = AssetStateStoreModel
    mine = row.asset_id.in_(select(AssetModel.id).where(AssetModel.name == state_asset_name(dag_id)))
    # An UPDATE, since SQLite has no FOR UPDATE. It locks the whole database there, even if it finds no row.
    touch = update(row).where(mine, row.key == dag_id + BACKFILLS_SUFFIX).values(value=row.value)
    return bool(session.connection().execute(touch).rowcount)


def forget_state(dag_id: str, session: Session, only: str | None = None) -> None:
    """Remove what a graph, or its task `only`, has recorded.

    An instance that may still be running and an unfinished run are kept, for a later task of the same name.
    """
    row = AssetStateStoreModel
    mine = row.asset_id.in_(select(AssetModel.id).where(AssetModel.name == state_asset_name(dag_id)))
    keys = [
        key for key in session.scalars(select(row.key).where(mine)) if only in (None, key.partition(".")[0])
    ]
    store = graph_store(dag_id, session)
    for name in (key for key in keys if "." not in key):
        forget_task(store, name)
    if only in (None, dag_id):
        disown_stream_run(store, dag_id)
    others = [key for key in keys if "." in key and not key.endswith((STREAM_RUN_SUFFIX, ORPHANS_SUFFIX))]
    session.execute(delete(row).where(mine, row.key.in_(others)))


def replace_records(
    dag_id: str, suffixes: Collection[str], records: Mapping[str, object], session: Session
) -> None:
    """Make these a graph's only records with such suffixes, and write just those that have changed."""
    row, store = AssetStateStoreModel, graph_store(dag_id, session)
    mine = row.asset_id.in_(select(AssetModel.id).where(AssetModel.name == state_asset_name(dag_id)))
    query = select(row.key, row.value).where(mine, or_(*map(row.key.endswith, suffixes)))
    present = {key: json.loads(value) for key, value in session.execute(query)}
    for key, record in records.items():
        if (stored := to_stored(record)) != present.get(key):
            store.set(key, stored)
    for key in present.keys() - records.keys():
        session.execute(delete(row).where(mine, row.key == key))


def run_store(dag_id: str, run_id: str, name: str, session: Session) -> Store:
    return _StateStore(TaskScope(dag_id, run_id, name), session)


def read_progress(dag_id: str, run_id: str, name: str, session: Session) -> Progress:
    if current_reading():
        text = get_state_backend().get(TaskScope(dag_id, run_id, name), PROGRESS_KEY, session=session)
        return _decode_progress(text, Place(dag_id, name, run_id)) if text else Progress()
    return Journal(run_store(dag_id, run_id, name, session), PROGRESS_KEY, Progress).record


def _decode_progress(text: str, place: Place) -> Progress:
    return decode_record(Progress, text, place) if current_reading() else from_json(Progress, text)


def read_records(
    kind: type[T],
    suffix: str,
    dag_ids: Collection[str],
    session: Session,
    if_unreadable: Callable[[InterfaceError], T] | None = None,
) -> dict[tuple[str, str], T]:
    """Return the records of one kind, by DAG and task.

    One that cannot be read is replaced by the result of `if_unreadable`, or else logged and left out.
    A page gets a stand-in for it, and must not change the records, which other requests share.
    """
    if reading := current_reading():
        return reading.records(kind, suffix, dag_ids, session)
    row, dags = AssetStateStoreModel, {state_asset_name(dag_id): dag_id for dag_id in dag_ids}
    query = select(AssetModel.name, row.key, row.value).join(AssetModel, AssetModel.id == row.asset_id)
    query = query.where(row.key.endswith(suffix), *([AssetModel.name.in_(dags)] if len(dags) < _PAGE else []))
    records = {}
    for asset, key, value in session.execute(query):
        if asset not in dags:
            continue
        task = dags[asset], key.removesuffix(suffix)
        try:
            records[task] = from_json(kind, value)
        except InterfaceError as error:
            if if_unreadable:
                records[task] = if_unreadable(error)
            else:
                log.warning("The key %s of asset %s cannot be read: %s", key, asset, error)
    return records


def assets_with_open_ticks(session: Session) -> set[str]:
    """Name the assets of the graphs in which a tick waits, or a backfill has yet to run one."""
    row = AssetStateStoreModel

    def holds(suffix: str, *states: TickState) -> ColumnElement[bool]:
        return row.key.endswith(suffix) & or_(*(row.value.contains(f'"{state}"') for state in states))

    query = select(AssetModel.name).join(row, AssetModel.id == row.asset_id)
    return set(
        session.scalars(
            query.where(holds(LEDGER_SUFFIX, TickState.WAITING) | holds(BACKFILLS_SUFFIX, *PENDING))
        )
    )


def last_changes(session: Session) -> dict[str, object]:
    """Return a mark for each asset that changes whenever a record does on which a wait may depend."""
    row = AssetStateStoreModel
    suffixes = (LEDGER_SUFFIX, BACKFILLS_SUFFIX, WAITING_SUFFIX, STATUS_SUFFIX)
    query = select(AssetModel.name, func.max(row.updated_at)).join(row, AssetModel.id == row.asset_id)
    rows = session.execute(query.where(or_(*map(row.key.endswith, suffixes))).group_by(AssetModel.name))
    return {asset: updated for asset, updated in rows}  # noqa: C416 - a Result has keys()


def recorded_runs(
    dag_id: str, name: str, since: datetime | None, until: datetime | None, session: Session
) -> Iterator[Run]:
    """Yield what each run recorded, the most recently written first. An idle tick records nothing."""
    row = TaskStateStoreModel
    query = select(row.run_id, row.value, row.updated_at).order_by(row.updated_at.desc(), row.id.desc())
    query = query.where(row.dag_id == dag_id, row.task_id == name, row.key == PROGRESS_KEY)
    query = query.where(
        *([row.updated_at >= since] if since else []), *([row.updated_at <= until] if until else [])
    )
    # No index has this order, and a LIMIT makes the sort far cheaper. Most callers need one batch.
    offset, size = 0, _PAGE
    while rows := session.execute(query.offset(offset).limit(size)).all():
        for run_id, value, at in rows:
            yield Run(run_id, _decode_progress(value, Place(dag_id, name, run_id)), at)
        if len(rows) < size:
            return
        offset, size = offset + size, size * 10
