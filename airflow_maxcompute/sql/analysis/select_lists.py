"""What a query's text alone proves about its result."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import groupby, takewhile
from typing import NamedTuple

from airflow_maxcompute.sql.brackets import Part, outline
from airflow_maxcompute.sql.openers import SELECT_WORDS
from airflow_maxcompute.sql.split import Statement
from airflow_maxcompute.sql.tokens import Kind, Token

_COUNTS = ("COUNT", "COUNT_IF")
# Only functions whose type depends on neither their arguments nor the project's flags.
_FUNCTION_TYPES = {
    **dict.fromkeys((*_COUNTS, "GET_LATEST_VERSION"), "BIGINT"),
    **dict.fromkeys(("PARTITION_EXISTS", "STREAM_HAS_DATA", "TABLE_EXISTS"), "BOOLEAN"),
    "MAX_PT": "STRING",
}
# A bare DECIMAL is not among them: its size depends on the project's flags.
_CAST_TYPES = {"BOOLEAN", "TINYINT", "SMALLINT", "INT", "BIGINT", "DOUBLE", "STRING", "DATE", "TIMESTAMP"}
_SET_OPERATORS = {"UNION", "INTERSECT", "EXCEPT", "MINUS"}
_AFTER_COLUMNS = {*_SET_OPERATORS, "FROM", "GROUP", "INSERT", "WHERE"}


class SelectList(NamedTuple):
    types: Sequence[str | None] = ()
    """For each item, its type if that is certain. An item such as `*` may stand for several columns."""
    is_one_row: bool = False
    """The query cannot give a second row."""


def read_select_list(query: Statement) -> SelectList:
    parts = list(outline(query.tokens))
    keys = [token.key for token, _ in parts]
    if keys[0] not in SELECT_WORDS or "SELECT" not in keys or _SET_OPERATORS.intersection(keys):
        return SelectList()
    items = select_items(query.tokens[query.tokens.index(parts[keys.index("SELECT")][0]) + 1 :])
    types = [_type_of(item) for item in items]
    counts = any(of and item[0][0].key in _COUNTS for item, of in zip(items, types, strict=True))
    return SelectList(types, "GROUP" not in keys and (counts or ("FROM" not in keys and all(types))))


def select_items(tokens: Sequence[Token]) -> list[list[Part]]:
    """Return the items of the list that the tokens after a SELECT start with."""
    parts = takewhile(lambda part: part[0].key not in _AFTER_COLUMNS, outline(tokens))
    return [list(item) for is_comma, item in groupby(parts, lambda part: part[0].key == ",") if not is_comma]


def _type_of(item: Sequence[Part]) -> str | None:
    tokens = [token for token, _ in item]
    if len(tokens) > 1 and tokens[-1].kind in (Kind.WORD, Kind.QUOTED_NAME):
        del tokens[-2 if tokens[-2].key == "AS" else -1 :]
    match [token.key for token in tokens]:
        case [_] if tokens[0].kind is Kind.STRING:
            return "STRING"
        case ["CAST", "("]:
            target = [token.key for token in item[1][1][-2:]]
            return target[-1] if target[:1] == ["AS"] and target[-1] in _CAST_TYPES else None
        case [function, "("]:
            return _FUNCTION_TYPES.get(function)
    return None
