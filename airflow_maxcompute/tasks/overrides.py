"""Values that a person gives for one run's parameters. A business date among them moves all the dates."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from difflib import get_close_matches
from zoneinfo import ZoneInfo

from airflow_maxcompute.errors import ProgrammingError
from airflow_maxcompute.sql.jobs import as_hints
from airflow_maxcompute.tasks.date_expressions import BUILT_INS, expand, holds_date
from airflow_maxcompute.tasks.graph import TaskGraph
from airflow_maxcompute.tasks.properties import PARAMETER_PREFIX
from airflow_maxcompute.tasks.run_requests import RunRequest
from airflow_maxcompute.tasks.schedules import INSTANT, ticks_after

_DAY = timedelta(days=1)
# No two of its fields are equal, so a value that it gives shows which format and offset made it.
_SAMPLE_TICK = datetime(2026, 3, 17, 4, 5, 6)


def overridable(graph: TaskGraph) -> dict[str, str]:
    """Return the expression of each parameter that a run may set. Any dated graph takes `bizdate`."""
    used = {name: text for task in graph.tasks.values() for name, text in task.parameters.items()}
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
    """Return the tick on which the given values would have come about, so that other dates agree with them.

    Only a parameter that is the business date, or the tick's own date or time, moves it.
    """
    expressions = overridable(graph) if given else {}
    dates = {key: text for key, text in given.items() if holds_date(expressions[key])}
    if not dates:
        return tick
    anchors = {key: text for key, text in dates.items() if _days_before_tick(expressions[key]) is not None}
    zone = graph.zone(name)
    for wanted in (dates, anchors) if anchors else ():
        for local in _candidates(graph, zone, tick, anchors, expressions):
            with suppress(ValueError):
                if all(expand(expressions[key], local) == text for key, text in wanted.items()):
                    return local.replace(tzinfo=zone).astimezone(UTC)
    _refuse_mixed_dates(graph, dates, bool(anchors), expressions)
    return tick


def _refuse_mixed_dates(
    graph: TaskGraph, dates: Mapping[str, str], has_anchor: bool, expressions: Mapping[str, str]
) -> None:
    used = {key for task in graph.tasks.values() for key in task.parameters if holds_date(expressions[key])}
    # Beside the business date, another date is an offset from it, which a run may well set by itself.
    is_offset = not has_anchor and any(_days_before_tick(expressions[key]) is not None for key in used)
    if (others := sorted(used - dates.keys())) and not is_offset:
        raise ProgrammingError(
            f"this run sets {' and '.join(dates)}, but no date for {', '.join(others)} follows from that; "
            f"set only bizdate, to a real date such as {expand(expressions['bizdate'], _SAMPLE_TICK)}, "
            f"or set {others[0]} too"
        )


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


def _candidates(
    graph: TaskGraph,
    zone: ZoneInfo,
    tick: datetime,
    anchors: Mapping[str, str],
    expressions: Mapping[str, str],
) -> Iterator[datetime]:
    """Yield local times on each value's day: the one that it names or else the usual one, then the ticks."""
    grid = graph.timing.grid
    for key, text in anchors.items():
        digits = re.sub(r"[^0-9]", "", text)
        with suppress(ValueError, OverflowError):
            day = datetime.strptime(digits[:8], "%Y%m%d") + _DAY * (_days_before_tick(expressions[key]) or 0)
            usual = grid.only_tick_on(day.date()) or tick
            clock = digits[8:] + f"{usual.astimezone(zone):%H%M%S}"[len(digits[8:]) :]
            yield datetime.combine(day, datetime.strptime(clock, "%H%M%S").time())
            start = day.replace(tzinfo=zone)
            for other in ticks_after(grid.schedule, start - INSTANT, end=start + _DAY - INSTANT):
                yield other.astimezone(zone).replace(tzinfo=None)


def _days_before_tick(expression: str) -> int | None:
    """Return 1 for the business date, 0 for the tick's date or time, and None for any other expression."""
    digits = re.sub(r"[^0-9]", "", expand(expression, _SAMPLE_TICK)) if holds_date(expression) else ""
    for days in (0, 1):
        if len(digits) >= len("yyyymmdd") and f"{_SAMPLE_TICK - days * _DAY:%Y%m%d%H%M%S}".startswith(digits):
            return days
    return None
