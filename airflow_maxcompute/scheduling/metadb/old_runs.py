"""Removes the old runs of task DAGs and retention DAGs, with their log files. Other DAGs are left alone."""

from __future__ import annotations

import shutil
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path

from airflow.configuration import conf
from airflow.models.asset import AssetDagRunQueue, AssetEvent, AssetModel, TaskInletAssetReference
from airflow.models.dagrun import DagRun
from airflow.models.log import Log
from airflow.utils.session import create_session
from airflow.utils.state import State
from sqlalchemy import ColumnElement, delete, func, select

from airflow_maxcompute.scheduling.names import STATE_ASSET_PREFIX

_BATCH = 200


def remove_runs(ended_before: datetime) -> int:
    """Remove the runs that ended before a moment, and return how many.

    The tasks' stored state and the audit log of what people did are kept.
    """
    state_assets = select(AssetModel.id).where(AssetModel.name.startswith(STATE_ASSET_PREFIX))
    ours = select(TaskInletAssetReference.dag_id).where(TaskInletAssetReference.asset_id.in_(state_assets))
    old = (
        DagRun.dag_id.in_(ours)
        & DagRun.state.in_(State.finished_dr_states)
        & (DagRun.end_date < ended_before)
    )
    with create_session() as session:
        dag_ids = list(session.scalars(select(DagRun.dag_id).where(old).distinct()))
    removed = sum(_remove_runs_of(dag_id, old) for dag_id in dag_ids)
    events = delete(AssetEvent).where(
        AssetEvent.asset_id.in_(state_assets) | AssetEvent.source_dag_id.in_(ours),
        AssetEvent.timestamp < ended_before,
        # A remaining run of any DAG may read the events that started it, or that are about to.
        ~AssetEvent.created_dagruns.any(),
        AssetEvent.asset_id.not_in(select(AssetDagRunQueue.asset_id)),
    )
    with create_session() as session:
        session.execute(events.execution_options(synchronize_session=False))
    return removed


def _remove_runs_of(dag_id: str, old: ColumnElement[bool]) -> int:
    mine = DagRun.dag_id == dag_id
    with create_session() as session:
        # Keep the run of the latest tick, from which the timetable counts, and the latest run, which people
        # look for.
        latest_tick = session.scalar(
            select(func.max(DagRun.logical_date)).where(mine, DagRun.run_type != "manual")
        )
        latest_run = session.scalar(select(func.max(DagRun.id)).where(mine))
        rows = session.execute(
            select(DagRun.run_id, DagRun.logical_date).where(mine, old, DagRun.id != latest_run)
        )
        run_ids = [run_id for run_id, tick in rows if tick is None or tick != latest_tick]
    for start in range(0, len(run_ids), _BATCH):
        _remove(dag_id, run_ids[start : start + _BATCH])
    return len(run_ids)


def _remove(dag_id: str, run_ids: Sequence[str]) -> None:
    folder = Path(conf.get_mandatory_value("logging", "base_log_folder"), f"dag_id={dag_id}")
    for run_id in run_ids:
        if "/" not in run_id:
            shutil.rmtree(folder / f"run_id={run_id}", ignore_errors=True)
    with create_session() as session:
        session.execute(
            delete(Log).where(Log.dag_id == dag_id, Log.run_id.in_(run_ids), Log.try_number.is_not(None))
        )
        # Task instances, their state and their XComs go with the run.
        session.execute(delete(DagRun).where(DagRun.dag_id == dag_id, DagRun.run_id.in_(run_ids)))
