"""Finds the tables that a task writes date by date, and how far back they are read."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import timedelta
from functools import lru_cache

from airflow_maxcompute.sql.analysis.lineage import (
    derived_objects,
    may_be_same_table,
    short_name,
    through_views,
)
from airflow_maxcompute.sql.analysis.lookbacks import lookback
from airflow_maxcompute.sql.analysis.table_uses import WRITES, Action, Use, table_uses
from airflow_maxcompute.sql.split import Statement
from airflow_maxcompute.tasks.model.definition import TaskDefinition, statements_of

_CACHED_TASKS = 20_000
_ORDERS = ("<", ">", "!")


def tables_taken(task: TaskDefinition) -> set[str]:
    """Return the short names of the tables that a task reads, also where a flow's order leaves one out."""
    return {table for _, tables in _reads(task) for table in tables}


def tables_by_date(task: TaskDefinition) -> dict[str, set[str]]:
    """Return the tables in which each of a task's dates has its own partition, with the columns for that."""
    dates, columns = task.date_references, defaultdict(set)
    for use in (
        (use for each in _uses(task.body.text) for use in each if use.action in WRITES) if dates else ()
    ):
        for part in use.partition:
            if "=" not in part or _has_date(part, dates):
                columns[short_name(use.table)].add(part.partition("=")[0])
    return dict(columns)


def lookback_on(reader: TaskDefinition, writer: TaskDefinition) -> timedelta | None:
    """Return how far before its parameters' dates a task reads another's partitions, if it reads any."""
    written = tables_by_date(writer)
    reaches = (
        min(lookback(statement, column, reader.date_references) for column in written[table])
        for statement, tables in _reads(reader)
        for table in tables & written.keys()
    )
    return max(reaches, default=None)


def _reads(task: TaskDefinition) -> Iterator[tuple[Statement, set[str]]]:
    views = task.lineage.views if task.lineage else {}
    for statement, uses in zip(_statements(task.body.text), _uses(task.body.text), strict=True):
        if not derived_objects([statement]):  # A view's rows are read only where the view is.
            yield (
                statement,
                {short_name(use.table) for use in through_views(uses, views) if use.action is Action.READ},
            )


def reads_own_earlier_partition(task: TaskDefinition) -> bool:
    views = tuple(task.lineage.views.items()) if task.lineage else ()
    return bool(dates := task.date_references) and _reads_own_earlier_partition(task.body.text, dates, views)


# Few, since tokens take room. Each task's waits are worked out once, and then kept.
_statements = lru_cache(maxsize=16)(statements_of)


@lru_cache(maxsize=_CACHED_TASKS)
def _uses(body: str) -> list[list[Use]]:
    return [list(table_uses([statement])) for statement in _statements(body)]


@lru_cache(maxsize=_CACHED_TASKS)
def _reads_own_earlier_partition(
    body: str, dates: frozenset[str], views: tuple[tuple[str, tuple[str, ...]], ...]
) -> bool:
    statements = _statements(body)
    uses = [list(through_views(own, dict(views))) for own in _uses(body)]
    writes = [use for each in uses for use in each if use.action in WRITES and _is_by_date(use, dates)]
    rebuilt: set[str] = set()
    for statement, own in zip(statements, uses, strict=True):
        reads = [use.table for use in own if use.action is Action.READ]
        for write in writes:
            if write.table not in rebuilt and _may_read_other_date(statement, reads, write, dates):
                return True
        rebuilt |= {use.table for use in own if use.action in (Action.RESET, Action.DROP)}
    return False


def _is_by_date(write: Use, dates: frozenset[str]) -> bool:
    return any("=" not in part or _has_date(part, dates) for part in write.partition)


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
