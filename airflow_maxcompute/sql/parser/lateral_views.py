"""LATERAL VIEW as a kind of join. On its own, sqlglot reads one only after the last JOIN of a FROM."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import pairwise

from sqlglot import exp
from sqlglot.tokenizer_core import Token, TokenType


def with_lateral_views_joined(tokens: Sequence[Token]) -> Iterator[Token]:
    for token, following in pairwise(tokens):
        if (token.token_type, following.token_type) == (TokenType.LATERAL, TokenType.VIEW):
            for kind in (TokenType.CROSS, TokenType.JOIN):
                yield Token(kind, kind.name, token.line, token.col, token.start, token.end)
        yield token
    yield from tokens[-1:]


def is_lateral_view(join: exp.Join) -> bool:
    return isinstance(join.this, exp.Lateral) and join.kind == "CROSS"


def nest_lateral_views(owner: exp.Expr) -> None:
    """Regroup `JOIN b LATERAL VIEW … ON c`, so that the view belongs to `b` and the ON to the join."""
    joins: list[exp.Join] = []
    for join in owner.args["joins"]:
        joins.append(join)
        if is_lateral_view(join) and (join.args.get("on") or join.args.get("using")):
            last = max((index for index, each in enumerate(joins) if not is_lateral_view(each)), default=None)
            if last is not None and _lacks_condition(joins[last]):
                for clause in ("on", "using"):
                    joins[last].set(clause, join.args.pop(clause, None))
                joins[last].this.set("joins", joins[last + 1 :])
                del joins[last + 1 :]
    owner.set("joins", joins)


def _lacks_condition(join: exp.Join) -> bool:
    """Tell whether a join was written with no ON or USING. sqlglot's Hive parser then gives it ON TRUE."""
    return not join.args.get("using") and join.args.get("on") in (None, exp.true())
