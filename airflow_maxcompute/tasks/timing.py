"""Which tick of a graph runs next. Airflow's timetable and the fixture's clock both follow these rules."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from functools import lru_cache
from zoneinfo import ZoneInfo

from airflow_maxcompute.tasks.date_expressions import expand
from airflow_maxcompute.tasks.schedules import INSTANT, Interval, Schedule, parse_schedule, ticks_after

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
        return _schedule(self)

    def day(self, tick: datetime) -> date:
        return datetime.fromtimestamp(tick.timestamp(), ZoneInfo(self.zone)).date()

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
def _schedule(grid: Grid) -> Schedule:
    return parse_schedule(grid.text, zone=ZoneInfo(grid.zone), start=grid.first_day)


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

    @property
    def is_dated(self) -> bool:
        return bool(self.expressions)

    @property
    def keeps_ledger(self) -> bool:
        schedule = self.grid.schedule
        if isinstance(schedule, Interval):
            return schedule.unit == "minute" and self.is_dated and not self.has_condition
        return True

    @property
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
        """Return the last of the missed ticks for which a run of `tick` that starts now also stands."""
        last = tick
        if self.owes_ticks and not self.catchup:
            for later in self.ticks_after(tick):
                if later > now or not self.are_alike(tick, later):
                    break
                last = later
        return last

    def following(self, tick: datetime) -> datetime | None:
        """Return the next tick, passing over one that would repeat a tick of an earlier schedule."""
        ticks = self.ticks_after(tick)
        first = next(ticks, None)
        return next(ticks, None) if first and self._repeats(tick, first) else first

    def after_run(self, tick: datetime, now: datetime) -> datetime | None:
        """Return what is due once the run of `tick` has been made."""
        if self.catchup:
            return self.following(tick)
        if self.owes_ticks:
            return self.first_to_run(self.following(self.last_alike(tick, now)), now)
        following = self.following(tick)
        return following and self._latest_since(following, now)

    def first_to_run(self, due: datetime | None, now: datetime) -> datetime | None:
        """Pass over the ticks that are too old to run."""
        if due and self.owes_ticks and due < self.oldest_owed(now):
            return next(self.ticks_after(self.oldest_owed(now) - INSTANT), None)
        return due

    def reconsider(self, due: datetime | None, last: datetime | None, now: datetime) -> datetime | None:
        """Return what is due after the graph was loaded, perhaps for the first time or with an edit.

        :param due: What was due until now, under whatever schedule the graph had.
        :param last: The tick of its last scheduled run.
        """
        if self.catchup:
            return (
                self.following(last)
                if last
                else next(self.ticks_after(self.oldest_owed(now) - INSTANT), None)
            )
        coming = next(self.ticks_after(max(now, last or now)), None)
        if last and coming and self._repeats(last, coming):
            coming = next(self.ticks_after(coming), None)
        if due is None or not (self.start or due) <= due <= (self.end or due):
            return coming
        if due <= now:
            if self.owes_ticks:
                return due
            return self._latest_since(due, now) if self.grid.is_tick(due) else coming
        # Moved to a time that has passed today, the schedule would lose today's date.
        passed = self.grid.schedule.latest_tick(now)
        is_lost = last and self._repeats(due, passed) and not self._is_same_period(last, due)
        return due if self.owes_ticks and is_lost and not (coming and self._repeats(due, coming)) else coming

    def _latest_since(self, tick: datetime, now: datetime) -> datetime:
        return max(tick, self.grid.schedule.latest_tick(min(now, self.end or now)))

    def _repeats(self, earlier: datetime, tick: datetime) -> bool:
        """Tell whether `earlier`, from before an edit of the schedule, stands for the same data as `tick`."""
        return self.is_dated and not self.grid.is_tick(earlier) and self._is_same_period(earlier, tick)

    def _is_same_period(self, tick: datetime, other: datetime) -> bool:
        day = self.grid.day(tick)
        return self.are_alike(tick, other) or (
            day == self.grid.day(other) and bool(self.grid.only_tick_on(day))
        )

    def _values(self, tick: datetime) -> list[str]:
        return [
            expand(text, datetime.fromtimestamp(tick.timestamp(), ZoneInfo(zone)).replace(tzinfo=None))
            for zone, text in self.expressions
        ]
