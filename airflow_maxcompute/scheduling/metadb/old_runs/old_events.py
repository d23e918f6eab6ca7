"""Removes the old asset events of our DAGs: those of their watchers, and those of the tables they write."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import Any

from airflow.models.asset import AssetDagRunQueue, AssetEvent, DagScheduleAssetReference
from airflow.models.dagrun import DagRun
from airflow.utils.session import create_session
from airflow.utils.types import DagRunType
from sqlalchemy import ColumnElement, delete, func, select

from airflow_maxcompute.scheduling.metadb.old_runs.old_rows import old_rows


def remove_events(cutoffs: Mapping[str, datetime], owners: Mapping[int, str]) -> Iterator[None]:
    """Yield after each short step.

    :param owners: The DAG of each state asset, by the asset's id.
    """
    is_spare = (
        # A remaining run of any DAG may read the events that started it.
        ~AssetEvent.created_dagruns.any()
        & ~_is_awaited(DagScheduleAssetReference.asset_id, DagScheduleAssetReference.dag_id)
        # Also by a DAG that names the asset in another way, or whose file is broken just now.
        & ~_is_awaited(AssetDagRunQueue.asset_id, AssetDagRunQueue.target_dag_id)
    )
    columns = AssetEvent.id, AssetEvent.timestamp, AssetEvent.asset_id, AssetEvent.source_dag_id
    for page in old_rows(*columns, before=max(cutoffs.values())):
        if old := [key for key, at, asset, source in page if at < cutoffs.get(owners.get(asset, source), at)]:
            spare = select(AssetEvent.id).where(AssetEvent.id.in_(old), is_spare)
            with create_session(scoped=False) as session:
                keys = session.scalars(spare.with_for_update(skip_locked=True, of=AssetEvent)).all()
                if keys:
                    removal = delete(AssetEvent).where(AssetEvent.id.in_(keys))
                    session.execute(removal.execution_options(synchronize_session=False))
        yield


def _is_awaited(asset_id: Any, consumer: Any) -> ColumnElement[bool]:
    """Whether a DAG in a table of consumers has had no run since an event. Its next run would get it."""
    runs = select(DagRun.run_after).where(
        DagRun.dag_id == consumer, DagRun.run_type == DagRunType.ASSET_TRIGGERED
    )
    # The id of such a run begins with its time, and has an index.
    latest = runs.order_by(DagRun.run_id.desc()).limit(1).correlate_except(DagRun).scalar_subquery()
    is_later = func.coalesce(latest < AssetEvent.timestamp, True)
    return select(consumer).where(asset_id == AssetEvent.asset_id, is_later).correlate(AssetEvent).exists()
