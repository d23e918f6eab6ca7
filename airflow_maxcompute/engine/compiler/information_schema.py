"""Information Schema, and its views of jobs. A column that the emulator does not measure is NULL."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from datetime import datetime

from airflow_maxcompute.backend import CPU_COST_OF_A_SECOND, HISTORY_TIMEZONE, OWNER_NAME, TASK_NAME
from airflow_maxcompute.engine.compiler.catalog_views import catalog_view
from airflow_maxcompute.engine.context import Context
from airflow_maxcompute.engine.functions.identity import USER_ID
from airflow_maxcompute.engine.store.instance_log import RETENTION, naive_utc
from airflow_maxcompute.engine.types import BIGINT, DATETIME, DOUBLE, STRING, DataType
from airflow_maxcompute.engine.values import Output, Query, quote
from airflow_maxcompute.errors import not_emulated, table_not_found
from airflow_maxcompute.sql.flags import PRIORITY, USES_SCHEMAS

SYSTEM_CATALOG = "system_catalog"


def _columns(data_type: DataType, names: str) -> list[Output]:
    return [Output(name, data_type) for name in names.split()]


_USAGE = [
    *_columns(BIGINT, "cpu_usage mem_usage gpu_usage total_cpu_usage total_mem_usage total_gpu_usage"),
    *_columns(BIGINT, "cpu_min_ratio mem_min_ratio gpu_min_ratio cpu_max_ratio mem_max_ratio gpu_max_ratio"),
]
_SCHEDULER = [
    *_columns(STRING, "ext_platform_id ext_node_id ext_bizdate ext_task_id ext_dagtype"),
    *_columns(STRING, "ext_node_name ext_node_onduty"),
    *_columns(BIGINT, "ext_node_priority"),
    *_columns(STRING, "ext_node_cyctype ext_subtask_id"),
]
_TASK = _columns(STRING, "task_name task_type inst_id status owner_id owner_name")
_PROJECT_VIEWS = {
    "tasks": [
        *_columns(STRING, "project_name"),
        *_TASK,
        *_columns(DATETIME, "start_time"),
        *_columns(BIGINT, "priority"),
        *_columns(STRING, "signature queue_name"),
        *_USAGE,
        *_columns(STRING, "settings additional_info"),
    ],
    "tasks_history": [
        *_columns(STRING, "task_catalog task_schema"),
        *_TASK,
        *_columns(STRING, "result"),
        *_columns(DATETIME, "start_time end_time"),
        *_columns(BIGINT, "input_records output_records input_bytes output_bytes"),
        *_columns(STRING, "input_tables output_tables operation_text signature"),
        *_columns(DOUBLE, "complexity cost_cpu cost_mem"),
        *_columns(STRING, "settings ds"),
    ],
}
_TENANT_VIEWS = {
    "tasks": [
        *_columns(STRING, "task_catalog"),
        *_TASK,
        *_columns(DATETIME, "start_time"),
        *_columns(BIGINT, "priority"),
        *_columns(STRING, "signature quota_name"),
        *_USAGE,
        *_columns(STRING, "settings"),
        *_SCHEDULER,
        *_columns(STRING, "additional_info"),
    ],
    "tasks_history": [
        *_columns(STRING, "task_catalog"),
        *_TASK,
        *_columns(STRING, "result"),
        *_columns(BIGINT, "priority"),
        *_columns(DATETIME, "submit_time start_time end_time"),
        *_columns(BIGINT, "input_records output_records input_bytes lowfrequency_storage_input_bytes"),
        *_columns(BIGINT, "longterm_storage_input_bytes oss_input_bytes tablestore_input_bytes output_bytes"),
        *_columns(STRING, "input_tables output_tables operation_text signature quota_name"),
        *_columns(DOUBLE, "complexity cost_cpu cost_mem"),
        *_columns(STRING, "cost_indicators settings"),
        *_SCHEDULER,
        *_columns(STRING, "ds"),
    ],
}
_LACKING = """
    catalog_privileges column_label_grants column_labels column_privileges foreign_servers installed_packages
    package_objects package_privileges partition_access_info quota_usage resource_privileges roles
    schema_privileges table_access_info table_label_grants table_labels table_privileges tunnels_history
    udf_privileges user_roles users volumes
"""
_EVERY_TASK = {
    "task_name": quote(TASK_NAME),
    "task_type": "'SQL'",
    "owner_id": quote(USER_ID),
    "owner_name": quote(OWNER_NAME),
}


def information_schema_view(context: Context, parts: Sequence[str]) -> Query:
    """Compile a view of the project's Information Schema, or of the tenant's in SYSTEM_CATALOG."""
    context.note_unrepeatable()
    *catalog, _, view = parts
    name, is_tenants = ".".join(parts), catalog == [SYSTEM_CATALOG]
    if is_tenants and not context.uses_schemas:
        raise table_not_found(f"table {name} cannot be resolved; set {USES_SCHEMAS}=true")
    if [*map(context.project.resolve, catalog)] not in ([], [context.project.name], [SYSTEM_CATALOG]):
        raise not_emulated(f"{name}, which is another project's; use {SYSTEM_CATALOG.upper()}")
    if query := catalog_view(context, view, is_tenants):
        return query
    outputs = (_TENANT_VIEWS if is_tenants else _PROJECT_VIEWS).get(view)
    if outputs is None:
        if view in ("catalogs", "schemas"):
            raise table_not_found(f"table {name} cannot be resolved; it is in {SYSTEM_CATALOG.upper()}")
        if view not in _LACKING.split():
            raise table_not_found(f"table {name} cannot be resolved")
        raise not_emulated(f"the view {name}")
    return _tasks(context, outputs) if view == "tasks" else _tasks_history(context, outputs, is_tenants)


def _tasks(context: Context, outputs: Sequence[Output]) -> Query:
    """Select the unfinished jobs, from memory. VALUES is never empty, as the job that asks is among them."""
    rows = ", ".join(
        f"({quote(task.id)}, {quote(task.outcome)}, {_timestamp(task.created)}, {task.priority}, "
        f"{quote(task.settings)})"
        for task in context.project.unfinished_tasks()
    )
    cells = {
        **dict.fromkeys(("project_name", "task_catalog"), quote(context.project.name)),
        "start_time": _wall_clock("created", context.timezone.key),
        **{name: name for name in ("inst_id", "status", "priority", "settings")},
    }
    return _select(outputs, cells, f"(VALUES {rows}) AS tasks(inst_id, status, created, priority, settings)")


def _tasks_history(context: Context, outputs: Sequence[Output], is_tenants: bool) -> Query:
    days = HISTORY_TIMEZONE if is_tenants else context.project.timezone
    cells = {
        "task_catalog": quote(context.project.name if is_tenants else "odps"),
        "task_schema": quote(context.project.name),
        "inst_id": "id",
        "status": "CASE outcome WHEN 'Success' THEN 'Terminated' ELSE outcome END",
        "result": "error",
        "priority": f"""json_extract_string(settings, '$."{PRIORITY}"')""",
        "submit_time": _wall_clock("created", context.timezone.key),
        "start_time": _wall_clock("coalesce(started, created)", context.timezone.key),
        "end_time": _wall_clock("ended", context.timezone.key),
        "cost_cpu": f"compute_seconds * {CPU_COST_OF_A_SECOND}",
        "ds": f"strftime({_wall_clock('ended', days)}, '%Y%m%d')",
        **{name: name for name in ("input_tables", "output_tables", "operation_text", "settings")},
    }
    return _select(outputs, cells, f"instances WHERE ended >= {_timestamp(context.now - RETENTION)}")


def _select(outputs: Sequence[Output], cells: Mapping[str, str], source: str) -> Query:
    cells = {**_EVERY_TASK, **cells}
    columns = (f"CAST({cells.get(name, 'NULL')} AS {data_type.duckdb})" for name, data_type in outputs)
    return Query(f"SELECT {', '.join(columns)} FROM {source}", outputs)


def _timestamp(moment: datetime) -> str:
    return f"TIMESTAMP '{naive_utc(moment)}'"


def _wall_clock(utc: str, zone: str) -> str:
    return f"date_trunc('millisecond', timezone({quote(zone)}, timezone('UTC', {utc})))"
