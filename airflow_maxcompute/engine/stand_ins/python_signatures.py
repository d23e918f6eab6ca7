"""What a Python function takes and gives, in MaxCompute's terms."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from typing import Any, get_args, get_origin

from airflow_maxcompute.engine.functions.registry import Kind
from airflow_maxcompute.engine.stand_ins.python_types import type_of, without_none
from airflow_maxcompute.engine.types import DataType, array, type_from_tree
from airflow_maxcompute.errors import Error
from airflow_maxcompute.sql.parser import dialect
from airflow_maxcompute.sql.split import split

_COLLECTIONS = (list, Sequence, Iterable, Iterator, Generator)


def python_signature(compute: Callable[..., Any]) -> inspect.Signature:
    try:
        return inspect.signature(compute, eval_str=True)
    except NameError:
        return inspect.signature(compute)  # Annotations that cannot be resolved say nothing.
    except ValueError:
        return inspect.signature(lambda *arguments: None)  # Some built-in functions have none.


def parameter_lists(signature: inspect.Signature, kind: Kind) -> list[str]:
    """Return the overloads, as the registry writes them. An argument converts to its annotation's type."""
    listed: list[str] = []
    for parameter in signature.parameters.values():
        annotation = _item_of(parameter.annotation) if kind is Kind.AGGREGATE else parameter.annotation
        declared = type_of(annotation)
        name = declared.name if declared else "ANY"
        if parameter.kind is parameter.VAR_POSITIONAL:
            return [", ".join(listed), ", ".join([*listed, f"{name}..."])]
        if parameter.kind in (parameter.POSITIONAL_ONLY, parameter.POSITIONAL_OR_KEYWORD):
            listed.append(name if parameter.default is parameter.empty else f"{name}?")
    return [", ".join(listed)]


def result_type(signature: inspect.Signature, kind: Kind, returns: str | None) -> DataType:
    """Return the type of one call's result, or raise ValueError. A table function gives an ARRAY of rows."""
    annotation = signature.return_annotation
    if returns is not None:
        found: DataType | None = _parsed(returns, kind)
    else:
        found = type_of(_item_of(annotation) if kind is Kind.TABLE else annotation)
    if found is None:
        example = "STRING, BIGINT" if kind is Kind.TABLE else "STRING"
        raise ValueError(f"its annotations do not say what it returns; add returns={example!r} or the like")
    return array(found) if kind is Kind.TABLE else found


def _item_of(annotation: Any) -> Any:
    annotation = without_none(annotation)
    return next(iter(get_args(annotation)), None) if get_origin(annotation) in _COLLECTIONS else None


def _parsed(returns: str, kind: Kind) -> DataType | None:
    # The parser already knows which commas part two types, and which lie inside one.
    try:
        [text] = split(f"ARRAY<{returns}>")
        columns = [type_from_tree(node) for node in dialect.parse_type(text).expressions]
    except (Error, ValueError):
        raise ValueError(f"returns={returns!r} is not a type such as STRING or ARRAY<BIGINT>") from None
    if len(columns) < 2:
        return next(iter(columns), None)
    if kind is not Kind.TABLE:
        raise ValueError(f"returns={returns!r} must be one type; only a table function has several")
    names = tuple(f"col{index}" for index in range(len(columns)))
    return DataType("STRUCT", items=tuple(columns), field_names=names)
