"""Finds and hides keys: what has a name that suggests a secret, and the login in an address."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from types import MappingProxyType

from airflow_maxcompute.backend import Job
from airflow_maxcompute.errors import Error
from airflow_maxcompute.sql.tokens import Kind, Source, Token, is_raw, quote_string, string_value, tokenize

MASK = "***"

_WORDS = r"secret|passw|passphrase|pwd|token|access.?id|(?:access|api|private).?key|credential"
_SECRET = re.compile(_WORDS, re.IGNORECASE)
_SECRET_NAME = rf"(?=[\w.-]*?(?:{_WORDS}))[\w.-]++"
# A key may hold a slash or an at sign. Digits and then a slash are a port.
_LOGIN = re.compile(r"""://([^\s'"/:@]*+:(?!\d++[/?])[^\s'"@]++(?:@[^\s'"/@]++(?=@))*+)@""")
_QUERY_ARGUMENT = re.compile(rf"""[?&]{_SECRET_NAME}=([^\s'"&;\\]++)""", re.IGNORECASE)
_SETTING_IN_COMMENT = re.compile(
    rf"""(?<![\w.-]){_SECRET_NAME}['"]?[ \t]*+=((?:(?!\*/)[^;\r\n])++)""", re.IGNORECASE
)
# A shorter value would blot out parts of unrelated words, so it is hidden only between quotes.
_SHORTEST_SECRET = 4
_NO_SECRETS = ("", "true", "false", MASK)

_Span = tuple[int, int]


@dataclass(frozen=True)
class Secrets:
    """The secret values of some SQL, to hide wherever a text quotes them."""

    values: frozenset[str] = field(default=frozenset(), repr=False)

    @classmethod
    def of(cls, jobs: Iterable[Job], parameters: Mapping[str, str] = MappingProxyType({})) -> Secrets:
        """Find the secrets in the jobs' SQL and hints, and among the parameters."""
        found = set(_in_settings(parameters.items()))
        settings: set[tuple[str, str]] = set()
        for job in jobs:
            found.update(_in_text(job.sql))
            settings.update(job.hints.items())
        found.update(_in_settings(settings))
        return cls(frozenset(value for value in found if value.lower() not in _NO_SECRETS))

    def __bool__(self) -> bool:
        return bool(self.values)

    @property
    def distinctive(self) -> list[str]:
        """The values that are safe to replace anywhere, in each spelling, longest first."""
        long = (value for value in self.values if len(value) >= _SHORTEST_SECRET)
        spellings = {spelling for value in long for spelling in _spellings(value)}
        return sorted(spellings, key=lambda spelling: (-len(spelling), spelling))

    def hide(self, text: str) -> str:
        """Mask the secrets in SQL, or in any message."""
        spans = [*_secret_spans(text)]
        if self.values:
            spans += [match.span() for match in self._pattern.finditer(text)]
        return _masked(text, spans)

    def hide_error(self, error: Error) -> Error:
        """Return the error without secrets, and without its causes, which a traceback would print."""
        message = self.hide(error.message)
        if not self and message == error.message:
            return error
        hidden = type(error)(message, code=error.code, location=error.location)
        hidden.__suppress_context__ = True
        return hidden.with_traceback(error.__traceback__)

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        quoted = (rf"""(?<=['"]){re.escape(value)}(?=['"])""" for value in sorted(self.values))
        # MaxCompute's errors give names in lower case.
        return re.compile("|".join([*map(re.escape, self.distinctive), *quoted]), re.IGNORECASE)


def masked_properties(texts: Mapping[str, str]) -> dict[str, str]:
    return {
        key: MASK if _SECRET.search(key) else _masked(text, _address_spans(text))
        for key, text in texts.items()
    }


def masked_sql(sql: str, parameters: Mapping[str, str]) -> str:
    """Hide the values of secret hints and properties, and secret parameters wherever they were filled in."""
    return Secrets.of([Job(sql)], parameters).hide(sql)


def _spellings(value: str) -> set[str]:
    """Spell a value as it is, as in SQL, and as in Python's messages."""
    in_sql = quote_string(value)[1:-1]
    return {value, in_sql, in_sql.replace('"', '\\"'), repr(value)[1:-1]}


def _in_settings(settings: Iterable[tuple[str, str]]) -> Iterator[str]:
    for name, text in settings:
        if _SECRET.search(name):
            yield from (text, _unquoted(text))
        yield from _in_addresses(text)


def _in_text(sql: str) -> Iterator[str]:
    for start, end in _setting_spans(sql):
        written = _unquoted(sql[start:end])
        yield from (written, string_value(f"'{written}'"))
    yield from _in_addresses(sql)


def _in_addresses(text: str) -> Iterator[str]:
    for start, end in _address_spans(text):
        yield from text[start:end].split(":", 1)


def _unquoted(text: str) -> str:
    text = text.strip()
    return text[1:-1] if text[:1] in ("'", '"') and text.endswith(text[0]) else text


def _masked(text: str, spans: Iterable[_Span]) -> str:
    kept: list[str] = []
    position = 0
    for start, end in sorted(spans):
        if start > position or not kept:
            kept.append(text[position:start])
        position = max(position, end)
    return MASK.join([*kept, text[position:]])


def _secret_spans(text: str) -> list[_Span]:
    return [*_setting_spans(text), *_address_spans(text)]


def _address_spans(text: str) -> list[_Span]:
    patterns = (_LOGIN, _QUERY_ARGUMENT) if "://" in text else ()
    return [match.span(1) for pattern in patterns for match in pattern.finditer(text)]


def _setting_spans(sql: str) -> list[_Span]:
    if not _SECRET.search(sql):
        return []
    try:
        tokens = tokenize(Source(sql))
    except Error:
        tokens = []  # Text that is not SQL is searched as one comment.
    return [*_secret_hints(sql, tokens), *_secret_properties(tokens), *_in_comments(sql, tokens)]


def _secret_hints(sql: str, tokens: Sequence[Token]) -> Iterator[_Span]:
    """Yield where the value stands in each `SET name=value`."""
    flag_start = value_start = None
    for index, token in enumerate(tokens):
        if token.key == ";":
            if value_start is not None:
                yield value_start, tokens[index - 1].end
            flag_start = value_start = None
        elif token.key in ("SET", "SETPROJECT") and (index == 0 or tokens[index - 1].key in (";", "BEGIN")):
            flag_start = token.end
        elif token.key == "=" and flag_start is not None:
            value_start = token.end if _SECRET.search(sql, flag_start, token.start) else None
            flag_start = None
    if value_start is not None:
        yield value_start, tokens[-1].end


def _secret_properties(tokens: Sequence[Token]) -> Iterator[_Span]:
    """Yield where the value stands in each `'name'='value'`, as an external table has its keys."""
    for name, sign, value in zip(tokens, tokens[1:], tokens[2:], strict=False):
        if sign.key == "=" and name.kind is value.kind is Kind.STRING and _SECRET.search(name.text):
            opening, closing = (3, 2) if is_raw(value.text) else (1, 1)
            yield value.start + opening, value.end - closing


def _in_comments(sql: str, tokens: Sequence[Token]) -> Iterator[_Span]:
    """Yield where the value stands in each setting that was commented out."""
    starts, ends = [0, *(token.end for token in tokens)], [*(token.start for token in tokens), len(sql)]
    for start, end in zip(starts, ends, strict=True):
        if end - start > _SHORTEST_SECRET:
            yield from (match.span(1) for match in _SETTING_IN_COMMENT.finditer(sql, start, end))
