"""The constant rows of a long VALUES, which reach DuckDB as data: one list of their literals' texts.

DuckDB spends far more on an expression than on a value. So the cells of a column that differ only in their
literal share one expression, which the usual handlers compile with an item of the list in its place.
"""

from __future__ import annotations

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from sqlglot import exp

from airflow_maxcompute.engine import types
from airflow_maxcompute.engine.compiler.literals import check_time, read_number, time_value
from airflow_maxcompute.engine.compiler.scope import EXPRESSIONS, Scope
from airflow_maxcompute.engine.values import Value, quote
from airflow_maxcompute.errors import Error
from airflow_maxcompute.sql.constant_rows import Cell
from airflow_maxcompute.sql.parser import dialect
from airflow_maxcompute.sql.split import split
from airflow_maxcompute.sql.tokens import string_value

Cells = Mapping[int, Value]
"""Some or all of a row's values, by position."""

# Each form is a branch that every row of its column may have to try.
_MAX_FORMS = 256
_TIMES = {time.name: time for time in (types.DATE, types.DATETIME, types.TIMESTAMP, types.TIMESTAMP_NTZ)}
_ERROR_CALL = re.compile(r"('[^']*')|\berror\(")
_STEADY_ERROR = "invoke(lambda message: [][message::BIGINT], "
"""Fails as `error(` does, which TRY refuses for being volatile."""


@EXPRESSIONS.handles(exp.Placeholder)
def _listed_literal(scope: Scope, node: exp.Placeholder) -> Value:
    value: Value = node.meta["value"]
    return value


@dataclass
class _Column:
    text: Value
    forms: dict[tuple[object, ...], int] = field(default_factory=dict)
    """The number of each form of cell that it has, in the order of their first rows."""


class BulkRows:
    def __init__(self, scope: Scope, width: int) -> None:
        self._scope = scope
        self._context = scope.context
        self._alias = alias = scope.context.new_alias()
        self._columns = [
            _Column(Value(f"{alias}.texts[{alias}.skipped + {index + 1}]", types.STRING))
            for index in range(width)
        ]
        self._numbers: list[int] = []
        self._texts: list[str] = []
        self._forms: list[int] = []

    def add(self, number: int, row: Sequence[Cell]) -> Cells | None:
        """Take a row, and return the values of the forms that are new in it.

        Return None for a row that must be compiled by itself, as one with an error is.
        """
        if len(row) != len(self._columns):
            return None
        forms: list[int] = []
        texts, new = [], []
        try:
            for column, cell in zip(self._columns, row, strict=True):
                opening, mark, written, closing = cell
                text, of = self._read(mark, written)
                form = (opening, closing, of.name, of.sizes) if of else cell
                if (known := column.forms.get(form)) is None:
                    if (known := len(column.forms)) == _MAX_FORMS:
                        return None
                    new.append((len(forms), form, self._compile(column, cell, of)))
                texts.append(text)
                forms.append(known)
        except Error:
            return None
        self._numbers.append(number)
        self._texts += texts
        self._forms += forms
        for index, form, _ in new:
            self._columns[index].forms[form] = forms[index]
        return {index: value for index, _, value in new} if new else {}

    def _read(self, mark: str, written: str) -> tuple[str, types.DataType | None]:
        """Return a literal's text and type. It has no type here if it is to be compiled as it stands."""
        if written[0] in "'\"":
            text = string_value(written)
            if not mark:
                return text, types.STRING
            time = _TIMES[mark.upper()]
            text, is_utc = check_time(self._context, text, time)
            return text, None if is_utc else time
        if written.isalpha():
            return "", None
        constant, of = read_number(self._context, mark + written)
        # A literal 0 is the one number that can be cast to TIMESTAMP.
        return str(constant), None if constant == 0 and of.is_integer else of

    def _compile(self, column: _Column, cell: Cell, of: types.DataType | None) -> Value:
        opening, _, _, closing = cell
        if of is None:
            return self._scope.value(dialect.parse_expression(split("".join(cell))[0]))
        if of.is_temporal:
            value = time_value(column.text, of)
        else:
            value = Value(f"CAST({column.text.sql} AS {of.duckdb})", of)
        if not opening:
            return value
        tree = dialect.parse_expression(split(f"{opening}NULL{closing}")[0])
        placeholder = exp.Placeholder()
        placeholder.meta["value"] = value
        next(tree.find_all(exp.Null)).replace(placeholder)
        return self._scope.value(tree)

    def select(self, forms: Sequence[Cells]) -> tuple[list[Value], str]:
        """Return each column's value, and the item for FROM, whose column `number` numbers the rows.

        :param forms: All that `add` returned, in order, and converted to one type for each column.
        """
        width, alias = len(self._columns), self._alias
        branches: list[list[Value]] = [[] for _ in range(width)]
        for cells in forms:
            for index, value in cells.items():
                branches[index].append(value)
        values = []
        for index, (first, *others) in enumerate(branches, 1):
            cases = "".join(f"WHEN {form} THEN {other.sql} " for form, other in enumerate(others, 1))
            choice = f"(CASE {alias}.forms[{alias}.skipped + {index}] {cases}ELSE {first.sql} END)"
            values.append(Value(choice, first.type) if others else first)
        # The lists hold all the cells, row after row. A list for each row or column would cost far more.
        lists = f"{_as_json(self._numbers)}, {_as_json(self._texts)}, {_as_json(self._forms)}"
        source = f"""(
            SELECT unnest(from_json(numbers, '["INT"]')) AS number,
                unnest(range(0, {len(self._texts)}, {width})) AS skipped,
                from_json(texts, '["VARCHAR"]') AS texts, from_json(forms, '["UTINYINT"]') AS forms
            FROM (VALUES ({lists})) AS given(numbers, texts, forms)
        ) AS {alias}"""
        return values, source

    def first_fault(self, values: Sequence[Value], source: str) -> int | None:
        """Return the number of the first row that fails. By itself DuckDB would go column by column."""
        hashed = ", ".join(value.sql for value in values)
        steady = _ERROR_CALL.sub(lambda match: match[1] or _STEADY_ERROR, hashed)
        sql = f"SELECT number FROM {source} WHERE TRY(hash({steady})) IS NULL LIMIT 1"
        return next((number for (number,) in self._context.transaction.execute(sql)), None)


def _as_json(items: Sequence[object]) -> str:
    return quote(json.dumps(items, ensure_ascii=False, separators=(",", ":")))
