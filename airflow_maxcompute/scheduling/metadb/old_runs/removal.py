"""Removes old runs with all that they have stored, in short steps. Other people's DAGs are left alone."""

from __future__ import annotations

import logging
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime

from airflow.models.asset import AssetModel
from airflow.models.dag import DagTag
from airflow.models.dagrun import DagRun
from airflow.models.log import Log
from airflow.models.taskinstance import TaskInstance
from airflow.utils.session import create_session
from airflow.utils.state import State
from sqlalchemy import ColumnElement, delete, func, select
from sqlalchemy.orm import Session

from airflow_maxcompute.errors import Error
from airflow_maxcompute.scheduling.metadb.old_runs.needed_runs import is_needed_by_airflow, needed_by_tasks
from airflow_maxcompute.scheduling.metadb.old_runs.old_events import remove_events
from airflow_maxcompute.scheduling.metadb.old_runs.old_rows import old_rows
from airflow_maxcompute.scheduling.names import PROBLEMS_DAG_PREFIX, STATE_ASSET_PREFIX, TAG, state_asset_name
from airflow_maxcompute.scheduling.old_logs import remove_logs

_TASK_INSTANCES_AT_ONCE = 100
_IN_BULK = {"synchronize_session": False}

log = logging.getLogger(__name__)


def remove_runs(ended_before: datetime) -> int:
    """Remove the runs that ended before a moment, and return how many.

    The tasks' stored state, the runs that are still needed, and the audit log of what people did are kept.
    """
    with create_session() as session:
        tagged = session.scalars(select(DagTag.dag_id).where(DagTag.name == TAG)).all()
    return sum(removal_steps(dict.fromkeys(tagged, ended_before)))


def removal_steps(cutoffs: Mapping[str, datetime]) -> Iterator[int]:
    """Remove each DAG's runs that ended before its cutoff. Yield how many after each short step.

    No transaction is open between steps, and each looks afresh at what is needed. So the caller may wait or
    stop at any of them, and several may be at work at once.
    """
    with create_session(scoped=False) as session:
        state_assets = select(AssetModel.name, AssetModel.id)
        state_assets = state_assets.where(AssetModel.name.startswith(STATE_ASSET_PREFIX))
        assets = {asset.name: asset.id for asset in session.execute(state_assets)}
    # Anyone may give a DAG our tag.
    owners = {assets[name]: dag_id for dag_id in cutoffs if (name := state_asset_name(dag_id)) in assets}
    ours = {*owners.values(), *(dag_id for dag_id in cutoffs if dag_id.startswith(f"{PROBLEMS_DAG_PREFIX}."))}
    if cutoffs := {dag_id: cutoffs[dag_id] for dag_id in ours}:
        yield from _remove_runs(cutoffs)
        yield from (0 for _ in remove_events(cutoffs, owners))


def _remove_runs(cutoffs: Mapping[str, datetime]) -> Iterator[int]:
    columns = DagRun.id, DagRun.created_at, DagRun.dag_id, DagRun.end_date
    for page in old_rows(*columns, before=max(cutoffs.values())):
        old = [key for key, _, dag_id, ended in page if ended and ended < cutoffs.get(dag_id, ended)]
        # For the whole page, since most idle tasks have just one old run, which stays.
        spare = select(DagRun.dag_id, DagRun.id).where(DagRun.id.in_(old), ~is_needed_by_airflow())
        by_dag = defaultdict(list)
        with create_session(scoped=False) as session:
            for dag_id, key in session.execute(spare.order_by(DagRun.id)) if old else ():
                by_dag[dag_id].append(key)
        yield 0
        for dag_id, keys in by_dag.items():
            try:
                yield from _remove_runs_of(dag_id, keys, cutoffs[dag_id])
            except (Error, TypeError, ValueError) as error:  # A run's conf may hold anything.
                log.warning(
                    "The old runs of %s stay, since they or its state cannot be read: %s", dag_id, error
                )


def _remove_runs_of(dag_id: str, keys: Sequence[int], cutoff: datetime) -> Iterator[int]:
    width = select(func.count(TaskInstance.id)).join(TaskInstance.dag_run).where(DagRun.id == keys[-1])
    with create_session(scoped=False) as session:
        size = max(1, _TASK_INSTANCES_AT_ONCE // (session.scalar(width) or 1))
    is_old = DagRun.state.in_(State.finished_dr_states) & (DagRun.end_date < cutoff)
    for start in range(0, len(keys), size):
        with create_session(scoped=False) as session:
            removed = _remove(dag_id, DagRun.id.in_(keys[start : start + size]) & is_old, session)
        yield removed


def _remove(dag_id: str, is_chosen: ColumnElement[bool], session: Session) -> int:
    # A run that is locked is being cleared, or removed by another scheduler.
    runs = session.scalars(select(DagRun).where(is_chosen).with_for_update(skip_locked=True, of=DagRun)).all()
    needed = needed_by_tasks(dag_id, runs, session) if runs else set()
    if not (spare := {run.id: run.run_id for run in runs if run.run_id not in needed}):
        return 0
    names = select(TaskInstance.task_id).join(TaskInstance.dag_run).where(DagRun.id.in_(spare))
    task_ids = session.scalars(names.distinct()).all()
    # Task instances, their tries, state, XComs and rendered fields go with the run. SQLite has no row locks,
    # so a run may have been cleared meanwhile.
    session.execute(delete(DagRun).where(DagRun.id.in_(spare), is_chosen), execution_options=_IN_BULK)
    cleared = set(session.scalars(select(DagRun.id).where(DagRun.id.in_(spare))))
    run_ids = [run_id for key, run_id in spare.items() if key not in cleared]
    # What a person did has no try number. The task ids are for the index.
    of_tries = (Log.dag_id == dag_id) & Log.task_id.in_(task_ids) & Log.try_number.is_not(None)
    session.execute(delete(Log).where(of_tries, Log.run_id.in_(run_ids)), execution_options=_IN_BULK)
    # Before the commit, or a crash would leave files that nothing leads to.
    remove_logs(dag_id, run_ids)
    return len(run_ids)
