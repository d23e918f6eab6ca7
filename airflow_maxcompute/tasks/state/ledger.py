"""What became of each tick of a task. It is kept beside the task, so it outlives the scheduler's runs."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date, datetime, timedelta
from enum import StrEnum

from airflow_maxcompute.tasks.model.run_requests import RunRequest
from airflow_maxcompute.tasks.model.schedules import INSTANT, ticks_after
from airflow_maxcompute.tasks.model.timing import Grid, Period, Timing
from airflow_maxcompute.tasks.state.journal import Journal, Store
from airflow_maxcompute.tasks.state.shared_records import read_record
from airflow_maxcompute.translation import gettext

LEDGER_SUFFIX = ".ledger"
# Keeps a ledger under the 64 KB that Airflow allows a stored value.
MAX_SPANS = 300

_SPELLED_RANGES = 10
_DURATIONS_KEPT = 15

DateRanges = Sequence[tuple[date, date]]


class TickState(StrEnum):
    """What became of a tick. The members are in order from best to worst."""

    SUCCEEDED = "SUCCEEDED"
    SKIPPED = "SKIPPED"
    """A WHEN was false."""
    WAIVED = "WAIVED"
    DROPPED = "DROPPED"
    """It was missed by a task that does not owe its ticks."""
    RUNNING = "RUNNING"
    OWED = "OWED"
    """It will run unasked."""
    WAITING = "WAITING"
    """It will run unasked once what it waits for is there."""
    MISSING = "MISSING"
    """It has not run, and will not unless someone asks."""
    FAILED = "FAILED"

    @property
    def severity(self) -> int:
        return _SEVERITIES[self]


_SEVERITIES = {state: rank for rank, state in enumerate(TickState)}
ANY_STATE = tuple(TickState)
SETTLED = (TickState.SUCCEEDED, TickState.SKIPPED, TickState.WAIVED)
"""The states that no other task waits on."""
INCOMPLETE = (TickState.OWED, TickState.WAITING, TickState.MISSING, TickState.FAILED)
NEEDING_REPAIR = (TickState.MISSING, TickState.FAILED)
_OUTCOMES = (TickState.SUCCEEDED, TickState.FAILED)


@dataclass(frozen=True)
class Span:
    """Ticks in a row that share a state."""

    first: datetime
    last: datetime
    state: TickState
    grid: Grid

    def ticks(self) -> Iterator[datetime]:
        yield self.first
        yield from ticks_after(self.grid.schedule, self.first, end=self.last)

    def within(self, start: datetime, end: datetime) -> Span | None:
        """Return the part from `start` to `end`, both included."""
        if end < self.first or start > self.last:
            return None
        if start <= self.first and end >= self.last:
            return self
        schedule = self.grid.schedule
        first = self.first if start <= self.first else schedule.next_tick(start - INSTANT)
        last = self.last if end >= self.last else schedule.latest_tick(end)
        return Span(first, last, self.state, self.grid) if first <= last else None

    def adjoins(self, later: Span) -> bool:
        return self.grid == later.grid and self.grid.schedule.next_tick(self.last) == later.first


@dataclass
class Ledger:
    spans: list[Span] = field(default_factory=list)
    """In order of time, without overlaps."""
    through: datetime | None = None
    """Every tick up to this time has an entry. Later entries come from runs that people started."""
    durations: list[float] = field(default_factory=list)
    """The seconds that the latest successful runs took, retries included."""

    def note_duration(self, duration: timedelta) -> None:
        self.durations = [*self.durations, round(duration.total_seconds(), 1)][-_DURATIONS_KEPT:]

    def state_of(self, tick: datetime) -> TickState | None:
        for span in reversed(self.spans):
            if span.first <= tick:
                return span.state if tick in (span.first, span.last) or span.within(tick, tick) else None
        return None

    @property
    def last_covered(self) -> datetime | None:
        """The latest tick up to `through` that has had its run, or will get one unasked."""
        states = set(TickState) - {TickState.MISSING, TickState.DROPPED}
        parts = self.parts(self.spans[0].first, self.through, states) if self.spans and self.through else []
        return parts[-1].last if parts else None

    def has_run_after(self, tick: datetime) -> bool:
        return any(
            span.last > tick and span.state in (TickState.SUCCEEDED, TickState.FAILED) for span in self.spans
        )

    def parts(self, start: datetime, end: datetime, states: Collection[TickState]) -> list[Span]:
        near = [span for span in self.spans if span.last >= start and span.state in states]
        return [part for span in near if (part := span.within(start, end))]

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

    def enter(self, timing: Timing, request: RunRequest, tick: datetime, state: TickState) -> None:
        """Enter how a run ended. `tick` is the one that gave its parameters."""
        if request.is_scheduled:
            last = tick if request.is_follow_up else timing.last_alike(tick, request.started)
            self.through = max(last, self.through or last)
            self.change(tick, last, (TickState.OWED, TickState.DROPPED), state)
            if timing.grid.is_tick(tick):
                self.put_where_empty(Span(tick, last, state, timing.grid))
        own = self.tick_meant(timing, tick, request)
        if own and (state in _OUTCOMES or (state is TickState.WAITING and not request.is_scheduled)):
            # A task that ran without its parents gets no new entry, since it must still run after them.
            is_alone = request.only and not request.is_backfill and state in _OUTCOMES
            if not self.change(own, own, ANY_STATE, state) and not is_alone:
                self.put(Span(own, own, state, timing.grid))
        elif own and (state is TickState.WAIVED or (state is TickState.SKIPPED and own == tick)):
            self.change(own, own, INCOMPLETE, state)
        if state is TickState.SUCCEEDED and timing.is_dated:
            self._repair_alike(timing, tick, request.started)
        elif state is TickState.SUCCEEDED and own and self.spans:
            # Without a date, this run has done the work of the earlier ticks that wait.
            self.change(self.spans[0].first, own, [TickState.WAITING], TickState.DROPPED)

    def fill(
        self, name: str, periods: Sequence[Period], since: datetime | None, until: datetime, now: datetime
    ) -> None:
        """Enter the ticks up to `until` that no run has accounted for.

        :param since: When the task joined its graph.
        """
        present, after = periods[-1].timing, max(filter(None, (self.through, since)), default=None)
        for period in periods:
            is_owed = period.is_owed_by(name)
            if (is_owed or period.timing.keeps_ledger) and (ticks := period.ticks(after, until)):
                state = TickState.OWED if is_owed else TickState.DROPPED
                self.put_where_empty(Span(*ticks, state, period.timing.grid))
        self.through = max(until, self.through or until)
        if self.spans and present.owes_ticks:
            self.change(
                self.spans[0].first, present.oldest_owed(now) - INSTANT, [TickState.OWED], TickState.MISSING
            )
        elif self.spans:
            self.change(self.spans[0].first, until, [TickState.OWED], TickState.DROPPED)

    def change(self, start: datetime, end: datetime, states: Collection[TickState], state: TickState) -> bool:
        """Set `state` on the ticks from `start` to `end` that are in one of `states`. Tell if any were."""
        for part in (parts := self.parts(start, end, states)):
            self.put(Span(part.first, part.last, state, part.grid))
        return bool(parts)

    def put_where_empty(self, new: Span) -> None:
        kept = self.parts(new.first, new.last, ANY_STATE)
        starts = [new.first, *(span.last + INSTANT for span in kept)]
        ends = [*(span.first - INSTANT for span in kept), new.last]
        for part in filter(None, map(new.within, starts, ends)):
            self.put(part)

    def tick_meant(self, timing: Timing, moment: datetime, request: RunRequest) -> datetime | None:
        """Return the tick that a run for `moment` counts for, if any.

        A run between ticks counts for the latest tick of that day, if their parameters agree.
        """
        if self.state_of(moment):
            return moment
        tick = timing.grid.schedule.latest_tick(moment)
        is_meant = timing.grid.day(tick) == timing.grid.day(moment) and timing.are_alike(tick, moment)
        return tick if is_meant and tick <= request.started else None

    def _repair_alike(self, timing: Timing, tick: datetime, now: datetime) -> None:
        """Mark as succeeded the incomplete ticks that have the parameters of `tick`, up to its day's end."""
        day = timing.grid.day(tick)
        start, end = timing.grid.start_of(day), timing.grid.start_of(day + timedelta(days=1)) - INSTANT
        # A tick that waits needs more than this run had.
        states = (TickState.OWED, *NEEDING_REPAIR)
        for part in self.parts(self.spans[0].first, min(end, now), states) if self.spans else ():
            # A span may be long, so search it only if it reaches that day or ends with the same parameters.
            if part.last >= start or timing.are_alike(tick, part.last):
                for other in [each for each in part.ticks() if timing.are_alike(tick, each)]:
                    self.put(Span(other, other, TickState.SUCCEEDED, part.grid))

    def put(self, new: Span) -> None:
        """Enter a span in place of whatever its ticks had."""
        # Most spans lie wholly before or after the new one, and stay as they are.
        start = bisect_left(self.spans, new.first, key=lambda span: span.last)
        end = bisect_right(self.spans, new.last, key=lambda span: span.first)
        before, touched, after = self.spans[:start], self.spans[start:end], self.spans[end:]
        before += filter(None, (span.within(span.first, new.first - INSTANT) for span in touched[:1]))
        after[:0] = filter(None, (span.within(new.last + INSTANT, span.last) for span in touched[-1:]))
        if before and before[-1].state is new.state and before[-1].adjoins(new):
            new = replace(new, first=before.pop().first)
        if after and after[0].state is new.state and new.adjoins(after[0]):
            new = replace(new, last=after.pop(0).last)
        self.spans = [*before, new, *after]
        while len(self.spans) > MAX_SPANS:
            self._condense()

    def _condense(self) -> None:
        """Merge two neighbouring spans, preferring the oldest pair that are both complete or both not."""

        def cost(index: int) -> tuple[bool, bool, int]:
            one, other = self.spans[index : index + 2]
            return (one.state in INCOMPLETE) != (other.state in INCOMPLETE), not one.adjoins(other), index

        index = min(range(len(self.spans) - 1), key=cost)
        earlier, later = self.spans[index : index + 2]
        # The worse state is kept, but no tick that has run may become owed again.
        state = max(earlier.state, later.state, key=lambda state: state.severity)
        state = TickState.MISSING if state in (TickState.OWED, TickState.WAITING) else state
        self.spans[index : index + 2] = [replace(later, first=earlier.first, state=state)]


def ledger_journal(graph_store: Store, name: str) -> Journal[Ledger]:
    return Journal(graph_store, name + LEDGER_SUFFIX, Ledger)


def read_ledger(graph_store: Store, name: str) -> Ledger:
    return read_record(graph_store, name + LEDGER_SUFFIX, Ledger)


def store_ledger(graph_store: Store, name: str, ledger: Ledger) -> None:
    with ledger_journal(graph_store, name) as own:
        own.spans, own.through, own.durations = ledger.spans, ledger.through, ledger.durations


def spell_dates(ranges: DateRanges) -> str:
    days = [(f"{first:%Y%m%d}", f"{last:%Y%m%d}") for first, last in ranges[-_SPELLED_RANGES:]]
    dates = ", ".join(spell_range(first, last) for first, last in days)
    return gettext("%(dates)s and earlier ones", dates=dates) if len(ranges) > _SPELLED_RANGES else dates


def spell_range(first: str, last: str) -> str:
    return first if first == last else gettext("%(first)s to %(last)s", first=first, last=last)


def spell_counts(counts: Mapping[TickState, int]) -> str:
    return ", ".join(f"{counts[state]} {state.lower()}" for state in TickState if counts.get(state))


def missing_dates_advice(name: str, ranges: DateRanges) -> str:
    first, last = (f"'{day:%Y%m%d}'" for day in ranges[0])
    return gettext(
        "These business dates failed or never ran: %(dates)s. Repair them with BACKFILL TASK "
        "%(name)s FROM %(first)s TO %(last)s, or give one up with ALTER TASK %(name)s WAIVE %(first)s.",
        dates=spell_dates(ranges),
        name=name,
        first=first,
        last=last,
    )
