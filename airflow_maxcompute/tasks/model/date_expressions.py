"""DataWorks' date expressions: `${…}` counts from the business date, and `$[…]` from the scheduled time."""

from __future__ import annotations

import re
from datetime import datetime, timedelta
from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple

from dateutil.relativedelta import relativedelta

BUILT_INS = {
    "bizdate": "${yyyymmdd}",
    "bizmonth": "$bizmonth",
    "cyctime": "$[yyyymmddhh24miss]",
    "gmtdate": "$[yyyymmdd]",
    "bdp.system.bizdate": "${yyyymmdd}",
    "bdp.system.cyctime": "$[yyyymmddhh24miss]",
}

_MAX_LENGTH = 100
_DOLLAR = "${$}"
_NO_NAMES = "a value cannot name another parameter"
_EXPRESSION = re.compile(
    r"\$(?!\{\$\})(?:\{([^{}]*)\}|\[([^\[\]]*)\]|(bizdate|bizmonth|cyctime|gmtdate)\b(?!\$(?![\w{\[]))|[{\[])"
)
_FORMAT_AND_OFFSET = re.compile(r"(.*?[a-z].*?)((?:[+-][0-9]{1,6}(?:[*/][0-9]{1,6})*)*)", re.IGNORECASE)
_ADD_MONTHS = re.compile(r"add_months\((.+),\s*([+-]?[0-9]{1,4}(?:\*[0-9]{1,4})?)\)(.*)", re.IGNORECASE)
_DATE_FIELDS = {"yyyy": "%Y", "yy": "%y", "mm": "%m", "dd": "%d"}
_FIELDS = {**_DATE_FIELDS, "hh24": "%H", "hh12": "%I", "mi": "%M", "ss": "%S"}
_FIELD = re.compile("|".join([*_FIELDS, "[a-z]"]), re.IGNORECASE)
# Java's HH and mm. Here they would be a 12-hour clock and the month.
_BARE_HOUR = re.compile(r"hh(?!24|12)", re.IGNORECASE)
_MONTH_AS_MINUTE = re.compile(
    r"(hh(?:24|12)[^a-z\]]*)mm(?![^a-z\]]*(?:dd|yy))|mm(?=[^a-z\]]*ss)", re.IGNORECASE
)
_MINUTE_APART = re.compile(r"hh(?:24|12)[-+*/0-9]{0,40}\]:?\$\[mm[-+*/0-9]*\]", re.IGNORECASE)
_FIELD_OR_NO_LETTER = re.compile("|".join(["add_months", *_FIELDS, "[^a-z]"]), re.IGNORECASE)
_DOUBLED = re.compile(r"y{5}|m{4}|d{4}|s{4}", re.IGNORECASE)


class Format(NamedTuple):
    """An expression taken apart. It shows the scheduled time, moved by `months` and `shift`."""

    pieces: list[str]
    """Each is a code of strftime, or text that stands for itself."""
    months: int
    shift: timedelta


def holds_date(text: str) -> bool:
    return _EXPRESSION.search(text) is not None


def date_expressions_in(text: str) -> list[str]:
    return [match[0] for match in _EXPRESSION.finditer(text)]


def constant_parts(text: str) -> str:
    """Return a value with a blank for each expression, and for each plain dollar sign."""
    return _EXPRESSION.sub("\0", text).replace(_DOLLAR, "\0")


@lru_cache(maxsize=1024)  # Each file of a flow checks the same values.
def expand(text: str, scheduled: datetime) -> str:
    """Replace the expressions in a parameter's value. `scheduled` is naive, on the task's wall clock.

    A bad expression raises ValueError, with what to give instead.
    """

    def value(match: re.Match[str]) -> str:
        business, timed, name = match.groups()
        if (name := name or business) in BUILT_INS:
            return _business_month(scheduled) if name == "bizmonth" else expand(BUILT_INS[name], scheduled)
        # Limit the length, since the patterns that parse an expression backtrack.
        if len(match[0]) > _MAX_LENGTH:
            raise ValueError(f"a date expression of at most {_MAX_LENGTH} characters")
        _refuse_java_format(match[0])
        if business is not None:
            return _from_business_date(business, scheduled - timedelta(days=1))
        if timed is None:
            raise ValueError(f"the closing bracket of {match[0]}")
        return _from_scheduled_time(timed, scheduled)

    try:
        expanded = _EXPRESSION.sub(value, text)
    except ArithmeticError:
        raise ValueError("an offset that leads to a real date") from None
    if _MINUTE_APART.search(text):
        raise ValueError("mi for the minute after an hour, since mm is the month")
    return expanded.replace(_DOLLAR, "$")


def _refuse_java_format(expression: str) -> None:
    """DataWorks documents only its own spelling, so a guess might not match the rows that it has written."""
    meant = _MONTH_AS_MINUTE.sub(r"\1mi", _BARE_HOUR.sub("hh24", expression))
    if meant != expression and expression[1] == "[" and not _FIELD_OR_NO_LETTER.sub("", meant):
        raise ValueError(f"{meant.lower()}: the hour is hh24 (or hh12), the minute mi, and the month mm")


def formats_in(text: str) -> list[Format | str]:
    """Split a parameter's value, which must be valid, into its expressions and the text around them."""
    parts: list[Format | str] = []
    position = 0
    for match in _EXPRESSION.finditer(text):
        parts += [text[position : match.start()].replace(_DOLLAR, "$"), _taken_apart(*match.groups())]
        position = match.end()
    return [*parts, text[position:].replace(_DOLLAR, "$")]


def _taken_apart(business: str | None, timed: str | None, name: str | None) -> Format:
    if (name := name or business) == "bizmonth":
        return Format(["%Y", "%m"], -1, timedelta())
    if name in BUILT_INS:
        return next(part for part in formats_in(BUILT_INS[name]) if isinstance(part, Format))
    expression, months = business or timed or "", 0
    if match := _ADD_MONTHS.fullmatch(expression.strip()):
        expression, months = match[1] + match[3], int(_sum(match[2]))
    pattern, days = _split(expression)
    if business and "dd" not in pattern.lower():
        months, days = int(days) * (1 if "mm" in pattern.lower() else 12), Fraction()
    pieces = re.split(f"({_FIELD.pattern})", pattern, flags=re.IGNORECASE)
    shift = timedelta(days=-1 if business else 0, seconds=round(days * 86400))
    return Format([_FIELDS.get(piece.lower(), piece) for piece in pieces if piece], months, shift)


def _business_month(scheduled: datetime) -> str:
    """Return `$bizmonth`: the month before the one in which the tick falls."""
    return f"{scheduled - relativedelta(months=1):%Y%m}"


def _from_business_date(expression: str, day: datetime) -> str:
    pattern, offset = _split(expression)
    if offset.denominator != 1:
        raise ValueError("a whole offset in ${…}; hours and minutes need $[…]")
    # The offset is in units of the format's smallest field: days, months or years.
    if "dd" in pattern.lower():
        day += relativedelta(days=int(offset))
    else:
        day += relativedelta(months=int(offset) * (1 if "mm" in pattern.lower() else 12))
    return _format(pattern, day, _DATE_FIELDS)


def _from_scheduled_time(expression: str, moment: datetime) -> str:
    if match := _ADD_MONTHS.fullmatch(expression.strip()):
        moment += relativedelta(months=int(_sum(match[2])))
        expression = match[1] + match[3]
    pattern, days = _split(expression)
    return _format(pattern, moment + timedelta(seconds=round(days * 86400)), _FIELDS)


def _split(expression: str) -> tuple[str, Fraction]:
    match = _FORMAT_AND_OFFSET.fullmatch(re.sub(r"\s*([+*/-])\s*", r"\1", expression.strip()))
    if match is None or re.search(r"[0-9]", _FIELD.sub("", match[1])):
        raise ValueError(f"a format and then an offset, as in ${{yyyymmdd-1}} or $[hh24-1/24]; {_NO_NAMES}")
    if match[1].lower().endswith("y-mm") and match[2].startswith("-0"):
        raise ValueError("a fixed day after the bracket, as in ${yyyy-mm}-01; inside it, -01 is an offset")
    return match[1], _sum(match[2])


def _sum(terms: str) -> Fraction:
    total = Fraction()
    for first, factors in re.findall(r"([+-]?[0-9]+)((?:[*/][0-9]+)*)", terms):
        term = Fraction(first)
        for operator, number in re.findall(r"([*/])([0-9]+)", factors):
            term = term * int(number) if operator == "*" else term / int(number)
        total += term
    return total


def _format(pattern: str, moment: datetime, fields: dict[str, str]) -> str:
    def field(match: re.Match[str]) -> str:
        if match[0].lower() not in fields or _DOUBLED.search(pattern):
            has_clock = fields is _DATE_FIELDS and re.search("hh|mi|ss", pattern, re.IGNORECASE)
            note = "a time needs $[…], as in $[yyyymmddhh24miss]" if has_clock else _NO_NAMES
            raise ValueError(f"a format made of {', '.join(fields)}; {note}")
        return moment.strftime(fields[match[0].lower()])

    return _FIELD.sub(field, pattern)
