"""A flow's order comes from its tables, so a deleted file leaves no trace in it. Its roster remembers."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from airflow_maxcompute.errors import ProgrammingError
from airflow_maxcompute.sql.lineage import may_be_same_table, tables_read
from airflow_maxcompute.tasks.graph import TaskGraph
from airflow_maxcompute.tasks.journal import Store
from airflow_maxcompute.tasks.roster import Roster, roster_journal


def require_writers(graph_store: Store, flow: TaskGraph, name: str) -> None:
    """Keep a task from succeeding on a table that nothing fills any more."""
    for writer, table in _unfilled(roster_journal(graph_store, flow.name).record, flow, name):
        raise ProgrammingError(
            f"task {name} reads {table}, but task {writer}, which wrote it, is missing or empty; "
            f"restore its file or, if the table is now filled elsewhere, run ALTER TASK {name} WAIVE"
        )


def waive_writers(graph_store: Store, flow: TaskGraph, names: Iterable[str]) -> bool:
    """Let these tasks read their tables without a writer, and tell whether any lacked one."""
    with roster_journal(graph_store, flow.name) as roster:
        unfilled = {each for name in names for each in _unfilled(roster, flow, name)}
        for writer, table in unfilled:
            roster.members[writer].tables.remove(table)
    return bool(unfilled)


def _unfilled(roster: Roster, flow: TaskGraph, name: str) -> Iterator[tuple[str, str]]:
    """Yield each table that a task reads and whose writer has gone, after that writer's name."""
    read = tables_read(flow.tasks[name].statements)
    for writer, member in roster.members.items():
        tables = [table for table in member.tables if writer != name and _is_among(table, read)]
        if tables and not (writer in flow.tasks and flow.tasks[writer].tables_written):
            filled = [table for task in flow.tasks.values() for table in task.tables_written]
            yield from ((writer, table) for table in tables if not _is_among(table, filled))


def _is_among(table: str, tables: Iterable[str]) -> bool:
    return any(may_be_same_table(table, other) for other in tables)
