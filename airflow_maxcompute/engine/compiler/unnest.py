"""UNNEST: an item of FROM with a row for each element of an ARRAY."""

from __future__ import annotations

from sqlglot import exp

from airflow_maxcompute.engine.compiler.scope import Relation, Scope, relation_of
from airflow_maxcompute.engine.functions.complex import members
from airflow_maxcompute.engine.values import Output, Query, Value, comma_separated
from airflow_maxcompute.errors import semantic_error

_UNNAMED = "__generated_unnest_col_c0"


def is_unnest(node: exp.Expr) -> bool:
    call = node.this if isinstance(node, exp.Table) and not node.db else None
    return isinstance(call, exp.Anonymous) and call.name.upper() == "UNNEST"


def elements(scope: Scope, node: exp.Expr) -> Query:
    """Select a row for each element of the array. For a STRUCT, its fields come before the whole element."""
    arguments = [scope.value(argument) for argument in node.this.expressions]
    if [argument.type.name for argument in arguments] != ["ARRAY"]:
        raise semantic_error("UNNEST takes one ARRAY")
    if node.alias_column_names:
        raise semantic_error("column alias is not supported in unnest")
    [element] = arguments[0].type.items
    outputs = [
        *map(Output, element.field_names, element.items),
        Output(node.alias.lower() or _UNNAMED, element),
    ]
    whole = Value("element", element)
    cells = [*members(whole), whole] if element.field_names else [whole]
    sql = f"SELECT {comma_separated(cells)} FROM (SELECT unnest({arguments[0].sql}) AS element)"
    return Query(sql, outputs)


def named_elements(scope: Scope, query: Query, node: exp.Expr) -> Relation:
    """Put UNNEST's rows in FROM. The alias names the element, and `*` selects only a STRUCT's fields."""
    sql, (*fields, element) = relation_of(scope.context, query, node.alias.lower() or None)
    return Relation(sql, [*fields, element._replace(table=None, is_starred=not fields)])
