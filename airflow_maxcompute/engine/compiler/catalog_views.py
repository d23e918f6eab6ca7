"""Information Schema's views of tables and other objects. MaxCompute's lag by hours; these do not."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator, Mapping
from datetime import datetime
from typing import Any, NamedTuple

from airflow_maxcompute.backend import OWNER_NAME
from airflow_maxcompute.engine.context import Context
from airflow_maxcompute.engine.functions.identity import USER_ID
from airflow_maxcompute.engine.store.catalog import (
    DEFAULT_SCHEMA,
    CatalogObject,
    Kind,
    Name,
    Resource,
    Table,
    UserFunction,
    View,
)
from airflow_maxcompute.engine.tables.partitions import Partitions
from airflow_maxcompute.engine.types import BIGINT, BOOLEAN, DATETIME, STRING
from airflow_maxcompute.engine.values import Output, Query, quote

Cells = dict[str, Any]
"""A row, by column. A column that it lacks is NULL."""

_TYPES = {
    **dict.fromkeys(("create_time", "last_modified_time", "last_access_time"), DATETIME),
    **dict.fromkeys(("data_length", "life_cycle", "lifecycle", "number_buckets"), BIGINT),
    **dict.fromkeys(("ordinal_position", "size"), BIGINT),
    **dict.fromkeys(("has_primary_key", "is_archived", "is_delta_table", "is_exstore"), BOOLEAN),
    **dict.fromkeys(("is_nullable", "is_partition_key", "is_partitioned", "is_primary_key"), BOOLEAN),
    **dict.fromkeys(("is_temp_resource", "is_transactional", "lifecycle_enabled"), BOOLEAN),
}
_TABLE_TYPES = {"table": "MANAGED_TABLE", "view": "VIRTUAL_VIEW"}
_OWNER = {"owner_id": USER_ID, "owner_name": OWNER_NAME}
_TABLE = "table_catalog table_schema table_name"
_MADE = "owner_id owner_name create_time last_modified_time"


class _Reader:
    """The objects in sight: the tenant's views show every project, and a project's own only itself."""

    def __init__(self, context: Context, is_tenants: bool) -> None:
        self._context = context
        self._is_tenants = is_tenants

    def _projects(self) -> list[str]:
        others = self._context.catalog.projects() if self._is_tenants else ()
        return sorted({self._context.project.name, *others})

    def _schemas(self) -> Iterator[Name]:
        for project in self._projects():
            for schema in self._context.catalog.schemas(project) or [DEFAULT_SCHEMA]:
                if self._is_tenants or schema == DEFAULT_SCHEMA:
                    yield Name(project, schema, "")

    def _all(self, kind: type[Kind]) -> Iterator[Kind]:
        for schema in self._schemas():
            yield from self._context.catalog.all(kind, schema.project, schema.schema)

    def _relations(self) -> Iterator[Table | View]:
        return (found for found in self._all(CatalogObject) if isinstance(found, Table | View))

    def _functions(self) -> Iterator[UserFunction]:
        return (found for found in self._all(UserFunction) if found.implementation is not None)

    def _place(self, prefix: str, name: Name) -> Cells:
        catalog, schema = name[:2] if self._is_tenants else ("odps", name.project)
        bare = name.name.removeprefix("/").removesuffix("()")
        return {f"{prefix}_catalog": catalog, f"{prefix}_schema": schema, f"{prefix}_name": bare}

    def _made(self, created: datetime, modified: datetime) -> Cells:
        shown = (self._context.wall_clock(time).replace(microsecond=0) for time in (created, modified))
        return _OWNER | dict(zip(("create_time", "last_modified_time"), map(str, shown), strict=True))

    def _object(self, prefix: str, found: CatalogObject) -> Cells:
        return self._place(prefix, found.name) | self._made(found.created, found.modified)

    def catalogs(self) -> Iterator[Cells]:
        own = self._context.project
        for name in self._projects():
            settings = json.dumps(dict(own.flags) if name == own.name else {})
            yield {"catalog_name": name, "status": "Allowed", "settings": settings, **_OWNER}

    def schemas(self) -> Iterator[Cells]:
        for name in self._schemas():
            cells = {"schema_catalog": name.project, "schema_name": name.schema, **_OWNER}
            if found := self._context.catalog.find(name):
                cells |= {"comment": found.comment, **self._made(found.created, found.modified)}
            yield cells

    def tables(self) -> Iterator[Cells]:
        for found in self._relations():
            cells = self._object("table", found) | {"table_comment": found.comment, "is_archived": False}
            yield cells | {
                "table_type": _TABLE_TYPES.get(found.kind, "MATERIALIZED_VIEW"),
                "is_partitioned": any(column.is_partition for column in found.columns),
                "has_primary_key": any(column.is_key for column in found.columns),
                "is_transactional": isinstance(found, Table) and found.is_transactional,
                "is_delta_table": isinstance(found, Table) and found.is_delta,
                **(_storage(found) if isinstance(found, Table) else {"view_original_text": found.query}),
            }

    def columns(self) -> Iterator[Cells]:
        for found in self._relations():
            for position, column in enumerate(found.columns, 1):
                yield self._place("table", found.name) | {
                    "column_name": column.name,
                    "ordinal_position": position,
                    "column_default": column.default,
                    "is_nullable": column.nullable if self._is_tenants else "YES",
                    "data_type": str(column.type).lower(),
                    "column_comment": column.comment,
                    "is_partition_key": column.is_partition,
                    "is_primary_key": column.is_key,
                }

    def partitions(self) -> Iterator[Cells]:
        for table in self._all(Table):
            if table.partition_keys:
                partitions = Partitions(self._context, table)
                cells = self._place("table", table.name) | _storage(table)
                cells |= {"is_archived": False, "is_exstore": False}
                for partition in partitions.find():
                    label = {"partition_name": partitions.label(partition)}
                    yield cells | label | self._made(*partitions.times(partition))

    def udfs(self) -> Iterator[Cells]:
        return (self._object("udf", found) for found in self._functions())

    def udf_resources(self) -> Iterator[Cells]:
        for found in self._functions():
            for resource in found.resources:
                yield self._place("udf", found.name) | self._place(
                    "resource", found.name._replace(name=resource)
                )

    def resources(self) -> Iterator[Cells]:
        for found in self._all(Resource):
            yield self._object("resource", found) | {
                "resource_type": found.type.lower(),
                "size": found.size,
                "comment": found.comment,
                "is_temp_resource": found.is_temporary,
            }


def _storage(table: Table) -> Cells:
    cells: Cells = dict.fromkeys(("lifecycle", "life_cycle"), table.lifecycle) | {"storage_tier": "standard"}
    if clustering := table.clustering:
        cells["cluster_type"] = "RANGE" if clustering.by_range else "HASH"
        cells["number_buckets"] = clustering.buckets or 0
    return cells


class _View(NamedTuple):
    rows: Callable[[_Reader], Iterator[Cells]]
    tenant_columns: str
    project_columns: str | None
    """None if only the tenant has the view."""


_COLUMN = "column_name ordinal_position column_default is_nullable data_type column_comment is_partition_key"
_RESOURCE = f"resource_catalog resource_schema resource_name resource_type {_MADE} size comment"
_UDF = "udf_catalog udf_schema udf_name"
_VIEWS: Mapping[str, _View] = {
    "catalogs": _View(
        _Reader.catalogs, "catalog_name status create_time owner_id owner_name settings region", None
    ),
    "schemas": _View(_Reader.schemas, f"schema_catalog schema_name {_MADE} schema_type comment", None),
    "tables": _View(
        _Reader.tables,
        f"""{_TABLE} table_type is_partitioned {_MADE} last_access_time data_length table_comment lifecycle
        lifecycle_enabled is_archived table_exstore_type storage_tier cluster_type number_buckets
        view_original_text has_primary_key is_transactional is_delta_table table_storage table_format""",
        f"""{_TABLE} table_type is_partitioned {_MADE} data_length table_comment life_cycle is_archived
        table_exstore_type cluster_type number_buckets view_original_text""",
    ),
    "columns": _View(_Reader.columns, f"{_TABLE} {_COLUMN} is_primary_key", f"{_TABLE} {_COLUMN}"),
    "partitions": _View(
        _Reader.partitions,
        f"""{_TABLE} partition_name create_time last_modified_time last_access_time data_length is_archived
        is_exstore storage_tier cluster_type number_buckets lifecycle_enabled""",
        f"""{_TABLE} partition_name create_time last_modified_time data_length is_archived is_exstore
        cluster_type number_buckets""",
    ),
    "udfs": _View(_Reader.udfs, f"{_UDF} {_MADE}", f"{_UDF} {_MADE}"),
    "udf_resources": _View(
        _Reader.udf_resources,
        f"{_UDF} resource_catalog resource_schema resource_name",
        f"{_UDF} resource_schema resource_name",
    ),
    "resources": _View(_Reader.resources, f"{_RESOURCE} is_temp_resource", f"{_RESOURCE} is_temp_resource"),
}


def catalog_view(context: Context, name: str, is_tenants: bool) -> Query | None:
    """Compile one of these views, or return None if `name` is not among them."""
    view = _VIEWS.get(name)
    if view is None or not (columns := view.tenant_columns if is_tenants else view.project_columns):
        return None
    types = _TYPES if is_tenants else _TYPES | {"is_nullable": STRING}
    outputs = [Output(column, types.get(column, STRING)) for column in columns.split()]
    rows = [[row.get(output.name) for output in outputs] for row in view.rows(_Reader(context, is_tenants))]
    # One JSON text is far quicker for DuckDB to read than VALUES with a literal for each cell.
    source = f"""unnest(from_json({quote(json.dumps(rows))}, '[["VARCHAR"]]')) AS found(cells)"""
    cells = (f"CAST(cells[{index}] AS {output.type.duckdb})" for index, output in enumerate(outputs, 1))
    return Query(f"SELECT {', '.join(cells)} FROM {source}", outputs)
