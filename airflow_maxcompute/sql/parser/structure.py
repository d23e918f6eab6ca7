"""The mistakes in a statement's outline that sqlglot would pass over, or take too long to find."""

from __future__ import annotations

from collections.abc import Sequence

from airflow_maxcompute.errors import DatabaseError, not_emulated, parse_error, semantic_error
from airflow_maxcompute.sql.split import Statement

TOO_DEEP = "the statement is nested too deeply; flatten it"

_MAX_DEPTH = 100

_OPENERS = ("(", "[", "CASE")
_CLOSERS = (")", "]", "END")
_ENDS_A_CLAUSE = frozenset(["", ",", ")", "]", "FROM", "WHERE", "GROUP", "HAVING", "ORDER", "UNION"])
_STARTS_A_QUERY = frozenset(["SELECT", "INSERT", "UNION", "INTERSECT", "EXCEPT", "MINUS", "WHEN"])
_FIRST_CLAUSE = "JOIN"
_CLAUSE_RANKS = {
    "JOIN": 0,
    "LATERAL VIEW": 0,
    "WHERE": 1,
    "GROUP BY": 2,
    "HAVING": 3,
    **dict.fromkeys(["ORDER BY", "DISTRIBUTE BY", "SORT BY", "CLUSTER BY", "ZORDER BY"], 4),
    "LIMIT": 5,
}


def check_structure(statement: Statement) -> None:
    keys = [*(token.key for token in statement.tokens), "", ""]
    levels = [_FIRST_CLAUSE]
    for index, token in enumerate(statement.tokens):
        if keys[index - 1] == "." and token.key.isalpha():
            continue
        if (
            error := _omission(keys, index)
            or _foreign_clause(keys, index)
            or _track_clauses(levels, keys, index)
        ):
            error.location = statement.source.locate(token.start)
            raise error


def _omission(keys: Sequence[str], index: int) -> DatabaseError | None:
    key, following = keys[index], keys[index + 1]
    if key in (",", "AS", "BY", "ON") and following in _ENDS_A_CLAUSE:
        return parse_error(f"nothing follows this {'comma; remove it' if key == ',' else key}")
    if key == "INSERT" and following not in ("INTO", "OVERWRITE") and keys[index - 1] != "THEN":
        return parse_error("expected INSERT INTO or INSERT OVERWRITE")
    return None


def _foreign_clause(keys: Sequence[str], index: int) -> DatabaseError | None:
    key, following = keys[index], keys[index + 1]
    if key == "ZORDER" and following == "BY" and "INSERT" not in keys:
        return semantic_error("ZORDER BY only support insert")
    if (key == "USING" and following[:1] in ("'", '"')) or (key, following) == ("ROW", "FORMAT"):
        return not_emulated("SELECT TRANSFORM, which runs a program")
    return None


def _track_clauses(levels: list[str], keys: Sequence[str], index: int) -> DatabaseError | None:
    """Keep track of the nesting, and of the latest clause at each level."""
    key, latest = keys[index], levels[-1]
    clause = key if key in _CLAUSE_RANKS else f"{key} {keys[index + 1]}"
    if key in _OPENERS:
        levels.append(_FIRST_CLAUSE)
        if len(levels) > _MAX_DEPTH:
            return parse_error(TOO_DEEP)
    elif key in _CLOSERS and len(levels) > 1:
        levels.pop()
    elif key in _STARTS_A_QUERY:
        levels[-1] = _FIRST_CLAUSE
    elif clause in _CLAUSE_RANKS:
        if _CLAUSE_RANKS[clause] < _CLAUSE_RANKS[latest]:
            return parse_error(f"{clause} must come before {latest}")
        levels[-1] = clause
    return None
