"""FORMAT_NUMBER, with a number of places or a pattern such as `#,##0.00`."""

from __future__ import annotations

import decimal
import re
from functools import lru_cache
from typing import NamedTuple

import pyarrow as pa

from airflow_maxcompute.engine.functions.registry import Call, scalar
from airflow_maxcompute.engine.semantics.casts import cast
from airflow_maxcompute.engine.store.database import PythonFunction
from airflow_maxcompute.engine.types import DOUBLE, STRING
from airflow_maxcompute.engine.values import Value, fail, render
from airflow_maxcompute.errors import invalid_value, not_emulated

_MAX_PLACES = 340
_HALF_UP = decimal.Context(prec=1000, rounding=decimal.ROUND_HALF_UP)
_AFFIX = r"([^#0-9,.;'%‰¤E]*)"
_PATTERN = re.compile(rf"{_AFFIX}([#,]*[0,]*)(?:\.(0*)(#*))?{_AFFIX}")


class _Format(NamedTuple):
    prefix: str
    suffix: str
    group: int
    least_digits: int
    least_places: int
    most_places: int

    def write(self, number: decimal.Decimal) -> str:
        if not number.is_finite():
            return str(number)
        rounded = _HALF_UP.quantize(number.copy_abs(), decimal.Decimal(f"1e-{self.most_places}"))
        whole, _, fraction = f"{rounded:f}".partition(".")
        whole = whole.lstrip("0").zfill(self.least_digits)
        if self.group:
            whole = re.sub(rf"\B(?=(?:\d{{{self.group}}})+$)", ",", whole)
        fraction = fraction.rstrip("0").ljust(self.least_places, "0")
        digits = f"{whole}.{fraction}" if fraction else whole or "0"
        return f"{'-' * number.is_signed()}{self.prefix}{digits}{self.suffix}"


@scalar("format_number", "NUMBER, INTEGER")
@scalar("format_number", "STRING, INTEGER")
def _with_places(call: Call) -> Value:
    invalid = fail(invalid_value, f"FORMAT_NUMBER takes from 0 to {_MAX_PLACES} places", "$0")
    template = (
        f"CASE WHEN $0 NOT BETWEEN 0 AND {_MAX_PLACES} THEN {invalid} ELSE '#,##0.' || repeat('0', $0) END"
    )
    return _format(call, render(STRING, template, call.arguments[1]))


@scalar("format_number", "NUMBER, STRING")
@scalar("format_number", "STRING, STRING")
def _with_pattern(call: Call) -> Value:
    return _format(call, call.arguments[1])


def _format(call: Call, pattern: Value) -> Value:
    call.context.transaction.require(_FORMAT)
    number = call.arguments[0]
    if number.type.is_text:
        number = render(STRING, "CASE WHEN $0 <> '' THEN $0 END", number)
    if number.type.is_text or number.type.is_floating:
        # Enough digits to tell which side of a half the binary value is on.
        number = render(STRING, "printf('%.40e', $0)", cast(call.context, number, DOUBLE))
    return render(STRING, f"{_FORMAT.name}($0::VARCHAR, $1)", number, pattern)


@lru_cache(maxsize=64)
def _parse(pattern: str) -> _Format:
    match = _PATTERN.fullmatch(pattern) if len(pattern) < 2 * _MAX_PLACES else None
    if not match or not re.search("[#0]", pattern):
        raise not_emulated(f"the pattern {pattern[:40]!r} of FORMAT_NUMBER")
    prefix, whole, required, optional, suffix = match.groups("")
    group = len(whole.rpartition(",")[2]) if "," in whole else 0
    least_digits = whole.count("0") if "0" in pattern else 1
    return _Format(prefix, suffix, group, least_digits, len(required), len(required + optional))


def _format_numbers(numbers: pa.Array, patterns: pa.Array) -> pa.Array:
    rows = zip(numbers.to_pylist(), patterns.to_pylist(), strict=True)
    texts = [
        _parse(pattern).write(decimal.Decimal(text)) if text and pattern else None for text, pattern in rows
    ]
    return pa.array(texts, pa.string())


_FORMAT = PythonFunction("format_numbers", _format_numbers, ("VARCHAR", "VARCHAR"), "VARCHAR")
