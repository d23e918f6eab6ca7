"""Function signatures, written as `STRING, BIGINT, BIGINT? -> STRING`.

| Parameter | Takes |
|---|---|
| A type | That type, or what converts to it implicitly. DOUBLE also takes DECIMAL |
| `ANY` | Anything, as it is |
| `T` | Anything; all the `T` arguments are converted to their common type |
| `NUMBER` | Any numeric type as it is, and text as DOUBLE |
| `TIME` | DATE, DATETIME or TIMESTAMP as it is; with 1.0 types, also text as DATETIME |
| `INTEGER`, `DECIMAL`, `ARRAY`, `MAP`, `STRUCT` | Any type of that family, as it is |

A parameter may end in `?` (optional), `=value` (optional, with a default) or `...` (one or more).
The result is a type, `T`, or `$n` for the type of an argument. Without one, the builder gives the type.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from airflow_maxcompute.engine import types
from airflow_maxcompute.engine.context import Context
from airflow_maxcompute.engine.semantics.casts import cast
from airflow_maxcompute.engine.semantics.conversions import common_type, is_convertible
from airflow_maxcompute.engine.types import DATETIME, DOUBLE, VOID, DataType
from airflow_maxcompute.engine.values import Value, literal

_PARAMETER = re.compile(r"(\w+)(\?|\.\.\.|=(?:'[^']*'|[\w.-]+))?")


class _Family(NamedTuple):
    includes: Callable[[DataType], bool]
    fallback: DataType | None
    """What a value from outside the family is converted to, if it can be."""


_FAMILIES = {
    "ANY": _Family(lambda found: True, None),
    "T": _Family(lambda found: True, None),
    "NUMBER": _Family(lambda found: found.is_numeric, DOUBLE),
    "TIME": _Family(lambda found: found.is_temporal, DATETIME),
    "INTEGER": _Family(lambda found: found.is_integer, types.BIGINT),
    "DECIMAL": _Family(lambda found: found.is_decimal, None),
    "ARRAY": _Family(lambda found: found.name == "ARRAY", types.array(VOID)),
    "MAP": _Family(lambda found: found.name == "MAP", DataType("MAP", items=(VOID, VOID))),
    "STRUCT": _Family(lambda found: found.name == "STRUCT", None),
}


def _named_type(name: str) -> DataType:
    """Look up `STRING` or `ARRAY<STRING>`. A misspelt name fails when its module is imported."""
    if name.startswith("ARRAY<"):
        return types.array(_named_type(name[len("ARRAY<") : -1]))
    found: DataType = getattr(types, name)
    return found


@dataclass(frozen=True)
class _Parameter:
    name: str
    family: _Family
    modifier: str

    @classmethod
    def parse(cls, name: str, modifier: str) -> _Parameter:
        family = _FAMILIES.get(name) or _Family(_named_type(name).__eq__, _named_type(name))
        return cls(name, family, modifier)

    def target(self, context: Context, source: DataType) -> DataType | None:
        includes, fallback = self.family
        if includes(source):
            return source
        if fallback is None:
            return None
        # Unlike a column, a function takes any integer for another integer type, and DECIMAL for DOUBLE.
        is_alike = (source.is_integer and fallback.is_integer) or (source.is_decimal and fallback == DOUBLE)
        return fallback if is_alike or is_convertible(context, source, fallback) else None


class Signature:
    def __init__(self, text: str) -> None:
        self.text = text
        parameters, _, self._result = (part.strip() for part in text.partition("->"))
        self._parameters = [_Parameter.parse(*parts) for parts in _PARAMETER.findall(parameters)]

    def takes(self, count: int) -> bool:
        modifiers = [parameter.modifier for parameter in self._parameters]
        required = sum(modifier in ("", "...") for modifier in modifiers)
        return required <= count and (count <= len(modifiers) or "..." in modifiers)

    def targets(self, context: Context, arguments: Sequence[Value]) -> list[DataType] | None:
        """Return the types that the arguments would be converted to, or None if they do not fit."""
        pairs = list(zip(self._spread(len(arguments)), arguments, strict=True))
        common = common_type(argument.type for parameter, argument in pairs if parameter.name == "T")
        targets = [
            common if parameter.name == "T" else parameter.target(context, argument.type)
            for parameter, argument in pairs
        ]
        return list(filter(None, targets)) if all(targets) else None

    def bind(self, context: Context, arguments: Sequence[Value], targets: Sequence[DataType]) -> list[Value]:
        """Convert the arguments, and add the defaults."""
        bound = [cast(context, argument, target) for argument, target in zip(arguments, targets, strict=True)]
        for parameter in self._parameters[len(arguments) :]:
            if parameter.modifier.startswith("="):
                bound.append(literal(ast.literal_eval(parameter.modifier[1:]), _named_type(parameter.name)))
        return bound

    def result(self, arguments: Sequence[Value]) -> DataType:
        if self._result == "T":
            return arguments[[parameter.name for parameter in self._parameters].index("T")].type
        return arguments[int(self._result[1:])].type if self._result[0] == "$" else _named_type(self._result)

    def _spread(self, count: int) -> list[_Parameter]:
        return [self._parameters[min(index, len(self._parameters) - 1)] for index in range(count)]
