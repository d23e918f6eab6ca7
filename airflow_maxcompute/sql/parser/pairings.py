"""Words that MaxCompute wants in pairs, or never together, where sqlglot reads on regardless."""

from __future__ import annotations

from collections.abc import Sequence

from sqlglot.tokenizer_core import Token, TokenType

from airflow_maxcompute.errors import DatabaseError, parse_error
from airflow_maxcompute.sql.split import Statement

_PARTNERS = {
    TokenType.BETWEEN: TokenType.AND,
    TokenType.WHEN: TokenType.THEN,
    TokenType.WITH: TokenType.ALIAS,
    TokenType.UPDATE: TokenType.SET,
    TokenType.MERGE: TokenType.INTO,
}
_OPENERS = (TokenType.L_PAREN, TokenType.L_BRACKET, TokenType.CASE)
_CLOSERS = (TokenType.R_PAREN, TokenType.R_BRACKET, TokenType.END)
_TOO_LATE = frozenset([*_CLOSERS, TokenType.WHEN, TokenType.WHERE, TokenType.SELECT, TokenType.USING])
_NEVER_TOGETHER = frozenset(
    [
        (TokenType.ASC, TokenType.DESC),
        (TokenType.IN, TokenType.L_BRACKET),
        (TokenType.VAR, TokenType.NOT, TokenType.NULL),
        (TokenType.INTO, TokenType.VAR, TokenType.SET),
    ]
)
_OPEN_A_STATEMENT = (TokenType.UPDATE, TokenType.MERGE)
_BEFORE_COMMON_TABLES = (TokenType.L_PAREN, None)


def check_pairings(tokens: Sequence[Token], statement: Statement) -> None:
    waiting: list[list[Token]] = [[]]
    """At each depth, the words whose partners are yet to come."""
    recent: tuple[TokenType, ...] = ()
    for token in tokens:
        kind, words = token.token_type, waiting[-1]
        previous, recent = recent[-1] if recent else None, (*recent[-2:], kind)
        if recent in _NEVER_TOGETHER or recent[1:] in _NEVER_TOGETHER:
            raise parse_error(f"invalid token '{token.text}'", statement.source.locate(token.start))
        if words and kind is _PARTNERS[words[-1].token_type]:
            words.pop()
        elif words and kind in _TOO_LATE:
            raise _unpaired(words[-1], statement)
        if _needs_partner(kind, previous):
            words.append(token)
        elif kind in _OPENERS:
            waiting.append([])
        elif kind in _CLOSERS and len(waiting) > 1:
            waiting.pop()
    if waiting[-1]:
        raise _unpaired(waiting[-1][-1], statement)


def _needs_partner(kind: TokenType, previous: TokenType | None) -> bool:
    if kind in _OPEN_A_STATEMENT:
        # Elsewhere they may be names.
        return previous in (None, TokenType.THEN)
    return previous in _BEFORE_COMMON_TABLES if kind is TokenType.WITH else kind in _PARTNERS


def _unpaired(word: Token, statement: Statement) -> DatabaseError:
    partner = _PARTNERS[word.token_type]
    name = "AS" if partner is TokenType.ALIAS else partner.name
    return parse_error(f"this {word.text.upper()} lacks its {name}", statement.source.locate(word.start))
