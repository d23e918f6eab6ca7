"""Counts the failures that no worker recorded: the worker died, or someone marked the task as failed."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from airflow.models.dag import DagModel
from airflow.models.dagrun import DagRun
from airflow.models.taskinstance import TaskInstance
from airflow.models.xcom import XComModel
from airflow.utils.state import TaskInstanceState
from sqlalchemy import Select, select
from sqlalchemy.orm import Session

from airflow_maxcompute.scheduling.metadb.state_stores import graph_store, run_store
from airflow_maxcompute.scheduling.run_confs import request_of
from airflow_maxcompute.scheduling.task_operator import COUNTED_XCOM
from airflow_maxcompute.tasks.model.graph import TaskGraph
from airflow_maxcompute.tasks.running.monitor import Monitor
from airflow_maxcompute.tasks.running.plan import Plan
from airflow_maxcompute.tasks.state.alerts import Alert
from airflow_maxcompute.tasks.state.dates import business_date_of, record_tick
from airflow_maxcompute.tasks.state.deliveries import Delivery
from airflow_maxcompute.tasks.state.journal import TaskJournal
from airflow_maxcompute.tasks.state.ledger import TickState
from airflow_maxcompute.tasks.state.progress import LOST_TRY
from airflow_maxcompute.tasks.state.run_journal import RunJournal
from airflow_maxcompute.tasks.state.stream_runs import StreamRunJournal


def count_lost_tries(graph: TaskGraph, run: DagRun, session: Session) -> None:
    """Count the run's failed tasks that no worker has counted, and store their alerts as due.

    The loader's DAG of alerts sends those, since the scheduler must not wait for a mail server.
    """
    xcoms: Select[Any] = XComModel.get_many(key=COUNTED_XCOM, dag_ids=run.dag_id, run_id=run.run_id)
    counted = {xcom.task_id for xcom in session.scalars(xcoms)}
    failed = {
        each.task_id: each for each in run.get_task_instances([TaskInstanceState.FAILED], session=session)
    }
    for name in graph.tasks:
        if name in failed and name not in counted:
            _count(graph, failed[name], run, session)
            XComModel.set(
                COUNTED_XCOM,
                True,
                dag_id=run.dag_id,
                task_id=name,
                run_id=run.run_id,
                serialize=False,
                session=session,
            )


def _count(graph: TaskGraph, instance: TaskInstance, run: DagRun, session: Session) -> None:
    name, store = instance.task_id, graph_store(run.dag_id, session)

    def post(alert: Alert, subscribers: Sequence[str]) -> bool:
        if is_wanted := bool(subscribers) or alert.is_among(graph.tasks[name].properties.wanted_alerts):
            Delivery(alert, instance.log_url, due=alert.raised).save(store)
        return is_wanted

    def dag_is_paused() -> bool:
        return bool(session.scalar(select(DagModel.is_paused).where(DagModel.dag_id == run.dag_id)))

    journal = RunJournal(
        run_store(run.dag_id, run.run_id, name, session), request_of(run), TaskJournal(store, name)
    )
    if journal.progress.finished:
        # The worker died after the last statement. With a failure on record, clearing the task resumes it,
        # and so repeats no statement.
        journal.progress.failure = LOST_TRY
        journal.save()
    tick = journal.progress.tick or run.logical_date or run.run_after
    request = StreamRunJournal(store, graph).record.worked_on_by(request_of(run))
    record_tick(store, graph, name, request, TickState.FAILED)
    monitor = Monitor(Plan(graph, name, tick), run.run_id, store, post, dag_is_paused)
    monitor.count_lost_try(business_date_of(graph, request))
