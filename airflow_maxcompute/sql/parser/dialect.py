"""Queries, DML, expressions and types as sqlglot trees.

In the trees:

- a function call is `exp.Anonymous`, with its name as written, such as `project:name`;
- a number keeps its suffix (`1L`, `2.5BD`);
- `CAST(x AS t)` is `exp.TryCast`, and a typed literal such as `DATE '2025-01-31'` is `exp.Cast`;
- STRING, CHAR and VARCHAR are TEXT, NCHAR and NVARCHAR;
- `@name` is `exp.Parameter` in an expression, and a table's name in FROM;
- a lambda's parameter is a bare `exp.Identifier`, so that it does not count as a column;
- a run of constant rows in a long VALUES is one `exp.Var`, with their text;
- a LATERAL VIEW is a CROSS JOIN of an `exp.Lateral`;
- ZORDER BY, which only arranges storage, is SORT BY;
- a `/*+ hint */` is a comment of its `exp.Select`.

Valid syntax that has no tree raises `NotSupportedError`.
"""

from __future__ import annotations

import re
from collections.abc import Callable

from sqlglot import exp

from airflow_maxcompute.errors import Location, parse_error
from airflow_maxcompute.sql.openers import QUERY_OR_DML_OPENERS
from airflow_maxcompute.sql.parser import expressions, sources, statements, type_names
from airflow_maxcompute.sql.parser.cursor import END, TOO_DEEP, Cursor
from airflow_maxcompute.sql.reader import TokenReader
from airflow_maxcompute.sql.split import Statement
from airflow_maxcompute.sql.tokens import Source, tokenize

_CLAUSE_ORDER = "FROM, JOIN, WHERE, GROUP BY, HAVING, QUALIFY, WINDOW, ORDER BY, LIMIT"


def parse(statement: Statement) -> exp.Expr:
    """Parse a query, or an INSERT, UPDATE, DELETE or MERGE."""
    if statement.tokens[0].key not in QUERY_OR_DML_OPENERS:
        raise TokenReader(statement).expected("a query, INSERT, UPDATE, DELETE or MERGE")
    return _parse(statement, statements.statement, "the end of the statement")


def parse_expression(fragment: Statement) -> exp.Expr:
    """Parse one scalar expression, such as a WHEN condition."""
    return _parse(fragment, expressions.expression, "an operator, or the end of the expression")


def parse_type(fragment: Statement) -> exp.Expr:
    return _parse(fragment, type_names.data_type, "the end of the type")


def parse_schema(fragment: Statement) -> exp.Expr:
    """Parse a type as FROM_JSON takes it, where a STRUCT's fields need no colons."""
    return _parse(fragment, lambda cursor: type_names.data_type(cursor, True), "the end of the type")


def parse_row(run: exp.Expr, row: re.Match[str]) -> exp.Expr:
    """Parse one of the `rows_in` a run, with the places that its cells have in the statement."""
    source, offset = Source(row[0]), run.meta["start"] + row.start()
    tokens = [token._replace(start=token.start + offset) for token in tokenize(source)]
    tree = sources.row(Cursor(Statement(source, tokens)))
    tree.parent = run.parent
    return tree


def locate(node: exp.Expr, statement: Statement) -> Location:
    """Return where `node` starts in the statement that it was parsed from.

    Only names, calls and literals record a place, so any other node borrows the nearest.
    """
    around: exp.Expr | None = node
    while around is not None:
        if starts := [part.meta["start"] for part in around.walk() if "start" in part.meta]:
            return statement.source.locate(min(starts))
        around = around.parent
    return statement.location


def _parse(statement: Statement, read: Callable[[Cursor], exp.Expr], ending: str) -> exp.Expr:
    cursor = Cursor(statement)
    try:
        tree = read(cursor)
    except RecursionError:
        raise parse_error(TOO_DEEP, statement.location) from None
    if cursor.key == END:
        return tree
    # `dbt show` adds a LIMIT to a model, which may have one already.
    if cursor.key == "LIMIT" and tree.args.get("limit"):
        raise cursor.expected("only one LIMIT")
    if isinstance(tree, exp.Query | exp.Insert) and cursor.key in _CLAUSE_ORDER.replace(",", "").split():
        ending += f"; a query's clauses go in the order {_CLAUSE_ORDER}"
    raise cursor.expected(ending)
