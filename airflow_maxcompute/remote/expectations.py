"""What a job's text says about its result."""

from __future__ import annotations

from typing import NamedTuple

from airflow_maxcompute.backend import Job
from airflow_maxcompute.remote.submission import statements_of
from airflow_maxcompute.sql.flags import TIMEZONE, WHEN_CHECK, is_on
from airflow_maxcompute.sql.split import Statement

_QUERY_OPENERS = {"SELECT", "WITH", "FROM", "VALUES", "("}
_CONSOLE_COMMANDS = {"SETPROJECT", "ADD", "USE"}


class Expectation(NamedTuple):
    """What is known of a job's result before it is read."""

    timezone: str | None
    """The job's own zone, if it names one."""
    rows_likely: bool
    one_row: bool
    console_command: str | None
    """The verb of a statement that odpscmd carries out by itself, and that only the emulator takes as SQL."""


def expectation_of(job: Job) -> Expectation:
    statements = statements_of(job.sql)
    verbs = (statement.tokens[0].key for statement in statements)
    return Expectation(
        timezone=job.hints.get(TIMEZONE),
        rows_likely=not statements or any(map(_is_query, statements)),
        one_row=is_on(job.hints, WHEN_CHECK),
        console_command=next((verb for verb in verbs if verb in _CONSOLE_COMMANDS), None),
    )


def _is_query(statement: Statement) -> bool:
    keys = [token.key for token in statement.tokens]
    return keys[0] in _QUERY_OPENERS and "INSERT" not in keys
