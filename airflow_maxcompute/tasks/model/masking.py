"""Finds and hides secrets: values whose names suggest one, and the login in a URL."""

from __future__ import annotations

import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from types import MappingProxyType

from airflow_maxcompute.backend import Job
from airflow_maxcompute.errors import Error
from airflow_maxcompute.sql.tokens import Kind, Source, Token, is_raw, quote_string, string_value, tokenize

MASK = "***"

_WORDS = r"secret|passw|passphrase|pwd|token|access.?id|access.?key|api.?key|private.?key|credential"
# All SQL is searched, and a look at a word's first two letters makes that three times as quick.
_FIRST_LETTERS = "".join(f"[{''.join(sorted({word[at] for word in _WORDS.split('|')}))}]" for at in (0, 1))
_SECRET = re.compile(f"(?={_FIRST_LETTERS})(?:{_WORDS})", re.IGNORECASE)
_SECRET_NAME = rf"(?=[\w.-]*?(?:{_WORDS}))[\w.-]++"
_JINJA = r"\{\{[^{}]*+\}\}"
# A password may start with digits and a slash, as a port does. So digits count as a port only if the text
# around them looks like a URL too.
_HOST_AND_PORT = r"""
    (?:localhost|[\w-]*+\.[\w.-]*+) : \d{1,5}/
  | [^\s'"/:@]*+ : \d{1,5} (?: \? | ;\w++= | /[^\s'"@?:]*+[?:] | /[^\s'"@{]{0,7}+@ )
"""
# A password may hold a slash or an at sign. The closing at sign is optional in the pattern, so that no text
# is searched twice.
_LOGIN = re.compile(
    rf"""://(?!{_HOST_AND_PORT})
    ( (?:{_JINJA}|[^\s'"/:@]){{0,256}}+ : (?:{_JINJA}|[^\s'"@])++ (?:@[^\s'"/@]++(?=@))*+ ) (@)?""",
    re.VERBOSE,
)
# Outside a string, a URL's argument also ends where the statement or the comment ends.
_ARGUMENT_IN_SQL = re.compile(rf"""[?&;]{_SECRET_NAME}=((?:{_JINJA}|(?!\*/)[^\s'"&;\\])++)""", re.IGNORECASE)
# Inside a value, an argument runs to its own separator, `&` or `;`. In the `;` form, braces quote a value.
_ARGUMENTS_IN_VALUE = (
    re.compile(rf"""[?&]{_SECRET_NAME}=((?:{_JINJA}|\\[^'"]|[^\s'"&\\])++)""", re.IGNORECASE),
    re.compile(rf""";[ ]?{_SECRET_NAME}=((?:\{{[^{{}}]*+\}}|{_JINJA}|\\[^'"]|[^'";\\])++)""", re.IGNORECASE),
)
_SETTING_IN_COMMENT = re.compile(
    rf"""(?<![\w.-]){_SECRET_NAME}['"]?[ \t]*+=((?:(?!\*/)[^;\r\n])++)""", re.IGNORECASE
)
# What follows a secret's name, even where the equals sign or the quotes were forgotten.
_AFTER_NAME = re.compile(
    rf"""(?<![\w.-]){_SECRET_NAME}['"]?[\s=:]*+('(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|[^\s,;)]++)""",
    re.IGNORECASE,
)
_REFERENCE = re.compile(r"""(?<!\\)\$\{([^{}\s'";]+)\}""")
# The tokens that a statement can follow. The brace ends a Jinja tag in an operator's SQL.
_BEFORE_STATEMENT = (";", "BEGIN", "}")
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
        return cls().including(found)

    @classmethod
    def of_file(cls, text: str) -> Secrets:
        """Find the secrets of a file whose tasks may be faulty, and the parameters that fill them in."""
        written = cls.of([Job(text)])
        names = {f"param.{name}" for name in written.parameters}
        filling = _properties(_tokens(text), names.__contains__) if names else ()
        return written.including(_readings(text[start:end] for start, end in filling))

    @classmethod
    def of_malformed(cls, text: str) -> Secrets:
        """Guess generously at the secrets in a few lines that could not be parsed."""
        values = [*(_unquoted(match[1]) for match in _AFTER_NAME.finditer(text)), *_in_addresses(text)]
        return cls().including(values).with_words()

    def with_words(self) -> Secrets:
        """Add each word of each secret, since a parser's error may quote a single token of one."""
        return self.including(re.findall(r"\w+", " ".join(self.values)))

    def including(self, values: Iterable[str]) -> Secrets:
        return Secrets(self.values.union(value for value in values if value.lower() not in _NO_SECRETS))

    def __bool__(self) -> bool:
        return bool(self.values)

    @property
    def distinctive(self) -> list[str]:
        """The values that are safe to replace anywhere, in each spelling, longest first."""
        long = (value for value in self.values if len(value) >= _SHORTEST_SECRET)
        spellings = {spelling for value in long for spelling in _spellings(value)}
        return sorted(spellings, key=lambda spelling: (-len(spelling), spelling))

    @property
    def parameters(self) -> set[str]:
        """The names of the `${parameters}` inside these secrets, when those are not yet filled in."""
        return {name for value in self.values for name in _REFERENCE.findall(value)}

    def hide(self, text: str) -> str:
        """Mask the secrets in SQL, or in any message."""
        return _masked(text, [*_secret_spans(text), *self._value_spans(text)])

    def hide_in_setting(self, name: str, text: str) -> str:
        """Mask the value of a hint or property, but for the parameters that it refers to."""
        spans = (
            [(0, len(text))] if is_secret_name(name) else [*_address_spans(text), *self._value_spans(text)]
        )
        return _masked(text, _around_references(text, spans))

    def hide_in_template(self, sql: str) -> str:
        """Mask a task's SQL so that it still has the same statements, tables and parameters."""
        if not (spans := _secret_spans(sql)) and not self._value_spans(sql):
            return sql
        tokens = tokenize(Source(sql))
        strings = [_inside(token) for token in tokens if token.kind is Kind.STRING]
        for start, end in [*strings, *_gaps(sql, tokens)]:
            spans += self._value_spans(sql, start, end)
        pieces = _pieces(sql, _around_references(sql, spans))
        masked = [sql[slice(*pieces[0])]]
        for (_, start), (end, following) in pairwise(pieces):
            # Outside a string, the mask and a slash would open or close a comment.
            touches_slash = "/" in (sql[start - 1 : start], sql[end : end + 1])
            padded = touches_slash and not any(first <= start < last for first, last in strings)
            masked += [f" {MASK} " if padded else MASK, sql[end:following]]
        return "".join(masked)

    def hide_error(self, error: Error) -> Error:
        """Return the error without secrets, and without its causes, which a traceback would print."""
        message = self.hide(error.message)
        if not self and message == error.message:
            return error
        hidden = type(error)(message, code=error.code, location=error.location)
        hidden.__suppress_context__ = True
        return hidden.with_traceback(error.__traceback__)

    def _value_spans(self, text: str, start: int = 0, end: int = sys.maxsize) -> list[_Span]:
        return [match.span() for match in self._pattern.finditer(text, start, end)] if self else []

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        quoted = (rf"""(?<=['"]){re.escape(value)}(?=['"])""" for value in sorted(self.values))
        # MaxCompute's errors give names in lower case.
        return re.compile("|".join([*map(re.escape, self.distinctive), *quoted]), re.IGNORECASE)


def is_secret_name(name: str) -> bool:
    return bool(_SECRET.search(name))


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
    yield from _readings(_unquoted(sql[start:end]) for start, end in _setting_spans(sql))
    yield from _readings(_parts_of_addresses(sql, _address_spans_in_sql(sql)))


def _readings(texts: Iterable[str]) -> Iterator[str]:
    """Yield each text as it is written, and as it reads inside a string."""
    for written in texts:
        yield from (written, string_value(f"'{written}'"))


def _in_addresses(text: str) -> Iterator[str]:
    return _parts_of_addresses(text, _address_spans(text))


def _parts_of_addresses(text: str, spans: Iterable[_Span]) -> Iterator[str]:
    for start, end in spans:
        found = text[start:end]
        if text.endswith("://", 0, start):
            yield from found.split(":", 1)
        else:
            yield from (found, found[1:-1]) if found[0] + found[-1] == "{}" else (found,)


def _unquoted(text: str) -> str:
    text = text.strip()
    return text[1:-1] if text[:1] in ("'", '"') and text.endswith(text[0]) else text


def _masked(text: str, spans: Iterable[_Span]) -> str:
    return MASK.join(text[start:end] for start, end in _pieces(text, spans))


def _pieces(text: str, spans: Iterable[_Span]) -> list[_Span]:
    """Return what is left of the text around the spans, which may overlap."""
    kept: list[_Span] = []
    position = 0
    for start, end in sorted(spans):
        if start > position or not kept:
            kept.append((position, start))
        position = max(position, end)
    return [*kept, (position, len(text))]


def _around_references(text: str, spans: Iterable[_Span]) -> Iterator[_Span]:
    for start, end in spans:
        edges = [
            start,
            *(edge for match in _REFERENCE.finditer(text, start, end) for edge in match.span()),
            end,
        ]
        for first, last in zip(edges[::2], edges[1::2], strict=True):
            if text[first:last].strip(" :"):
                yield first, last


def _secret_spans(text: str) -> list[_Span]:
    return [*_setting_spans(text), *_address_spans_in_sql(text)]


def _address_spans(value: str) -> list[_Span]:
    """Return where the secrets stand in the addresses of a hint's, property's or parameter's value."""
    return [*_login_spans(value), *_argument_spans(value, 0, len(value))] if "://" in value else []


def _address_spans_in_sql(sql: str) -> list[_Span]:
    if "://" not in sql:
        return []
    strings = [_inside(token) for token in _tokens(sql) if token.kind is Kind.STRING]
    spans = [span for string in strings for span in _argument_spans(sql, *string)]
    starts = {start for start, _ in spans}
    spans += [match.span(1) for match in _ARGUMENT_IN_SQL.finditer(sql) if match.start(1) not in starts]
    return [*_login_spans(sql), *spans]


def _login_spans(text: str) -> list[_Span]:
    return [match.span(1) for match in _LOGIN.finditer(text) if match[2]]


def _argument_spans(text: str, start: int, end: int) -> list[_Span]:
    return [match.span(1) for pattern in _ARGUMENTS_IN_VALUE for match in pattern.finditer(text, start, end)]


def _tokens(sql: str) -> Sequence[Token]:
    try:
        return tokenize(Source(sql))
    except Error:
        return []  # Text that is not SQL is searched as one comment.


def _setting_spans(sql: str) -> list[_Span]:
    if not _SECRET.search(sql):
        return []
    tokens = _tokens(sql)
    return [*_secret_hints(sql, tokens), *_properties(tokens, is_secret_name), *_in_comments(sql, tokens)]


def _secret_hints(sql: str, tokens: Sequence[Token]) -> Iterator[_Span]:
    """Yield where the value stands in each `SET name=value`."""
    flag_start = value_start = None
    for index, token in enumerate(tokens):
        if token.key == ";":
            if value_start is not None:
                yield value_start, tokens[index - 1].end
            flag_start = value_start = None
        elif token.key in ("SET", "SETPROJECT") and (
            index == 0 or tokens[index - 1].key in _BEFORE_STATEMENT
        ):
            flag_start = token.end
        elif token.key == "=" and flag_start is not None:
            value_start = token.end if _SECRET.search(sql, flag_start, token.start) else None
            flag_start = None
    if value_start is not None:
        yield value_start, tokens[-1].end


def _properties(tokens: Sequence[Token], is_wanted: Callable[[str], bool]) -> Iterator[_Span]:
    """Yield where the value stands in each `'name'='value'` whose name is wanted."""
    for name, sign, value in zip(tokens, tokens[1:], tokens[2:], strict=False):
        if sign.key == "=" and name.kind is value.kind is Kind.STRING and is_wanted(name.text[1:-1]):
            yield _inside(value)


def _inside(string: Token) -> _Span:
    opening, closing = (3, 2) if is_raw(string.text) else (1, 1)
    return string.start + opening, string.end - closing


def _in_comments(sql: str, tokens: Sequence[Token]) -> Iterator[_Span]:
    """Yield where the value stands in each setting that was commented out."""
    for start, end in _gaps(sql, tokens):
        yield from (match.span(1) for match in _SETTING_IN_COMMENT.finditer(sql, start, end))


def _gaps(sql: str, tokens: Sequence[Token]) -> list[_Span]:
    """Return the places between tokens that have room for a comment with a secret."""
    starts, ends = [0, *(token.end for token in tokens)], [*(token.start for token in tokens), len(sql)]
    return [(start, end) for start, end in zip(starts, ends, strict=True) if end - start > _SHORTEST_SECRET]
