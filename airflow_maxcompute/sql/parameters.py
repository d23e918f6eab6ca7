"""`${name}` in SQL. It is replaced as text, since it may be part of a name; comments are left alone."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

from airflow_maxcompute.errors import Error, Location, parse_error, semantic_error
from airflow_maxcompute.sql.tokens import (
    Kind,
    Source,
    Token,
    is_raw,
    quote_dotted,
    quote_name,
    quote_string,
    string_value,
    tokenize,
    tokens_with_parameters,
)

# An escape is matched first, so `\${x}` in a string is plain text.
_REFERENCE = re.compile(r"""\\.|\$\{([^{}\s'";]+)\}""", re.DOTALL)
_RAW_REFERENCE = re.compile(r"""\$\{([^{}\s'";]+)\}""")
_CONSTANT = re.compile(r"[0-9]+(\.[0-9]+)?([LSYDF]|BD)?|true|false|null", re.IGNORECASE)
_NEGATIVE = re.compile(r"-[0-9]+(\.[0-9]+)?")
_DOTTED_NAME = re.compile(r"[^\W\d]\w*(\.[^\W\d]\w*){0,2}")
_ENDS_SQL = re.compile(r";|--|/\*")
_QUOTE_OR_BACKSLASH = re.compile(r"""['"\\]""")
# What may stand between two strings, as in `a','b` or `a' OR 'b`. Apostrophes in prose do not fit.
_BETWEEN_STRINGS = re.compile(r"""(?=[\s,)|])(?=\s*\S)[^'"`\\]*[\s,(|=<>]""")


class Value(NamedTuple):
    text: str
    trusted: bool = True
    """Whether the task's author wrote the value. An untrusted one can become only one literal or name."""

    @property
    def may_leave_a_string(self) -> bool:
        return self.trusted and _QUOTE_OR_BACKSLASH.search(self.text) is not None


def references(sql: str) -> Iterator[tuple[str, Location]]:
    """Yield each parameter's name, and its place."""
    source = Source(sql)
    for token in tokens_with_parameters(source):
        pattern = _RAW_REFERENCE if token.kind is Kind.STRING and is_raw(token.text) else _REFERENCE
        for match in pattern.finditer(token.text):
            if match[1]:
                yield match[1], source.locate(token.start + match.start())


def substitute(sql: str, values: Mapping[str, Value], plain: Collection[str] = ()) -> str:
    """Fill in every parameter. `values` must have them all.

    :param plain: The parameters whose quotes count as SQL even inside a string, as they do in DataWorks.
    """
    source = Source(sql)
    filled = {token: _fill(token, values, plain, source) for token in tokens_with_parameters(source)}
    if names := {token for token, text in filled.items() if text.startswith("`")}:
        # In a SET the value is plain text, so it must not be backquoted as a name is.
        filled |= {token: filled[token].replace("`", "") for token in names.intersection(_in_sets(source))}
    parts, copied = [], 0
    for token, text in filled.items():
        parts += [sql[copied : token.start], text]
        copied = token.end
    return "".join([*parts, sql[copied:]])


def _in_sets(source: Source) -> Iterator[Token]:
    """Yield the tokens of the SET statements."""
    previous, in_set = ";", False
    for token in tokenize(source):
        if previous in (";", "BEGIN"):
            in_set = token.key == "SET"
        if in_set:
            yield token
        previous = token.key


def _fill(token: Token, values: Mapping[str, Value], plain: Collection[str], source: Source) -> str:
    if token.kind is Kind.STRING:
        return _fill_string(token, values, plain, source)
    location = source.locate(token.start)
    if whole := _REFERENCE.fullmatch(token.text):
        return _standing_alone(whole[1], values[whole[1]], location)
    used = {name: values[name] for name in _REFERENCE.findall(token.text) if name}
    for name, value in used.items():
        if not re.fullmatch(r"\w*", value.text):
            detail = f"${{{name}}} is part of a name, so {value.text!r} may hold only letters, digits and _"
            raise semantic_error(detail, location)
    text = _REFERENCE.sub(lambda match: used[match[1]].text if match[1] else match[0], token.text)
    safe = token.kind is not Kind.WORD or _CONSTANT.fullmatch(text) or all(v.trusted for v in used.values())
    return text if safe else quote_name(text)


def _fill_string(token: Token, values: Mapping[str, Value], plain: Collection[str], source: Source) -> str:
    raw = is_raw(token.text)

    def filled(match: re.Match[str]) -> str:
        if not (name := match[1]):
            return match[0]
        if raw or name not in plain:
            return _escaped(values[name].text).replace('"', '\\"')
        return _as_plain_text(
            name, values[name].text, token.text[0], source.locate(token.start + match.start())
        )

    # A raw string has no escapes with which to keep a value inside it.
    return _REFERENCE.sub(filled, quote_string(string_value(token.text)) if raw else token.text)


def _escaped(text: str) -> str:
    return quote_string(text)[1:-1]


def _as_plain_text(name: str, text: str, quote: str, location: Location) -> str:
    """Return what goes into a string for a value such as `a','b`. No error quotes it: it may be secret."""
    as_it_is = f"write R'(${{{name}}})', which takes the value as it is"
    if "\\" in (text.replace("\\'", "") if quote == "'" else text):
        # DataWorks would read `\d` as an escape, and whoever writes a pattern or a path means a backslash.
        detail = (
            f"${{{name}}} has a backslash, which may be text or an escape; {as_it_is}, "
            "and give each character in the value as itself"
        )
        raise semantic_error(detail, location)
    parts = re.split(rf"(?<!\\){quote}", text)
    between = parts[1::2]
    if not len(parts) % 2 or any(
        _ENDS_SQL.search(sql) or not _BETWEEN_STRINGS.fullmatch(sql) for sql in between
    ):
        raise semantic_error(f"${{{name}}} has a {quote}, which would end this string; {as_it_is}", location)
    inside = (_escaped(part.replace("\\'", "'")) for part in parts[::2])
    parts[::2] = [part if quote == "'" else part.replace("\\'", "'") for part in inside]
    return quote.join(parts)


def _standing_alone(name: str, value: Value, location: Location) -> str:
    text = value.text
    if _NEGATIVE.fullmatch(text):
        return f"({text})"  # After a minus sign, it would start a comment.
    if _CONSTANT.fullmatch(text):
        return text
    if not value.trusted:
        return quote_dotted(text) if _DOTTED_NAME.fullmatch(text) else quote_string(text)
    if _ENDS_SQL.search(text):
        raise semantic_error(
            f"${{{name}}} is {text!r}, which would end the statement; put it in quotes", location
        )
    try:
        tokenize(Source(text))
    except Error as error:
        raise parse_error(f"${{{name}}} is {text!r}, and {error.detail}", location) from None
    return text
