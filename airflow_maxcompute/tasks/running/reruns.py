"""What running a task for a past tick does to the tables that all its ticks share."""

from __future__ import annotations

from collections.abc import Collection
from datetime import datetime

from airflow_maxcompute.sql.analysis.appends import accumulations, uncleared_appends
from airflow_maxcompute.sql.analysis.table_uses import Action, table_uses
from airflow_maxcompute.tasks.model.definition import TaskDefinition
from airflow_maxcompute.tasks.model.graph import TaskGraph
from airflow_maxcompute.tasks.running.scratch_tables import ScratchTables
from airflow_maxcompute.tasks.state.journal import Store, TaskJournal
from airflow_maxcompute.tasks.state.ledger import TickState, ledger_journal
from airflow_maxcompute.tasks.state.waiting import begin_waiting

_LEFT_OUT = (TickState.SKIPPED, TickState.WAIVED)


def ancestors_to_rerun(
    graph_store: Store, graph: TaskGraph, name: str, tick: datetime, in_run: Collection[str]
) -> set[str] | None:
    """Return the ancestors that must run with a task, since its input now holds another date's rows.

    Return None if one of them cannot run twice.
    """
    scratch, again, readers = ScratchTables(graph), set[str](), [name]
    while readers:
        ancestors = graph.ancestors(reader := readers.pop())
        for writer in ancestors:
            # A task without a date would only write what is there already.
            if writer in in_run or writer in again or not graph.tasks[writer].date_references:
                continue
            last = _last_tick(graph_store, writer)
            if (
                last
                and last != tick
                and ledger_journal(graph_store, writer).record.state_of(tick) not in _LEFT_OUT
                and scratch.is_overwritten(reader, tick, {writer: [last]}, counts_max_pt=False)
            ):
                between = {writer, *graph.descendants(writer)}.intersection(ancestors) - {*in_run} - again
                again |= between
                readers += between
    return again if all(can_run_twice(graph.tasks[each]) for each in again) else None


def can_run_twice(task: TaskDefinition) -> bool:
    if task.properties.is_inert or task.program:
        return task.properties.dry_run and not task.properties.frozen
    statements = task.statements
    adds = any(uncleared_appends(table_uses(statements))) or any(accumulations(statements))
    return not (adds or task.properties.output_table)


def tables_of_one_date(task: TaskDefinition) -> list[str]:
    """Return the tables that a dated task replaces whole, which so hold the date that ran last."""
    if task.properties.is_inert:
        return []
    dates, lasting = task.date_references, task.tables_written
    replaced = (use.table for use in table_uses(task.statements) if use.action is Action.RESET and dates)
    return [
        table
        for table in dict.fromkeys(replaced)
        if table in lasting and not any(date in table for date in dates)
    ]


def restore_latest_dates(graph_store: Store, graph: TaskGraph, now: datetime) -> bool:
    """Have each task run its latest tick again if an earlier one has since replaced one of its tables."""
    is_any_due = False
    for name, task in graph.main_tasks.items():
        with ledger_journal(graph_store, name) as ledger:
            latest = next(
                (each.last for each in reversed(ledger.spans) if each.state is TickState.SUCCEEDED), None
            )
            last = _last_tick(graph_store, name)
            if latest and last and last < latest and tables_of_one_date(task) and can_run_twice(task):
                is_any_due = ledger.change(latest, latest, [TickState.SUCCEEDED], TickState.WAITING)
                begin_waiting(graph_store, name, latest, now)
    return is_any_due


def _last_tick(graph_store: Store, name: str) -> datetime | None:
    progress = TaskJournal(graph_store, name).record.progress
    return progress.tick if progress else None
