"""A query may be written in the order in which it runs: FROM, WHERE, GROUP BY and so on, then SELECT."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from sqlglot.tokenizer_core import Token, TokenType

from airflow_maxcompute.sql.brackets import depths

_FILTERS = (TokenType.WHERE, TokenType.GROUP_BY, TokenType.HAVING, TokenType.WINDOW, TokenType.QUALIFY)
_NEW_QUERY = (TokenType.UNION, TokenType.INTERSECT, TokenType.EXCEPT, TokenType.INSERT)
_AFTER_COLUMNS = (
    *_NEW_QUERY,
    TokenType.QUALIFY,
    TokenType.ORDER_BY,
    TokenType.CLUSTER_BY,
    TokenType.DISTRIBUTE_BY,
    TokenType.SORT_BY,
    TokenType.LIMIT,
)


@dataclass
class _Query:
    first_filter: int | None = None
    has_select: bool = False


def with_select_before_where(tokens: list[Token]) -> list[Token]:
    """Move each late SELECT list to just behind its FROM, where sqlglot reads it."""
    # The innermost first, so that a move shifts nothing that is yet to be moved.
    for end, start, select in sorted(
        (_end_of_columns(tokens, at), start, at) for start, at in _late_selects(tokens)
    ):
        tokens[start:end] = [*tokens[select:end], *tokens[start:select]]
    return tokens


def _late_selects(tokens: Sequence[Token]) -> Iterator[tuple[int, int]]:
    """For each SELECT that follows its query's filters, yield the index of the first filter and its own."""
    queries = [_Query()]
    for index, token in enumerate(tokens):
        kind, query = token.token_type, queries[-1]
        if kind is TokenType.L_PAREN:
            queries.append(_Query())
        elif kind is TokenType.R_PAREN and len(queries) > 1:
            queries.pop()
        elif kind in _NEW_QUERY and not _omits_columns(tokens, index):
            queries[-1] = _Query()
        elif kind in _FILTERS and query.first_filter is None:
            query.first_filter = index
        elif kind is TokenType.SELECT:
            if query.first_filter is not None and not query.has_select:
                yield query.first_filter, index
            query.has_select = True


def _omits_columns(tokens: Sequence[Token], index: int) -> bool:
    """Spot the EXCEPT of `* EXCEPT (a)`."""
    kinds = [token.token_type for token in tokens[max(index - 1, 0) : index + 2]]
    return kinds == [TokenType.STAR, TokenType.EXCEPT, TokenType.L_PAREN]


def _end_of_columns(tokens: Sequence[Token], start: int) -> int:
    kinds = (tokens[index].token_type for index in range(start, len(tokens)))
    for index, depth in enumerate(depths(kinds, TokenType.L_PAREN, TokenType.R_PAREN), start):
        kind = tokens[index].token_type
        if depth < 0 or (depth == 0 and kind in _AFTER_COLUMNS and not _omits_columns(tokens, index)):
            return index
    return len(tokens)
