"""Small jobs that ask what the tunnel or the project's description would tell, when those are refused."""

from __future__ import annotations

import re
from collections.abc import Mapping

from airflow_maxcompute.backend import ROW_LIMIT, Job, Outcome, UnreachableError
from airflow_maxcompute.errors import DatabaseError
from airflow_maxcompute.remote import polling
from airflow_maxcompute.remote.outputs import read_output
from airflow_maxcompute.remote.project import Project
from airflow_maxcompute.sql.column_types import parse_type
from airflow_maxcompute.sql.flags import without_script_mode
from airflow_maxcompute.wire.result_csv import read_csv

_SECONDS = 60
_OUTPUT_COLUMNS = re.compile(r"name\ttype\n-+\n((?:.+\t.+\n)+)\s*")


def explained_types(project: Project, query: Job) -> list[str] | None:
    """Ask EXPLAIN OUTPUT for the types of a query's columns. It compiles the query, and runs nothing."""
    text = _ask(project, f"EXPLAIN OUTPUT {query.sql};", query.hints, query.priority)
    if not (listed := _OUTPUT_COLUMNS.fullmatch(text)):
        return None
    return [str(parse_type(line.rpartition("\t")[2])) for line in listed[1].splitlines()]


def is_below_row_limit(project: Project, row_count: int) -> bool:
    """Tell whether a result of `row_count` rows is whole: the project shows more without a download.

    If the project does not report its limit, run a query that gives one row more, and count what is shown.
    """
    if (limit := project.row_limit) is not None:
        return row_count < limit
    if not 0 < row_count < ROW_LIMIT:
        return row_count == 0
    shown = read_csv(_ask(project, f"SELECT explode(split(repeat(',x', {row_count}), ','));", {}, None))
    return shown is not None and len(shown.rows) > row_count


def _ask(project: Project, sql: str, hints: Mapping[str, str], priority: int | None) -> str:
    """Return what a job prints, or nothing if the project refuses it or takes too long."""
    job = Job(sql, without_script_mode(hints), priority)
    try:
        instance_id = project.rest.persist(lambda: project.post_job(job))
    except UnreachableError:
        raise
    except DatabaseError:
        return ""
    if polling.poll(project, instance_id, _SECONDS).outcome is not Outcome.SUCCESS:
        return ""
    return read_output(project, instance_id).text
