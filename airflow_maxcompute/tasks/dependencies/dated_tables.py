"""Finds the tables that a task writes date by date, and how far back they are read."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import timedelta
from functools import lru_cache

from airflow_maxcompute.sql.analysis.lineage import (
    may_be_same_table,
    short_name,
    through_views,
)
from airflow_maxcompute.sql.analysis.lookbacks import lookback
from airflow_maxcompute.sql.analysis.table_uses import WRITES, Action, Use, table_uses
from airflow_maxcompute.sql.split import Statement
from airflow_maxcompute.tasks.model.definition import TaskDefinition, statements_of

_Views = tuple[tuple[str, tuple[str, ...]], ...]

_CACHED_TASKS = 20_000
_ORDERS = ("<", ">", "!")


def tables_taken(task: TaskDefinition) -> set[str]:
    """Return the short names of the tables that a task reads, also where a flow's order leaves one out."""
    return {table for tables in _reads(task.body.text, _views(task)) for table in tables}


def tables_by_date(task: TaskDefinition) -> Mapping[str, frozenset[str]]:
    """Return the tables in which each of a task's dates has its own partition, with the columns for that."""
    dates = task.date_references
    if task.program and task.lineage:
        return _by_date(((output.table, output.partition) for output in task.lineage.outputs), dates)
    return _tables_by_date(task.body.text, dates) if dates else {}


@lru_cache(maxsize=_CACHED_TASKS)
def _tables_by_date(body: str, dates: frozenset[str]) -> dict[str, frozenset[str]]:
    writes = (use for each in _uses(body) for use in each if use.action in WRITES)
    return _by_date(((use.table, use.partition) for use in writes), dates)


def _by_date(writes: Iterable[tuple[str, Iterable[str]]], dates: frozenset[str]) -> dict[str, frozenset[str]]:
    columns: dict[str, frozenset[str]] = {}
    for table, partition in writes:
        if dated := _columns_by_date(partition, dates):
            columns[short_name(table)] = dated.union(columns.get(short_name(table), ()))
    return columns


def lookback_on(reader: TaskDefinition, writer: TaskDefinition) -> timedelta | None:
    """Return how far before its parameters' dates a task reads another's partitions, if it reads any."""
    written, body = tables_by_date(writer), reader.body.text
    reaches = (
        min(lookback(_statements(body)[index], column, reader.date_references) for column in written[table])
        for index, tables in enumerate(_reads(body, _views(reader)))
        for table in tables & written.keys()
    )
    return max(reaches, default=None)


@lru_cache(maxsize=_CACHED_TASKS)
def _reads(body: str, views: _Views) -> list[set[str]]:
    """Return the tables that each statement reads. Defining a plain view reads none."""
    reads = (through_views(uses, dict(views)) for uses in _uses(body))
    return [{short_name(use.table) for use in uses if use.action is Action.READ} for uses in reads]


def _views(task: TaskDefinition) -> _Views:
    return tuple(task.lineage.views.items()) if task.lineage else ()


def reads_own_earlier_partition(task: TaskDefinition) -> bool:
    if tables_taken(task).isdisjoint(tables_by_date(task)):
        return False
    return _reads_own_earlier_partition(task.body.text, task.date_references, _views(task))


# Few, since tokens take room. Each task's waits are worked out once, and then kept.
_statements = lru_cache(maxsize=16)(statements_of)


@lru_cache(maxsize=_CACHED_TASKS)
def _uses(body: str) -> list[list[Use]]:
    return [list(table_uses([statement])) for statement in _statements(body)]


@lru_cache(maxsize=_CACHED_TASKS)
def _reads_own_earlier_partition(body: str, dates: frozenset[str], views: _Views) -> bool:
    statements = _statements(body)
    uses = [list(through_views(own, dict(views))) for own in _uses(body)]
    writes = [
        use
        for each in uses
        for use in each
        if use.action in WRITES and _columns_by_date(use.partition, dates)
    ]
    rebuilt: set[str] = set()
    for statement, own in zip(statements, uses, strict=True):
        reads = [use.table for use in own if use.action is Action.READ]
        for write in writes:
            if write.table not in rebuilt and _may_read_other_date(statement, reads, write, dates):
                return True
        rebuilt |= {use.table for use in own if use.action in (Action.RESET, Action.DROP)}
    return False


def _columns_by_date(partition: Iterable[str], dates: frozenset[str]) -> frozenset[str]:
    parts = (part for part in partition if "=" not in part or _has_date(part, dates))
    return frozenset(part.partition("=")[0] for part in parts)


def _has_date(text: str, dates: frozenset[str]) -> bool:
    return any(date in text for date in dates)


def _may_read_other_date(
    statement: Statement, reads: Sequence[str], write: Use, dates: frozenset[str]
) -> bool:
    """Tell whether a statement reads the written table, unless it plainly keeps to the written partition."""
    if not any(may_be_same_table(table, write.table) for table in reads):
        return False
    fixed = [part.partition("=") for part in write.partition if _has_date(part, dates)]
    for column, _, value in fixed:
        compared = list(_compared_with(statement, column))
        if len(compared) < len(reads) or any(other != value for other in compared):
            return True
    return not fixed


def _compared_with(statement: Statement, column: str) -> Iterator[str | None]:
    """Yield what each comparison holds a column equal to, or None if it is no plain equality."""
    words = [*(token.text.strip("'\"`").lower() for token in statement.tokens), "", ""]
    in_partition_clause = False
    for index, word in enumerate(words[:-2]):
        in_partition_clause = word == "partition" or (in_partition_clause and word != ")")
        if word == column and not in_partition_clause:
            if words[index + 1] == "=":
                yield words[index + 2]
            elif words[index + 1] in ("between", "in", "like", "not") or words[index + 1].startswith(_ORDERS):
                yield None
