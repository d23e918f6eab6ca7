"""A short cut for a batch of WHEN conditions, `SELECT a, b, …`, which comes again every few seconds.

Each condition is parsed once, whichever batch it arrives in, and those that compile alike are evaluated once.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import lru_cache

from sqlglot import exp

from airflow_maxcompute.backend import Column, Result
from airflow_maxcompute.engine.compiler.scope import Scope
from airflow_maxcompute.engine.context import Context
from airflow_maxcompute.engine.results import ArrowRows
from airflow_maxcompute.engine.types import BOOLEAN
from airflow_maxcompute.errors import Error
from airflow_maxcompute.sql.parser import dialect
from airflow_maxcompute.sql.split import Statement, split

_PARSED_CONDITIONS = 16_384
_MAX_CONDITION_LENGTH = 2000
# Compiling a query may rearrange its tree, which therefore cannot be shared.
_QUERY_WORDS = frozenset(("SELECT", "FROM", "VALUES", "WITH"))
_DEPTHS = {"(": 1, "[": 1, ")": -1, "]": -1}
_VOLATILE = re.compile(r"\b(?:random|uuid)\(")


def answer_conditions(context: Context) -> Result | None:
    """Return None for anything but plain, sound conditions. The usual way then runs it, or fails."""
    first, *rest = context.statement.tokens
    if first.key != "SELECT" or not _QUERY_WORDS.isdisjoint(token.key for token in rest):
        return None
    texts = list(_conditions(context.statement))
    if not all(0 < len(text) <= _MAX_CONDITION_LENGTH for text in texts):
        return None
    scope = Scope(context).enter([])
    try:
        values = [scope.value(_parsed(text)) for text in texts]
        positions = {sql: index for index, sql in enumerate(dict.fromkeys(value.sql for value in values))}
        if any(value.type != BOOLEAN for value in values) or any(map(_VOLATILE.search, positions)):
            return None
        row = context.transaction.arrow(
            "SELECT " + ", ".join(f"{sql} AS c{index}" for sql, index in positions.items())
        )
        zone = context.timezone.key
    except (Error, RecursionError):
        return None
    columns = [Column(f"_c{index}", "BOOLEAN") for index in range(len(values))]
    return Result(columns, ArrowRows(row.select([positions[value.sql] for value in values])), zone)


def _conditions(select: Statement) -> Iterator[str]:
    tokens, start, depth = select.tokens, 1, 0
    for index, key in enumerate([*(token.key for token in tokens), ","]):
        depth += _DEPTHS.get(key, 0)
        if key == "," and (not depth or index == len(tokens)):
            yield Statement(select.source, tokens[start:index]).text if index > start else ""
            start = index + 1


@lru_cache(maxsize=_PARSED_CONDITIONS)
def _parsed(condition: str) -> exp.Expr:
    return dialect.parse_expression(split(condition)[0])
