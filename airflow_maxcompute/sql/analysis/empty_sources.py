"""Whether a statement is sure to write nothing when certain tables are empty.

It works from tokens alone, since every DAG parse asks, and says no to whatever it does not recognize.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from itertools import pairwise

from airflow_maxcompute.sql.analysis.select_lists import select_items
from airflow_maxcompute.sql.analysis.table_uses import CONSTANTS, WRITES, Action, table_uses
from airflow_maxcompute.sql.brackets import Part
from airflow_maxcompute.sql.openers import SELECT_WORDS
from airflow_maxcompute.sql.split import Statement
from airflow_maxcompute.sql.tokens import Kind, Token

_VERBS = SELECT_WORDS | {"FROM", "INSERT", "MERGE"}
# Each of these can write, or give a row, although its input has none.
_UNSAFE_WORDS = frozenset(["CUBE", "GROUPING", "JOIN", "OVERWRITE", "ROLLUP"])
_UNSAFE_PAIRS = frozenset([("BY", "SOURCE"), ("FROM", "VALUES"), ("(", "VALUES")])


def writes_nothing_if_empty(statement: Statement, tables: Collection[str]) -> bool:
    """Tell whether the statement surely writes no row, or as a query returns none, if `tables` are empty.

    :param tables: The tables' names as written, in lower case.
    """
    tokens = statement.tokens
    keys = [token.key for token in tokens]
    if (
        keys[0] not in _VERBS
        or _UNSAFE_WORDS.intersection(keys)
        or _UNSAFE_PAIRS.intersection(pairwise(keys))
    ):
        return False
    if "MERGE" not in keys and {"UPDATE", "DELETE"}.intersection(keys):
        return False
    if not (sources := _sources(statement)) or not sources.issubset(tables):
        return False
    # A SELECT that lists a plain column gives no row for empty input: it has a FROM, and it is not an
    # aggregate without GROUP BY, whatever functions it calls.
    select_lists = (select_items(tokens[index + 1 :]) for index, key in enumerate(keys) if key == "SELECT")
    return all(any(map(_is_plain_column, items)) for items in select_lists)


def _sources(statement: Statement) -> set[str]:
    """Return the tables that are read. A MERGE's target counts only if it is named a second time."""
    uses = list(table_uses([statement]))
    targets = {use.location for use in uses if use.action in WRITES}
    return {use.table for use in uses if use.action is Action.READ and use.location not in targets}


def _is_plain_column(parts: Sequence[Part]) -> bool:
    """Tell whether an item of a SELECT list is just a column, such as `id`, `s.id AS key` or `*`."""
    item = [token for token, _ in parts if token.key not in ("ALL", "DISTINCT")]
    if len(item) > 2 and item[-2].key == "AS":
        item = item[:-2]
    names, dots = item[::2], item[1::2]
    return len(names) > len(dots) and all(dot.key == "." for dot in dots) and all(map(_is_name, names))


def _is_name(token: Token) -> bool:
    is_word = token.kind is Kind.WORD and token.key not in CONSTANTS and "${" not in token.text
    return is_word or token.kind is Kind.QUOTED_NAME or token.key == "*"
