"""What Airflow keeps of a run besides its state: the task as it was then, and its Logview links."""

from __future__ import annotations

from airflow.models.serialized_dag import SerializedDagModel
from airflow.models.taskinstance import TaskInstance
from airflow.models.xcom import XComModel
from airflow.utils.session import create_session
from sqlalchemy import select

from airflow_maxcompute.links import LogviewLink
from airflow_maxcompute.scheduling.metadb.known_tasks import registrations_in
from airflow_maxcompute.tasks.model.definition import TaskDefinition


def definitions_at(dag_id: str, run_id: str, name: str) -> list[TaskDefinition]:
    """Return the graph's tasks in the version of the DAG under which the task `name` ran."""
    query = select(SerializedDagModel).join(
        TaskInstance, TaskInstance.dag_version_id == SerializedDagModel.dag_version_id
    )
    query = query.where(
        TaskInstance.dag_id == dag_id,
        TaskInstance.run_id == run_id,
        TaskInstance.task_id == name,
    )
    with create_session() as session:
        return [task.definition for task in registrations_in(session.scalar(query))]


def logview_links(dag_id: str, run_id: str) -> list[str]:
    query = select(XComModel.value).where(
        XComModel.dag_id == dag_id, XComModel.run_id == run_id, XComModel.key == LogviewLink().xcom_key
    )
    with create_session() as session:
        # Some of Airflow's writers store a string as JSON text, in quotes.
        return [str(link).strip('"') for link in session.scalars(query)]
