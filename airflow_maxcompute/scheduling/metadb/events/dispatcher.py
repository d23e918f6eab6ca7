"""Starts the runs that no tick makes: for a wait that is over, a backfill, a check, or an alert.

A task of another graph ends on a worker, which has no database. So the scheduler looks for such ends itself,
at each of its heartbeats.
"""

from __future__ import annotations

import logging
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from functools import wraps
from typing import Any

from airflow.jobs.scheduler_job_runner import SchedulerJobRunner
from airflow.models.dag import DagModel
from airflow.utils.session import create_session
from airflow.utils.state import DagRunState
from sqlalchemy import select
from sqlalchemy.orm import Session

from airflow_maxcompute.scheduling.metadb.events.redelivery import Redelivery
from airflow_maxcompute.scheduling.metadb.events.resumed_runs import resume_run, run_of_tick
from airflow_maxcompute.scheduling.metadb.events.service_runs import can_run, start_alerts, start_checks
from airflow_maxcompute.scheduling.metadb.new_runs import create_run, open_runs
from airflow_maxcompute.scheduling.metadb.old_runs.expiry import Expiry
from airflow_maxcompute.scheduling.metadb.snapshots import read_snapshot
from airflow_maxcompute.scheduling.metadb.state_stores import assets_with_open_ticks, last_changes
from airflow_maxcompute.scheduling.names import ALERTS_DAG_PREFIX, state_asset_name
from airflow_maxcompute.tasks.dependencies.warehouse import Warehouse
from airflow_maxcompute.tasks.dispatch.lateness import find_lateness, has_deadline, may_be_late
from airflow_maxcompute.tasks.dispatch.next_runs import Dispatch, dispatch
from airflow_maxcompute.tasks.dispatch.snapshot import Snapshot
from airflow_maxcompute.tasks.model.graph import TaskGraph
from airflow_maxcompute.tasks.model.run_requests import RunRequest

# The scheduler does nothing else meanwhile, so graphs that take longer are left to the next heartbeat.
_MOST_SECONDS = 2
# Each graph is looked at this often even if no record has changed, as when a DAG has been unpaused.
_LONGEST_PAUSE = timedelta(minutes=1)
_LONG_AGO = datetime.min.replace(tzinfo=UTC)

log = logging.getLogger(__name__)


def continue_backfill(graph: TaskGraph, ended: RunRequest, session: Session) -> None:
    """Start a backfill's next run as one ends, without waiting for a heartbeat."""
    snapshot = read_snapshot(session)
    if known := snapshot.warehouse.graphs.get(graph.name):
        _start_backfill(known, dispatch(snapshot, known, ended), snapshot.now, session)


def _start_backfill(graph: TaskGraph, found: Dispatch, now: datetime, session: Session) -> None:
    if found.backfill and not open_runs(graph, session) and not _has_tick_due(graph, now, session):
        create_run(graph, found.backfill, session)


def _resume(graph: TaskGraph, request: RunRequest, session: Session) -> None:
    runs, run = open_runs(graph, session), run_of_tick(graph, request, session)
    if run and (not runs or (runs == [run] and run.state == DagRunState.RUNNING)):
        resume_run(graph, run, request, session)
    elif not runs:
        create_run(graph, request, session)


def _has_tick_due(graph: TaskGraph, now: datetime, session: Session) -> bool:
    due = session.scalar(select(DagModel.next_dagrun).where(DagModel.dag_id == graph.name))
    return due is not None and due <= now


@dataclass
class Dispatcher:
    """Looks at a graph when a record that it depends on has changed, or its time has come."""

    _due: dict[str, datetime] = field(default_factory=dict)
    _changes: dict[str, object] = field(default_factory=dict)
    _warehouse: Warehouse | None = None
    _deadlines: set[str] = field(default_factory=set)
    _checks: dict[str, dict[str, list[datetime]]] = field(default_factory=dict)
    """The conditions that are due, by root, until their loader's DAG of checks is free."""
    _redelivery: Redelivery = field(default_factory=Redelivery)

    def sweep(self, session: Session) -> None:
        snapshot, end = read_snapshot(session), time.monotonic() + _MOST_SECONDS
        for root in self._roots_due(snapshot, session):
            if time.monotonic() > end:
                break
            self._due[root] = snapshot.now + _LONGEST_PAUSE
            try:
                self._look_at(snapshot, snapshot.warehouse.graphs[root], session)
                session.commit()
            except Exception:
                session.rollback()
                log.exception("The MaxCompute provider could not dispatch %s", root)
        self._checks = start_checks(snapshot.warehouse, self._checks, session)
        session.commit()
        self._redelivery.sweep(snapshot.warehouse, snapshot.now, session)

    def _roots_due(self, snapshot: Snapshot, session: Session) -> list[str]:
        warehouse = snapshot.warehouse
        if warehouse is not self._warehouse:
            self._warehouse, self._due, self._checks = warehouse, {}, {}
            self._deadlines = {root for root, graph in warehouse.graphs.items() if has_deadline(graph)}
        assets = assets_with_open_ticks(session)
        roots = self._deadlines | {
            root for root in (warehouse.graphs if assets else ()) if state_asset_name(root) in assets
        }
        before, self._changes = self._changes, last_changes(session) if roots else {}
        changed = {asset for asset, stamp in self._changes.items() if stamp != before.get(asset)}
        self._due = {root: self._due.get(root, _LONG_AGO) for root in roots}
        for root in roots if changed else ():
            if not changed.isdisjoint(map(state_asset_name, [root, *warehouse.roots_awaited(root)])):
                self._due[root] = min(self._due[root], snapshot.now)
        return sorted((root for root in roots if self._due[root] <= snapshot.now), key=self._due.__getitem__)

    def _look_at(self, snapshot: Snapshot, graph: TaskGraph, session: Session) -> None:
        # Another scheduler may be working on this DAG.
        free = select(DagModel.dag_id).where(DagModel.dag_id == graph.name)
        if session.scalar(free.with_for_update(skip_locked=True, key_share=True)) is None:
            self._due[graph.name] = snapshot.now
            return
        snapshot.forget()
        found = dispatch(snapshot, graph)
        if found.resumed:
            _resume(graph, found.resumed, session)
        _start_backfill(graph, found, snapshot.now, session)
        self._checks[graph.name] = found.checks
        wakes = [self._due[graph.name], found.wake, snapshot.now if found.resumed or found.backfill else None]
        alerts_dag = f"{ALERTS_DAG_PREFIX}.{snapshot.warehouse.loaders[graph.name]}"
        if may_be_late(graph) and can_run(alerts_dag, session):
            lateness = find_lateness(snapshot, graph)
            start_alerts(alerts_dag, lateness.alerts, session)
            wakes.append(lateness.wake)
        self._due[graph.name] = min(filter(None, wakes))


def dispatch_at_heartbeats() -> None:
    beat: Callable[..., None] = SchedulerJobRunner.heartbeat_callback
    dispatcher, expiry = Dispatcher(), Expiry()

    @wraps(beat)
    def beat_and_dispatch(runner: SchedulerJobRunner, **arguments: Any) -> None:
        beat(runner, **arguments)
        try:
            with create_session(scoped=False) as session:
                dispatcher.sweep(session)
        except Exception:
            log.exception("The MaxCompute provider could not dispatch")  # The next heartbeat tries again.
        expiry.sweep()

    SchedulerJobRunner.heartbeat_callback = beat_and_dispatch  # type: ignore[method-assign,assignment]
