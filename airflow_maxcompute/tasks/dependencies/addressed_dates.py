"""Works out from two tasks' date parameters which ticks of a table's writer its reader needs."""

from __future__ import annotations

from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import lru_cache
from zoneinfo import ZoneInfo

from dateutil.relativedelta import relativedelta

from airflow_maxcompute.tasks.dependencies.pairing import (
    DAY,
    Cycle,
    Window,
    cycle_around,
    latest_tick,
    paired_ticks,
    tick_before,
)
from airflow_maxcompute.tasks.model.date_fields import CLOCK, Moment, fields_shown
from airflow_maxcompute.tasks.model.definition import TaskDefinition
from airflow_maxcompute.tasks.model.schedules import INSTANT
from airflow_maxcompute.tasks.model.timing import Grid
from airflow_maxcompute.time_zones import in_zone

_BUSINESS_DATE = Moment(0, -DAY)
# From the finest field to the coarsest, each with its value at the start of the next coarser one.
_STARTS = {"second": 0, "minute": 0, "hour": 0, "day": 1, "month": 1, "year": 1}
_OLDEST = datetime(1970, 1, 2)


@dataclass(frozen=True)
class Addressed:
    """The periods that a task's parameters name, each as a moment and the finest field shown of it."""

    periods: frozenset[tuple[Moment, str]]
    lookback: timedelta = timedelta()
    """How much further back its SQL reaches."""

    @classmethod
    def by(cls, task: TaskDefinition, lookback: timedelta = timedelta()) -> Addressed:
        addressed = _addressed(frozenset(task.parameters.values()))
        return replace(addressed, lookback=lookback) if lookback else addressed

    @property
    def has_bizdate(self) -> bool:
        return any(moment == _BUSINESS_DATE and field in {"day", *CLOCK} for moment, field in self.periods)

    @property
    def lag(self) -> timedelta:
        """How far behind the tick the latest of them is."""
        return -max((moment.shift for moment, _ in self.periods if not moment.months), default=timedelta())

    def earliest(self, tick: datetime, zone: ZoneInfo, prefers_clock: bool) -> datetime:
        """Return when the earliest period begins. With `prefers_clock`, hours and minutes hide whole days."""
        by_clock = [period for period in self.periods if period[1] in CLOCK and prefers_clock]
        local = in_zone(tick, zone).replace(tzinfo=None)
        starts = (_start(local, *period) for period in by_clock or self.periods)
        return in_zone(max(min(starts, default=local) - self.lookback, _OLDEST).replace(tzinfo=zone))


@lru_cache(maxsize=4096)
def _addressed(expressions: frozenset[str]) -> Addressed:
    shown = [each for text in expressions for each in fields_shown(text).items() if each[1]]
    periods = set()
    for moment, fields in shown:
        # A part without a year, such as `$[hh24]`, narrows down what another parameter shows.
        parts = [other for same, other in shown if same == moment and "year" not in other]
        periods.add((moment, next(filter(fields.union(*parts).__contains__, _STARTS))))
    return Addressed(frozenset(periods))


def _start(local: datetime, moment: Moment, field: str) -> datetime:
    shown = local + relativedelta(months=moment.months) + moment.shift
    finer = list(_STARTS)[: list(_STARTS).index(field)]
    return shown.replace(**{each: _STARTS[each] for each in finer})  # type: ignore[arg-type]


def ticks_read(
    own: Grid, tick: datetime, reader: Addressed, upstream: Grid, lag: timedelta, shares_bizdate: bool
) -> Window:
    """Return the writer's ticks that were due since the reader's last, or that wrote a date which it names.

    :param lag: How far behind its tick the writer's rows are dated.
    :param shares_bizdate: Both address the business date, so a later tick of the same day counts too.
    """

    def horizon(moment: datetime) -> datetime:
        paired = paired_ticks(own, moment, upstream) if shares_bizdate else None
        return max(moment, paired.last) if paired else moment

    day = own.day(tick)
    is_intraday = Cycle.DAY not in (cycle_around(own, day), cycle_around(upstream, day))
    named = reader.earliest(tick, ZoneInfo(own.zone), is_intraday) + lag - INSTANT
    last = latest_tick(upstream, horizon(tick))
    first = upstream.schedule.next_tick(min(named, horizon(tick_before(own, tick))))
    return Window(min(first, last), last)


def earlier_ticks_read(
    own: Grid, tick: datetime, reader: Addressed, upstream: Grid, writer: Addressed, awaited: Window | None
) -> Window | None:
    """Return the writer's ticks before the `awaited` ones that wrote a date which the reader names."""
    is_daily = cycle_around(upstream, own.day(tick)) is Cycle.DAY
    is_intraday = not is_daily and cycle_around(own, own.day(tick)) is not Cycle.DAY
    # A daily task with a business date most often has the tick's own time only to stamp its rows.
    lag = DAY if writer.has_bizdate and is_daily else writer.lag
    first = upstream.schedule.next_tick(
        reader.earliest(tick, ZoneInfo(own.zone), is_intraday) + lag - INSTANT
    )
    last = tick_before(upstream, awaited.first if awaited else tick)
    return Window(first, last) if first <= last else None
