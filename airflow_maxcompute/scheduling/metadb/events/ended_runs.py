"""What follows in Airflow when a DAG run of a task graph has ended."""

from __future__ import annotations

from datetime import UTC, datetime

from airflow.models.dagrun import DagRun
from airflow.models.taskinstance import TaskInstance
from airflow.utils.state import TaskInstanceState
from sqlalchemy import select
from sqlalchemy.orm import Session

from airflow_maxcompute.scheduling.metadb.events.active_runs import clear_flag_if_paused
from airflow_maxcompute.scheduling.metadb.events.dispatcher import continue_backfill
from airflow_maxcompute.scheduling.metadb.new_runs import start_follow_up
from airflow_maxcompute.scheduling.metadb.state_stores import graph_store, lock_stored_backfills, run_store
from airflow_maxcompute.scheduling.run_confs import request_of
from airflow_maxcompute.tasks.model.graph import TaskGraph
from airflow_maxcompute.tasks.running.run_endings import end_run
from airflow_maxcompute.tasks.state.journal import TaskJournal
from airflow_maxcompute.tasks.state.run_journal import RunJournal


def end_dag_run(graph: TaskGraph, run: DagRun, session: Session) -> bool:
    """Complete the ledgers, and start the next run if one is owed.

    Return False if the run is unfinished or left an owed tick undone, even though no task may have failed.
    """
    session.flush()
    states = select(TaskInstance.task_id, TaskInstance.state)
    states = states.where(TaskInstance.dag_id == run.dag_id, TaskInstance.run_id == run.run_id)
    outcomes = {name: state for name, state in session.execute(states)}  # noqa: C416 - a Result has keys()
    clear_flag_if_paused(run.dag_id, session)
    request, store = request_of(run), graph_store(run.dag_id, session)
    for name in graph.tasks:
        # A worker that died has left its statement in flight only in the task's state.
        if outcomes.get(name) == TaskInstanceState.FAILED:
            own = run_store(run.dag_id, run.run_id, name, session)
            RunJournal(own, request, TaskJournal(store, name)).copy_to_history()
    if graph.timing.keeps_ledger:
        lock_stored_backfills(run.dag_id, session)
    ending = end_run(store, graph, request, outcomes, datetime.now(UTC))
    if ending.follow_up:
        start_follow_up(graph, ending.follow_up, session)
    elif request.is_follow_up:
        continue_backfill(graph, request, session)
    return ending.is_whole
