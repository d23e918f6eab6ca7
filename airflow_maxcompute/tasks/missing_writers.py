"""A flow's order comes from its tables, so a deleted file leaves no trace in it. Its runs remember it."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field

from airflow_maxcompute.errors import ProgrammingError
from airflow_maxcompute.sql.lineage import may_be_same_table, tables_read, tables_written
from airflow_maxcompute.tasks.graph import TaskGraph
from airflow_maxcompute.tasks.journal import Journal, Store

WRITERS_SUFFIX = ".writers"


@dataclass
class Writers:
    """Both give the task by the table's name."""

    present: dict[str, str] = field(default_factory=dict)
    missing: dict[str, str] = field(default_factory=dict)
    """The tables whose last writer has left the flow, or no longer writes anything."""


def note_writers(graph_store: Store, flow: TaskGraph) -> None:
    present = {table: name for name in flow.tasks for table in _written_by(flow, name)}
    with _journal(graph_store, flow) as writers:
        left = {table: name for table, name in writers.present.items() if name not in present.values()}
        writers.missing = {
            table: name for table, name in (writers.missing | left).items() if not _among(table, present)
        }
        writers.present = present


def require_writers(graph_store: Store, flow: TaskGraph, name: str) -> None:
    """Keep a task from succeeding on a table that nothing fills any more."""
    missing = _journal(graph_store, flow).record.missing
    if table := next(iter(_read_by(flow, [name], missing)), None):
        raise ProgrammingError(
            f"task {name} reads {table}, but task {missing[table]}, which wrote it, is missing or empty; "
            f"restore its file or, if the table is now filled elsewhere, run ALTER TASK {name} WAIVE"
        )


def waive_writers(graph_store: Store, flow: TaskGraph, names: Iterable[str]) -> bool:
    """Let these tasks read their tables without a writer, and tell whether any lacked one."""
    with _journal(graph_store, flow) as writers:
        for table in (waived := _read_by(flow, names, writers.missing)):
            del writers.missing[table]
    return bool(waived)


def _written_by(flow: TaskGraph, name: str) -> list[str]:
    task = flow.tasks[name]
    return [*tables_written(task.statements), *filter(None, [task.properties.output_table])]


def _read_by(flow: TaskGraph, names: Iterable[str], tables: dict[str, str]) -> list[str]:
    read = [table for name in names for table in tables_read(flow.tasks[name].statements)] if tables else []
    return [table for table in tables if _among(table, read)]


def _among(table: str, tables: Iterable[str]) -> bool:
    return any(may_be_same_table(table, other) for other in tables)


def _journal(graph_store: Store, flow: TaskGraph) -> Journal[Writers]:
    return Journal(graph_store, flow.name + WRITERS_SUFFIX, Writers)
