"""Finds the statements that add to what is there, and so count twice if they run twice."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from airflow_maxcompute.sql.analysis.lineage import may_be_among, may_be_same_table
from airflow_maxcompute.sql.analysis.table_uses import WRITES, Action, Use, table_uses
from airflow_maxcompute.sql.split import Statement

_EMPTYING = (Action.RESET, Action.CLEAR, Action.DROP)


def uncleared_appends(uses: Iterable[Use]) -> Iterator[Use]:
    """Yield each INSERT INTO whose rows no earlier use has taken away."""
    cleared: list[Use] = []
    for use in uses:
        if use.action in _EMPTYING:
            cleared.append(use)
        elif use.action is Action.APPEND and not any(_covers(each, use) for each in cleared):
            yield use


def _covers(clearing: Use, append: Use) -> bool:
    is_dynamic = any("=" not in part for part in append.partition)
    return may_be_same_table(clearing.table, append.table) and (
        is_dynamic or clearing.partition <= append.partition
    )


def accumulations(statements: Iterable[Statement]) -> Iterator[Use]:
    """Yield the writes that build a whole table from its own rows, or that add to a column's value."""
    read, rebuilt = set[str](), set[str]()
    for statement in statements:
        for use in table_uses([statement]):
            if use.table in rebuilt:
                continue
            if use.action is Action.READ:
                read.add(use.table)
            elif use.action is Action.RESET:
                rebuilt.add(use.table)
                yield from [use] if may_be_among(use.table, read) else []
            elif use.action in WRITES and _increments(statement):
                yield use


def _increments(statement: Statement) -> bool:
    """Tell whether an UPDATE or MERGE sets a column as in `n = n + …` or `n = t.n - …`."""
    keys = [token.key for token in statement.tokens]
    for index in range(keys.index("SET") if "SET" in keys else len(keys), len(keys)):
        if keys[index] == "=":
            term = (
                keys[index + 3 : index + 5]
                if keys[index + 2 : index + 3] == ["."]
                else keys[index + 1 : index + 3]
            )
            if term in ([keys[index - 1], "+"], [keys[index - 1], "-"]):
                return True
    return False
