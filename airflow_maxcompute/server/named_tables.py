"""The table that a request names, and how the emulator's columns are described to clients."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from starlette.requests import Request

from airflow_maxcompute.engine.store.catalog import DEFAULT_SCHEMA, Table, TableColumn, View
from airflow_maxcompute.tunnel import Target
from airflow_maxcompute.wire.partition_spec import parse_partition

WIRE_ZONE = "UTC"
"""The tunnel carries times as instants, so the server reads and writes a table's times in UTC."""


def schema_of(request: Request) -> str:
    return request.path_params.get("schema") or request.query_params.get("curr_schema") or DEFAULT_SCHEMA


def target_of(request: Request) -> Target:
    path, partition = request.path_params, parse_partition(request.query_params.get("partition", ""))
    return Target(
        path["table"].lower(), partition, path["project"].lower(), schema_of(request).lower(), WIRE_ZONE
    )


def describe_columns(table: Table | View) -> dict[str, Any]:
    return {
        "columns": _described(column for column in table.columns if not column.is_partition),
        "partitionKeys": _described(column for column in table.columns if column.is_partition),
    }


def _described(columns: Iterable[TableColumn]) -> list[dict[str, Any]]:
    return [
        {
            "name": column.name,
            "type": str(column.type).lower(),
            "comment": column.comment,
            "isNullable": column.nullable,
            **({"defaultValue": column.default} if column.default else {}),
            **({"isKey": True} if column.is_key else {}),
        }
        for column in columns
    ]
