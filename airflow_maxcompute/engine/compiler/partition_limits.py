"""The limit on how many partitions one query may read."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial

from sqlglot import exp

from airflow_maxcompute.engine.compiler.columns import own_column
from airflow_maxcompute.engine.compiler.constants import is_foldable
from airflow_maxcompute.engine.compiler.scope import Field, Scope
from airflow_maxcompute.engine.context import Context
from airflow_maxcompute.engine.semantics.casts import cast
from airflow_maxcompute.engine.store.catalog import Table
from airflow_maxcompute.engine.tables import storage
from airflow_maxcompute.engine.values import Value
from airflow_maxcompute.errors import semantic_error

MAX_PARTITIONS_READ = 10_000


def refuse_too_many_partitions(scope: Scope, node: exp.Select) -> None:
    """Count what a SELECT of one table reads. Where other filters could narrow that, let it pass."""
    table = _only_table(scope, node)
    if table is None or scope.context.ask(partial(_has_few_partitions, table)):
        return
    keys, where = scope.fields[len(table.data_columns) :], node.args.get("where")
    filters = [each for each in _conjuncts(where.this) if _uses(scope, each, keys)] if where else []
    if not all(_needs_only(scope, each, keys) for each in filters):
        return
    stored = [Value(storage.stored_name(key), key.type) for key in table.partition_keys]
    listed = Scope(scope.context).enter(
        [
            key._replace(value=cast(scope.context, value, key.value.type))
            for key, value in zip(keys, stored, strict=True)
        ]
    )
    count = _count(
        scope.context, table, " AND ".join(listed.condition(each).sql for each in filters) or "true"
    )
    if count > MAX_PARTITIONS_READ:
        raise semantic_error(
            f"the query reads {count} partitions of {table.name}, and the limit is {MAX_PARTITIONS_READ}; "
            "narrow its filter"
        )


def _has_few_partitions(table: Table, context: Context) -> bool:
    return _count(context, table, "true") <= MAX_PARTITIONS_READ


def _count(context: Context, table: Table, condition: str) -> int:
    sql = f"SELECT count(*) FROM {storage.partitions(table)} WHERE {condition}"
    return int(context.transaction.execute(sql)[0][0])


def _only_table(scope: Scope, node: exp.Select) -> Table | None:
    """Return the partitioned table of a SELECT that has no join, and no query around it."""
    context, item = scope.context, node.args["from_"].this if node.args.get("from_") else None
    if not isinstance(item, exp.Table) or not any(field.reads for field in scope.fields):
        return None
    if node.args.get("joins") or node.args.get("having") or item.args.get("pivots"):
        return None
    is_variable = context.statement.tokens[0].key.startswith("@")
    if is_variable or context.open_views or node.find_ancestor(exp.Select, exp.CTE, exp.Merge, exp.Update):
        return None
    if not item.db and (item.name.lower() in scope.common_tables or item.name.startswith("@")):
        return None
    found = context.catalog.find(context.qualify([part.name for part in item.parts]))
    return found if isinstance(found, Table) and not found.auto_partitioning else None


def _conjuncts(condition: exp.Expr) -> Iterator[exp.Expr]:
    while isinstance(condition, exp.Paren):
        condition = condition.this
    if isinstance(condition, exp.And):
        for operand in condition.flatten(unnest=False):
            yield from _conjuncts(operand)
    else:
        yield condition


def _uses(scope: Scope, condition: exp.Expr, keys: Sequence[Field]) -> bool:
    return any(own_column(scope, column) in keys for column in condition.find_all(exp.Column))


def _needs_only(scope: Scope, condition: exp.Expr, keys: Sequence[Field]) -> bool:
    without_keys = condition.transform(lambda part: exp.Null() if own_column(scope, part) in keys else part)
    return is_foldable(without_keys)
