"""Constant expressions. MaxCompute computes each as it compiles, so one that fails does so with no rows,
and in a branch that is never taken. DuckDB would wait for a row to reach it.
"""

from __future__ import annotations

from collections.abc import Collection

from sqlglot import exp

from airflow_maxcompute.engine.compiler.scope import EXPRESSIONS, Scope
from airflow_maxcompute.engine.functions.registry import FUNCTIONS, Kind
from airflow_maxcompute.engine.semantics.faults import raise_faults
from airflow_maxcompute.engine.values import Value

_FALLIBLE = (exp.Add, exp.Sub, exp.Mul, exp.Div, exp.Mod, exp.IntDiv, exp.TryCast, exp.Anonymous)
_EAGER = (*_FALLIBLE, exp.Paren, exp.Neg, exp.DPipe, exp.Alias, exp.Tuple)
"""These compute all their operands."""
_OPERATORS = (exp.Binary, exp.Unary, exp.Between, exp.In, exp.Case, exp.If, exp.TryCast, exp.Interval)
_LEAVES = (exp.Literal, exp.Null, exp.Boolean, exp.HexString, exp.Var, exp.Cast, exp.ParseJSON)
_TYPES = (exp.DataType, exp.DataTypeParam)
_LAZY = {"IF", "NVL", "COALESCE", "DECODE"}
_NOT_FOLDED = {"FAILIF", "GROUPING", "GROUPING_ID", "RAND", "SAMPLE", "STREAM_HAS_DATA"}


def is_foldable(node: exp.Expr, also: Collection[str] = ()) -> bool:
    """Tell whether an expression is made of nothing but literals, operators and built-in functions.

    :param also: Functions to let pass though they are not folded.
    """
    return all(
        _is_foldable_part(part, also) for part in node.dfs(prune=lambda part: isinstance(part, _TYPES))
    )


def _is_foldable_part(node: exp.Expr, also: Collection[str]) -> bool:
    if isinstance(node, exp.Anonymous):
        function = FUNCTIONS.get(node.name.upper())
        if function is None or function.kind is not Kind.SCALAR:
            return False
        return function.name in also or function.name not in _NOT_FOLDED
    return isinstance(node, (*_OPERATORS, *_LEAVES, *_TYPES))


def _is_computed_anyway(node: exp.Expr) -> bool:
    """Tell whether a fault here will show with no query of its own, of which a long list would need many."""
    above = node.parent
    while isinstance(above, _EAGER) and not (
        isinstance(above, exp.Anonymous) and above.name.upper() in _LAZY
    ):
        node, above = above, above.parent
    if isinstance(above, exp.Select):
        return above.parent is None and not any(map(above.args.get, ("from_", "where", "having", "limit")))
    if isinstance(above, exp.In):
        # IN tries the constants of its list at once.
        return node.arg_key == "expressions" and is_foldable(node)
    return above is None or isinstance(above, exp.Values)


@EXPRESSIONS.intercepts(_FALLIBLE, when=lambda node: not _is_computed_anyway(node) and is_foldable(node))
def _constant(scope: Scope, node: exp.Expr) -> Value:
    # The copy has no parent, so it goes to its usual handler.
    value = scope.value(node.copy())
    raise_faults(scope.context, [value])
    return value
