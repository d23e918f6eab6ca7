"""The functions that tell which grouping set a row belongs to."""

from __future__ import annotations

from collections.abc import Sequence

from airflow_maxcompute.engine.compiler.scope import Scope
from airflow_maxcompute.engine.functions.registry import Call, scalar
from airflow_maxcompute.engine.types import BIGINT
from airflow_maxcompute.engine.values import Value, comma_separated
from airflow_maxcompute.errors import semantic_error

_MAX_BITS = 63


@scalar("grouping", "ANY -> BIGINT")
@scalar("grouping_id", "ANY... -> BIGINT")
def _grouping(call: Call) -> Value:
    return grouping_id(call.scope, call.arguments)


def grouping_id(scope: Scope, keys: Sequence[Value]) -> Value:
    """Return a bit for each key, the first highest: 1 where the row's grouping set lacks that key."""
    if not scope.allows_aggregates or not scope.grouping.keys:
        raise semantic_error("a GROUPING function can only be used after GROUP BY, and outside aggregates")
    if len(keys) > _MAX_BITS or any(key.sql not in scope.grouping.keys for key in keys):
        raise semantic_error(f"a GROUPING function takes keys of GROUP BY, and at most {_MAX_BITS}")
    return Value(f"CAST(GROUPING({comma_separated(keys)}) AS BIGINT)", BIGINT)
