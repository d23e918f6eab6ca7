"""Upgrades the schedules that were stored in format 1, which kept no ledger."""

from __future__ import annotations

from datetime import UTC, datetime

from airflow.models.dag import DagModel, DagTag
from airflow.models.serialized_dag import SerializedDagModel
from airflow.utils.session import create_session
from sqlalchemy import select

from airflow_maxcompute.scheduling.metadb.known_tasks import graph_in
from airflow_maxcompute.scheduling.metadb.next_runs import set_next_run
from airflow_maxcompute.scheduling.metadb.state_stores import graph_store
from airflow_maxcompute.scheduling.names import TAG
from airflow_maxcompute.tasks.model.schedules import INSTANT
from airflow_maxcompute.tasks.model.timing import Period
from airflow_maxcompute.tasks.state.ledger import Span, TickState, ledger_journal
from airflow_maxcompute.timetables import TaskTimetable


def upgrade_schedules() -> None:
    """Keep overdue ticks from before the upgrade from running, and enter them as missing or dropped."""
    now = datetime.now(UTC)
    overdue = select(DagModel.dag_id, DagModel.next_dagrun).join(DagTag).with_for_update(of=DagModel)
    overdue = overdue.where(
        DagTag.name == TAG,
        DagModel.timetable_type == f"{TaskTimetable.__module__}.{TaskTimetable.__name__}",
        DagModel.next_dagrun <= now,
    )
    with create_session(scoped=False) as session:
        for dag_id, due in session.execute(overdue).all():
            graph = graph_in(SerializedDagModel.get(dag_id, session=session))
            if graph is None or graph.timing.catchup or due is None:
                continue
            set_next_run(dag_id, None, session)
            ticks = Period(graph.timing, due - INSTANT).ticks(None, now)
            state = TickState.MISSING if graph.timing.owes_ticks else TickState.DROPPED
            if ticks and graph.timing.keeps_ledger:
                for name in graph.tasks:
                    with ledger_journal(graph_store(dag_id, session), name) as ledger:
                        ledger.put(Span(*ticks, state, graph.timing.grid))
