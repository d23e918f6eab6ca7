"""FROM: its items, and the joins and other clauses that follow them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from sqlglot import exp

from airflow_maxcompute.errors import parse_error
from airflow_maxcompute.sql.parser import calls, expressions, queries, reshaping
from airflow_maxcompute.sql.parser.cursor import Cursor, placed
from airflow_maxcompute.sql.parser.hints import hints_before
from airflow_maxcompute.sql.tokens import Kind

_NO_TABLE_ALIASES = """
    ALL ALTER ARRAY AS AUTHORIZATION BETWEEN BIGINT BINARY BOOLEAN BOTH BY CREATE CURRENT_DATE
    CURRENT_TIMESTAMP CURSOR DATE DECIMAL DELETE DESCRIBE DOUBLE DROP EXISTS EXTERNAL FALSE FETCH FLOAT FOR
    FULL GRANT GROUP GROUPING IMPORT IN INSERT INT INTERSECT INTO IS LATERAL LEFT LIKE LOCAL NATURAL NONE NULL
    OF ORDER OUT OUTER PARTITION PERCENT PROCEDURE RANGE READS REVOKE RIGHT ROLLUP ROW ROWS SET SMALLINT TABLE
    TIMESTAMP TO TRIGGER TRUE TRUNCATE UNION UPDATE USING VALUES WINDOW WITH
"""
_SQL_WORDS = frozenset(_NO_TABLE_ALIASES.split())
"""Words that may name a column or a subquery, but not be a table's alias."""
_JOIN_KINDS = {"LEFT": ("OUTER", "SEMI", "ANTI"), "RIGHT": ("OUTER",), "FULL": ("OUTER",)}
_LATERAL_VIEW = "LATERAL VIEW function(…) alias AS column, …"
_NAME_PARTS = ("this", "db", "catalog")


class From(NamedTuple):
    item: exp.Expr | None
    joins: Sequence[exp.Join]
    hints: Sequence[str]


NO_FROM = From(None, (), ())


def from_clause(cursor: Cursor) -> From:
    cursor.expect("FROM")
    hints = hints_before(cursor)
    return From(*_items(cursor), hints)


def joined(cursor: Cursor) -> exp.Expr:
    """Read an item, and give it the joins that follow."""
    return holding(*_items(cursor))


def holding(item: exp.Expr, joins: Sequence[exp.Join]) -> exp.Expr:
    if joins:
        item.set("joins", [*(item.args.get("joins") or []), *joins])
    return item


def _items(cursor: Cursor) -> tuple[exp.Expr, list[exp.Join]]:
    first, joins = _with_suffixes(cursor, _item(cursor), [])
    while join := _join(cursor):
        right, views = _with_suffixes(cursor, _item(cursor), [])
        if not join.method and cursor.key in ("ON", "USING"):
            # `JOIN b LATERAL VIEW … ON c`: the view belongs to `b`, and the ON to the join.
            right, views = holding(right, views), []
            _condition(cursor, join)
        join.set("this", right)
        joins += [join, *views]
        first, joins = _with_suffixes(cursor, first, joins)
    return first, joins


def _with_suffixes(cursor: Cursor, item: exp.Expr, joins: list[exp.Join]) -> tuple[exp.Expr, list[exp.Join]]:
    """Read LATERAL VIEW, TABLESAMPLE, PIVOT and UNPIVOT, each of which applies to all that came before."""
    while True:
        joins += lateral_views(cursor)
        if not reshaping.at_suffix(cursor):
            return item, joins
        if joins:
            item, joins = exp.Subquery(this=holding(item, joins)), []
        reshaping.add_suffix(cursor, item)


def _join(cursor: Cursor) -> exp.Join | None:
    """Read a join's words, if they come next."""
    if cursor.accept(","):
        return exp.Join(kind="CROSS")
    method, side = cursor.choice("NATURAL"), cursor.choice(*_JOIN_KINDS)
    kind = cursor.choice(*(_JOIN_KINDS[side] if side else ("INNER", "CROSS")))
    if not (method or side or kind or cursor.key == "JOIN"):
        return None
    cursor.expect("JOIN")
    return exp.Join(method=method, side=side, kind=kind)


def _condition(cursor: Cursor, join: exp.Join) -> None:
    if cursor.accept("USING"):
        join.set("using", cursor.bracketed(Cursor.name))
        return
    cursor.expect("ON")
    join.set("on", expressions.expression(cursor))
    if cursor.key == "USING" and cursor.at_name(1):
        raise cursor.lacking("a user-defined join")


def lateral_views(cursor: Cursor) -> list[exp.Join]:
    views = []
    while cursor.accept("LATERAL", "VIEW"):
        is_outer = cursor.accept("OUTER")
        call = calls.plain_call(cursor)
        if cursor.key == "AS":
            raise cursor.expected(_LATERAL_VIEW)
        alias = exp.TableAlias(this=cursor.alias_name())
        if cursor.key == "AS" or not is_outer:
            if not cursor.accept("AS"):
                raise cursor.expected(_LATERAL_VIEW)
            alias.set("columns", cursor.listed(Cursor.name))
        views.append(
            exp.Join(this=exp.Lateral(this=call, view=True, outer=is_outer, alias=alias), kind="CROSS")
        )
    return views


def _item(cursor: Cursor) -> exp.Expr:
    if cursor.at("VALUES", "("):
        return _named(cursor, values(cursor))
    if queries.at_subquery(cursor):
        return _aliased(cursor, queries.subquery(cursor))
    if cursor.at("(", "VALUES", "(") and _is_only_rows(cursor):
        cursor.step()
        rows = values(cursor)
        cursor.expect(")")
        return _named(cursor, rows)
    if cursor.accept("("):
        inner = joined(cursor)
        cursor.expect(")")
        return exp.Subquery(this=inner) if inner.args.get("joins") or isinstance(inner, exp.Table) else inner
    _refuse_lacking_items(cursor)
    if calls.at_call(cursor):
        return _aliased(cursor, _table_function(cursor))
    if cursor.kind() is Kind.VARIABLE:
        return _aliased(cursor, exp.Table(this=cursor.word()))
    return _table(cursor)


def _is_only_rows(cursor: Cursor) -> bool:
    """Tell `(VALUES (1)) t(a)` from `(VALUES (1) t(a))`."""
    ahead = cursor.past(2)
    while cursor.peek(ahead) == ",":
        ahead = cursor.past(ahead + 1)
    return cursor.peek(ahead) == ")"


def _refuse_lacking_items(cursor: Cursor) -> None:
    if cursor.key == "LATERAL" and cursor.peek(-1) in ("JOIN", ","):
        raise cursor.lacking("a LATERAL join")
    if cursor.key == "LOCATION" and cursor.kind(1) is Kind.STRING:
        raise cursor.lacking("reading files at a LOCATION")
    if cursor.peek(1) == "(" and cursor.peek(2) == "ON":
        raise cursor.lacking("a partitioned table function")
    if cursor.at("VECTOR_SEARCH", "("):
        raise cursor.lacking("the function VECTOR_SEARCH")


def _table_function(cursor: Cursor) -> exp.Table:
    parts = []
    while cursor.peek(1) == ".":
        parts.append(cursor.name())
        cursor.step()
    if cursor.kind(2) is Kind.STRING and cursor.peek(3) == "=":
        raise cursor.lacking("properties after a table's name")
    return exp.Table(**dict(zip(_NAME_PARTS, [calls.plain_call(cursor), *reversed(parts)], strict=False)))


def table_name(cursor: Cursor) -> exp.Table:
    parts = [cursor.name()]
    while len(parts) < len(_NAME_PARTS) and cursor.accept("."):
        parts.append(cursor.name())
    return exp.Table(**dict(zip(_NAME_PARTS, reversed(parts), strict=False)))


def _table(cursor: Cursor) -> exp.Table:
    table = table_name(cursor)
    if cursor.key == "AS" and cursor.peek(1) in _SQL_WORDS:
        detail = f"{cursor.peek(1)} cannot be a table's alias; put it in backquotes"
        raise parse_error(detail, cursor.locate(1))
    if cursor.key == "AS" or cursor.key not in _SQL_WORDS:
        _aliased(cursor, table)
    if cursor.key in ("VERSION", "TIMESTAMP") and cursor.at_clause():
        table.set("version", _version(cursor))
        if cursor.key == "AS" or cursor.at_alias():
            raise cursor.expected("no alias here; it goes before VERSION or TIMESTAMP")
    return table


def _version(cursor: Cursor) -> exp.Version:
    unit = cursor.step().key
    if not cursor.accept("BETWEEN"):
        cursor.expect("AS", "OF")
        return exp.Version(this=unit, kind="AS OF", expression=expressions.expression(cursor))
    start = expressions.arithmetic(cursor)
    cursor.expect("AND")
    bounds = exp.Tuple(expressions=[start, expressions.arithmetic(cursor)])
    return exp.Version(this=unit, kind="BETWEEN", expression=bounds)


def _aliased(cursor: Cursor, item: exp.Expr) -> exp.Expr:
    if name := cursor.alias():
        columns = cursor.bracketed(Cursor.name) if cursor.key == "(" else None
        item.set("alias", exp.TableAlias(this=name, columns=columns))
    return item


def values(cursor: Cursor) -> exp.Values:
    cursor.expect("VALUES")
    return exp.Values(expressions=cursor.listed(_row_or_run))


def _row_or_run(cursor: Cursor) -> exp.Expr:
    if cursor.kind() is not Kind.ROWS:
        return row(cursor)
    run = cursor.step()
    return placed(exp.Var(this=run.text), run)


def row(cursor: Cursor) -> exp.Tuple:
    """Read a row of VALUES, in which a comparison needs brackets of its own."""
    return exp.Tuple(expressions=cursor.bracketed(expressions.arithmetic))


def _named(cursor: Cursor, rows: exp.Values) -> exp.Expr:
    if not _aliased(cursor, rows).alias_column_names:
        raise cursor.expected("names for VALUES and its columns, as in VALUES (1, 2) t(a, b)")
    return rows
