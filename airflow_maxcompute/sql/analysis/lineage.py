"""Which tables statements read and write in the end, also through views, and which names may be one table."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence

from airflow_maxcompute.sql.analysis.table_uses import WRITES, Action, Use, table_uses
from airflow_maxcompute.sql.split import Statement


def tables_read(statements: Iterable[Statement]) -> list[str]:
    """Return the tables, views and streams that are read."""
    return list(dict.fromkeys(use.table for use in table_uses(statements) if use.action is Action.READ))


def tables_written(statements: Iterable[Statement]) -> list[str]:
    """Return the tables whose rows change and that are not dropped afterwards."""
    written: dict[str, None] = {}
    for action, table, *_ in table_uses(statements):
        if action in (*WRITES, Action.TRUNCATE):
            written[table] = None
        elif action is Action.DROP:
            written.pop(table, None)
    return list(written)


def outside_reads(uses: Iterable[Use]) -> Iterator[Use]:
    """Yield the reads of the tables that no earlier use has rebuilt."""
    rebuilt: set[str] = set()
    for use in uses:
        if use.action in (Action.RESET, Action.DROP):
            rebuilt.add(use.table)
        elif use.action is Action.READ and not may_be_among(use.table, rebuilt):
            yield use


def is_query(statements: Iterable[Statement]) -> bool:
    return all(use.action in (Action.READ, Action.REFER) for use in table_uses(statements))


def derived_objects(statements: Iterable[Statement]) -> dict[str, list[str]]:
    """Return each view and stream that is created, with the tables that it shows."""
    derived: dict[str, list[str]] = {}
    for statement in statements:
        keys = [token.key for token in statement.tokens[:5]]
        if keys[0] == "CREATE" and ("VIEW" in keys or "STREAM" in keys[:2]):
            uses = list(table_uses([statement]))
            sources = [use.table for use in uses if use.action in (Action.READ, Action.REFER)]
            created = [use.table for use in uses if use.action is Action.DEFINE]
            derived |= dict.fromkeys([*created, *map(short_name, created)], sources)
    return derived


def through_views(uses: Iterable[Use], derived: Mapping[str, Sequence[str]]) -> Iterator[Use]:
    """Yield the uses, and after each read of a `derived` view or stream, a read of every table under it."""
    for use in uses:
        yield use
        reached = [use.table] if use.action is Action.READ else []
        for table in reached:
            sources = derived.get(table) or derived.get(short_name(table), ())
            reached += [source for source in dict.fromkeys(sources) if source not in reached]
        yield from (use._replace(table=table) for table in reached[1:])


def short_name(table: str) -> str:
    return table.rpartition(".")[2]


def may_be_same_table(name: str, other: str) -> bool:
    """Compare names that may be partial: `t` may be `project.t`, as SQL does not say where it will run."""
    return f".{name}".endswith(f".{other}") or f".{other}".endswith(f".{name}")


def may_be_among(table: str, others: Iterable[str]) -> bool:
    return any(may_be_same_table(table, other) for other in others)
