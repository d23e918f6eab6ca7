"""What a job's text says about its result."""

from __future__ import annotations

from typing import NamedTuple

from airflow_maxcompute.backend import Job
from airflow_maxcompute.remote.submission import statements_of
from airflow_maxcompute.sql.analysis.lineage import is_query
from airflow_maxcompute.sql.analysis.select_lists import SelectList, read_select_list
from airflow_maxcompute.sql.flags import TIMEZONE, WHEN_CHECK, is_on, is_script_mode
from airflow_maxcompute.sql.openers import QUERY_OPENERS
from airflow_maxcompute.sql.printouts import Layout, layout_of
from airflow_maxcompute.sql.split import Statement


class Expectation(NamedTuple):
    """What is known of a job's result before it is read."""

    timezone: str | None
    """The job's own zone, if it names one."""
    query: Job | None
    """The job without its semicolon, if it is one query."""
    statement: Statement | None
    """That query."""
    layout: Layout | None
    """How to read what a DESC or a SHOW prints."""
    is_script: bool
    is_check: bool
    changes_project: bool

    @property
    def select_list(self) -> SelectList:
        """Read on demand, since a batch of WHEN checks has a long one and no need of it."""
        return read_select_list(self.statement) if self.statement else SelectList()


def expectation_of(job: Job) -> Expectation:
    statements = statements_of(job.sql)
    only = statements[0] if len(statements) == 1 else None
    query = only if only and _is_query(only) else None
    return Expectation(
        timezone=job.hints.get(TIMEZONE),
        query=Job(query.text, job.hints, job.priority) if query else None,
        statement=query,
        layout=layout_of(only) if only else None,
        is_script=is_script_mode(job.hints),
        is_check=is_on(job.hints, WHEN_CHECK),
        changes_project=bool(only and only.starts_with("SETPROJECT")),
    )


def _is_query(statement: Statement) -> bool:
    opener = statement.tokens[0].key
    return is_query([statement]) if opener in ("WITH", "FROM") else opener in QUERY_OPENERS
