"""A query as a statement: its rows become the result."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass
from sys import getsizeof

from sqlglot import exp

from airflow_maxcompute.backend import Column, Result
from airflow_maxcompute.engine.arrow_rows import BATCH_ROWS, ArrowRows, with_distinct_names
from airflow_maxcompute.engine.compiler.scope import Scope
from airflow_maxcompute.engine.context import Context
from airflow_maxcompute.engine.semantics.casts import cast_columns
from airflow_maxcompute.engine.semantics.items import map_cells
from airflow_maxcompute.engine.semantics.opaque_types import printable
from airflow_maxcompute.engine.semantics.padding import padded
from airflow_maxcompute.engine.statements.auto_limit import auto_limited
from airflow_maxcompute.engine.statements.conditions import Conditions
from airflow_maxcompute.engine.statements.registry import PARSED, Compiled
from airflow_maxcompute.engine.types import (
    INTERVAL_DAY_TIME,
    PYTHON_DATETIME,
    PYTHON_TIMEDELTA,
    STRING,
    TIMESTAMP,
    TIMESTAMP_NTZ,
    VOID,
    DataType,
)
from airflow_maxcompute.engine.values import Query
from airflow_maxcompute.errors import not_emulated

_QUERIES = [exp.Select, exp.Union, exp.Intersect, exp.Except, exp.Subquery, exp.Values]
# The query's own handler refuses the arguments that it does not know.
_ANY_ARGUMENT = {name for query in _QUERIES for name in query.arg_types}
_BYTES_A_COLUMN = 200


@dataclass(frozen=True)
class _Selection:
    columns: Sequence[Column]
    sql: str

    @property
    def size(self) -> int:
        return getsizeof(self.sql) + _BYTES_A_COLUMN * len(self.columns)

    def run(self, context: Context, refresh: Callable[[str], str] | None) -> Result:
        sql = refresh(self.sql) if refresh else self.sql
        with closing(context.transaction.batches(sql, BATCH_ROWS)) as batches:
            rows = ArrowRows.collect(batches)
        return Result(self.columns, rows, context.timezone.key)


@PARSED.handles(_QUERIES, *_ANY_ARGUMENT)
def _query(scope: Scope, node: exp.Expr) -> Compiled:
    if conditions := Conditions.of(scope, node):
        return conditions
    context, query = scope.context, auto_limited(scope.context, node, scope.query(node))
    columns = [Column(name, str(data_type.replace(VOID, STRING))) for name, data_type in query.outputs]
    return _Selection(with_distinct_names(columns), for_clients(context, query))


def for_clients(context: Context, query: Query) -> str:
    query = map_cells(context, padded(context, query), "GEOGRAPHY", printable)
    return cast_columns(context, query, [_result_type(output.type) for output in query.outputs])


def _result_type(data_type: DataType) -> DataType:
    """Return the type in which a column goes to clients. They have none for a bare NULL, so it is STRING."""
    if data_type == INTERVAL_DAY_TIME:
        return PYTHON_TIMEDELTA
    if data_type.holds(INTERVAL_DAY_TIME):
        raise not_emulated("an INTERVAL inside an ARRAY, MAP or STRUCT of a result")
    return data_type.replace(VOID, STRING)


def cell_type(data_type: DataType) -> DataType:
    """Return the type in which a value goes to Python, whose datetime has no nanoseconds."""
    for precise in (TIMESTAMP, TIMESTAMP_NTZ):
        data_type = data_type.replace(precise, PYTHON_DATETIME)
    return _result_type(data_type)
