"""Converts COMPACT and MERGE SMALLFILES to and from Merge tasks.

They look like SQL, but PyODPS and odpscmd send them as a Merge task instead of a SQL task.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from airflow_maxcompute.backend import Job
from airflow_maxcompute.errors import Error
from airflow_maxcompute.sql.flags import SCHEMA, USES_SCHEMAS
from airflow_maxcompute.sql.reader import TokenReader
from airflow_maxcompute.sql.split import split
from airflow_maxcompute.sql.tokens import Kind, quote_dotted, quote_string

_COMPACTION = "odps.merge.txn.table.compact"
_COLD_STORAGE = "odps.merge.cold.storage.mode"
_IN_PLACE = {"odps.merge.restructure.action": "hardlink"}
_SETTINGS = {
    "MERGE SMALLFILES": {},
    "COMPACT MAJOR": {_COMPACTION: "major_compact", **_IN_PLACE},
    "COMPACT MINOR": {_COMPACTION: "minor_compact", **_IN_PLACE, f"{_COMPACTION}.txn.id": "-1"},
}


class MergeTask(NamedTuple):
    target: str
    """`table`, or `table partition(key='value')`."""
    settings: Mapping[str, str]


def as_merge_task(job: Job) -> MergeTask | None:
    words = job.sql.upper()
    if "COMPACT" not in words and "SMALLFILES" not in words:
        return None
    try:
        statement, *others = split(job.sql)
        reader = TokenReader(statement)
        reader.expect("ALTER", "TABLE")
        name = reader.dotted_name()
        spec = f" partition({_read_partition(reader)})" if reader.accept("PARTITION") else ""
        action = " ".join(token.key for token in reader.rest("an action").tokens)
    except (Error, ValueError):
        return None
    if others or action not in _SETTINGS:
        return None
    schema = {USES_SCHEMAS: "true", SCHEMA: name[1]} if len(name) == 3 else {}
    return MergeTask(".".join(name) + spec, {**job.hints, **schema, **_SETTINGS[action]})


def _read_partition(reader: TokenReader) -> str:
    """Read a partition spec, and return it with every value in quotes, as PyODPS sends it."""
    reader.expect("(")
    pairs: list[str] = []
    while not pairs or reader.accept(","):
        key = reader.name()
        reader.expect("=")
        value = reader.until((",", ")"), "a value")
        pairs.append(
            f"{key}={value.text if value.tokens[0].kind is Kind.STRING else quote_string(value.text)}"
        )
    reader.expect(")")
    return ",".join(pairs)


def as_statement(task: MergeTask) -> str:
    """Return the ALTER TABLE that asks for a task, or raise a ValueError."""
    kind = task.settings.get(_COMPACTION)
    action = next((action for action, flags in _SETTINGS.items() if flags.get(_COMPACTION) == kind), None)
    if action is None or _COLD_STORAGE in task.settings or not task.target:
        raise ValueError("a Merge task must name a table, and compact it or merge its small files")
    name, space, partition = task.target.partition(" ")
    return f"ALTER TABLE {quote_dotted(name)}{space}{partition} {action};"
