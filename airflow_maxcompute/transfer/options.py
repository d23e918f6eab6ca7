"""The options of a tunnel command, under odpscmd's names."""

from __future__ import annotations

import re
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

from airflow_maxcompute.errors import NotSupportedError, parse_error
from airflow_maxcompute.transfer.date_patterns import DatePattern


@dataclass(frozen=True)
class Options:
    """The parsed options.

    None means not given, for an option whose absence differs from any of its values.
    """

    charset: str = "utf-8"
    delimiter: str | None = None
    header: bool | None = None
    null: str | None = None
    date_pattern: DatePattern | None = None
    timezone: str | None = None
    create_partition: bool = False
    overwrite: bool = False
    column_names: Sequence[str] = ()
    column_indexes: Sequence[int] = ()
    limit: int | None = None


def _switch(text: str) -> bool:
    return bool(("false", "true").index(text.lower()))


def _count(text: str) -> int:
    if not text.strip().isdecimal():
        raise ValueError(text)
    return int(text)


def _charset(text: str) -> str:
    # odpscmd's word for "as stored", which is UTF-8.
    name = "utf-8" if text.lower() == "ignore" else text
    "a".encode(name)
    return name


def _delimiter(text: str) -> str:
    character = re.sub(r"\\u([0-9a-fA-F]{4})", lambda code: chr(int(code[1], 16)), text.replace(r"\t", "\t"))
    if not re.fullmatch(r"""[^\0\r\n"'.+\-\\A-Za-z0-9]""", character) or not character.isascii():
        raise ValueError(text)
    return character


def _null(text: str) -> str:
    if re.search(r'["\r\n]', text):
        raise ValueError(text)
    return text


class _Option(NamedTuple):
    short: str
    long: str
    attribute: str
    read: Callable[[str], Any]
    takes: str
    only: str | None = None


_OPTIONS = (
    _Option("c", "charset", "charset", _charset, "a character set, such as gbk"),
    _Option("fd", "field-delimiter", "delimiter", _delimiter, r"one ASCII separator, such as ';' or '\t'"),
    _Option("h", "header", "header", _switch, "true or false"),
    _Option("ni", "null-indicator", "null", _null, "the text that stands for NULL, without quotes in it"),
    _Option("dfp", "date-format-pattern", "date_pattern", DatePattern, "a pattern, such as 'dd/MM/yyyy'"),
    _Option("tz", "time-zone", "timezone", lambda name: ZoneInfo(name).key, "a zone, such as Asia/Shanghai"),
    _Option("acp", "auto-create-partition", "create_partition", _switch, "true or false", "upload"),
    _Option("ow", "overwrite", "overwrite", _switch, "true or false", "upload"),
    _Option(
        "cn",
        "columns-name",
        "column_names",
        lambda text: re.split(r"\s*,\s*", text),
        "names, as a,b",
        "download",
    ),
    _Option(
        "ci",
        "columns-index",
        "column_indexes",
        lambda text: [*map(_count, text.split(","))],
        "positions from 0, as 0,2",
        "download",
    ),
    _Option("limit", "limit", "limit", _count, "a number of rows", "download"),
)
_FIXED_OPTIONS = {
    **dict.fromkeys(("cf", "csv-format", "s", "scan", "ss", "strict-schema"), "true"),
    **dict.fromkeys(("dbr", "discard-bad-records"), "false"),
}
"""Options of odpscmd whose behaviour is fixed here, each with the only value that is accepted."""


def options_of(verb: str) -> list[_Option]:
    return [option for option in _OPTIONS if option.only in (None, verb)]


def read_options(verb: str, words: Sequence[str]) -> tuple[Options, list[str]]:
    """Return the options, and the other words. `-h true`, `-h=true` and `--header=true` are alike."""
    values, others, remaining = {}, [], deque(words)
    while remaining:
        word = remaining.popleft()
        if not word.startswith("-"):
            others.append(word)
            continue
        flag, equals, value = word.partition("=")
        option = _find(verb, flag)
        if not equals:
            value = _next_value(remaining, flag, option)
        if option:
            values[option.attribute] = _read(option, flag, value)
        elif value.lower() != (always := _FIXED_OPTIONS[flag.lstrip("-").lower()]):
            raise NotSupportedError(f"{flag} {value} is not supported; it is always {always}")
    return Options(**values), others


def _find(verb: str, flag: str) -> _Option | None:
    name, options = flag.lstrip("-").lower(), options_of(verb)
    option = next((option for option in options if name in (option.short, option.long)), None)
    if option is None and name not in _FIXED_OPTIONS:
        known = ", ".join(f"-{option.short}" for option in options)
        raise NotSupportedError(f"tunnel {verb} does not support {flag}; it takes {known}")
    return option


def _next_value(remaining: deque[str], flag: str, option: _Option | None) -> str:
    if option is None or option.read is _switch:
        return (
            remaining.popleft() if remaining and remaining[0].lower() in ("true", "false", "only") else "true"
        )
    if not remaining:
        raise parse_error(f"{flag} takes {option.takes}")
    return remaining.popleft()


def _read(option: _Option, flag: str, value: str) -> Any:
    try:
        return option.read(value)
    except (ValueError, LookupError, OSError):
        raise parse_error(f"{flag} takes {option.takes}, not {value!r}") from None
