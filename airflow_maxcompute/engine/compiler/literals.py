"""Literals and CAST."""

from __future__ import annotations

import math
import re
from dataclasses import replace
from datetime import datetime
from decimal import Decimal

from sqlglot import exp

from airflow_maxcompute.engine import types
from airflow_maxcompute.engine.compiler.scope import EXPRESSIONS, Scope, is_constant
from airflow_maxcompute.engine.context import Context
from airflow_maxcompute.engine.semantics.casts import TRIM_ZEROS, cast
from airflow_maxcompute.engine.semantics.decimals import refuse_wider_decimals
from airflow_maxcompute.engine.semantics.overflow import has_sizes
from airflow_maxcompute.engine.semantics.time_casts import (
    OFFSET,
    TIME_PATTERNS,
    read_timestamp,
)
from airflow_maxcompute.engine.semantics.zones import local_instant, moved
from airflow_maxcompute.engine.values import NULL, Constant, Value, literal, quote
from airflow_maxcompute.errors import not_emulated, parse_error, semantic_error

_SUFFIXES = {"Y": types.TINYINT, "S": types.SMALLINT, "L": types.BIGINT, "F": types.FLOAT, "D": types.DOUBLE}
_INTEGERS = {
    "": [(each, each.integer_range) for each in (types.INT, types.BIGINT)],
    **{suffix: [(each, each.integer_range)] for suffix, each in _SUFFIXES.items() if each.is_integer},
}
"""By suffix, the types that a whole number may have."""
_MAX_INTEGER_LENGTH = 40
_TIME_LITERALS = {
    name: re.compile(f"({pattern})({f'Z|{OFFSET}|' if name.startswith('TIMESTAMP') else ''})", re.ASCII)
    for name, pattern in TIME_PATTERNS.items()
}
_HIVE_DECIMAL = types.decimal(10, 0)
_VECTOR_TYPE = "odps.sql.type.vector.enable"
_JSON_TYPE = "odps.sql.type.json.enable"
_NEEDS_ODPS2 = ("TINYINT", "SMALLINT", "FLOAT", "VARCHAR", "CHAR", "TIMESTAMP", "TIMESTAMP_NTZ", "BINARY")


@EXPRESSIONS.handles(exp.Null)
def _null(scope: Scope, node: exp.Null) -> Value:
    return NULL


@EXPRESSIONS.handles(exp.Boolean, "this")
def _boolean(scope: Scope, node: exp.Boolean) -> Value:
    return literal(bool(node.this), types.BOOLEAN)


@EXPRESSIONS.handles(exp.Literal, "this", "is_string")
def _literal(scope: Scope, node: exp.Literal) -> Value:
    return literal(node.this, types.STRING) if node.is_string else number(scope.context, node.this)


def number(context: Context, written: str) -> Value:
    """Compile a number as it was written, with its sign and suffix."""
    return literal(*read_number(context, written))


def read_number(context: Context, written: str) -> tuple[Constant, types.DataType]:
    digits = written.rstrip("BDFLSYbdflsy")
    suffix = written[len(digits) :].upper()
    if suffix == "BD":
        return _decimal(context, digits.upper())
    if suffix and not context.odps2_types:
        _refuse_odps2_types(_SUFFIXES[suffix])
    if suffix not in ("F", "D") and digits.lstrip("-").isdecimal() and len(digits) < _MAX_INTEGER_LENGTH:
        whole = int(digits)
        for candidate, fitting in _INTEGERS[suffix if context.odps2_types else "L"]:
            if whole in fitting:
                return whole, candidate
    if suffix in ("", "F", "D") and math.isfinite(amount := float(digits)):
        return amount, _SUFFIXES[suffix or "D"]
    raise semantic_error(f"{written[:_MAX_INTEGER_LENGTH]} does not fit its type")


def _decimal(context: Context, digits: str) -> tuple[Decimal, types.DataType]:
    if re.search(r"E[+-]?\d{5}", digits):
        raise semantic_error("the exponent of this DECIMAL is too large")
    amount = Decimal(digits)
    scale = max(-int(amount.as_tuple().exponent), 0)
    whole_digits = max(amount.adjusted() + 1, 1)
    refuse_wider_decimals(context, whole_digits + scale, scale)
    if whole_digits + min(scale, types.MAX_SCALE) > types.MAX_PRECISION:
        raise semantic_error(f"a DECIMAL has at most {types.MAX_PRECISION} digits")
    return amount, types.decimal(whole_digits + scale, scale) if has_sizes(context) else types.DECIMAL


@EXPRESSIONS.handles(exp.HexString, "this")
def _binary(scope: Scope, node: exp.HexString) -> Value:
    if not re.fullmatch(r"[0-9a-fA-F]*", node.this):
        raise parse_error("a BINARY literal holds only hexadecimal digits")
    if not scope.context.odps2_types:
        _refuse_odps2_types(types.BINARY)
    return Value(f"unhex({quote(node.this)})", types.BINARY)


@EXPRESSIONS.handles(exp.Cast, "this", "to")
def _typed_literal(scope: Scope, node: exp.Cast) -> Value:
    context, data_type = scope.context, types.type_from_tree(node.to)
    text, is_utc = check_time(context, node.this.name, data_type)
    time = time_value(Value(quote(text), types.STRING, is_literal=True, constant=text), data_type)
    if not is_utc:
        return time
    if data_type == types.TIMESTAMP_NTZ:
        raise not_emulated("a TIMESTAMP_NTZ that ends in Z")
    return moved(time, lambda in_utc: local_instant(in_utc, context.timezone))


def check_time(context: Context, text: str, data_type: types.DataType) -> tuple[str, bool]:
    """Return the wall clock in a time literal's text, and whether it is that of UTC."""
    if not context.odps2_types:
        _refuse_odps2_types(data_type)
    parts = _TIME_LITERALS[data_type.name].fullmatch(text)
    if not parts or not _is_on_the_calendar(parts[1]):
        shape = "yyyy-mm-dd" if data_type == types.DATE else "yyyy-mm-dd hh:mi:ss"
        raise parse_error(f"'{text}' is not a valid {data_type}; write it as {shape}")
    # MaxCompute ignores an offset, but takes Z for UTC.
    return parts[1], parts[2] == "Z"


def time_value(checked: Value, data_type: types.DataType) -> Value:
    # Not a constant: Python's datetime would lose the nanoseconds.
    if data_type.has_nanoseconds:
        return read_timestamp(checked, data_type)
    return Value(f"CAST({checked.sql} AS {data_type.duckdb})", data_type)


def _is_on_the_calendar(text: str) -> bool:
    try:
        datetime.fromisoformat(text)
    except ValueError:
        return False
    return True


@EXPRESSIONS.handles(exp.TryCast, "this", "to", "safe", "requires_string")
def _cast(scope: Scope, node: exp.TryCast) -> Value:
    context, value = scope.context, scope.value(node.this)
    if value.type.is_decimal and is_constant(node.this):
        # TRIM_ZEROS applies only to values read from a table. A constant always loses trailing zeros.
        context = replace(context, flags={**context.flags, TRIM_ZEROS: "true"})
    return cast(context, value, declared_type(context, node.to))


def declared_type(context: Context, node: exp.Expr) -> types.DataType:
    """Return what a type's name means under the flags of the statement."""
    for part in node.find_all(exp.DataType):
        sizes = [size.name for size in part.expressions]
        if part.this is exp.DataType.Type.DECIMAL and sizes and all(map(str.isdecimal, sizes)):
            if not has_sizes(context):
                raise semantic_error(
                    "DECIMAL takes a precision and scale only with odps.sql.decimal.odps2=true"
                )
            refuse_wider_decimals(context, *map(int, sizes[:2]))
    is_hive = context.hive_compatible and has_sizes(context)
    declared = types.type_from_tree(node, _HIVE_DECIMAL if is_hive else types.DECIMAL)
    if declared.holds(types.JSON) and not context.flag(_JSON_TYPE, default=True):
        raise semantic_error(f"the JSON type needs {_JSON_TYPE}=true")
    if declared.holds_any("VECTOR") and not (context.odps2_types and context.flag(_VECTOR_TYPE)):
        raise semantic_error(f"the VECTOR type needs {_VECTOR_TYPE}=true and odps.sql.type.system.odps2=true")
    if declared.is_complex and declared.holds_any("VECTOR"):
        raise not_emulated("a VECTOR inside an ARRAY, MAP or STRUCT")
    if context.odps2_types:
        return declared
    _refuse_odps2_types(declared)
    return declared.replace(types.INT, types.BIGINT)


def _refuse_odps2_types(declared: types.DataType) -> None:
    if declared.name in _NEEDS_ODPS2 or declared.is_interval:
        raise semantic_error(f"the {declared.name} type needs odps.sql.type.system.odps2=true")
    for item in declared.items:
        _refuse_odps2_types(item)
