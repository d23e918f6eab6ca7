"""The values that both formats write alike: numbers, dates, zones and strings of parameters.

A bad one raises ValueError, with what to give instead.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from datetime import date, datetime, timedelta
from itertools import count, pairwise
from typing import TypeVar
from zoneinfo import ZoneInfo

from airflow_maxcompute.migration.exports.workspace import USUAL_ZONE, Guess, Node, Topic
from airflow_maxcompute.time_zones import zone_named

_T = TypeVar("_T")

_OFFSET = re.compile(r"(?:GMT|UTC)?([+-])([0-9]{1,2})(?::?([0-9]{2}))?", re.IGNORECASE)
_ZONES_OF_OFFSETS = {"+8:00": USUAL_ZONE, "+5:30": "Asia/Kolkata", "+0:00": "UTC", "-0:00": "UTC"}
_UNITS = {"seconds": timedelta(seconds=1), "minutes": timedelta(minutes=1), "hours": timedelta(hours=1)}
_MOST_HOURS = 168
_SYNC_OPTIONS = re.compile(r'(?:^|\s)-p\s*"([^"]*)"')
_WORD = re.compile(r"""(?:\$\[[^\[\]=]*+\]|\$\{[^{}=]*+\}|"[^"]*+"|'[^']*+'|\S)++""")
_NAME = re.compile(r"[\w.-]+")
# Chinese keyboards type a full-width sign.
_NAMED = re.compile(r"([\w.-]+)[=\uff1d](.*)", re.DOTALL)
_SIGNS = ("=", "\uff1d")
_DATE = re.compile(r"\$\[[^\[\]]*+\]|\$\{[^{}]*+\}")
# As in `a=$[yyyymmdd];b=2`.
_RUNS_ON = re.compile(r"[^=]*[;,\uff0c\uff1b]\w+=")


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
        node.remark(Topic.CHANGED, f"The timeout {amount} has no unit, and was read as {unit}")
    node.timeout = min(amount, 999_999) * one_of("timeoutUnit", unit, _UNITS)


def split_parameters(text: str) -> dict[str, str]:
    """Split `a=1 b=2`, or a sync node's `-p"-Da=1 -Db=2"`. Values without a name are numbered from 1."""
    text = _SYNC_OPTIONS.sub(lambda match: re.sub(r"(^|\s)-D", " ", match[1]), text)
    positions, parameters, last = count(1), dict[str, str](), ""
    for word in _words(text):
        named = _NAMED.fullmatch(word)
        if last and not named and not word.startswith("-"):
            # In `city=Hong Kong`, the last word could also be a value without a name.
            parameters[last] = Guess(f"{parameters[last]} {word}")
            continue
        name, value = named.groups() if named else (str(next(positions)), word)
        has_space = len(_DATE.sub("", value).split()) > 1
        runs_on = _RUNS_ON.match(value) and "://" not in value
        is_clear = parameters.get(name, value) == value and not (has_space or runs_on)
        parameters[name], last = value if is_clear else Guess(value), name if named else ""
    return parameters


def _words(text: str) -> list[str]:
    """Split at spaces, but not within a date or quotes, nor around the sign of `a = 1`."""
    words: list[str] = []
    for word, following in pairwise([*_WORD.findall(text), ""]):
        before = words[-1] if words else ""
        is_name = _NAMED.match(word) or following.startswith(_SIGNS)
        lacks_value = before.endswith(_SIGNS) and _NAME.fullmatch(before[:-1])
        if (word.startswith(_SIGNS) and _NAME.fullmatch(before)) or (lacks_value and not is_name):
            words[-1] += word
        else:
            words.append(word)
    return words
