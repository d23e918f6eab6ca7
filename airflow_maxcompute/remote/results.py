"""A successful instance's rows, from wherever the service keeps them."""

from __future__ import annotations

from airflow_maxcompute.backend import Column, Outcome, Result
from airflow_maxcompute.errors import DatabaseError
from airflow_maxcompute.remote import failures
from airflow_maxcompute.remote.download import download
from airflow_maxcompute.remote.expectations import Expectation
from airflow_maxcompute.remote.outputs import Output, read_output
from airflow_maxcompute.remote.project import Project

TEXT_COLUMN = Column("_c0", "STRING")


def read_result(project: Project, instance_id: str, expectation: Expectation) -> Result | None:
    if expectation.console_command == "SETPROJECT":
        project.forget_properties()
    # Only rows need the tunnel, which an account or a network may be shut out of.
    output = None if expectation.rows_likely else _output(project, instance_id)
    if (output is None or output.is_rows) and (rows := download(project, instance_id, expectation)):
        return rows
    text = (output or _output(project, instance_id)).text
    if not text.strip():
        return None
    if expectation.rows_likely:
        # The text is then CSV without types, and may be cut short.
        raise DatabaseError(f"the instance tunnel does not serve the rows of instance {instance_id}")
    return Result([TEXT_COLUMN], [(text,)], expectation.timezone or project.timezone)


def _output(project: Project, instance_id: str) -> Output:
    output = read_output(project, instance_id)
    if output.status not in ("", Outcome.SUCCESS):
        raise failures.of_instance(output.text or f"instance {instance_id} has not succeeded")
    return output
