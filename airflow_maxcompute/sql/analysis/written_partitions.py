"""Which partitions a statement changes, as far as its text tells."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from airflow_maxcompute.sql.analysis.table_uses import Use, table_uses
from airflow_maxcompute.sql.brackets import outer_tokens
from airflow_maxcompute.sql.split import Statement
from airflow_maxcompute.sql.tokens import Kind, Token

_SEVERAL_QUERIES = ("UNION", "INTERSECT", "EXCEPT", "MINUS", ";")
_AFTER_WHERE = ("GROUP", "HAVING", "QUALIFY", "WINDOW", "ORDER", "CLUSTER", "DISTRIBUTE", "SORT", "LIMIT")


def may_overlap(partition: Iterable[str], other: Iterable[str]) -> bool:
    """Tell whether two PARTITION clauses may meet. They cannot if they give one column different values."""
    own, others = _fixed(partition), _fixed(other)
    return all(own[column] == others[column] for column in own.keys() & others.keys())


def uses_with_partitions(statement: Statement) -> list[Use]:
    """Return a statement's uses, with the value of each dynamic partition column that its query fixes."""
    uses = list(table_uses([statement]))
    is_dynamic = any("=" not in part for use in uses for part in use.partition)
    values = _dynamic_values(statement.tokens) if is_dynamic else {}
    return [
        use._replace(partition=frozenset(values.get(part, part) for part in use.partition)) for use in uses
    ]


def _fixed(partition: Iterable[str]) -> dict[str, str]:
    parts = (part.partition("=") for part in partition)
    return {column: value for column, sign, value in parts if sign and column.isidentifier()}


def _dynamic_values(tokens: Sequence[Token]) -> dict[str, str]:
    """Return `column=value` for each dynamic partition column of an INSERT whose query fixes its value.

    The dynamic columns take the last items of the SELECT list, in their order.
    """
    outer = outer_tokens(tokens)
    keys = [token.key for token in outer]
    is_plain = all(keys.count(key) == 1 for key in ("INSERT", "PARTITION", "SELECT"))
    if not is_plain or any(key in _SEVERAL_QUERIES for key in keys):
        return {}
    start = keys.index("PARTITION")
    if keys[start + 1 : start + 4] != ["(", ")", "SELECT"]:
        return {}
    clause = tokens[tokens.index(outer[start + 1]) + 1 : tokens.index(outer[start + 2])]
    columns = [_text(part) for part in _split(clause, ",") if len(part) == 1]
    items = _split(_split(outer[start + 4 :], "FROM")[0], ",")[-len(columns) :]
    if len(items) != len(columns) or any(token.key == "*" for item in items for token in item):
        return {}
    filters = _equalities(outer[keys.index("WHERE") + 1 :]) if "WHERE" in keys else {}
    values = {}
    for column, item in zip(columns, items, strict=True):
        is_aliased = len(item) == 2 and item[0].kind is Kind.STRING and item[1].kind is Kind.WORD
        term = item[:1] if is_aliased else _split(item, "AS")[0]
        if value := _text(term) if _is_constant(term) else filters.get(_text(term)):
            values[column] = f"{column}={value}"
    return values


def _equalities(where: Sequence[Token]) -> dict[str, str]:
    """Return the columns that a WHERE clause holds to one constant."""
    condition = _split(where, *_AFTER_WHERE)[0]
    if any(token.key in ("OR", "CASE") for token in condition):
        return {}
    sides = (_split(term, "=") for term in _split(condition, "AND"))
    return {
        _text(pair[0]): _text(pair[1])
        for pair in sides
        # The tokens inside brackets have been dropped, so `f(a)` and `f(b)` would look the same.
        if len(pair) == 2 and _is_constant(pair[1]) and "(" not in _text(pair[0])
    }


def _is_constant(term: Sequence[Token]) -> bool:
    return len(term) == 1 and (
        term[0].kind is Kind.STRING or term[0].text.isdigit() or term[0].text.startswith("${")
    )


def _text(tokens: Iterable[Token]) -> str:
    return "".join(token.text.strip("'\"`").lower() for token in tokens)


def _split(tokens: Iterable[Token], *separators: str) -> list[list[Token]]:
    parts: list[list[Token]] = [[]]
    for token in tokens:
        if token.key in separators:
            parts.append([])
        else:
            parts[-1].append(token)
    return parts
