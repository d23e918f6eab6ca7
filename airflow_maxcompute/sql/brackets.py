"""Round brackets among tokens: what stands outside them, and where they close."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from airflow_maxcompute.sql.tokens import Token

_AS_ROUND = {"[": "(", "]": ")"}

Part = tuple[Token, Sequence[Token]]
"""A token outside all brackets. An opening bracket comes with what is inside its pair."""


def depths(keys: Iterable[object], opening: object = "(", closing: object = ")") -> Iterator[int]:
    """Yield how many pairs enclose each key. A bracket is outside its own pair; a stray `)` is at -1."""
    depth = 0
    for key in keys:
        depth -= key == closing
        yield depth
        depth += key == opening


def closing_index(keys: Sequence[str], start: int) -> int | None:
    """Return the index of the bracket that closes the pair around `start`, or None if none does."""
    following = depths(keys[index] for index in range(start, len(keys)))
    return next((index for index, depth in enumerate(following, start) if depth < 0), None)


def outer_tokens(tokens: Sequence[Token]) -> list[Token]:
    """Leave out whatever is in brackets, but keep the outermost brackets themselves."""
    levels = depths(token.key for token in tokens)
    return [token for token, depth in zip(tokens, levels, strict=True) if depth <= 0]


def outer_keys(tokens: Sequence[Token]) -> list[str]:
    return [token.key for token in outer_tokens(tokens)]


def outline(tokens: Sequence[Token]) -> Iterator[Part]:
    """Yield each token outside round and square brackets. Stop at a closing one that has no partner."""
    opened = 0
    for index, depth in enumerate(depths(_AS_ROUND.get(token.key, token.key) for token in tokens)):
        if depth < 0:
            return
        if depth == 0:
            key = tokens[index].key
            opened = opened if key in (")", "]") else index
            if key not in ("(", "["):
                yield tokens[opened], tokens[opened + 1 : index]
