"""How tables lie in DuckDB.

A table's current rows are an ordinary DuckDB table. In a Delta table each also has the version that wrote it,
and a second table holds only the rows that were replaced or deleted. Rows are never updated in place, so both
tables are in version order, and reading recent changes skips the rest.

Partition keys are ordinary columns. A partition may be empty, so the partitions are listed in a table too.
"""

from __future__ import annotations

from collections.abc import Iterable

from airflow_maxcompute.engine.context import Context
from airflow_maxcompute.engine.semantics.zones import WALL_CLOCK, as_type
from airflow_maxcompute.engine.store.catalog import Table, TableColumn
from airflow_maxcompute.engine.store.instance_log import naive_utc
from airflow_maxcompute.engine.types import TIMESTAMP, TINYINT
from airflow_maxcompute.engine.values import Output, Query, Value, quote

_CDC_COLUMNS = (
    Output("__meta_timestamp", TIMESTAMP),
    Output("__meta_op_type", TINYINT),
    Output("__meta_is_update", TINYINT),
)


def current(table: Table) -> str:
    return f"current_{table.id}"


def history(table: Table) -> str:
    return f"history_{table.id}"


def partitions(table: Table) -> str:
    return f"partitions_{table.id}"


def stored_name(column: TableColumn) -> str:
    return f"f{column.id}"


def stored_names(columns: Iterable[TableColumn]) -> str:
    return ", ".join(map(stored_name, columns))


def outputs_of(columns: Iterable[TableColumn]) -> list[Output]:
    return [Output(column.name, column.type) for column in columns]


def _declared(columns: Iterable[TableColumn]) -> str:
    return ", ".join(f"{stored_name(column)} {column.type.duckdb}" for column in columns)


def _row_stores(table: Table) -> list[str]:
    return [current(table), history(table)] if table.is_delta else [current(table)]


def create(context: Context, table: Table) -> None:
    execute, columns = context.transaction.execute, _declared(table.columns)
    if table.is_delta:
        columns = f"version BIGINT, is_update BOOLEAN, {columns}"
        execute(f"CREATE TABLE {history(table)} (ended BIGINT, replaced BOOLEAN, {columns})")
    if keys := _declared(table.partition_keys):
        execute(f"CREATE TABLE {partitions(table)} ({keys}, created TIMESTAMP, modified TIMESTAMP)")
    execute(f"CREATE TABLE {current(table)} ({columns})")
    context.catalog.save(table)


def drop(context: Context, table: Table) -> None:
    context.catalog.remove(table.name)
    for store in (current(table), history(table), partitions(table)):
        context.transaction.execute(f"DROP TABLE IF EXISTS {store}")
    if table.is_delta:
        context.transaction.execute("DELETE FROM versions WHERE table_id = ?", [table.id])


def change_columns(context: Context, old: Table, new: Table) -> None:
    """Add, drop and retype stored columns to match a table's new definition."""
    before, after = (
        {stored_name(column): column.type.duckdb for column in table.columns} for table in (old, new)
    )
    changes = [f"DROP COLUMN {name}" for name in before if name not in after]
    for name, data_type in after.items():
        if name not in before:
            changes.append(f"ADD COLUMN {name} {data_type}")
        elif before[name] != data_type:
            changes.append(f"ALTER COLUMN {name} TYPE {data_type}")
    for store in _row_stores(new):
        for change in changes:
            context.transaction.execute(f"ALTER TABLE {store} {change}")


def current_rows(table: Table, condition: str = "") -> Query:
    sql = f"SELECT {stored_names(table.columns)} FROM {current(table)}"
    return Query(f"{sql} WHERE {condition}" if condition else sql, outputs_of(table.columns))


def rows_written(table: Table, after: int, until: int) -> Query:
    """Select the rows that existed at the version `until`, and were written after the version `after`."""
    written = f"version > {after} AND version <= {until}"
    remaining = current_rows(table, written)
    if until >= table.version:
        return remaining
    retired = f"SELECT {stored_names(table.columns)} FROM {history(table)} WHERE ended > {until}"
    return Query(f"{remaining.sql} UNION ALL {retired} AND {written}", remaining.outputs)


def recent_commits(table: Table) -> str:
    """Select the commits that the table's definition holds, as rows of `versions`."""
    rows = (
        f"('{table.id}', {version}, TIMESTAMP '{naive_utc(time)}', {quote(operation)})"
        for version, time, operation in table.recent_commits
    )
    return f"VALUES {', '.join(rows)}"


def changes(table: Table, after: int, until: int) -> Query:
    """Select every change between two versions: the table's columns, then the three of CDC."""
    columns, between = stored_names(table.columns), f"BETWEEN {after + 1} AND {until}"
    commits = f"FROM versions WHERE table_id = '{table.id}' AND version {between}"
    if table.recent_commits:
        commits += f" UNION ALL {recent_commits(table)}"
    committed = Value(f"timezone({quote(table.timezone)}, timezone('UTC', committed))", WALL_CLOCK)
    sql = f"""
        SELECT {columns}, {as_type(committed, TIMESTAMP).sql}, is_new::TINYINT, is_update::TINYINT
        FROM (
            SELECT {columns}, version, true AS is_new, is_update FROM {current(table)} WHERE version {between}
            UNION ALL
            SELECT {columns}, version, true, is_update FROM {history(table)}
            WHERE ended > {after} AND version {between}
            UNION ALL
            SELECT {columns}, ended, false, replaced FROM {history(table)} WHERE ended {between}
        ) JOIN ({commits}) USING (version)
    """
    return Query(sql, [*outputs_of(table.columns), *_CDC_COLUMNS])
