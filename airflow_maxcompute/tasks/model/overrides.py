"""Values that a person gives for one run's parameters. A business date among them moves all the dates."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from datetime import UTC, datetime, time, timedelta
from difflib import get_close_matches
from zoneinfo import ZoneInfo

from airflow_maxcompute.errors import ProgrammingError
from airflow_maxcompute.sql.jobs import as_hints
from airflow_maxcompute.tasks.model.date_expressions import BUILT_INS, expand, holds_date
from airflow_maxcompute.tasks.model.date_fields import (
    CLOCK,
    DATE,
    Moment,
    fields_read,
    fields_shown,
    fixes_the_day,
)
from airflow_maxcompute.tasks.model.graph import TaskGraph
from airflow_maxcompute.tasks.model.properties import PARAMETER_PREFIX
from airflow_maxcompute.tasks.model.run_requests import RunRequest
from airflow_maxcompute.tasks.model.schedules import INSTANT, ticks_after

_DAY = timedelta(days=1)
_SAMPLE_TICK = datetime(2026, 3, 17, 4, 5, 6)

_Fields = Mapping[Moment, Mapping[str, int]]


def overridable(graph: TaskGraph) -> dict[str, str]:
    """Return the expression of each parameter that a run may set. Any dated graph takes `bizdate`."""
    used = dict(graph.parameters)
    return {"bizdate": BUILT_INS["bizdate"], **used} if graph.timing.is_dated else used


def checked_overrides(graph: TaskGraph, overrides: Mapping[str, object]) -> dict[str, str]:
    given = {
        key.removeprefix(PARAMETER_PREFIX): value for key, value in overrides.items() if value is not None
    }
    known = overridable(graph) if given else {}
    for name, value in given.items():
        if name not in known:
            nearest = get_close_matches(name, known, n=1)
            fix = f"did you mean {nearest[0]}?" if nearest else f"it has {', '.join(sorted(known)) or 'none'}"
            raise ProgrammingError(f"this run sets {name!r}, which is no parameter of {graph.name}; {fix}")
        if not isinstance(value, str | int | float):
            raise ProgrammingError(
                f"this run sets {name!r} to a {type(value).__name__}; give text or a number"
            )
    return as_hints(given)


def moved_tick(graph: TaskGraph, name: str, tick: datetime, given: Mapping[str, str]) -> datetime:
    """Return the tick whose parameters would have the given values, so that the other dates agree with them.

    An offset, such as the start of a range, may disagree with that tick, and does not move it by itself.
    """
    expressions = overridable(graph) if given else {}
    dates = {key: text for key, text in given.items() if holds_date(expressions[key])}
    if not dates:
        return tick
    left = {(key, text) for key, text in graph.parameters if key not in given and holds_date(text)}
    unset = [text for _, text in left]
    beside = [*unset, *(expressions[key] for key in dates)]
    binding = {key: text for key, text in dates.items() if not _is_offset(expressions[key], beside, unset)}
    if not binding:
        return tick
    zone, fields = graph.zone(name), _near_fields(binding, expressions)
    for wanted in (dates, binding):
        for local in _candidates(graph, zone, tick, fields):
            with suppress(ValueError):
                if all(expand(expressions[key], local) == text for key, text in wanted.items()):
                    return local.replace(tzinfo=zone).astimezone(UTC)
    if others := ", ".join(sorted({key for key, _ in left})):
        raise ProgrammingError(
            f"this run sets {' and '.join(dates)}, but no date for {others} follows from that; "
            f"set only bizdate, to a real date such as {expand(expressions['bizdate'], _SAMPLE_TICK)}, "
            f"or set {others} too"
        )
    return tick


def _is_offset(expression: str, beside: Collection[str], unset: Collection[str]) -> bool:
    """Tell whether a parameter is an offset, such as a range's start, from a date that another one shows.

    :param beside: The expressions of all the run's parameters.
    :param unset: The expressions of those that the run does not set. If one shows the same moment, this
    parameter is no offset.
    """
    shown = fields_shown(expression)
    own = [fields for text in beside for moment, fields in fields_shown(text).items() if moment.is_own]
    if fixes_the_day(expression):
        unset = [*filter(fixes_the_day, unset)]
    elif any(moment.is_own or (moment.is_near and not fields & CLOCK) for moment, fields in shown.items()):
        return False
    needed = DATE | {"hour"} if any(moment.is_near and shown[moment] & CLOCK for moment in shown) else DATE
    has_base = any(needed <= fields for fields in own)
    return has_base and not any(shown.keys() & fields_shown(text).keys() for text in unset)


def tick_served(graph: TaskGraph, request: RunRequest) -> datetime | None:
    """Return the tick whose parameters a run has, or None if its overrides are those of no tick."""
    try:
        given = checked_overrides(graph, request.overrides)
        tick = moved_tick(graph, graph.name, request.tick, given)
    except ProgrammingError:
        return None
    local = tick.astimezone(graph.zone(graph.name)).replace(tzinfo=None)
    expressions = overridable(graph) if given else {}
    return tick if all(expand(expressions[name], local) == text for name, text in given.items()) else None


def _near_fields(values: Mapping[str, str], expressions: Mapping[str, str]) -> _Fields:
    """Read from the values the date and time fields of the moments near the tick.

    They are gathered by moment, since one value may give the day and another the hour.
    """
    fields: dict[Moment, dict[str, int]] = {}
    for key, text in values.items():
        for moment, field, number in fields_read(expressions[key], text):
            if moment.is_near:
                fields.setdefault(moment, {})[field] = number
    return fields


def _candidates(graph: TaskGraph, zone: ZoneInfo, tick: datetime, fields: _Fields) -> Iterator[datetime]:
    """Yield the local times that the given values may stand for, the likeliest first.

    The first has the given fields, and takes the others from the usual tick. If the fields name a day, all
    the ticks of that day follow.
    """
    grid, names_a_day = graph.timing.grid, any(given.keys() >= DATE for given in fields.values())
    with suppress(ValueError, OverflowError):
        local = _with_fields(tick.astimezone(zone).replace(tzinfo=None), fields)
        if names_a_day and (usual := grid.only_tick_on(local.date())):
            local = _with_fields(usual.astimezone(zone).replace(tzinfo=None), fields)
        yield local
        if names_a_day:
            start = datetime.combine(local, time(), zone)
            for other in ticks_after(grid.schedule, start - INSTANT, end=start + _DAY - INSTANT):
                yield other.astimezone(zone).replace(tzinfo=None)


def _with_fields(local: datetime, fields: _Fields) -> datetime:
    # The time comes first, since it decides on which day an hour before the tick falls.
    for moment, given in fields.items():
        shown = local + moment.shift
        clock = [given.get(field, getattr(shown, field)) for field in ("hour", "minute", "second")]
        local = shown.replace(hour=clock[0], minute=clock[1], second=clock[2]) - moment.shift
    for moment, given in fields.items():
        if given.keys() >= DATE:
            local = (local + moment.shift).replace(given["year"], given["month"], given["day"]) - moment.shift
    return local
