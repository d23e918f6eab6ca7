"""Giving up what a task owes: business dates, or its part in an unfinished run."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace
from datetime import date, datetime, timedelta

from airflow_maxcompute.tasks.dates import record_tick
from airflow_maxcompute.tasks.graph import TaskGraph
from airflow_maxcompute.tasks.journal import Store, TaskJournal
from airflow_maxcompute.tasks.ledger import INCOMPLETE, TickState, ledger_journal
from airflow_maxcompute.tasks.progress import IN_FLIGHT
from airflow_maxcompute.tasks.run_requests import RunRequest
from airflow_maxcompute.tasks.schedules import INSTANT
from airflow_maxcompute.tasks.stream_runs import StreamRunJournal

_DAY = timedelta(days=1)


def waive_dates(
    graph_store: Store,
    graph: TaskGraph,
    name: str,
    dates: tuple[date, date],
    due: datetime | None,
    now: datetime,
) -> bool:
    """Waive a range of business dates for a task and its descendants. Tell whether any was incomplete."""
    grid, has_waived = graph.timing.grid, False
    start, end = grid.start_of(dates[0] + _DAY), min(grid.start_of(dates[1] + 2 * _DAY) - INSTANT, now)
    for each in (name, *graph.descendants(name)) if graph.timing.keeps_ledger else ():
        with ledger_journal(graph_store, each) as ledger:
            # Ticks that the schedule has yet to reach get an entry only if they are waived.
            passed = replace(ledger)
            passed.fill(graph.timing, now, now, due)
            for span in passed.parts(start, end, INCOMPLETE):
                ledger.put(replace(span, state=TickState.WAIVED))
                has_waived = True
    return has_waived


def waive_unfinished(graph_store: Store, graph: TaskGraph, name: str) -> bool:
    """Waive the part of a task and its descendants, and of missing tasks. Tell whether there was any."""
    journal = StreamRunJournal(graph_store, graph)
    names = [each for each in journal.unfinished() if each in (name, *graph.descendants(name))]
    names += journal.missing
    _waive_parts(graph_store, graph, journal, names)
    return bool(names)


def waive_statement(graph_store: Store, graph: TaskGraph, name: str) -> bool:
    """Count the statement at which a task's part in the unfinished run has stopped as done, if it has."""
    journal = StreamRunJournal(graph_store, graph)
    with TaskJournal(graph_store, name) as state:
        progress = state.progress
        if not (progress and progress.stream_run == journal.record.id and name in journal.unfinished()):
            return False
        if progress.phase in IN_FLIGHT or progress.done >= len(progress.statements):
            return False
        progress.dismiss_unknown()
        progress.done, progress.has_written, progress.revision = (
            progress.done + 1,
            True,
            progress.revision + 1,
        )
    return True


def waive_marked(
    graph_store: Store, graph: TaskGraph, request: RunRequest, names: Collection[str] | None
) -> None:
    """Waive what someone has marked as successful: some tasks of a run or, given None, all of it."""
    journal = StreamRunJournal(graph_store, graph)
    began = journal.record.request
    if (
        began
        and (request.id == began.id or request.started >= began.started)
        and (left := journal.unfinished())
    ):
        _waive_parts(graph_store, graph, journal, [each for each in left if names is None or each in names])
        if request.id != began.id:
            return  # It was trying to finish that run, and has not begun on its own tick.
    if names is None:
        _waive_parts(graph_store, graph, journal, journal.missing)
    for name in filter(request.includes, graph.tasks if names is None else names):
        record_tick(graph_store, graph, name, request, TickState.WAIVED)


def _waive_parts(
    graph_store: Store, graph: TaskGraph, journal: StreamRunJournal, names: Collection[str]
) -> None:
    with journal as stream_run:
        stream_run.waived = sorted({*stream_run.waived, *names})
        stream_run.is_unfinished = bool(journal.unfinished())
    for name in names:
        if stream_run.request and name in graph.tasks:
            record_tick(graph_store, graph, name, stream_run.request, TickState.WAIVED)
