"""Which tick of a graph runs next. Airflow's timetable and the fixture's clock both follow these rules."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, timedelta
from functools import cached_property, lru_cache
from zoneinfo import ZoneInfo

from airflow_maxcompute.tasks.model.date_expressions import expand
from airflow_maxcompute.tasks.model.schedules import (
    INSTANT,
    Interval,
    Manual,
    Schedule,
    parse_schedule,
    ticks_after,
)
from airflow_maxcompute.time_zones import in_zone

OWED_FOR = timedelta(days=7)
"""An older tick is reported as missing, and not run unasked."""


@dataclass(frozen=True)
class Grid:
    """The times at which a schedule fires, as plain values that can be stored."""

    text: str
    zone: str
    first_day: date | None = None

    @property
    def schedule(self) -> Schedule:
        return _schedule(self.text, self.zone, self.first_day)

    def local(self, moment: datetime) -> datetime:
        return in_zone(moment, ZoneInfo(self.zone))

    def day(self, tick: datetime) -> date:
        return self.local(tick).date()

    def spell(self, tick: datetime) -> str:
        """Name a tick by its business date and, if that has several, by its own date and time too."""
        day = f"{self.business_date(tick):%Y%m%d}"
        return day if self.only_tick_on(self.day(tick)) else f"{day} at {self.local(tick):%m-%d %R}"

    def business_date(self, tick: datetime) -> date:
        return self.day(tick) - timedelta(days=1)

    def start_of(self, day: date) -> datetime:
        return datetime.combine(day, datetime.min.time(), ZoneInfo(self.zone)).astimezone(UTC)

    def is_tick(self, moment: datetime) -> bool:
        return self.schedule.latest_tick(moment) == moment

    def only_tick_on(self, day: date) -> datetime | None:
        first = self.schedule.next_tick(self.start_of(day) - INSTANT)
        return first if self.day(first) == day != self.day(self.schedule.next_tick(first)) else None


@lru_cache(maxsize=4096)
def _schedule(text: str, zone: str, first_day: date | None) -> Schedule:
    return parse_schedule(text, zone=ZoneInfo(zone), start=first_day)


@dataclass(frozen=True)
class Timing:
    """All that decides when a graph runs. Times are in UTC."""

    grid: Grid
    start: datetime | None = None
    end: datetime | None = None
    expressions: tuple[tuple[str, str], ...] = ()
    """The zone and the text of each date expression that the graph's SQL uses."""
    catchup: bool | None = None
    has_condition: bool = False
    needs_ledger: bool = False
    """A task has a wait or a deadline."""

    @property
    def is_dated(self) -> bool:
        return bool(self.expressions)

    @cached_property
    def keeps_ledger(self) -> bool:
        schedule = self.grid.schedule
        if isinstance(schedule, Interval):
            return schedule.unit == "minute" and (
                self.needs_ledger or (self.is_dated and not self.has_condition)
            )
        return not isinstance(schedule, Manual)

    @cached_property
    def owes_ticks(self) -> bool:
        """Whether a tick that was missed still has to run."""
        return self.keeps_ledger and (self.is_dated if self.catchup is None else self.catchup)

    def ticks_after(self, moment: datetime) -> Iterator[datetime]:
        return ticks_after(self.grid.schedule, moment, self.start, self.end)

    def oldest_owed(self, now: datetime) -> datetime:
        return self.start if self.catchup and self.start else now - OWED_FOR

    def are_alike(self, tick: datetime, other: datetime) -> bool:
        """Tell whether two ticks give every parameter the same value."""
        return self._values(tick) == self._values(other)

    def last_alike(self, tick: datetime, now: datetime) -> datetime:
        """Return the last missed tick that a run of `tick` covers, since their parameters are equal."""
        last = tick
        if self.owes_ticks and not self.catchup:
            for later in self.ticks_after(tick):
                if later > now or not self.are_alike(tick, later):
                    break
                last = later
        return last

    def is_too_old(self, tick: datetime, now: datetime) -> bool:
        oldest = self.oldest_owed(now)
        return tick < oldest and self.last_alike(tick, now) < oldest

    def after_run(self, tick: datetime, now: datetime) -> datetime | None:
        """Return what is due once the run of `tick` has been made."""
        following = next(self.ticks_after(self.last_alike(tick, now)), None)
        return following and self.first_to_run(self.still_due(following, now), now)

    def still_due(self, due: datetime, now: datetime) -> datetime:
        """Return the tick to run for `due`: itself, or the latest if the graph drops missed ticks."""
        if self.owes_ticks or self.catchup or due > now:
            return due
        return max(due, self.grid.schedule.latest_tick(min(now, self.end or now)))

    def first_to_run(self, due: datetime | None, now: datetime) -> datetime | None:
        """Pass over the ticks that are too old to run."""
        if due and self.owes_ticks and due < self.oldest_owed(now):
            return next(self.ticks_after(self.oldest_owed(now) - INSTANT), None)
        return due

    def first_tick(
        self, earlier: Sequence[Period], last_run: datetime | None, now: datetime
    ) -> datetime | None:
        """Return the first tick to run after a change of timing, so that no date is repeated or lost."""
        if self.catchup:
            made = [period.timing for period in earlier if last_run and period.has_tick(last_run)]
            before = made[-1] if made else earlier[-1].timing if earlier else self
            return self._after(before, last_run, last_run or self.oldest_owed(now) - INSTANT)
        if not earlier:
            return next(self.ticks_after(now), None)
        passed = [(period.owed_timing, ticks[1]) for period in earlier if (ticks := period.ticks(None, now))]
        before, last = passed[-1] if passed else (self, None)
        latest = self.grid.schedule.latest_tick(now)
        # The latest tick needs no run if its date has had one, or if it is older than the graph.
        is_settled = self._is_same_date(before, last, latest) if last else latest <= (earlier[0].made or now)
        if not is_settled and self._would_lose(earlier[-1].owed_timing, latest, now):
            return next(self.ticks_after(latest - INSTANT), None)
        return self._after(before, last, now)

    def _would_lose(self, before: Timing, latest: datetime, now: datetime) -> bool:
        """Tell whether the past tick `latest` stands for the date that the old timing would run next."""
        coming = next(before.ticks_after(now), None) if before.owes_ticks and self.owes_ticks else None
        return coming is not None and self._is_same_date(before, coming, latest)

    def _after(self, before: Timing, last: datetime | None, moment: datetime) -> datetime | None:
        """Return the first tick after `moment`, passing over one for the same date as the old tick `last`."""
        ticks = self.ticks_after(moment)
        first = next(ticks, None)
        if first and last and before.grid != self.grid and self._is_same_date(before, last, first):
            return next(ticks, None)
        return first

    def _is_same_date(self, before: Timing, old: datetime, new: datetime) -> bool:
        """Tell whether a tick of an earlier timing and one of this stand for the same data."""
        day = self.grid.day(new)
        if not (before.is_dated and self.is_dated):
            return False
        if before.grid.day(old) == day:
            return bool(self.grid.only_tick_on(day)) or self.are_alike(old, new)
        # Ticks on different days can stand for the same data, as under a monthly schedule. That is no repeat
        # if the new tick shares its values with a neighbouring tick anyway.
        schedule = self.grid.schedule
        neighbours = (schedule.latest_tick(new - INSTANT), schedule.next_tick(new))
        is_alike = before._values(old) == self._values(new)
        return is_alike and not any(self.are_alike(new, other) for other in neighbours)

    def _values(self, tick: datetime) -> list[str]:
        return [
            expand(text, in_zone(tick, ZoneInfo(zone)).replace(tzinfo=None))
            for zone, text in self.expressions
        ]


@dataclass(frozen=True)
class Period:
    """A stretch of time in which a graph had one timing."""

    timing: Timing
    after: datetime
    """The period's ticks are those later than this."""
    until: datetime | None = None
    absentees: tuple[str, ...] = ()
    """Tasks missing from the files that still owe this period's ticks, even if the rest use no date."""
    absent_expressions: tuple[tuple[str, str], ...] = ()
    """The graph's date expressions from before those tasks went missing."""
    made: datetime | None = None
    """When the edit that began the period was saved."""

    @property
    def owed_timing(self) -> Timing:
        """The timing as it would be if the missing tasks were still in the graph."""
        return replace(self.timing, expressions=self.timing.expressions or self.absent_expressions)

    def still_owed_by(self, earlier: Period, departed: Iterable[str]) -> Period:
        absentees = tuple(filter(earlier.is_owed_by, departed))
        expressions = earlier.owed_timing.expressions if absentees else ()
        return replace(self, absentees=absentees, absent_expressions=expressions)

    def has_tick(self, moment: datetime) -> bool:
        return self.ticks(moment - INSTANT, moment) is not None

    def is_owed_by(self, name: str) -> bool:
        return self.timing.owes_ticks or name in self.absentees

    def ended_by(self, moment: datetime) -> Period:
        return replace(self, until=min(moment, self.until or moment))

    def ticks(self, after: datetime | None, until: datetime) -> tuple[datetime, datetime] | None:
        """Return its first and last tick within these bounds, if it has any."""
        until = min(filter(None, (until, self.until, self.timing.end)))
        first = next(self.timing.ticks_after(max(after or self.after, self.after)), None)
        return (first, self.timing.grid.schedule.latest_tick(until)) if first and first <= until else None
