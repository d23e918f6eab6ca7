"""The queries other than a plain SELECT: WITH, set operations, VALUES, and a query in brackets."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from sqlglot import exp

from airflow_maxcompute.engine.compiler.ordering import MODIFIERS, order_and_limit
from airflow_maxcompute.engine.compiler.pruning import allowing_full_scans
from airflow_maxcompute.engine.compiler.recursion import recurse, recursive_parts
from airflow_maxcompute.engine.compiler.scope import (
    QUERIES,
    CommonTable,
    Scope,
    allow_only,
    refuse_full_scans,
    relation_of,
)
from airflow_maxcompute.engine.semantics.casts import cast_columns
from airflow_maxcompute.engine.semantics.conversions import common_type, require_comparable
from airflow_maxcompute.engine.types import VOID, DataType
from airflow_maxcompute.engine.values import Output, Query, comma_separated
from airflow_maxcompute.errors import illegal_union, parse_error, semantic_error

_SET_ARGUMENTS = ("this", "expression", "distinct")
_MAX_BRANCHES = 256


def common_tables(scope: Scope, node: exp.Expr) -> tuple[Scope, str]:
    """Compile a node's WITH clause, if any. Return the scope that has its names, and SQL to put in front."""
    clause = node.args.get("with_")
    if not clause:
        return scope, ""
    allow_only(clause, "expressions", "recursive")
    definitions: dict[str, str] = {}
    used = {table.name.lower() for table in node.find_all(exp.Table)}
    for table in clause.expressions:
        name, alias = table.alias.lower(), scope.context.new_alias()
        # A common table's streams count as read only once something selects from it.
        context = replace(
            scope.context if name in used else allowing_full_scans(scope.context), streams_read={}
        )
        with context.at(table):
            if name in definitions:
                raise semantic_error(f"WITH defines {name} twice")
            definitions[name], query = _define(replace(scope, context=context), table, alias)
        common = CommonTable(query, context.streams_read, table.this)
        scope = replace(scope, common_tables={**scope.common_tables, name: common})
    return scope, f"WITH {'RECURSIVE ' if clause.recursive else ''}{', '.join(definitions.values())} "


def _define(scope: Scope, table: exp.CTE, alias: str) -> tuple[str, Query]:
    """Return the SQL that defines a common table, and the query that reads it."""
    allow_only(table, "this", "alias")
    if parts := recursive_parts(table):
        initial, step = parts
        return recurse(scope, table.alias.lower(), alias, renamed(scope.query(initial), table), step)
    query = renamed(scope.subquery(table.this), table)
    return f"{alias} AS ({query.sql})", replace(query, sql=f"FROM {alias}")


def renamed(query: Query, node: exp.Expr) -> Query:
    """Apply the column names of a node's alias, as in `t(a, b)`."""
    names = node.alias_column_names
    if not names:
        return query
    if len(names) != len(query.outputs):
        raise semantic_error(
            f"{node.alias} has {len(query.outputs)} columns, but {len(names)} names for them"
        )
    outputs = [Output(name.lower(), output.type) for name, output in zip(names, query.outputs, strict=True)]
    return replace(query, outputs=outputs)


@QUERIES.intercepts([exp.Insert, exp.MultitableInserts, exp.Update, exp.Delete, exp.Merge], when=bool)
def _not_a_query(scope: Scope, node: exp.Expr) -> Query:
    raise parse_error("expected a query, but this statement changes a table")


@QUERIES.handles(exp.Subquery, "this", "with_", *MODIFIERS)
def _bracketed(scope: Scope, node: exp.Subquery) -> Query:
    scope, prefix = common_tables(scope, node)
    return _finish(scope, node, prefix, scope.subquery(node.this))


@QUERIES.handles([exp.Union, exp.Intersect, exp.Except], *_SET_ARGUMENTS, "with_", *MODIFIERS)
def _set_operation(scope: Scope, node: exp.SetOperation) -> Query:
    if not scope.context.odps2_types and isinstance(node.expression, exp.Select):
        node = _with_last_branch_modified(node)
    scope, prefix = common_tables(scope, node)
    operands = _operands(node)
    if len(operands) > _MAX_BRANCHES:
        detail = f"a set operation takes at most {_MAX_BRANCHES} queries, not {len(operands)}"
        raise scope.context.place(semantic_error(detail), operands[_MAX_BRANCHES])
    given = [scope.subquery(operand) for operand in operands]
    branches = _same_types(scope, given)
    if node.args.get("distinct") or not isinstance(node, exp.Union):
        for output in branches[0].outputs:
            require_comparable(output.type, "a set operation other than UNION ALL")
    operator = f" {node.key.upper()} {'' if node.args.get('distinct') else 'ALL '}"
    sql = operator.join(f"({branch.sql})" for branch in branches)
    scans = frozenset(scan for branch in given for scan in branch.scans)
    return _finish(scope, node, prefix, Query(sql, branches[0].outputs, scans))


def _with_last_branch_modified(node: exp.SetOperation) -> exp.SetOperation:
    """With 1.0 types, a final ORDER BY or LIMIT belongs to the last SELECT alone."""
    if names := [name for name in MODIFIERS if node.args.get(name)]:
        node = node.copy()
        for name in names:
            node.expression.set(name, node.args[name].pop())
    return node


def _operands(node: exp.SetOperation) -> list[exp.Expr]:
    """Flatten a chain of one operator, which can be hundreds long."""
    operands, left = [node.expression], node.this
    while type(left) is type(node) and left.args.get("distinct") == node.args.get("distinct"):
        allow_only(left, *_SET_ARGUMENTS)
        operands.append(left.expression)
        left = left.this
    return [left, *reversed(operands)]


def _same_types(scope: Scope, branches: Sequence[Query]) -> list[Query]:
    if len(widths := {len(branch.outputs) for branch in branches}) > 1:
        raise illegal_union(
            f"the queries select different numbers of columns: {min(widths)} and {max(widths)}"
        )
    outputs = []
    for column in zip(*(branch.outputs for branch in branches), strict=True):
        common = _column_type(scope, [output.type for output in column])
        if common is None:
            types = " and ".join(dict.fromkeys(str(output.type) for output in column))
            raise illegal_union(f"the column {column[0].name} mixes {types}; add a CAST")
        outputs.append(Output(column[0].name, common))
    targets = [output.type for output in outputs]
    return [Query(cast_columns(scope.context, branch, targets), outputs) for branch in branches]


def _column_type(scope: Scope, types: Sequence[DataType]) -> DataType | None:
    mixes_text = len({found.is_text for found in types if found != VOID}) > 1
    return None if mixes_text and not scope.context.hive_compatible else common_type(types)


def _finish(scope: Scope, node: exp.Expr, prefix: str, query: Query) -> Query:
    """Put a node's WITH in front of a finished query, and its ORDER BY and LIMIT behind."""
    if not prefix and not any(node.args.get(name) for name in MODIFIERS):
        return query
    relation = relation_of(scope.context, query, None)
    columns = [field.value for field in relation.fields]
    ending = order_and_limit(scope.enter(relation.fields), node, columns, only_outputs=False)
    if node.args.get("limit"):
        refuse_full_scans(scope.context, query.scans)
    return replace(query, sql=f"{prefix}SELECT {comma_separated(columns)} FROM {relation.sql}{ending}")
