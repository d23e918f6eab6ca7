"""Finds the tables that a task writes date by date, and whether it reads its own earlier dates there."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import lru_cache

from airflow_maxcompute.sql.analysis.lineage import may_be_same_table, short_name, tables_read, through_views
from airflow_maxcompute.sql.analysis.table_uses import WRITES, Action, Use, table_uses
from airflow_maxcompute.sql.split import Statement
from airflow_maxcompute.tasks.model.definition import TaskDefinition, statements_of

_CACHED_TASKS = 20_000
_ORDERS = ("<", ">", "!")


def tables_taken(task: TaskDefinition) -> set[str]:
    """Return the short names of the tables that a task reads."""
    return set(map(short_name, task.lineage.inputs if task.lineage else tables_read(task.statements)))


def tables_by_date(task: TaskDefinition) -> set[str]:
    """Return the short names of the tables in which each of a task's dates has its own partition."""
    dates = task.date_references
    writes = (use for each in _uses(task.body.text) for use in each if use.action in WRITES) if dates else ()
    return {short_name(use.table) for use in writes if _is_by_date(use, dates)}


def reads_own_earlier_partition(task: TaskDefinition) -> bool:
    views = tuple(task.lineage.views.items()) if task.lineage else ()
    return bool(dates := task.date_references) and _reads_own_earlier_partition(task.body.text, dates, views)


@lru_cache(maxsize=_CACHED_TASKS)
def _uses(body: str) -> list[list[Use]]:
    return [list(table_uses([statement])) for statement in statements_of(body)]


@lru_cache(maxsize=_CACHED_TASKS)
def _reads_own_earlier_partition(
    body: str, dates: frozenset[str], views: tuple[tuple[str, tuple[str, ...]], ...]
) -> bool:
    statements = statements_of(body)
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
