"""Whether the tasks that depend on a watcher have one."""

from __future__ import annotations

from collections.abc import Collection
from datetime import UTC, datetime, timedelta

from airflow.configuration import conf
from airflow.jobs.job import Job
from airflow.models.asset import AssetWatcherModel, DagScheduleAssetReference
from airflow.models.dag import DagModel
from airflow.models.trigger import Trigger
from airflow.utils.session import create_session
from sqlalchemy import ColumnElement, Select, exists, func, select
from sqlalchemy.orm import Session

from airflow_maxcompute.scheduling.metadb.health import absent
from airflow_maxcompute.timetables import WatchedTimetable
from airflow_maxcompute.translation import gettext, ngettext

_ASSIGNMENT_GRACE = timedelta(seconds=30)
# About twice what a triggerer that has just started needs to take on one watcher.
_START_GRACE_PER_WATCHER = timedelta(milliseconds=15)


def watched_dags(dag_ids: Collection[str] | None = None) -> Select[str]:
    timetable = f"{WatchedTimetable.__module__}.{WatchedTimetable.__name__}"
    query = select(DagModel.dag_id).where(
        DagModel.timetable_type == timetable, ~DagModel.is_paused, ~DagModel.is_stale
    )
    query = query.join(DagScheduleAssetReference, DagScheduleAssetReference.dag_id == DagModel.dag_id)
    query = query.outerjoin(
        AssetWatcherModel, AssetWatcherModel.asset_id == DagScheduleAssetReference.asset_id
    )
    query = query.outerjoin(Trigger, Trigger.id == AssetWatcherModel.trigger_id)
    return query if dag_ids is None else query.where(DagModel.dag_id.in_(dag_ids))


def awaiting_parse(dag_ids: Collection[str] | None = None) -> set[str]:
    """Return the active DAGs whose watcher the next parse will make."""
    with create_session(scoped=False) as session:
        return set(session.scalars(watched_dags(dag_ids).where(Trigger.id.is_(None))))


def missing_triggerer() -> str | None:
    fault = absent("triggerer")
    return fault and gettext("%(fault)s, or give the task the property 'idle_runs'='true'", fault=fault)


def _is_overdue() -> ColumnElement[bool]:
    """Build the SQL condition that a trigger has been without a live triggerer for too long.

    A triggerer with spare capacity would have taken it by then, even from a triggerer that has died.
    """
    cutoff = datetime.now(UTC) - _ASSIGNMENT_GRACE
    silence = timedelta(seconds=conf.getfloat("triggerer", "triggerer_health_check_threshold"))
    has_live_triggerer = exists().where(
        Job.id == Trigger.triggerer_id, Job.latest_heartbeat > cutoff - silence
    )
    return ~has_live_triggerer & (Trigger.created_date < cutoff)


def _has_triggerer_just_started(session: Session) -> bool:
    watchers = session.scalar(select(func.count()).select_from(AssetWatcherModel)) or 0
    since = datetime.now(UTC) - watchers * _START_GRACE_PER_WATCHER
    return bool(
        session.scalar(select(exists().where(Job.job_type == "TriggererJob", Job.start_date > since)))
    )


def watcher_fault(dag_ids: Collection[str] | None = None) -> str | None:
    """Say why the WHEN of some of these active tasks, or of any, is not being checked."""
    with create_session() as session:
        watched = session.execute(
            watched_dags(dag_ids).add_columns(Trigger.id, _is_overdue().label("overdue"))
        ).all()
        left_out = sorted(dag_id for dag_id, _, is_overdue in watched if is_overdue)
        lacks_room = left_out and not _has_triggerer_just_started(session)
    if not watched:
        return None
    if fault := missing_triggerer():
        return gettext("WHEN is not being checked: %(fault)s", fault=fault)
    if lacks_room:
        return ngettext(
            "no triggerer has room for the WHEN of %(name)s; raise [triggerer] capacity, "
            "run a triggerer without --queues, or give the task the property 'idle_runs'='true'",
            "no triggerer has room for the WHEN of %(name)s and %(others)d more; raise [triggerer] capacity, "
            "run a triggerer without --queues, or give the task the property 'idle_runs'='true'",
            len(left_out),
            name=left_out[0],
            others=len(left_out) - 1,
        )
    if unparsed := [dag_id for dag_id, trigger_id, _ in watched if trigger_id is None]:
        return gettext(
            "the WHEN of %(name)s is not checked until Airflow next parses its DAG file", name=min(unparsed)
        )
    return None
