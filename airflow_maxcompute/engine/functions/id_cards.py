"""Functions that read a Chinese resident's ID number. An invalid number gives NULL."""

from __future__ import annotations

from airflow_maxcompute.engine.functions.registry import Call, scalar

_PROVINCE = "(?:1[1-5]|2[1-3]|3[1-7]|4[1-6]|5[0-4]|6[1-5]|71|8[12]|91)"
_CHECKSUM = " + ".join(f"$0[{place}]::INT * {2 ** (18 - place) % 11}" for place in range(1, 18))

# The older, 15-digit numbers have no century and no check digit.
_BIRTHDAY = rf"""
    try_strptime(
        CASE WHEN regexp_full_match($0, '{_PROVINCE}\d{{13}}') THEN '19' || $0[7:12]
        WHEN regexp_full_match($0, '{_PROVINCE}\d{{4}}[1-9]\d{{10}}[\dXx]')
        THEN CASE WHEN upper($0[18]) = '10X98765432'[({_CHECKSUM}) % 11 + 1] THEN $0[7:14] END END,
        '%Y%m%d'
    )
"""

scalar("get_idcard_birthday", "STRING -> DATETIME", _BIRTHDAY)
scalar(
    "get_idcard_sex",
    "STRING -> STRING",
    f"CASE WHEN {_BIRTHDAY} IS NOT NULL THEN 'FM'[$0[least(length($0), 17)]::INT % 2 + 1] END",
)


@scalar("get_idcard_age", "STRING -> BIGINT")
def _age(call: Call) -> str:
    return f"{call.context.wall_clock(call.context.now).year} - year({_BIRTHDAY})"
