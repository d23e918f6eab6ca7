"""The statement that would create a table or a view again."""

from __future__ import annotations

from collections.abc import Iterable

from airflow_maxcompute.engine.store.catalog import Clustering, Table, TableColumn, View
from airflow_maxcompute.sql.tokens import quote_name, quote_string


def table_ddl(table: Table) -> str:
    elements = [_column(column) for column in table.data_columns]
    if table.key:
        elements.append(f"PRIMARY KEY {_listed(quote_name(column.name) for column in table.key)}")
    ddl = f"CREATE TABLE {quote_name(table.name.name)} {_listed(elements)}{_comment(table.comment)}"
    if table.partition_keys:
        ddl += f" PARTITIONED BY {_listed(map(_column, table.partition_keys))}"
    if table.clustering:
        ddl += _clustering(table.clustering)
    if properties := sorted(table.properties.items()):
        ddl += f" TBLPROPERTIES {_listed('='.join(map(quote_string, pair)) for pair in properties)}"
    return f"{ddl} LIFECYCLE {table.lifecycle}" if table.lifecycle else ddl


def view_ddl(view: View) -> str:
    columns = _listed(quote_name(column.name) + _comment(column.comment) for column in view.columns)
    heading = view.parameters or columns + _comment(view.comment)
    return f"CREATE VIEW {quote_name(view.name.name)} {heading} AS {view.query}"


def _column(column: TableColumn) -> str:
    default = f" DEFAULT {column.default}" if column.default else ""
    required = "" if column.nullable else " NOT NULL"
    return f"{quote_name(column.name)} {column.type}{required}{default}{_comment(column.comment)}"


def _clustering(clustering: Clustering) -> str:
    by_range, columns, sorted_by, buckets = clustering
    ddl = f"{' RANGE' if by_range else ''} CLUSTERED BY {_listed(map(quote_name, columns))}"
    if sorted_by:
        ddl += f" SORTED BY {_listed(f'{quote_name(name)} {direction}' for name, direction in sorted_by)}"
    return f"{ddl} INTO {buckets} BUCKETS" if buckets else ddl


def _comment(text: str) -> str:
    return f" COMMENT {quote_string(text)}" if text else ""


def _listed(items: Iterable[str]) -> str:
    return f"({', '.join(items)})"
