"""The API server's listener. Marking a run or a task as successful waives what it left undone."""

from __future__ import annotations

from collections.abc import Collection

from airflow.listeners import hookimpl
from airflow.models.dagrun import DagRun
from airflow.models.taskinstance import TaskInstance
from sqlalchemy.orm import object_session

from airflow_maxcompute.scheduling.metadb.events.ended_runs import end_dag_run
from airflow_maxcompute.scheduling.metadb.known_tasks import graph_of_run
from airflow_maxcompute.scheduling.metadb.new_runs import start_owed_run
from airflow_maxcompute.scheduling.metadb.state_stores import graph_store
from airflow_maxcompute.scheduling.run_confs import request_of
from airflow_maxcompute.tasks.admin.waivers import waive_marked


@hookimpl
def on_task_instance_success(task_instance: TaskInstance) -> None:
    _waive(task_instance.dag_run, [task_instance.task_id])


@hookimpl
def on_dag_run_success(dag_run: DagRun) -> None:
    _waive(dag_run, None)


@hookimpl
def on_dag_run_failed(dag_run: DagRun) -> None:
    """Do the end-of-run work for a run that someone has marked as failed: the scheduler never sees it end."""
    if (session := object_session(dag_run)) and (graph := graph_of_run(dag_run, session)):
        end_dag_run(graph, dag_run, session)


def _waive(run: DagRun, names: Collection[str] | None) -> None:
    if (session := object_session(run)) and (graph := graph_of_run(run, session)):
        waive_marked(graph_store(run.dag_id, session), graph, request_of(run), names)
        start_owed_run(graph, session)
