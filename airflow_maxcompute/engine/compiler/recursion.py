"""The common tables of WITH RECURSIVE that read themselves."""

from __future__ import annotations

from dataclasses import replace

from sqlglot import exp

from airflow_maxcompute.engine.compiler.scope import CommonTable, Scope, allow_only
from airflow_maxcompute.engine.context import Context
from airflow_maxcompute.engine.semantics.conversions import convert
from airflow_maxcompute.engine.values import Query, comma_separated, fail
from airflow_maxcompute.errors import illegal_union, semantic_error

_ROUNDS = "odps.sql.rcte.max.iterate.num"
_DEFAULT_ROUNDS, _MAX_ROUNDS = 10, 100


def recursive_parts(table: exp.CTE) -> tuple[exp.Expr, exp.Expr] | None:
    """Return the initial and the recursive query of a common table, if it reads itself."""
    name, body = table.alias.lower(), table.this.unnest()
    if not (table.parent and table.parent.args.get("recursive") and _reads(body, name)):
        return None
    if not isinstance(body, exp.Union) or body.args.get("distinct") or _reads(body.this, name):
        raise semantic_error(f"write {name} as a query that does not read it, UNION ALL, and one that does")
    allow_only(body, "this", "expression")
    return body.this, body.expression


def _reads(query: exp.Expr, name: str) -> bool:
    return any(table.name.lower() == name and not table.db for table in query.find_all(exp.Table))


def recurse(scope: Scope, name: str, alias: str, initial: Query, step: exp.Expr) -> tuple[str, Query]:
    """Return the SQL that defines the table, with each row's round, and the query that reads it."""
    context = scope.context
    names = ", ".join(f"c{index}" for index in range(len(initial.outputs)))
    table = Query(f"SELECT {names} FROM {alias}", initial.outputs)
    inner = replace(scope, common_tables={**scope.common_tables, name: CommonTable(table, {})})
    source, columns = inner.query(step).aliased(context.new_alias())
    if len(columns) != len(table.outputs):
        raise illegal_union(f"the two parts of {name} select {len(table.outputs)} and {len(columns)} columns")
    values = [
        convert(context, column, output.type, f"the column {output.name}")
        for column, output in zip(columns, table.outputs, strict=True)
    ]
    rounds = _max_rounds(context)
    detail = f"recursive-cte {name} exceed max iterate number {rounds}; {_ROUNDS} goes up to {_MAX_ROUNDS}"
    # Inside its own definition, the table holds only the rows of the round before.
    round_ = f"(SELECT max(round) + 1 FROM {alias})"
    guarded = f"CASE WHEN {round_} > {rounds} THEN {fail(semantic_error, detail)} ELSE {round_} END"
    return (
        f"{alias}({names}, round) AS (SELECT *, 0 FROM ({initial.sql}) "
        f"UNION ALL SELECT {comma_separated(values)}, {guarded} FROM {source})"
    ), table


def _max_rounds(context: Context) -> int:
    setting = context.flags.get(_ROUNDS, str(_DEFAULT_ROUNDS)).strip()
    if not setting.isdecimal():
        raise semantic_error(f"{_ROUNDS} is {setting!r}; give a whole number")
    return int(min(float(setting), _MAX_ROUNDS))
