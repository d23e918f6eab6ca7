"""Which MaxCompute type an annotation means, and whether a Python value is of such a type."""

from __future__ import annotations

import reprlib
from collections.abc import Iterable, Mapping, Sequence
from datetime import date, datetime
from decimal import ROUND_HALF_UP, Context, Decimal
from numbers import Integral, Real
from types import NoneType, UnionType
from typing import Any, Union, get_args, get_origin, get_type_hints, is_typeddict

import pyarrow as pa

from airflow_maxcompute.engine import types
from airflow_maxcompute.engine.types import DataType
from airflow_maxcompute.sql.column_types import ColumnType
from airflow_maxcompute.wire import arrow_types

_ANNOTATIONS: dict[object, DataType] = {
    bool: types.BOOLEAN,
    int: types.BIGINT,
    float: types.DOUBLE,
    Decimal: types.DECIMAL,
    str: types.STRING,
    bytes: types.BINARY,
    date: types.DATE,
    datetime: types.DATETIME,
}

_SCALARS: dict[str, type] = {
    **dict.fromkeys(("TINYINT", "SMALLINT", "INT", "BIGINT"), Integral),
    **dict.fromkeys(("FLOAT", "DOUBLE"), Real),
    **dict.fromkeys(("DATETIME", "TIMESTAMP", "TIMESTAMP_NTZ"), datetime),
    "BOOLEAN": bool,
    "STRING": str,
    "BINARY": bytes,
    "DATE": date,
}


def type_of(annotation: Any) -> DataType | None:
    """Return an annotation's type, or None if it does not settle one. A tuple, named or not, is a STRUCT."""
    annotation = without_none(annotation)
    origin, arguments = get_origin(annotation), get_args(annotation)
    if is_typeddict(annotation) or hasattr(annotation, "_fields"):
        fields = get_type_hints(annotation)
        return _complex("STRUCT", fields.values(), fields)
    if origin is tuple:
        return _complex("STRUCT", arguments, (f"col{index}" for index in range(len(arguments))))
    if origin in (list, Sequence):
        return _complex("ARRAY", arguments)
    if origin in (dict, Mapping):
        return _complex("MAP", arguments)
    return _ANNOTATIONS.get(annotation)


def without_none(annotation: Any) -> Any:
    """Drop None from a union. Any value may be NULL, so `str | None` says no more than `str`."""
    if get_origin(annotation) not in (Union, UnionType):
        return annotation
    others = [choice for choice in get_args(annotation) if choice is not NoneType]
    return others[0] if len(others) == 1 else annotation


def _complex(name: str, annotations: Iterable[Any], field_names: Iterable[str] = ()) -> DataType | None:
    items = list(map(type_of, annotations))
    if not items or None in items:
        return None
    return DataType(name, items=tuple(filter(None, items)), field_names=tuple(field_names))


def arrow_type(of: DataType) -> pa.DataType:
    """Return the Arrow type of a stand-in's result. Raise ValueError for a type with no Python values."""
    return arrow_types.arrow_type(of, _scalar_arrow_type)


def _scalar_arrow_type(of: ColumnType) -> pa.DataType:
    if of.name != "DECIMAL" and of.name not in _SCALARS:
        raise ValueError(f"it cannot return {of}; return a STRING, and CAST that")
    return arrow_types.scalar_type(of)


def checked(value: Any, of: DataType) -> Any:
    """Return a value as Arrow takes it, or raise TypeError. Arrow itself would make an ARRAY of a text."""
    match value, of.name:
        case None, _:
            return None
        case list() | tuple(), "ARRAY":
            return [checked(item, of.items[0]) for item in value]
        case Mapping(), "MAP" if None not in value:
            return [(checked(key, of.items[0]), checked(item, of.items[1])) for key, item in value.items()]
        case Mapping(), "STRUCT" if value.keys() == set(of.field_names):
            return checked([value[name] for name in of.field_names], of)
        case list() | tuple(), "STRUCT" if len(value) == len(of.items):
            return tuple(map(checked, value, of.items))
        case Decimal() | int(), "DECIMAL":
            return _rounded(Decimal(value), of)
        case _, name if name in _SCALARS and _is_of(value, of):
            return float(value) if of.is_floating else value
    raise TypeError(f"it gave {reprlib.repr(value)} where {of} is declared")


def _is_of(value: Any, of: DataType) -> bool:
    if isinstance(value, datetime) and (value.tzinfo or of == types.DATE):
        return False
    if isinstance(value, bool):
        return of == types.BOOLEAN
    if isinstance(value, Integral) and of.is_integer:
        return int(value) in of.integer_range
    return isinstance(value, _SCALARS[of.name])


def _rounded(amount: Decimal, of: DataType) -> Decimal:
    precision, scale = of.sizes
    rounded = amount.quantize(Decimal(1).scaleb(-scale), ROUND_HALF_UP, Context(precision, traps=[]))
    if not rounded.is_finite():
        raise TypeError(f"it gave {amount} where {of} is declared")
    return rounded
