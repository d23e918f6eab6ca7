"""The values that both formats write alike: numbers, dates, zones and strings of parameters.

A bad one raises ValueError, with what to give instead.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from datetime import date, datetime, timedelta
from itertools import count
from typing import TypeVar
from zoneinfo import ZoneInfo

from airflow_maxcompute.migration.exports.workspace import USUAL_ZONE, Node
from airflow_maxcompute.time_zones import zone_named

_T = TypeVar("_T")

_OFFSET = re.compile(r"(?:GMT|UTC)?([+-])([0-9]{1,2})(?::?([0-9]{2}))?", re.IGNORECASE)
_ZONES_OF_OFFSETS = {"+8:00": USUAL_ZONE, "+5:30": "Asia/Kolkata", "+0:00": "UTC", "-0:00": "UTC"}
_UNITS = {"seconds": timedelta(seconds=1), "minutes": timedelta(minutes=1), "hours": timedelta(hours=1)}
_MOST_HOURS = 168
_SYNC_OPTIONS = re.compile(r'(?:^|\s)-p\s*"([^"]*)"')


def whole_number(key: str, text: str) -> int:
    if not re.fullmatch(r"-?[0-9]{1,12}(\.0*)?|", text := text.strip()):
        raise ValueError(f"{key} is {text[:40]!r}; give a whole number")
    return max(int(text.partition(".")[0] or 0), 0)


def one_of(key: str, text: str, choices: Mapping[str, _T]) -> _T:
    for name, choice in choices.items():
        if name.lower() == text.strip().lower():
            return choice
    raise ValueError(f"{key} is {text[:40]!r}; give one of {', '.join(filter(None, choices))}")


def zone_of(text: str) -> str:
    name = text.strip() or USUAL_ZONE
    if match := _OFFSET.fullmatch(name):
        sign, hours, minutes = match[1], int(match[2]), match[3] or "00"
        # The names under Etc count westwards.
        fixed = f"Etc/GMT{'-' if sign == '+' else '+'}{hours}" if minutes == "00" else ""
        name = _ZONES_OF_OFFSETS.get(f"{sign}{hours}:{minutes}", fixed)
    if name.lower() == USUAL_ZONE.lower():
        return USUAL_ZONE
    if not zone_named(name):
        raise ValueError(f"the time zone is {text[:40]!r}; give one such as Asia/Shanghai or GMT+08:00")
    return name


def day_of(key: str, text: str, zone: str) -> date | None:
    """Read one end of a date range. DataWorks writes 1970 and 9999 for none."""
    if not (text := text.strip()):
        return None
    try:
        if re.fullmatch(r"0|-?[0-9]{9,}|-[0-9]+", text):
            moment = datetime.fromtimestamp(min(int(text) / 1000, 2.5e11), ZoneInfo(zone))
        else:
            moment = datetime.fromisoformat(text)
        if moment.tzinfo and 1970 < moment.year < 9000:
            moment = moment.astimezone(ZoneInfo(zone))
    except (ValueError, OverflowError, OSError):
        raise ValueError(f"{key} is {text[:40]!r}; give a time such as 2026-03-01 00:00:00") from None
    return moment.date() if 1970 < moment.year < 9000 else None


def set_timeout(node: Node, text: str, unit: str) -> None:
    if not (amount := whole_number("timeout", text)):
        return
    if not unit:
        # Alibaba's documents disagree on the unit. Its console takes at most 168 hours.
        unit = "hours" if amount <= _MOST_HOURS else "seconds"
        node.remarks.append(f"The timeout {amount} has no unit, and was read as {unit}")
    node.timeout = min(amount, 999_999) * one_of("timeoutUnit", unit, _UNITS)


def split_parameters(text: str) -> dict[str, str]:
    """Split `a=1 b=2`, or a sync node's `-p"-Da=1 -Db=2"`. Values without a name are numbered from 1."""
    text = _SYNC_OPTIONS.sub(lambda match: re.sub(r"(^|\s)-D", " ", match[1]), text)
    positions, parameters = count(1), {}
    for word in text.split():
        name, sign, value = word.partition("=")
        is_named = sign and re.fullmatch(r"[\w.-]+", name)
        parameters[name if is_named else str(next(positions))] = value if is_named else word
    return parameters
