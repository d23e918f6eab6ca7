"""Functions that read a Chinese resident's ID number. An invalid number gives NULL."""

from __future__ import annotations

import re
from datetime import date

from airflow_maxcompute.engine.functions.registry import Call, scalar
from airflow_maxcompute.engine.functions.rowwise import in_python, per_row
from airflow_maxcompute.engine.types import BIGINT, DATE, DATETIME, STRING
from airflow_maxcompute.engine.values import Value, render

_PROVINCE = "(?:1[1-5]|2[1-3]|3[1-7]|4[1-6]|5[0-4]|6[1-5]|71|8[12]|91)"
_NUMBER = re.compile(rf"{_PROVINCE}\d{{13}}(?:\d\d[\dXx])?", re.ASCII)


def _birthday(number: str) -> date | None:
    if not _NUMBER.fullmatch(number):
        return None
    is_long = len(number) == 18
    digits = [10 if digit in "Xx" else int(digit) for digit in number]
    # ISO 7064, MOD 11-2.
    if is_long and sum(digit << place for place, digit in enumerate(reversed(digits))) % 11 != 1:
        return None
    try:
        return date.fromisoformat(number[6:14] if is_long else f"19{number[6:12]}")
    except ValueError:
        return None


@scalar("get_idcard_birthday", "STRING -> DATETIME")
def _get_birthday(call: Call) -> Value:
    return render(DATETIME, "$0::TIMESTAMP", in_python(call.context, _birthday, DATE, *call.arguments))


@scalar("get_idcard_age", "STRING -> BIGINT")
def _get_age(call: Call) -> Value:
    this_year = call.context.wall_clock(call.context.now).year
    return render(
        BIGINT, f"{this_year} - year($0)", in_python(call.context, _birthday, DATE, *call.arguments)
    )


@scalar("get_idcard_sex", "STRING -> STRING")
@per_row(STRING)
def _get_sex(number: str) -> str | None:
    return "FM"[int(number[:17][-1]) % 2] if _birthday(number) else None
