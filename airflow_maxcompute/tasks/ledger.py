"""What became of each tick of a task. It is kept beside the task, so it outlives the scheduler's runs."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import date, datetime, timedelta
from enum import StrEnum

from airflow_maxcompute.tasks.journal import Journal, Store
from airflow_maxcompute.tasks.run_requests import RunRequest
from airflow_maxcompute.tasks.schedules import INSTANT, ticks_after
from airflow_maxcompute.tasks.timing import Grid, Timing

LEDGER_SUFFIX = ".ledger"
# Keeps a ledger under the 64 KB that Airflow allows a stored value.
MAX_SPANS = 300

_SPELLED_RANGES = 10

DateRanges = Sequence[tuple[date, date]]


class TickState(StrEnum):
    """From best to worst."""

    SUCCEEDED = "SUCCEEDED"
    SKIPPED = "SKIPPED"
    """A WHEN was false."""
    WAIVED = "WAIVED"
    DROPPED = "DROPPED"
    """It was missed by a task that does not owe its ticks."""
    RUNNING = "RUNNING"
    OWED = "OWED"
    """It will run unasked."""
    MISSING = "MISSING"
    """It has not run, and will not unless someone asks."""
    FAILED = "FAILED"

    @property
    def severity(self) -> int:
        return list(TickState).index(self)


INCOMPLETE = (TickState.OWED, TickState.MISSING, TickState.FAILED)
NEEDING_REPAIR = (TickState.MISSING, TickState.FAILED)


@dataclass(frozen=True)
class Span:
    """Ticks in a row that share a state."""

    first: datetime
    """It may be the last tick of an earlier schedule, and so lie off the grid."""
    last: datetime
    state: TickState
    grid: Grid

    def oldest_first(self) -> Iterator[datetime]:
        yield self.first
        yield from ticks_after(self.grid.schedule, self.first, end=self.last)

    def latest_first(self) -> Iterator[datetime]:
        tick = self.last
        while tick > self.first:
            yield tick
            tick = self.grid.schedule.latest_tick(tick - INSTANT)
        yield self.first

    def within(self, start: datetime, end: datetime) -> Span | None:
        """Return the part from `start` to `end`, both included."""
        if end < self.first or start > self.last:
            return None
        schedule = self.grid.schedule
        first = self.first if start <= self.first else schedule.next_tick(start - INSTANT)
        last = self.last if end >= self.last else max(self.first, schedule.latest_tick(end))
        return replace(self, first=first, last=last) if first <= last else None

    def adjoins(self, later: Span) -> bool:
        return self.grid == later.grid and self.grid.schedule.next_tick(self.last) == later.first


@dataclass
class Ledger:
    spans: list[Span] = field(default_factory=list)
    """In order of time, without overlaps."""
    last_scheduled: datetime | None = None
    """The schedule has been followed up to this tick. Later entries come from runs that people started."""
    grid: Grid | None = None
    """Which schedule that was."""

    def state_of(self, tick: datetime) -> TickState | None:
        return next((span.state for span in self.spans if span.within(tick, tick)), None)

    def has_run_after(self, tick: datetime) -> bool:
        return any(
            span.last > tick and span.state in (TickState.SUCCEEDED, TickState.FAILED) for span in self.spans
        )

    def parts(self, start: datetime, end: datetime, states: Collection[TickState]) -> list[Span]:
        return [part for span in self.spans if span.state in states and (part := span.within(start, end))]

    def dates(self, states: Collection[TickState]) -> DateRanges:
        """Return the first and last business date of each stretch of ticks in one of these states."""
        ranges: list[tuple[date, date]] = []
        for span in self.spans:
            if span.state in states:
                first, last = span.grid.business_date(span.first), span.grid.business_date(span.last)
                if ranges and first - ranges[-1][1] <= timedelta(days=1):
                    first = ranges.pop()[0]
                ranges.append((first, last))
        return ranges

    def record(self, timing: Timing, request: RunRequest, tick: datetime, state: TickState) -> None:
        """Enter how a run ended. `tick` is the one that gave its parameters."""
        if request.is_scheduled:
            last = tick if request.is_follow_up else timing.last_alike(tick, request.started)
            if self.last_scheduled is None or last > self.last_scheduled:
                self.fill(timing, tick - INSTANT, request.started)
                self.last_scheduled, self.grid = last, timing.grid
            self.mark(Span(tick, last, state, timing.grid), over=(None, TickState.OWED))
        own = self._tick_meant(timing, tick, request)
        if own and state in (TickState.SUCCEEDED, TickState.FAILED):
            # A task that ran without its parents gets no new entry, since it must still run after them.
            if not self.change(own, own, list(TickState), state) and not request.only:
                self.put(Span(own, own, state, timing.grid))
        elif own == tick and state is TickState.SKIPPED:
            self.change(tick, tick, INCOMPLETE, state)
        if state in (TickState.SUCCEEDED, TickState.WAIVED):
            self._repair_alike(timing, tick, request.started, state)

    def fill(self, timing: Timing, until: datetime, now: datetime, due: datetime | None = None) -> None:
        """Enter the ticks up to `until` that no run has accounted for, and age those that were owed.

        :param due: Where they start, if the task has yet to run on this schedule.
        """
        first = (
            timing.following(self.last_scheduled) if self.last_scheduled and self.grid == timing.grid else due
        )
        if first and first <= (until := min(until, timing.end or until)):
            last = max(first, timing.grid.schedule.latest_tick(until))
            state = TickState.OWED if timing.owes_ticks else TickState.DROPPED
            self.mark(Span(first, last, state, timing.grid), over=(None,))
        self.age(timing, now)

    def age(self, timing: Timing, now: datetime) -> None:
        """Mark the owed ticks that have become too old to run."""
        if self.spans:
            self.change(
                self.spans[0].first, timing.oldest_owed(now) - INSTANT, [TickState.OWED], TickState.MISSING
            )

    def change(self, start: datetime, end: datetime, states: Collection[TickState], state: TickState) -> bool:
        """Give the ticks from `start` to `end` that are in one of `states` another. Tell if any were."""
        for part in (parts := self.parts(start, end, states)):
            self.put(replace(part, state=state))
        return bool(parts)

    def mark(self, new: Span, over: Collection[TickState | None]) -> None:
        """Enter a span, but only where the present state is among `over`. None stands for no entry."""
        kept = [span for span in self.spans if span.state not in over and span.within(new.first, new.last)]
        starts = [new.first, *(span.last + INSTANT for span in kept)]
        ends = [*(span.first - INSTANT for span in kept), new.last]
        for part in filter(None, map(new.within, starts, ends)):
            self.put(part)

    def _tick_meant(self, timing: Timing, moment: datetime, request: RunRequest) -> datetime | None:
        """A run that was started between ticks stands for that day's latest, if their parameters agree."""
        if self.state_of(moment):
            return moment
        tick = timing.grid.schedule.latest_tick(moment)
        is_meant = timing.grid.day(tick) == timing.grid.day(moment) and timing.are_alike(tick, moment)
        return tick if is_meant and tick <= request.started else None

    def _repair_alike(self, timing: Timing, tick: datetime, now: datetime, state: TickState) -> None:
        """A run also stands for the incomplete ticks of its day that have the same parameters."""
        day = timing.grid.day(tick)
        start, end = timing.grid.start_of(day), timing.grid.start_of(day + timedelta(days=1)) - INSTANT
        for part in self.parts(start, min(end, now), INCOMPLETE):
            for other in part.latest_first():
                if timing.are_alike(tick, other):
                    self.put(Span(other, other, state, part.grid))

    def put(self, new: Span) -> None:
        before = [part for span in self.spans if (part := span.within(span.first, new.first - INSTANT))]
        after = [part for span in self.spans if (part := span.within(new.last + INSTANT, span.last))]
        if before and before[-1].state is new.state and before[-1].adjoins(new):
            new = replace(new, first=before.pop().first)
        if after and after[0].state is new.state and new.adjoins(after[0]):
            new = replace(new, last=after.pop(0).last)
        self.spans = [*before, new, *after]
        while len(self.spans) > MAX_SPANS:
            self._condense()

    def _condense(self) -> None:
        """Join the oldest neighbours that are both complete or both not, or else the oldest."""

        def cost(index: int) -> tuple[int, int]:
            return sum(span.state in INCOMPLETE for span in self.spans[index : index + 2]) % 2, index

        index = min(range(len(self.spans) - 1), key=cost)
        earlier, later = self.spans[index : index + 2]
        # The worse state is kept, but no tick that has run may become owed again.
        state = max(earlier.state, later.state, key=lambda state: state.severity)
        state = TickState.MISSING if state is TickState.OWED else state
        self.spans[index : index + 2] = [replace(later, first=earlier.first, state=state)]


def ledger_journal(graph_store: Store, name: str) -> Journal[Ledger]:
    return Journal(graph_store, name + LEDGER_SUFFIX, Ledger)


def spell_dates(ranges: DateRanges) -> str:
    texts = [f"{first:%Y%m%d}" + (f" to {last:%Y%m%d}" if last > first else "") for first, last in ranges]
    return ", ".join(texts[-_SPELLED_RANGES:]) + (" and earlier ones" if len(texts) > _SPELLED_RANGES else "")


def missing_dates_advice(name: str, ranges: DateRanges) -> str:
    return (
        f"These business dates failed or never ran: {spell_dates(ranges)}. Clear their runs or backfill them "
        f"in Airflow, or give one up with ALTER TASK {name} WAIVE '{ranges[0][0]:%Y%m%d}'."
    )
