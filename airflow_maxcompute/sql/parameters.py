"""`${name}` in SQL. It is replaced as text, since it may be part of a name; comments are left alone."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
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
_CONSTANT = re.compile(r"[0-9]+(\.[0-9]+)?([LSYDF]|BD)?|true|false|null", re.IGNORECASE)
_NEGATIVE = re.compile(r"-[0-9]+(\.[0-9]+)?")
_DOTTED_NAME = re.compile(r"[^\W\d]\w*(\.[^\W\d]\w*){0,2}")
_ENDS_SQL = re.compile(r";|--|/\*")


class Value(NamedTuple):
    text: str
    trusted: bool = True
    """Whether the task's author wrote the value. An untrusted one can become only one literal or name."""


def references(sql: str) -> Iterator[tuple[str, Location]]:
    """Yield each parameter's name, and its place."""
    source = Source(sql)
    for token in tokens_with_parameters(source):
        for match in _REFERENCE.finditer(token.text):
            if match[1]:
                yield match[1], source.locate(token.start + match.start())


def substitute(sql: str, values: Mapping[str, Value]) -> str:
    """Fill in every parameter. `values` must have them all."""
    source = Source(sql)
    filled = {
        token: _fill(token, values, source.locate(token.start)) for token in tokens_with_parameters(source)
    }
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


def _fill(token: Token, values: Mapping[str, Value], location: Location) -> str:
    if token.kind is Kind.STRING:
        # A raw string has no escapes with which to keep a value inside it.
        text = quote_string(string_value(token.text)) if is_raw(token.text) else token.text
        return _REFERENCE.sub(lambda match: _escaped(values[match[1]]) if match[1] else match[0], text)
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


def _escaped(value: Value) -> str:
    return quote_string(value.text)[1:-1].replace('"', '\\"')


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
