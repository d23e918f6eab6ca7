"""A task's runs in Airflow: starting one, waiting for it, and reading how the latest ones went."""

from __future__ import annotations

import time
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import NamedTuple

from airflow.models.dag import DagModel
from airflow.models.dagrun import DagRun
from airflow.models.taskinstance import TaskInstance
from airflow.utils.session import create_session
from airflow.utils.state import DagRunState, State, TaskInstanceState
from sqlalchemy import bindparam, func, select
from sqlalchemy.orm import Session

from airflow_maxcompute.errors import DatabaseError, OperationalError
from airflow_maxcompute.scheduling.metadb.health import require_alive, scheduler_fault
from airflow_maxcompute.scheduling.metadb.new_runs import create_run, follow_up_of
from airflow_maxcompute.scheduling.metadb.pools import missing_pool
from airflow_maxcompute.scheduling.metadb.snapshots import read_snapshot
from airflow_maxcompute.scheduling.metadb.state_stores import graph_store, read_progress
from airflow_maxcompute.scheduling.metadb.watchers import watcher_fault
from airflow_maxcompute.tasks.admin.protocol import Activity, Run, Task, ancestors_of
from airflow_maxcompute.tasks.dispatch.explanations import waiting_error
from airflow_maxcompute.tasks.running.holds import hold_on, unfinished_error
from airflow_maxcompute.tasks.state.checks import check_journal
from airflow_maxcompute.tasks.state.dates import shown_ledger
from airflow_maxcompute.tasks.state.journal import Journal, TaskState
from airflow_maxcompute.tasks.state.status import status_journal

_EPOCH = datetime.fromtimestamp(0, UTC)


def read_activity(task: Task) -> Activity:
    dag_id, name = task.graph.name, task.name
    latest = (
        select(DagRun.run_id, DagRun.run_after, TaskInstance.start_date, TaskInstance.state)
        .join(TaskInstance.dag_run)
        .where(
            TaskInstance.dag_id == dag_id,
            TaskInstance.task_id == name,
            TaskInstance.start_date >= (task.history_starts or _EPOCH),
        )
        .order_by(DagRun.id.desc())
        .limit(1)
    )
    absence = scheduler_fault() or watcher_fault([dag_id])
    with create_session() as session:
        dag, store = session.get(DagModel, dag_id), graph_store(dag_id, session)
        run_id, tick, start, outcome = session.execute(latest).first() or (None, None, None, None)
        record = status_journal(store, name).record
        if record.paused_dag and dag and not dag.is_paused:
            record.resume()
        now, under_way = datetime.now(UTC), _under_way(task, session)
        activity = Activity(
            record,
            Journal(store, name, TaskState).record,
            check_journal(store, name).record,
            now,
            last_tick=tick,
            last_start=start,
            last_outcome=outcome,
            last_failure=read_progress(dag_id, run_id, name, session).failure if run_id else None,
            obstacle=_obstacle(task, session) or missing_pool(dag_id, [name], session) or absence,
            under_way=under_way,
            ancestors=ancestors_of(task, store),
            hold=hold_on(store, task.graph),
            ledger=shown_ledger(
                store, task.graph, name, now, _running_tick(dag_id, session) if under_way else None
            ),
        )
        return (
            activity.with_waits(task, read_snapshot(session)) if task.graph.timing.keeps_ledger else activity
        )


def _under_way(task: Task, session: Session) -> str | None:
    states = session.scalars(
        select(TaskInstance.state)
        .join(TaskInstance.dag_run)
        .where(
            DagRun.dag_id == task.graph.name,
            DagRun.state == DagRunState.RUNNING,
            TaskInstance.task_id == task.name,
        )
        .order_by(DagRun.id)
    )
    unfinished = [state or "waiting" for state in states if state not in State.finished]
    return "running" if "running" in unfinished else next(iter(unfinished), None)


def _running_tick(dag_id: str, session: Session) -> datetime | None:
    running = (DagRun.dag_id == dag_id) & (DagRun.state == DagRunState.RUNNING)
    return session.scalar(select(func.min(DagRun.run_after)).where(running))


class RecentRun(NamedTuple):
    tick: datetime
    outcome: str


def recent_runs(tasks: Iterable[Task], count: int) -> dict[str, list[RecentRun]]:
    """Return each task's last runs, oldest first."""
    # Select the runs first and then their task instances, so that each step uses an index however long the
    # history is.
    runs = select(DagRun.id, DagRun.run_id, DagRun.run_after, DagRun.created_at)
    runs = runs.where(DagRun.dag_id == bindparam("dag"))
    last = runs.order_by(DagRun.id.desc()).limit(count).subquery()
    instance = (TaskInstance.dag_id == bindparam("dag")) & (TaskInstance.task_id == bindparam("task"))
    # Leave out a success with no start date. That is a parent which was only marked successful so that its
    # child could run alone.
    real = TaskInstance.state.is_distinct_from(TaskInstanceState.SUCCESS) | TaskInstance.start_date.is_not(
        None
    )
    state = select(func.coalesce(TaskInstance.state, "waiting"))
    state = state.where(instance, TaskInstance.run_id == last.c.run_id, real)
    query = select(last.c.run_after, last.c.created_at, state.scalar_subquery()).order_by(last.c.id)
    with create_session() as session:
        return {
            task.name: [
                RecentRun(tick, outcome)
                for tick, created, outcome in session.execute(
                    query, {"dag": task.graph.name, "task": task.name}
                )
                if outcome and (created or tick) >= (task.history_starts or _EPOCH)
            ]
            for task in tasks
        }


def read_run(task: Task, run_id: str) -> Run:
    with create_session() as session:
        return Run(run_id, read_progress(task.graph.name, run_id, task.name, session))


def _obstacle(task: Task, session: Session) -> str | None:
    """Return why the task's DAG cannot run: it is not loaded, or it is paused. Otherwise return None."""
    dag = session.get(DagModel, task.graph.name)
    if dag is None or dag.is_stale:
        return f"no DAG file loads task {task.name}"
    if dag.is_paused:
        return f"task {dag.dag_id} is not active; ALTER TASK {dag.dag_id} RESUME lets its runs go on"
    return None


def start_run(task: Task, user: str) -> str:
    """Start a manual run of a root with its graph, or of a child alone, and return its id."""
    require_alive("scheduler")
    graph, request = task.graph, task.request_by_hand(datetime.now(UTC))
    with create_session() as session:
        if obstacle := _obstacle(task, session) or missing_pool(
            graph.name, request.only or graph.tasks, session
        ):
            raise OperationalError(obstacle)
        return create_run(graph, request, session, user=user).run_id


def await_run(task: Task, run_id: str) -> None:
    """Return when the run has succeeded, or raise why it did not."""
    dag_id = task.graph.name
    while True:
        with create_session() as session:
            # Read this before the run's state. A failing run may pause the DAG, and then the failure should
            # be reported rather than the pause.
            obstacle = _obstacle(task, session)
            run = session.scalar(select(DagRun).where(DagRun.dag_id == dag_id, DagRun.run_id == run_id))
            if run is None:
                raise OperationalError(f"the run {run_id} of task {task.name} was deleted")
            if run.state in State.finished_dr_states:
                _raise_for_failure(task, run, session)
                # A run that had to finish an earlier, unfinished run leaves its own work to a follow-up run.
                # Wait for that one too.
                if (follow_up := follow_up_of(run, session)) is None:
                    return
                run_id = follow_up.run_id
        if obstacle:
            raise OperationalError(obstacle)
        time.sleep(0.2)


def _raise_for_failure(task: Task, run: DagRun, session: Session) -> None:
    if run.state == DagRunState.SUCCESS:
        return
    failed = run.get_task_instances([TaskInstanceState.FAILED], session=session)
    if not failed and (hold := hold_on(graph_store(run.dag_id, session), task.graph)):
        raise unfinished_error(hold)
    if not failed and (error := waiting_error(read_snapshot(session), run.dag_id)):
        raise error
    name = failed[0].task_id if failed else task.name
    failure = read_progress(run.dag_id, run.run_id, name, session).failure
    raise DatabaseError(f"task {name} failed: {failure or f'see the log of run {run.run_id} in Airflow'}")
