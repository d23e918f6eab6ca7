"""Keeps Airflow's own backfill from doing a date again only because its run has been removed."""

from __future__ import annotations

from airflow.models.backfill import Backfill, ReprocessBehavior
from airflow.models.dagrun import DagRun
from airflow.utils.state import TaskInstanceState
from sqlalchemy.orm import Session

from airflow_maxcompute.scheduling.metadb.state_stores import graph_store
from airflow_maxcompute.scheduling.run_confs import request_of
from airflow_maxcompute.tasks.model.graph import TaskGraph
from airflow_maxcompute.tasks.state.ledger import SETTLED, TickState, ledger_journal


def pass_over_done_date(graph: TaskGraph, run: DagRun, session: Session) -> None:
    """Mark a starting run's tasks as successful, if it was made as missing and the ledgers know better."""
    backfill = session.get(Backfill, run.backfill_id) if run.backfill_id and not run.clear_number else None
    if backfill is None or backfill.reprocess_behavior == ReprocessBehavior.COMPLETED:
        return
    store, tick = graph_store(graph.name, session), request_of(run).tick
    states = {ledger_journal(store, name).record.state_of(tick) for name in graph.main_tasks}
    if TickState.SUCCEEDED in states and states <= {*SETTLED}:
        for instance in run.get_task_instances(session=session):
            instance.state = TaskInstanceState.SUCCESS
        run.note = "Nothing ran, since this date had succeeded before. Clear this run to do it again."
