"""Whether the tables under a materialized view have changed since it was built."""

from __future__ import annotations

from dataclasses import replace
from datetime import timedelta

from airflow_maxcompute.engine.context import Context
from airflow_maxcompute.engine.store.catalog import MaterializedView, Name, Table, View
from airflow_maxcompute.errors import not_emulated
from airflow_maxcompute.sql.analysis.table_uses import table_uses
from airflow_maxcompute.sql.flags import SCHEMA, USES_SCHEMAS
from airflow_maxcompute.sql.split import split

AUTO_SUBSTITUTE = "enable_auto_substitute"
AUTO_REFRESH = "enable_auto_refresh"
REFRESH_INTERVAL = "refresh_interval_minutes"


def source_tables(context: Context, view: View | MaterializedView) -> dict[Name, Table]:
    """Return the tables that a view's query names, and those under the views that it names."""
    found: dict[Name, Table] = {}
    views, seen = [view], {view.name}
    for each in views:
        flags = {**context.flags, SCHEMA: each.name.schema, USES_SCHEMAS: str(each.uses_schemas).lower()}
        inside = replace(context, flags=flags, open_views=(each.name,))
        for name in {inside.qualify(use.table.split(".")) for use in table_uses(split(each.query))} - seen:
            seen.add(name)
            match context.catalog.find(name):
                case Table() as table:
                    found[name] = table
                case View() as inner:
                    views.append(inner)
    return found


def source_versions(context: Context, view: MaterializedView) -> dict[str, int]:
    tables = source_tables(context, view)
    for name in tables:
        context.catalog.pin(name)
    return {table.id: table.version for table in tables.values()}


def is_outdated(context: Context, view: MaterializedView) -> bool:
    return view.built_from != source_versions(context, view)


def check_not_overdue(context: Context, view: MaterializedView) -> None:
    """Refuse to show old rows that MaxCompute would have refreshed by now."""
    minutes = view.refresh_minutes
    if minutes is None and view.has(AUTO_REFRESH):
        minutes = int(view.properties.get(REFRESH_INTERVAL, 0))
    if minutes is None or context.now - view.modified < timedelta(minutes=minutes):
        return
    if is_outdated(context, view):
        raise not_emulated(
            f"the automatic refresh of {view.name}, which is due; run ALTER MATERIALIZED VIEW … REBUILD"
        )
