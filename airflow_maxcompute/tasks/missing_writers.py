"""A flow's order comes from its tables, so a deleted file leaves no trace in it. A record remembers."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from airflow_maxcompute.errors import ProgrammingError
from airflow_maxcompute.sql.lineage import may_be_same_table, tables_read
from airflow_maxcompute.tasks.graph import TaskGraph
from airflow_maxcompute.tasks.journal import Journal, Store

WRITERS_SUFFIX = ".writers"


@dataclass
class Writers:
    tables: dict[str, list[str]] = field(default_factory=dict)
    """What each file wrote when it last wrote anything."""


def writers_journal(graph_store: Store, flow: TaskGraph) -> Journal[Writers]:
    return Journal(graph_store, flow.name + WRITERS_SUFFIX, Writers)


def follow_writers(graph_store: Store, flow: TaskGraph) -> None:
    if flow.root.flow:
        with writers_journal(graph_store, flow) as writers:
            writers.tables |= {
                name: tables for name, task in flow.tasks.items() if (tables := task.tables_written)
            }


def require_writers(graph_store: Store, flow: TaskGraph, name: str) -> None:
    """Keep a task from succeeding on a table that nothing fills any more."""
    for writer, table in _unfilled(writers_journal(graph_store, flow).record, flow, name):
        raise ProgrammingError(
            f"task {name} reads {table}, but task {writer}, which wrote it, is missing or empty; "
            f"restore its file or, if the table is now filled elsewhere, run ALTER TASK {name} WAIVE"
        )


def waive_writers(graph_store: Store, flow: TaskGraph, names: Iterable[str]) -> bool:
    """Let these tasks read their tables without a writer, and tell whether any lacked one."""
    with writers_journal(graph_store, flow) as writers:
        unfilled = {each for name in names for each in _unfilled(writers, flow, name)}
        for writer, table in unfilled:
            writers.tables[writer].remove(table)
    return bool(unfilled)


def _unfilled(writers: Writers, flow: TaskGraph, name: str) -> Iterator[tuple[str, str]]:
    """Yield each table that a task reads and whose writer has gone, after that writer's name."""
    read = tables_read(flow.tasks[name].statements)
    for writer, written in writers.tables.items():
        tables = [table for table in written if writer != name and _is_among(table, read)]
        if tables and not (writer in flow.tasks and flow.tasks[writer].tables_written):
            filled = [table for task in flow.tasks.values() for table in task.tables_written]
            yield from ((writer, table) for table in tables if not _is_among(table, filled))


def _is_among(table: str, tables: Iterable[str]) -> bool:
    return any(may_be_same_table(table, other) for other in tables)
