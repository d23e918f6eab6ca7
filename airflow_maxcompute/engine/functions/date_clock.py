"""Functions of a time of day, which MaxCompute holds as a BIGINT of microseconds since midnight."""

from __future__ import annotations

from airflow_maxcompute.engine.functions import date_formats
from airflow_maxcompute.engine.functions.date_arguments import MICROSECONDS, constant_text, zone_argument
from airflow_maxcompute.engine.functions.date_text import read_or_fail
from airflow_maxcompute.engine.functions.registry import Call, scalar
from airflow_maxcompute.engine.semantics.zones import WALL_CLOCK, between, wall_clock
from airflow_maxcompute.engine.types import BIGINT, STRING
from airflow_maxcompute.engine.values import Value, fail, literal, render
from airflow_maxcompute.errors import invalid_value, not_emulated, semantic_error

_DAY = 24 * MICROSECONDS["hour"]
_ABBREVIATIONS = {
    "hh": "hour",
    "mi": "minute",
    "ss": "second",
    "ff3": "millisecond",
    "millis": "millisecond",
    "ff6": "microsecond",
    "micros": "microsecond",
}


def _unit(call: Call, index: int) -> str:
    """Return SQL for the microseconds in a unit."""
    written = constant_text(call, index)
    if written is None:
        return "NULL"
    name = _ABBREVIATIONS.get(written.lower(), written.lower())
    if name not in MICROSECONDS:
        raise semantic_error(f"'{written}' is not a part of a time of day; give hh, mi, ss, ff3 or ff6")
    return str(MICROSECONDS[name])


def _within_a_day(time: str) -> str:
    """Return SQL that refuses a time outside one day. The manual does not say whether it would wrap."""
    refusal = fail(not_emulated, "a time of day that is not within one day", time)
    return f"CASE WHEN {time} NOT BETWEEN 0 AND {_DAY - 1} THEN {refusal} ELSE {time} END"


def _since_midnight(time: Value) -> Value:
    return render(BIGINT, "epoch_us($0::TIME)", time)


@scalar("to_time", "STRING, STRING")
def _time_of_text(call: Call) -> Value:
    written = call.constant(1)
    if written is None:
        return literal(None, BIGINT)
    return _since_midnight(
        read_or_fail(call, date_formats.percent_pattern(written, clock_only=True), WALL_CLOCK)
    )


@scalar("to_time", "BIGINT, BIGINT, BIGINT -> BIGINT")
def _time_of_parts(call: Call) -> str:
    return f"""CASE
        WHEN $0 NOT BETWEEN 0 AND 23 OR $1 NOT BETWEEN 0 AND 59 OR $2 NOT BETWEEN 0 AND 59
        THEN {fail(invalid_value, "TO_TIME takes an hour from 0 to 23, and a minute and second from 0 to 59")}
        ELSE (($0 * 60 + $1) * 60 + $2) * 1000000
    END"""


@scalar("to_time", "TIMESTAMP_NTZ")
@scalar("to_time", "TIMESTAMP, STRING?")
def _time_of_timestamp(call: Call) -> Value:
    session = call.context.timezone
    zone = zone_argument(call, 1, session)
    return (
        _since_midnight(between(wall_clock(call.arguments[0]), session, zone))
        if zone
        else literal(None, BIGINT)
    )


@scalar("format_time", "BIGINT, STRING")
def _format_time(call: Call) -> Value:
    written = call.constant(1)
    if written is None:
        return literal(None, STRING)
    time = render(WALL_CLOCK, f"make_timestamp({_within_a_day('$0')})", call.arguments[0])
    return date_formats.write(time, date_formats.percent_pattern(written, clock_only=True))


@scalar("time_add time_sub", "BIGINT, BIGINT, STRING -> BIGINT")
def _time_add(call: Call) -> str:
    return _within_a_day(f"($0 {'+' if call.name == 'TIME_ADD' else '-'} $1 * {_unit(call, 2)})")


@scalar("time_diff", "BIGINT, BIGINT, STRING -> BIGINT")
def _time_diff(call: Call) -> str:
    return f"($0 - $1) // {_unit(call, 2)}"


@scalar("time_trunc", "BIGINT, STRING -> BIGINT")
def _time_trunc(call: Call) -> str:
    return f"{_within_a_day('$0')} // {_unit(call, 1)} * {_unit(call, 1)}"
