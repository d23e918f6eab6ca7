"""A task's ledger as its runs and its readers use it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from datetime import date, datetime
from itertools import groupby
from typing import NamedTuple

from airflow_maxcompute.tasks.graph import TaskGraph
from airflow_maxcompute.tasks.journal import Store
from airflow_maxcompute.tasks.ledger import (
    NEEDING_REPAIR,
    DateRanges,
    Ledger,
    Span,
    TickState,
    ledger_journal,
)
from airflow_maxcompute.tasks.overrides import tick_served
from airflow_maxcompute.tasks.run_requests import RunRequest


class BusinessDate(NamedTuple):
    day: date
    ticks: Counter[TickState]

    @property
    def state(self) -> TickState:
        return max(self.ticks, key=lambda state: state.severity)


def record_tick(
    graph_store: Store, graph: TaskGraph, name: str, request: RunRequest, state: TickState
) -> DateRanges:
    """Enter how a task's part in a run ended, and return the business dates that now need repair."""
    if not graph.timing.keeps_ledger:
        return []
    with ledger_journal(graph_store, name) as ledger:
        if tick := tick_served(graph, request):
            ledger.record(graph.timing, request, tick, state)
    return dates_needing_repair(graph, ledger)


def dates_needing_repair(graph: TaskGraph, ledger: Ledger) -> DateRanges:
    """Without a date parameter there are none: the next run does whatever a failed one would have."""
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
    due: datetime | None = None,
    running: datetime | None = None,
) -> Ledger:
    """Return a task's ledger with the ticks that have passed since its last run. Nothing is stored.

    :param due: The tick that the scheduler will run next.
    :param running: The tick of the run that is under way.
    """
    ledger, timing = ledger_journal(graph_store, name).record, graph.timing
    if timing.keeps_ledger:
        latest = timing.grid.schedule.latest_tick(now)
        is_pending = ledger.state_of(latest) is None
        if running and timing.grid.is_tick(running):
            ledger.mark(Span(running, running, TickState.RUNNING, timing.grid), over=(None, TickState.OWED))
        ledger.fill(timing, now, now, due)
        if is_pending:  # The latest tick runs even if others are dropped.
            ledger.change(latest, latest, [TickState.DROPPED], TickState.OWED)
    return ledger


def business_dates(ledger: Ledger) -> Iterator[BusinessDate]:
    """Yield each date that has a tick, the latest first."""
    ticks = (
        (span.grid.business_date(tick), span.state)
        for span in reversed(ledger.spans)
        for tick in span.latest_first()
    )
    for day, states in groupby(ticks, key=lambda tick: tick[0]):
        yield BusinessDate(day, Counter(state for _, state in states))
