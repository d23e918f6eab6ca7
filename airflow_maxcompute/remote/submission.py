"""What is sent for a job."""

from __future__ import annotations

import re
from contextlib import suppress

from airflow_maxcompute.backend import Job
from airflow_maxcompute.errors import Error
from airflow_maxcompute.remote.address import Address
from airflow_maxcompute.remote.documents import NOT_XML
from airflow_maxcompute.sql.flags import (
    LOWEST_PRIORITY,
    PRIORITY,
    parse_assignment,
    parse_priority,
)
from airflow_maxcompute.sql.split import Statement, split

_NEEDS_ESCAPE = re.compile(rf"\\\\|\\?({NOT_XML.pattern})")


def prepare(job: Job, address: Address) -> Job:
    """Return the job as it goes out. The text's SETs win over its hints, and those over the address."""
    statements = statements_of(job.sql)
    hints = {**_address_hints(address), **job.hints, **_leading_flags(statements)}
    sql = _escape_control_characters(_terminate(job.sql, statements))
    priority = _priority(hints) if job.priority is None else job.priority
    return Job(sql, hints, priority, job.key)


def statements_of(sql: str) -> list[Statement]:
    try:
        return split(sql)
    except Error:
        # The project may read what we cannot, and otherwise reports the fault itself.
        return []


def _address_hints(address: Address) -> dict[str, str]:
    hints = {}
    if address.schema:
        hints["odps.namespace.schema"] = hints["odps.sql.allow.namespace.schema"] = "true"
        hints["odps.default.schema"] = address.schema
    if address.quota_name:
        hints["odps.task.wlm.quota"] = address.quota_name
    return hints


def _leading_flags(statements: list[Statement]) -> dict[str, str]:
    """Some flags, script mode among them, act before the text is parsed, so they must be hints too."""
    flags = {}
    for statement in statements:
        if not statement.starts_with("SET"):
            break
        with suppress(Error):
            flag, value = parse_assignment(statement)
            flags[flag] = value
    return flags


def _priority(hints: dict[str, str]) -> int:
    try:
        return parse_priority(str(hints.get(PRIORITY, LOWEST_PRIORITY)))
    except Error:
        return LOWEST_PRIORITY


def _terminate(sql: str, statements: list[Statement]) -> str:
    """MaxCompute wants the last semicolon, and one inside a closing comment does not count."""
    if not statements:
        return sql if sql.rstrip().endswith(";") else f"{sql};"
    end = statements[-1].tokens[-1].end
    tail = re.sub(r"--[^\r\n]*|/\*.*?\*/", "", sql[end:], flags=re.DOTALL)
    return sql if ";" in tail else f"{sql[:end]};{sql[end:]}"


def _escape_control_characters(sql: str) -> str:
    """Spell what XML cannot carry as the escape that means the same in a string literal."""

    def escape(match: re.Match[str]) -> str:
        if match[1] is None:
            return match[0]
        code = ord(match[1])
        return f"\\{code:03o}" if code < 0x20 else f"\\u{code:04x}"

    return _NEEDS_ESCAPE.sub(escape, sql)
