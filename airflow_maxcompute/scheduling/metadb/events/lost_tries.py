"""Counts the failures that no worker recorded: the worker died, or someone marked the task as failed."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from airflow.callbacks.database_callback_sink import DatabaseCallbackSink
from airflow.models.dag import DagModel
from airflow.models.dagrun import DagRun
from airflow.models.taskinstance import TaskInstance
from airflow.models.xcom import XComModel
from airflow.utils.state import TaskInstanceState
from sqlalchemy import Select, select
from sqlalchemy.orm import Session

from airflow_maxcompute.scheduling.metadb.state_stores import graph_store, run_store
from airflow_maxcompute.scheduling.metadb.version_compat import callback_arguments
from airflow_maxcompute.scheduling.notifications import OUTBOX_XCOM, Outbox
from airflow_maxcompute.scheduling.run_confs import request_of
from airflow_maxcompute.scheduling.task_operator import COUNTED_XCOM
from airflow_maxcompute.tasks.model.graph import TaskGraph
from airflow_maxcompute.tasks.model.stored import to_stored
from airflow_maxcompute.tasks.running.monitor import Monitor
from airflow_maxcompute.tasks.running.plan import Plan
from airflow_maxcompute.tasks.state.alerts import Alert
from airflow_maxcompute.tasks.state.dates import business_date_of, record_tick
from airflow_maxcompute.tasks.state.journal import RunJournal, TaskJournal
from airflow_maxcompute.tasks.state.ledger import TickState
from airflow_maxcompute.tasks.state.progress import LOST_TRY
from airflow_maxcompute.tasks.state.stream_runs import StreamRunJournal


def count_lost_tries(graph: TaskGraph, run: DagRun, session: Session) -> None:
    """Count the run's failed tasks that no worker has counted, and store their alerts in an XCom.

    The DAG's failure callback sends those alerts, since the scheduler must not wait for a mail server.
    """
    outbox, names = Outbox(), _uncounted(run, session)
    for name in filter(names.__contains__, graph.tasks):
        _count(graph, name, run, outbox, session)
        _set_xcom(run, name, COUNTED_XCOM, True, session)
    # With no alerts, still overwrite an existing outbox: a cleared run may hold the alerts of its earlier
    # failure.
    if outbox.letters or _tasks_with_xcom(run, OUTBOX_XCOM, session):
        _set_xcom(run, run.dag_id, OUTBOX_XCOM, to_stored(outbox), session)


def request_failure_callback(run: DagRun, failed: TaskInstance, session: Session) -> None:
    """Have the stored alerts sent for a run that Airflow took for a success, and so calls nothing for."""
    if not _tasks_with_xcom(run, OUTBOX_XCOM, session):
        return
    if request := run.produce_dag_callback(
        run.get_dag(), False, failed, "task_failure", **callback_arguments(session)
    ):
        DatabaseCallbackSink().send(request, session=session)


def _uncounted(run: DagRun, session: Session) -> set[str]:
    failed = select(TaskInstance.task_id).where(
        TaskInstance.dag_id == run.dag_id,
        TaskInstance.run_id == run.run_id,
        TaskInstance.state == TaskInstanceState.FAILED,
    )
    return set(session.scalars(failed)) - _tasks_with_xcom(run, COUNTED_XCOM, session)


def _tasks_with_xcom(run: DagRun, key: str, session: Session) -> set[str]:
    """Return the tasks whose latest try has this XCom."""
    xcoms: Select[Any] = XComModel.get_many(key=key, dag_ids=run.dag_id, run_id=run.run_id)
    return {xcom.task_id for xcom in session.scalars(xcoms)}


def _count(graph: TaskGraph, name: str, run: DagRun, outbox: Outbox, session: Session) -> None:
    wanted = graph.tasks[name].properties.wanted_alerts

    def post(alert: Alert, subscribers: Sequence[str]) -> bool:
        if heard := run.get_dag().has_on_failure_callback and (bool(subscribers) or alert.is_among(wanted)):
            outbox.letters.append((alert, list(subscribers)))
        return heard

    def dag_is_paused() -> bool:
        return bool(session.scalar(select(DagModel.is_paused).where(DagModel.dag_id == run.dag_id)))

    store = graph_store(run.dag_id, session)
    journal = RunJournal(
        run_store(run.dag_id, run.run_id, name, session), run.run_id, TaskJournal(store, name)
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


def _set_xcom(run: DagRun, name: str, key: str, value: object, session: Session) -> None:
    XComModel.set(
        key, value, dag_id=run.dag_id, task_id=name, run_id=run.run_id, serialize=False, session=session
    )
