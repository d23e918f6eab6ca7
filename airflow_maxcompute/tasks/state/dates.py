"""Updates a task's ledger as its runs end, and reads it by business date."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from datetime import date, datetime, timedelta
from itertools import groupby
from typing import NamedTuple

from airflow_maxcompute.tasks.model.graph import TaskGraph
from airflow_maxcompute.tasks.model.overrides import tick_served
from airflow_maxcompute.tasks.model.run_requests import RunRequest
from airflow_maxcompute.tasks.model.schedules import INSTANT
from airflow_maxcompute.tasks.state.backfills import backfills_journal
from airflow_maxcompute.tasks.state.excerpts import ExcerptedGraph, read_outline
from airflow_maxcompute.tasks.state.journal import Store
from airflow_maxcompute.tasks.state.ledger import (
    NEEDING_REPAIR,
    DateRanges,
    Ledger,
    Span,
    TickState,
    ledger_journal,
    read_ledger,
)
from airflow_maxcompute.tasks.state.roster import ROSTER_SUFFIX, Roster
from airflow_maxcompute.tasks.state.shared_records import shared_record


class BusinessDate(NamedTuple):
    day: date
    ticks: Counter[TickState]

    @property
    def state(self) -> TickState:
        return max(self.ticks, key=lambda state: state.severity)


def read_roster(graph_store: Store, root: str) -> Roster:
    """Return a graph's roster, which must not be changed."""
    return shared_record(graph_store, root + ROSTER_SUFFIX, Roster)


def record_tick(
    graph_store: Store,
    graph: TaskGraph,
    name: str,
    request: RunRequest,
    state: TickState,
    duration: timedelta | None = None,
    roster: Roster | None = None,
) -> DateRanges:
    """Enter how a task's part in a run ended, and return the business dates that now need repair.

    :param roster: The graph's, if the caller has read it. It is large in a large graph.
    """
    if not graph.timing.keeps_ledger or name == graph.finalizer:
        return []
    with ledger_journal(graph_store, name) as ledger:
        if request.is_scheduled:
            _fill_before(graph_store, graph, name, ledger, request, roster)
        if tick := tick_served(graph, request):
            ledger.enter(graph.timing, request, tick, state)
        if duration is not None:
            ledger.note_duration(duration)
    return dates_needing_repair(graph, ledger)


def _fill_before(
    graph_store: Store,
    graph: TaskGraph,
    name: str,
    ledger: Ledger,
    request: RunRequest,
    roster: Roster | None,
) -> None:
    until, now = request.tick - INSTANT, request.started
    # The roster is as large as the graph. The outline is read again, since the timing may have been edited.
    if (
        isinstance(graph, ExcerptedGraph)
        and graph.is_own(name)
        and (outline := read_outline(graph_store, graph.name))
    ):
        ledger.fill(name, outline.periods, graph.excerpt.since, until, now)
    else:
        fill_ledger(ledger, roster or read_roster(graph_store, graph.name), name, until, now)


def tick_of(graph: TaskGraph, ledger: Ledger, request: RunRequest) -> datetime | None:
    """Return the tick of a task's ledger that a run counts for, if any."""
    moment = tick_served(graph, request) if graph.timing.keeps_ledger else None
    return moment and ledger.tick_meant(graph.timing, moment, request)


def fill_ledger(ledger: Ledger, roster: Roster, name: str, until: datetime, now: datetime) -> None:
    """Enter a task's ticks up to `until`.

    Nothing is entered for a task that the roster lacks: its ledger starts with its first scheduled run.
    """
    if name in roster.members and roster.periods:
        ledger.fill(name, roster.periods, roster.members[name].since, until, now)


def dates_needing_repair(graph: TaskGraph, ledger: Ledger) -> DateRanges:
    """Return the business dates that failed or are missing.

    A graph without a date parameter has none, since its next run does whatever a failed one would have.
    """
    return ledger.dates(NEEDING_REPAIR) if graph.timing.is_dated else []


def business_date_of(graph: TaskGraph, request: RunRequest) -> date | None:
    timing = graph.timing
    tick = tick_served(graph, request) if timing.keeps_ledger and timing.is_dated else None
    return timing.grid.business_date(tick) if tick else None


def ledger_until_now(
    graph_store: Store,
    graph: TaskGraph,
    name: str,
    now: datetime,
    running: datetime | None = None,
    roster: Roster | None = None,
) -> Ledger:
    """Return a task's ledger with the ticks that have passed since its last run. Nothing is stored.

    :param running: The tick of the run that is under way.
    :param roster: The graph's, if the caller has read it. It is large in a large graph.
    """
    if name == graph.finalizer:
        return Ledger()
    ledger = read_ledger(graph_store, name)
    if graph.timing.keeps_ledger:
        latest = graph.timing.grid.schedule.latest_tick(now)
        is_pending = ledger.state_of(latest) is None
        fill_ledger(ledger, roster or read_roster(graph_store, graph.name), name, now, now)
        if is_pending:  # The latest tick runs even if others are dropped.
            ledger.change(latest, latest, [TickState.DROPPED], TickState.OWED)
        if running:
            ledger.change(running, running, [TickState.OWED, TickState.DROPPED], TickState.RUNNING)
    return ledger


def shown_ledger(
    graph_store: Store, graph: TaskGraph, name: str, now: datetime, running: datetime | None
) -> Ledger:
    """Return the ledger to show for a task. A flow's root has no SQL, so it shows its files' worst states."""
    backfills = backfills_journal(graph_store, graph.name).record
    roster = read_roster(graph_store, graph.name)

    def own_ledger(task: str) -> Ledger:
        return backfills.laid_over(task, ledger_until_now(graph_store, graph, task, now, running, roster))

    ledger = own_ledger(name)
    if graph.root.flow and name == graph.name:
        files = [own_ledger(each) for each in graph.descendants(name) if not graph.tasks[each].is_join]
        spans = dict.fromkeys(span for file in files for span in file.spans)  # Most files have the same.
        for span in sorted(spans, key=lambda span: span.state.severity):
            if span.state.severity > TickState.SKIPPED.severity:
                milder = [state for state in TickState if state.severity < span.state.severity]
                ledger.change(span.first, span.last, milder, span.state)
            ledger.put_where_empty(span)
    return ledger


def business_dates(ledger: Ledger) -> Iterator[BusinessDate]:
    """Yield each date that has a tick, the latest first."""
    for day, counts in groupby(_ticks_by_day(ledger), key=lambda count: count[0]):
        yield BusinessDate(day, sum((Counter({state: ticks}) for _, state, ticks in counts), Counter()))


def _ticks_by_day(ledger: Ledger) -> Iterator[tuple[date, TickState, int]]:
    for span in reversed(ledger.spans):
        rest: Span | None = span
        while rest:
            start = span.grid.start_of(span.grid.day(rest.last))
            of_day = rest.within(start, rest.last) or rest
            yield span.grid.business_date(rest.last), span.state, sum(1 for _ in of_day.ticks())
            rest = rest.within(rest.first, start - INSTANT)
