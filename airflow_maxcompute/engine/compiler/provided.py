"""Items of FROM that are not stored tables. A read of a stored one is only noted in the job's footprint."""

from __future__ import annotations

from collections.abc import Callable

from sqlglot import exp

from airflow_maxcompute.engine.compiler.information_schema import information_schema_view
from airflow_maxcompute.engine.compiler.scope import Scope
from airflow_maxcompute.engine.compiler.variable_reads import table_variable
from airflow_maxcompute.engine.context import INFORMATION_SCHEMA
from airflow_maxcompute.engine.values import Query

PROVIDERS: list[Callable[[Scope, exp.Table], Query | None]] = []
"""Further meanings of an item of FROM. Each returns None for an item that is not its own."""


def provided_table(scope: Scope, node: exp.Table) -> Query | None:
    """Compile a table variable, a view's call or a view of Information Schema. Return None for the rest."""
    context, parts = scope.context, [part.name.lower() for part in node.parts]
    is_name = parts and all(isinstance(part, exp.Identifier) for part in node.parts)
    if is_name and len(parts) == 1:
        if parts[0].startswith("@"):
            return table_variable(context, parts[0])
        if parts[0] in scope.common_tables:
            return None
    if is_name and parts[-2:-1] == [INFORMATION_SCHEMA]:
        return information_schema_view(context, parts)
    if is_name:
        context.footprint.note_read(context.qualify(parts))
    return next(filter(None, (provide(scope, node) for provide in PROVIDERS)), None)
