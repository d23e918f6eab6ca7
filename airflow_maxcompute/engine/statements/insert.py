"""INSERT INTO and INSERT OVERWRITE."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from sqlglot import exp

from airflow_maxcompute.engine.compiler.bulk_rows import Cells
from airflow_maxcompute.engine.compiler.ordering import has_zorder
from airflow_maxcompute.engine.compiler.queries import common_tables
from airflow_maxcompute.engine.compiler.scope import Scope, allow_only
from airflow_maxcompute.engine.compiler.select_list import selects_one_row
from airflow_maxcompute.engine.compiler.value_rows import ValueRows
from airflow_maxcompute.engine.context import Context
from airflow_maxcompute.engine.semantics.casts import cast
from airflow_maxcompute.engine.statements.auto_partitions import generated_values, with_generated_key
from airflow_maxcompute.engine.statements.create_and_drop import ordinary_table
from airflow_maxcompute.engine.statements.partition_specs import constant_levels, static_levels
from airflow_maxcompute.engine.statements.targets import (
    assign,
    claim_table,
    defaults,
    in_table_order,
    named_columns,
    written_columns,
)
from airflow_maxcompute.engine.statements.writes import WRITES, Operation, Write
from airflow_maxcompute.engine.store.catalog import Table, TableColumn
from airflow_maxcompute.engine.tables.partitions import Partition, Partitions
from airflow_maxcompute.engine.tables.properties import PARTIAL_UPDATE
from airflow_maxcompute.engine.tables.storage import outputs_of
from airflow_maxcompute.engine.tables.versions import PASSTHROUGH, has_synchronous_cdc
from airflow_maxcompute.engine.values import Query, Value, comma_separated, literal
from airflow_maxcompute.errors import not_emulated, semantic_error


@WRITES.handles(exp.Insert, "this", "expression", "overwrite", "with_")
def _insert(scope: Scope, node: exp.Insert) -> list[Write]:
    context, overwrite = scope.context, bool(node.args.get("overwrite"))
    target, listed = (
        (node.this.this, node.this.expressions) if isinstance(node.this, exp.Schema) else (node.this, [])
    )
    if overwrite and listed:
        raise semantic_error("INSERT OVERWRITE takes no column list; give every column")
    table = claim_table(context, target, "partition")
    with context.at(target):
        static = _static_levels(context, table, target.args.get("partition"))
        check_allowed(context, table, static, overwrite)
        fixed = {
            key.id: literal(value, key.type) for key, value in zip(table.partition_keys, static, strict=False)
        }
        columns = _given_columns(context, table, listed, fixed)
    omitted = [column for column in table.data_columns if column not in columns]
    others = defaults(context, omitted) | generated_values(context, table) | fixed
    scope, prefix = common_tables(scope, node)
    with context.at(node.expression):
        rows, row = _rows(scope, table, columns, others, node.expression)
    kept = omitted if table.key and table.has(PARTIAL_UPDATE) else []
    operation = Operation.OVERWRITE if overwrite else Operation.INSERT
    dynamic = list(table.partition_keys[len(static) :])
    folded = constant_levels(context, dynamic, node.expression) if columns[-len(dynamic) :] == dynamic else ()
    query = with_generated_key(context, table, Query(prefix + rows, outputs_of(table.columns)))
    has_one_row = bool(row) or selects_one_row(scope, node.expression)
    return [Write(operation, table, query, static, kept, row, folded, has_one_row)]


def _static_levels(context: Context, table: Table, clause: exp.Partition | None) -> Partition:
    if table.auto_partitioning:
        if clause:
            raise not_emulated("PARTITION in an INSERT into an auto-partitioned table; leave it out")
        return ()
    if clause:
        return static_levels(context, Partitions(context, table), clause.expressions)
    if keys := ", ".join(key.name for key in table.partition_keys):
        raise semantic_error(f"{table.name} is partitioned; add PARTITION ({keys}), with or without values")
    return ()


def check_allowed(context: Context, table: Table, static: Partition, overwrite: bool) -> None:
    ordinary_table(context, table.name)
    if not overwrite and has_synchronous_cdc(table) and not table.has(PASSTHROUGH):
        raise semantic_error(f"{table.name} has CDC on, so INSERT INTO needs its property {PASSTHROUGH}")
    if not table.clustering or table.is_delta:
        return
    if not overwrite:
        raise semantic_error(f"{table.name} is clustered, so it takes only INSERT OVERWRITE")
    if len(static) < len(table.partition_keys):
        raise semantic_error(f"{table.name} is clustered, so it takes no dynamic partitions")
    if has_zorder(context):
        raise semantic_error(f"{table.name} is clustered, so it takes no ZORDER BY")


def _given_columns(
    context: Context, table: Table, listed: Sequence[exp.Expr], fixed: Mapping[int, Value]
) -> list[TableColumn]:
    """Return the columns for which the rows have values."""
    if not listed:
        return [column for column in written_columns(table) if column.id not in fixed]
    columns = named_columns(context, table, listed)
    for key in table.partition_keys:
        if key.id in fixed and key in columns:
            raise semantic_error(f"{key.name} has its value in PARTITION; take it out of the column list")
        if key.id not in fixed and key not in columns and not table.auto_partitioning:
            raise semantic_error(f"the dynamic partition key {key.name} must be in the column list")
    return columns


def _rows(
    scope: Scope, table: Table, columns: Sequence[TableColumn], others: dict[int, Value], node: exp.Expr
) -> tuple[str, Sequence[Value]]:
    """Return a query of whole rows, and its cells if it is one row of VALUES."""
    context = scope.context

    def converted(given: Sequence[TableColumn], values: Sequence[Value]) -> list[Value]:
        if len(values) == len(given):
            # A partition's value is text to MaxCompute, so a dynamic key takes any type.
            pairs = zip(given, values, strict=True)
            values = [cast(context, value, key.type) if key.is_partition else value for key, value in pairs]
        return [*assign(context, given, values).values()]

    def whole_row(values: Sequence[Value]) -> list[Value]:
        given = {column.id: value for column, value in zip(columns, values, strict=True)}
        return in_table_order(table, others | given)

    if isinstance(node, exp.Values):
        # Each cell goes straight to its column's type, not through a type common to all the rows.
        allow_only(node, "expressions")
        rows = ValueRows(scope, node)

        def converted_cells(cells: Cells) -> list[Value]:
            given = columns if len(cells) == rows.width else [columns[index] for index in cells]
            return converted(given, [*cells.values()])

        sql, row = rows.query(converted_cells, whole_row)
        return f"FROM ({sql})", row
    source, selected = scope.query(node).aliased(context.new_alias())
    return f"SELECT {comma_separated(whole_row(converted(columns, selected)))} FROM {source}", ()
