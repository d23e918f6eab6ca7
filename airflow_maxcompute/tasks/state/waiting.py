"""What a task's ledger does not say of its WAITING ticks: since when, and what `wait_until` last gave."""

from __future__ import annotations

from dataclasses import dataclass, field
from datetime import datetime, timedelta

from airflow_maxcompute.tasks.model.timing import Grid
from airflow_maxcompute.tasks.state.journal import Journal, Store
from airflow_maxcompute.tasks.state.ledger import Ledger, Span, TickState

WAITING_SUFFIX = ".waiting"

_ON_TIME = timedelta(minutes=1)
# Keeps the record under the 64 KB that Airflow allows a stored value.
_MOST_TICKS = 200


@dataclass
class WaitingTicks:
    late: dict[datetime, datetime] = field(default_factory=dict)
    """When each tick began to wait, unless that was at the tick itself."""
    asked: Ledger = field(default_factory=Ledger)
    """The ticks for which `wait_until` has been false are WAITING here. The others wait for tasks."""
    checked: datetime | None = None
    """When `wait_until` was last checked."""
    arrived: list[datetime] = field(default_factory=list)
    """The ticks for which that check was true, or failed in a way that a run must report."""
    error: str | None = None

    def since(self, tick: datetime) -> datetime:
        return self.late.get(tick, tick)

    def is_asked(self, tick: datetime) -> bool:
        return self.asked.state_of(tick) is TickState.WAITING

    def note_false(self, tick: datetime, grid: Grid, now: datetime) -> None:
        """The timeout of a condition counts from its first check, whatever the tick waited for before."""
        if not self.is_asked(tick):
            self.begin(tick, now)
            self.asked.put(Span(tick, tick, TickState.WAITING, grid))
        self.note_check(now, [each for each in self.arrived if each != tick])

    def end(self, tick: datetime) -> None:
        self.late.pop(tick, None)
        self.asked.change(tick, tick, [TickState.WAITING], TickState.SUCCEEDED)

    def begin(self, tick: datetime, now: datetime) -> None:
        self.end(tick)
        if now - tick > _ON_TIME:
            self.late = dict([*self.late.items(), (tick, now)][-_MOST_TICKS:])

    def note_check(self, now: datetime, arrived: list[datetime], error: str | None = None) -> None:
        self.checked, self.arrived, self.error = now, arrived[:_MOST_TICKS], error


def begin_waiting(graph_store: Store, name: str, tick: datetime, now: datetime) -> None:
    with waiting_journal(graph_store, name) as record:
        record.begin(tick, now)


def waiting_journal(graph_store: Store, name: str) -> Journal[WaitingTicks]:
    return Journal(graph_store, name + WAITING_SUFFIX, WaitingTicks)
