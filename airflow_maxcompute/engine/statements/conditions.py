"""A query that only asks conditions on streams, as a batch of WHEN checks does.

From one tick to the next few of the streams change. So each distinct operand of AND and OR is compiled by
itself, and again only when what it depends on has changed. DuckDB sees just what compiling did not answer.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import NamedTuple

from sqlglot import exp

from airflow_maxcompute.backend import Column, Result
from airflow_maxcompute.engine.arrow_rows import with_distinct_names
from airflow_maxcompute.engine.compiler.constants import is_foldable
from airflow_maxcompute.engine.compiler.predicates import connect
from airflow_maxcompute.engine.compiler.reuse import Reusable
from airflow_maxcompute.engine.compiler.scope import Scope
from airflow_maxcompute.engine.compiler.select_list import is_bare_select, select_items
from airflow_maxcompute.engine.context import Context
from airflow_maxcompute.engine.types import BOOLEAN
from airflow_maxcompute.engine.values import Value

_STREAM_HAS_DATA = "STREAM_HAS_DATA"
_BYTES_A_TOKEN = 600


class _Connected(NamedTuple):
    connective: str
    operands: Sequence[_Connected | int]
    """A number stands for the operand in that place of the list of all."""


class Conditions:
    """Jobs share it. Each replaces whole entries of `_operands`, and checks an entry before using it."""

    def __init__(self, scope: Scope, node: exp.Select) -> None:
        items, places = select_items(scope, node), dict[Hashable, int]()
        self._operands: list[tuple[exp.Expr, Reusable[Value]]] = []

        def read(part: exp.Expr, compile_it: Callable[[exp.Expr], Value]) -> _Connected | int:
            if isinstance(inner := part.unnest(), exp.And | exp.Or):
                operands = [read(each, scope.condition) for each in inner.flatten(unnest=False)]
                return _Connected(inner.key.upper(), operands)
            place = places.setdefault((compile_it, _content(part)), len(places))
            if place == len(self._operands):
                self._operands.append((part, Reusable.of(scope.context, partial(compile_it, part))))
            return place

        self._conditions = [read(item.node, scope.value) for item in items]
        self._columns = with_distinct_names([Column(item.name, str(BOOLEAN)) for item in items])
        self.size = _BYTES_A_TOKEN * len(scope.context.statement.tokens)

    @classmethod
    def of(cls, scope: Scope, node: exp.Expr) -> Conditions | None:
        if not (is_bare_select(node) and _asks_about_streams(scope.context, node)):
            return None
        conditions = cls(scope, node)
        return conditions if all(each.product.type == BOOLEAN for _, each in conditions._operands) else None

    def run(self, context: Context, refresh: Callable[[str], str] | None) -> Result:
        scope, operands = Scope(context), []
        for place, (node, compiled) in enumerate(self._operands):
            if refresh and not compiled.holds(context):
                compiled = Reusable.of(context, partial(scope.condition, node))
                self._operands[place] = node, compiled
            operands.append(compiled.product)
        values = [_value(condition, operands) for condition in self._conditions]
        answers = {value.sql: value.constant for value in values}
        if open_ones := [sql for sql, answer in answers.items() if not isinstance(answer, bool)]:
            [row] = context.transaction.execute(f"SELECT {', '.join(open_ones)}")
            answers.update(zip(open_ones, row, strict=True))
        return Result(self._columns, [tuple(answers[value.sql] for value in values)], context.timezone.key)


def _value(condition: _Connected | int, operands: Sequence[Value]) -> Value:
    if isinstance(condition, int):
        return operands[condition]
    return connect(condition.connective, [_value(each, operands) for each in condition.operands])


def _content(part: object) -> Hashable:
    """Return a tree without its places. sqlglot's own equality compares only hashes."""
    if isinstance(part, exp.Expr):
        return type(part), *((name, _content(argument)) for name, argument in part.args.items())
    return tuple(map(_content, part)) if isinstance(part, list) else part


def _asks_about_streams(context: Context, node: exp.Select) -> bool:
    """Tell whether a list has only built-in functions of constants: a tree that compiling leaves alone."""
    if context.variables or not any(token.key == _STREAM_HAS_DATA for token in context.statement.tokens):
        return False
    hidden = context.project.stand_ins
    return all(call.name.upper() not in hidden for call in node.find_all(exp.Anonymous)) and all(
        is_foldable(item.unalias(), also={_STREAM_HAS_DATA}) for item in node.expressions
    )
