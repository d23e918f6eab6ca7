"""What a SELECT list stands for: expressions, `*`, column patterns, or the rows of a table function."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, TypeGuard

from sqlglot import exp

from airflow_maxcompute.engine.compiler.calls import table_call
from airflow_maxcompute.engine.compiler.columns import own_column
from airflow_maxcompute.engine.compiler.scope import EXPRESSIONS, Field, Grouping, Scope
from airflow_maxcompute.engine.compiler.subqueries import row_of
from airflow_maxcompute.engine.functions.lookup import find_function
from airflow_maxcompute.engine.functions.registry import Kind
from airflow_maxcompute.engine.values import Query, Value
from airflow_maxcompute.errors import not_emulated, semantic_error

_PATTERN_SIGNS = frozenset("*+?|.[(\\^$")
_MATCH_SECONDS = 1


class Item(NamedTuple):
    """One output column."""

    name: str
    node: exp.Expr
    value: Value | None = None
    """Set when `node` is a subquery with a list of aliases: the value of this one of its columns."""
    column: Field | None = None
    """Set when `node` is `*` or a pattern: the column of FROM that this item selects."""

    def compile(self, scope: Scope) -> Value:
        if self.column:
            return scope.use(self.column, self.node)
        return self.value or scope.value(self.node)


def select_items(scope: Scope, node: exp.Select) -> list[Item]:
    items: list[Item] = []
    for selected in node.expressions:
        with scope.context.at(selected):
            items += _items(scope, selected, f"_c{len(items)}")
    return items


def _items(scope: Scope, node: exp.Expr, default_name: str) -> list[Item]:
    if _is_star(node):
        return _star(scope, node)
    if columns := matching_columns(scope, node):
        return [Item(column.name, node, column=column) for column in columns]
    if isinstance(node, exp.Aliases):
        if not isinstance(node.this, exp.Subquery):
            scope.value(node.this)
            raise semantic_error("only a table function or a subquery can have a list of aliases")
        values = row_of(scope, node.this)
        return [
            Item(name, node, value) for name, value in zip(_aliases(node, len(values)), values, strict=True)
        ]
    is_named = isinstance(node, exp.Alias | exp.Column | exp.Dot)
    return [Item(node.alias_or_name.lower() if is_named else default_name, node.unalias())]


def _star(scope: Scope, node: exp.Expr) -> list[Item]:
    star, table = (node.this, node.table.lower()) if isinstance(node, exp.Column) else (node, "")
    columns = _visible(scope, table)
    excluded = {_starred(scope, columns, column).value for column in star.args.get("except_") or []}
    columns = [column for column in columns if column.value not in excluded]
    if not columns:
        raise semantic_error(f"{table + '.' if table else ''}* stands for no columns here")
    items = {column.value: Item(column.name, node, column=column) for column in columns}
    for replacement in star.args.get("replace") or []:
        column = _starred(scope, columns, exp.Column(this=replacement.args["alias"].copy()))
        if items[column.value].column is None:
            raise semantic_error(f"REPLACE names the column {column.name} twice")
        items[column.value] = Item(column.name, replacement.this)
    return list(items.values())


@EXPRESSIONS.intercepts(
    [exp.Anonymous], when=lambda node: node.name.upper() == "STRUCT" and _names_fields(node)
)
def _struct_with_names(scope: Scope, node: exp.Anonymous) -> Value:
    """Compile `STRUCT(a AS x, t.*)`, whose fields are a SELECT list."""
    items: list[Item] = []
    for field in node.expressions:
        if _is_star(field):
            items += _star(scope, field)
        else:
            items.append(Item(field.alias.lower() or f"col{len(items) + 1}", field.unalias()))
    arguments: list[exp.Expr] = []
    for name, written, _, column in items:
        value = exp.column(column.name, column.table) if column else written.copy()
        arguments += [exp.Literal.string(name), value]
    return scope.value(exp.Anonymous(this="named_struct", expressions=arguments))


def _names_fields(call: exp.Anonymous) -> bool:
    return any(isinstance(field, exp.Alias) or _is_star(field) for field in call.expressions)


def _is_star(node: exp.Expr) -> bool:
    return isinstance(node, exp.Star | exp.Column) and node.is_star


def _visible(scope: Scope, table: str) -> list[Field]:
    starred = (field for field in scope.fields if field.is_starred)
    return [field for field in starred if (field.table == table if table else not field.needs_table)]


def _starred(scope: Scope, columns: Sequence[Field], name: exp.Expr) -> Field:
    column = own_column(scope.enter([field._replace(needs_table=False) for field in columns]), name)
    if column is None:
        raise scope.context.place(semantic_error(f"column {name.name} cannot be resolved"), name)
    return column


def matching_columns(scope: Scope, node: exp.Expr) -> list[Field]:
    """Return the columns that a backquoted regular expression matches. Anything else matches none."""
    if not isinstance(node, exp.Column) or _PATTERN_SIGNS.isdisjoint(node.name) or node.is_star:
        return []
    if own_column(scope, node):
        return []
    # Unlike `re`, `regex` can give up on a pattern that backtracks without end. It is slow to import.
    import regex  # type: ignore[import-untyped]

    try:
        pattern = regex.compile(node.name, regex.IGNORECASE)
        columns = _visible(scope, node.table.lower())
        return [column for column in columns if pattern.fullmatch(column.name, timeout=_MATCH_SECONDS)]
    except (regex.error, TimeoutError):
        raise semantic_error(f"`{node.name}` is neither a column nor a usable regular expression") from None


def generated_rows(scope: Scope, node: exp.Select) -> Query | None:
    """Compile the table function that a SELECT list consists of, if it does."""
    selected = next((item for item in node.expressions if _is_table_call(scope, item)), None)
    if selected is None:
        return None
    with scope.context.at(selected):
        if len(node.expressions) > 1:
            raise semantic_error(
                "a table function must be alone in SELECT; use LATERAL VIEW for other columns"
            )
        if any(node.args.get(name) for name in ("group", "having", "distribute", "sort", "cluster")):
            raise semantic_error("a table function in SELECT cannot go with GROUP, DISTRIBUTE or SORT BY")
        grouping = Grouping()
        query = table_call(replace(scope, grouping=grouping, allows_aggregates=True), _unaliased(selected))
        if grouping.is_active:
            raise not_emulated("an aggregate inside a table function; compute it in a subquery")
        if selected is not _unaliased(selected):
            names = zip(query.outputs, _aliases(selected, len(query.outputs)), strict=True)
            query = replace(query, outputs=[output._replace(name=name) for output, name in names])
    return query


def is_bare_select(node: exp.Expr) -> TypeGuard[exp.Select]:
    """Tell whether a query is a SELECT list with no other clause."""
    return isinstance(node, exp.Select) and [name for name, part in node.args.items() if part] == [
        "expressions"
    ]


def selects_one_row(scope: Scope, node: exp.Expr) -> bool:
    """Tell whether a query's form alone shows that it has exactly one row."""
    return is_bare_select(node) and not any(_is_table_call(scope, item) for item in node.expressions)


def _unaliased(node: exp.Expr) -> exp.Expr:
    return node.this if isinstance(node, exp.Alias | exp.Aliases) else node


def _is_table_call(scope: Scope, node: exp.Expr) -> bool:
    call = _unaliased(node)
    if not isinstance(call, exp.Anonymous):
        return False
    with scope.context.at(call):
        return find_function(scope.context, call.name).kind is Kind.TABLE


def _aliases(node: exp.Expr, count: int) -> list[str]:
    names = [alias.name for alias in node.expressions] if isinstance(node, exp.Aliases) else [node.alias]
    if len(names) != count:
        raise semantic_error(f"this gives {count} columns, but AS has {len(names)} names for them")
    return [name.lower() for name in names]
