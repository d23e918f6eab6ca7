"""Gives each schedule of a flow one spelling, and its graph a name that depends on nothing else."""

from __future__ import annotations

import hashlib
import re
from typing import NamedTuple

from airflow_maxcompute.sql.reader import Property
from airflow_maxcompute.tasks.loading.flows.layout import as_name
from airflow_maxcompute.tasks.model.calendars import Calendar, expand_cron
from airflow_maxcompute.tasks.model.schedules import Interval, parse_schedule

_WEEKDAYS = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")
_SHORTEST_MONTH = 28


class Cycle(NamedTuple):
    """The files of a flow that share a schedule are one graph."""

    name: str
    schedule: Property


def zone_of_schedule(text: str) -> str | None:
    schedule = parse_schedule(text)
    return schedule.zone.key if isinstance(schedule, Calendar) and schedule.names_zone else None


def cycle_of(schedule: Property, own: Cycle, zone: str | None) -> Cycle:
    """Return the cycle of a file with this schedule, in a flow with this cycle of its own and this zone."""
    text, label = _spelling(schedule, zone)
    if label == _spelling(own.schedule, zone)[1]:
        return own
    return Cycle(f"{own.name}_{label}", Property(text, schedule.location))


def _spelling(given: Property, zone: str | None) -> tuple[str, str]:
    """Return a schedule's text, and a label that all its spellings share."""
    schedule = parse_schedule(*given)
    text = schedule.text
    if isinstance(schedule, Interval):
        return text, as_name(text + "s" * (schedule.count > 1))
    if text.startswith("USING CRON"):
        fields = _cron_fields(" ".join(text.split()[2:7]))
        foreign = [named] if (named := zone_of_schedule(text)) and named != zone else []
        if foreign or not (plain := _in_words(fields)):
            # Written out, the fields could be longer than a name may be.
            return text, f"cron_{hashlib.sha256(repr([*fields, *foreign]).encode()).hexdigest()[:6]}"
        text = plain
    if match := re.match(r"weekly on (\S+)", text):
        days = [day for day in _WEEKDAYS if day in {name[:3] for name in match[1].split(",")}]
        text = text.replace(match[0], "daily" if len(days) == 7 else f"weekly on {','.join(days)}")
    days_part, at, clock = text.partition(" at ")
    days_part = re.sub(r"days?$", "days", re.sub(r"\b0+(?=[0-9])", "", days_part))
    text = ("daily" if days_part == "every 1 days" else days_part) + ("" if clock == ":00" else at + clock)
    return text, as_name(re.sub(r" (at|on)\b|:", "", text))


def _cron_fields(expression: str) -> list[str]:
    """Return the values of each field, with ranges and steps written out, and then any special weekdays."""
    fields, special = expand_cron(expression)
    return [*(",".join(map(str, values)) for values in fields), special]


def _in_words(fields: list[str]) -> str | None:
    """Return the plain schedule that has the ticks of these cron fields, if there is one."""
    minute, hour, day, month, weekdays, special = fields
    if special or month != "*" or not minute.isdecimal():
        return None
    if hour == day == weekdays == "*":
        return f"hourly at :{int(minute):02}"
    if not hour.isdecimal():
        return None
    at = f"at {int(hour):02}:{int(minute):02}"
    if day != "*":
        # In a short month cron skips a later day, where 'monthly' takes the last.
        is_monthly = weekdays == "*" and day.isdecimal() and int(day) <= _SHORTEST_MONTH
        return f"monthly on {day} {at}" if is_monthly else None
    if weekdays == "*":
        return f"daily {at}"
    return f"weekly on {','.join(_WEEKDAYS[int(number) - 1] for number in weekdays.split(','))} {at}"
