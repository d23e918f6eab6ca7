"""TABLESAMPLE."""

from __future__ import annotations

from sqlglot import exp

from airflow_maxcompute.engine.compiler.pruning import scans_of_outputs
from airflow_maxcompute.engine.compiler.scope import Relation, Scope, allow_only, relation_of
from airflow_maxcompute.engine.compiler.subqueries import row_of
from airflow_maxcompute.engine.values import Output, Query, comma_separated
from airflow_maxcompute.errors import not_emulated, semantic_error

_MAX_ROWS = 10_000
_MAX_COLUMNS = 10
_MAX_BUCKETS = 2**31 - 1


def sample(outer: Scope, source: Relation, node: exp.TableSample) -> Relation:
    allow_only(node, "percent", "size", "bucket_numerator", "bucket_denominator", "bucket_field")
    scope, fields = outer.enter(source.fields), source.fields
    columns = comma_separated([field.value for field in fields])
    query = Query(
        f"SELECT {columns} FROM {source.sql} {_choice(scope, node)}",
        [Output(field.name, field.value.type) for field in fields],
        scans_of_outputs(scope, [field.reads for field in fields]),
    )
    return relation_of(scope.context, query, fields[0].table)


def _choice(scope: Scope, node: exp.TableSample) -> str:
    if percent := node.args.get("percent"):
        return f"WHERE random() * 100 < {_number(scope, percent, 'the percentage', 0, 100)}"
    if size := node.args.get("size"):
        return f"ORDER BY random() LIMIT {int(_number(scope, size, 'the number of rows', 0, _MAX_ROWS))}"
    count = int(_number(scope, node.args.get("bucket_denominator"), "the number of buckets", 1, _MAX_BUCKETS))
    bucket = int(_number(scope, node.args.get("bucket_numerator"), "the bucket", 1, count))
    if not node.args.get("bucket_field"):
        raise not_emulated("TABLESAMPLE by a clustered table's own buckets; add ON and columns, or ON rand()")
    keys = row_of(scope, node.args["bucket_field"])
    if not 1 <= len(keys) <= _MAX_COLUMNS:
        raise semantic_error(f"TABLESAMPLE takes 1 to {_MAX_COLUMNS} columns after ON")
    # MaxCompute's hash is unpublished. With any other, the buckets still divide the rows among them.
    return f"WHERE hash({comma_separated(keys)}) % {count} = {bucket - 1}"


def _number(scope: Scope, node: exp.Expr | None, purpose: str, low: int, high: int) -> float:
    number = scope.constant(node, purpose) if node else None
    if not isinstance(number, int | float) or not low <= number <= high:
        raise semantic_error(f"{purpose} of TABLESAMPLE must be from {low} to {high}")
    return number
