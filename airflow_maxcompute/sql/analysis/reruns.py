"""Whether statements that have all succeeded can be sent again, with no row doubled or changed twice."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from airflow_maxcompute.sql.analysis.lineage import derived_objects, short_name, through_views
from airflow_maxcompute.sql.analysis.table_uses import WRITES, Action, Use, table_uses
from airflow_maxcompute.sql.split import Statement

_WHOLE = frozenset[str]()


def can_run_again(statements: Sequence[Statement], views: Mapping[str, Sequence[str]]) -> bool:
    """Tell whether the statements replace all that they write, from tables that they leave as they are.

    :param views: The tables behind each view that they read.
    """
    if any(each.starts_with("ALTER") and all(t.key != "IF" for t in each.tokens) for each in statements):
        return False  # Such as ADD COLUMNS, which fails the second time.
    uses = list(through_views(table_uses(statements), {**views, **derived_objects(statements)}))
    dropped = {short_name(use.table) for use in uses if use.action is Action.DROP}
    inputs: set[str] = set()
    emptied: set[tuple[str, frozenset[str]]] = set()
    for use in uses:
        table = short_name(use.table)
        is_new = (use.table, _WHOLE) in emptied
        if use.action is Action.READ:
            inputs |= set() if is_new else {table}
        elif use.action is Action.CLAIM:
            if table not in dropped:
                return False
        elif use.action in (Action.RESET, Action.DROP, Action.CLEAR):
            if table in inputs:
                return False
            emptied.add((use.table, use.partition))
        elif use.action in WRITES:
            is_replaced = is_new or ((use.table, use.partition) in emptied and not _may_reach_others(use))
            if table in inputs or not is_replaced:
                return False
    return True


def _may_reach_others(use: Use) -> bool:
    """Tell whether an INSERT INTO has dynamic partitions, which need not be those that were emptied."""
    return use.action is Action.APPEND and any("=" not in part for part in use.partition)
