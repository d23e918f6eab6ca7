"""Queries, DML and expressions as sqlglot trees.

sqlglot's stock Hive parser is fed our own tokens. In the trees:

- a function call is `exp.Anonymous`, with its name as written but without a `project:`;
- a number keeps its suffix (`1L`, `2.5BD`);
- `CAST(x AS t)` is `exp.TryCast`, and a typed literal such as `DATE '2025-01-31'` is `exp.Cast`;
- CHAR and VARCHAR are NCHAR and NVARCHAR, whose length Hive's parser does not discard;
- `@name` is `exp.Parameter` in an expression, and a table's name in FROM;
- a LATERAL VIEW is a CROSS JOIN of an `exp.Lateral`;
- ZORDER BY, which only arranges storage, is SORT BY;
- a `/*+ hint */` is a comment of its `exp.Select`.
"""

from __future__ import annotations

from sqlglot import exp
from sqlglot.dialects.hive import Hive
from sqlglot.errors import ParseError, SqlglotError

from airflow_maxcompute.errors import DatabaseError, Location, parse_error
from airflow_maxcompute.sql.openers import QUERY_OR_DML_OPENERS
from airflow_maxcompute.sql.parser.clause_order import with_select_before_where
from airflow_maxcompute.sql.parser.lateral_views import nest_lateral_views, with_lateral_views_joined
from airflow_maxcompute.sql.parser.pairings import check_pairings
from airflow_maxcompute.sql.parser.precedence import regroup
from airflow_maxcompute.sql.parser.sqlglot_tokens import DISGUISE, sqlglot_tokens
from airflow_maxcompute.sql.parser.structure import TOO_DEEP, check_structure
from airflow_maxcompute.sql.reader import TokenReader
from airflow_maxcompute.sql.split import Statement
from airflow_maxcompute.sql.tokens import Kind

_HIVE = Hive()
# Otherwise sqlglot logs a warning about a misplaced `->`, which it takes for a JSON operator.
_HIVE.STRICT_JSON_PATH_SYNTAX = False
_SPARE_NODES, _NODES_PER_TOKEN = 20_000, 8


def parse(statement: Statement) -> exp.Expr:
    """Parse a query, or an INSERT, UPDATE, DELETE or MERGE."""
    if statement.tokens[0].key not in QUERY_OR_DML_OPENERS:
        raise TokenReader(statement).expected("a query, INSERT, UPDATE, DELETE or MERGE")
    tree = _parse(statement, into=None)
    if not isinstance(tree, exp.Query | exp.Values | exp.DML | exp.MultitableInserts):
        raise parse_error("expected a query, INSERT, UPDATE, DELETE or MERGE", statement.location)
    return tree


def parse_expression(fragment: Statement) -> exp.Expr:
    """Parse one scalar expression, such as a WHEN condition."""
    return _parse(fragment, into=exp.Condition)


def parse_type(fragment: Statement) -> exp.Expr:
    return _parse(fragment, into=exp.DataType)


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


def _parse(statement: Statement, into: type[exp.Expr] | None) -> exp.Expr:
    check_structure(statement)
    tokens = sqlglot_tokens(statement)
    check_pairings(tokens, statement)
    tokens = [*with_lateral_views_joined(with_select_before_where(tokens))]
    # sqlglot backtracks, exponentially in some nested forms. The nodes that it discards count too.
    parser = _HIVE.parser(max_nodes=_SPARE_NODES + _NODES_PER_TOKEN * len(tokens))
    text = statement.source.text
    try:
        trees = parser.parse_into(into, tokens, text) if into else parser.parse(tokens, text)
    except ParseError as error:
        raise _syntax_error(error, statement) from None
    except RecursionError:
        raise parse_error(TOO_DEEP, statement.location) from None
    except (SqlglotError, ArithmeticError, AttributeError, LookupError, TypeError, ValueError):
        # On some malformed input sqlglot trips before it can report a position.
        trees = []
    if len(trees) != 1 or trees[0] is None:
        raise parse_error("this is not valid SQL", statement.location)
    for node in trees[0].walk():
        _finish(node, statement)
    keys = {token.key for token in statement.tokens}
    tree = trees[0] if keys.isdisjoint(("^", "&", "|")) else regroup(trees[0])
    has_variables = any(token.kind is Kind.VARIABLE for token in statement.tokens)
    return tree.transform(_variable, copy=False) if has_variables else tree


def _variable(node: exp.Expr) -> exp.Expr:
    if not isinstance(node, exp.Column):
        return node
    first, *fields = node.parts
    if not first.name.startswith("@") or first.args.get("quoted"):
        return node
    variable = exp.Parameter(this=first)
    return exp.Dot.build([variable, *fields]) if fields else variable


def _finish(node: exp.Expr, statement: Statement) -> None:
    if node.args.get("joins"):
        nest_lateral_views(node)
    if isinstance(node, exp.Anonymous | exp.Identifier | exp.Var) and isinstance(node.this, str):
        node.set("this", node.this.removeprefix(DISGUISE))
    elif isinstance(node, exp.Select) and not _has_columns(node):
        raise parse_error("expected SELECT and at least one column", locate(node, statement))
    elif isinstance(node.parent, exp.Select) and _is_single_quoted(node.args.get("alias"), statement):
        detail = "an alias cannot be in single quotes; use backquotes"
        raise parse_error(detail, locate(node.args["alias"], statement))
    elif isinstance(node, exp.Command):
        raise parse_error("this is not valid SQL", locate(node, statement))


def _is_single_quoted(name: exp.Expr | None, statement: Statement) -> bool:
    start = name.meta.get("start") if name else None
    return start is not None and statement.source.text[start] == "'"


def _has_columns(select: exp.Select) -> bool:
    """Tell whether the text selects a column. For a FROM with no SELECT, sqlglot makes up a `*`."""
    return any(not isinstance(item, exp.Star) or item.meta.get("start") for item in select.expressions)


def _syntax_error(error: ParseError, statement: Statement) -> DatabaseError:
    details = error.errors[0] if error.errors else {}
    if "Maximum number of AST nodes" in str(error):
        return parse_error(TOO_DEEP, statement.location)
    if not details.get("line"):
        return parse_error("this is not valid SQL", statement.location)
    location = Location(details["line"], details["col"], statement.source.file)
    at_end = location == statement.source.locate(statement.tokens[-1].start)
    unfinished = ", or the statement is unfinished" if at_end else ""
    return parse_error(f"invalid token '{details['highlight'][:40]}'{unfinished}", location)
