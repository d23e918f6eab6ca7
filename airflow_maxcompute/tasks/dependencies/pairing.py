"""DataWorks' rules for the upstream ticks that a tick waits for. A day is a date in each task's zone."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from datetime import date, datetime, timedelta
from enum import Enum, auto
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple
from zoneinfo import ZoneInfo

from airflow_maxcompute.tasks.model.schedules import INSTANT, ticks_after
from airflow_maxcompute.tasks.model.timing import Grid
from airflow_maxcompute.time_zones import in_zone

DAY = timedelta(days=1)
_HOUR = timedelta(hours=1)


class Window(NamedTuple):
    """An upstream task's ticks from `first` to `last`, both included."""

    first: datetime
    last: datetime


class Cycle(Enum):
    MINUTE = auto()
    HOUR = auto()
    DAY = auto()
    """At most one tick a day, so also a week, a month or a year."""


@lru_cache(maxsize=4096)
def ticks_on(grid: Grid, day: date) -> tuple[datetime, ...]:
    start, end = grid.start_of(day), grid.start_of(day + DAY)
    return tuple(ticks_after(grid.schedule, start - INSTANT, end=end - INSTANT))


@lru_cache(maxsize=65536)
def latest_tick(grid: Grid, moment: datetime) -> datetime:
    return grid.schedule.latest_tick(moment)


def tick_before(grid: Grid, moment: datetime) -> datetime:
    return latest_tick(grid, moment - INSTANT)


@lru_cache(maxsize=4096)
def cycle_around(grid: Grid, day: date) -> Cycle:
    """Return the cycle that a schedule has on this day or, if it is an off day, had before it."""
    ticks = ticks_on(grid, day) or ticks_on(grid, grid.day(tick_before(grid, grid.start_of(day))))
    if len(ticks) == 1:
        return Cycle.DAY
    is_dense = any(later - tick < _HOUR for tick, later in pairwise(ticks))
    return Cycle.MINUTE if is_dense else Cycle.HOUR


def paired_ticks(
    own: Grid, tick: datetime, upstream: Grid, *, is_serial: bool = False, upstream_is_serial: bool = False
) -> Window | None:
    """Return the upstream ticks that `tick` waits for, or None on the upstream task's off days.

    :param is_serial: The waiting task is self-dependent: each of its ticks waits for the one before.
    """
    day = own.day(tick)
    if not (theirs := ticks_on(upstream, day)):
        return None
    ours, cycles = ticks_on(own, day), (cycle_around(own, day), cycle_around(upstream, day))
    latest = theirs[max(bisect_right(theirs, tick) - 1, 0)]
    match cycles:
        case (Cycle.DAY, _) if not upstream_is_serial:
            return Window(theirs[0], theirs[-1])
        case (Cycle.DAY, _) | (_, Cycle.DAY) | (Cycle.MINUTE, Cycle.HOUR):
            return Window(latest, latest)
        case (Cycle.HOUR, Cycle.MINUTE):
            hour = in_zone(in_zone(tick, ZoneInfo(own.zone)).replace(minute=0, second=0, microsecond=0))
            within = theirs[bisect_left(theirs, hour) : bisect_left(theirs, hour + _HOUR)]
            if within and not (is_serial and upstream_is_serial):
                return Window(within[0], within[-1])
            return Window(latest, latest)
        case _ if len(ours) == len(theirs):
            nth = theirs[max(bisect_right(ours, tick) - 1, 0)]
            return Window(nth, nth)
    return Window(min(upstream.schedule.next_tick(tick_before(own, tick)), latest), latest)


def previous_ticks(own: Grid, tick: datetime, upstream: Grid) -> Window | None:
    """Return the upstream ticks of the cycle before `tick`."""
    day = own.day(tick)
    if Cycle.DAY not in (cycle_around(own, day), cycle_around(upstream, day)):
        return paired_ticks(own, tick_before(own, tick), upstream)
    theirs = ticks_on(upstream, upstream.day(tick_before(upstream, upstream.start_of(day))))
    return Window(theirs[0], theirs[-1])
