"""VALUES, in a query or in an INSERT."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice

from sqlglot import exp

from airflow_maxcompute.engine.compiler.bulk_rows import BulkRows, Cells
from airflow_maxcompute.engine.compiler.scope import QUERIES, Scope
from airflow_maxcompute.engine.semantics.casts import cast
from airflow_maxcompute.engine.semantics.conversions import unify
from airflow_maxcompute.engine.types import INT, DataType
from airflow_maxcompute.engine.values import Output, Query, Value, comma_separated, fail
from airflow_maxcompute.errors import internal_error, semantic_error
from airflow_maxcompute.sql.constant_rows import rows_in
from airflow_maxcompute.sql.parser import dialect

Convert = Callable[[Cells], Iterable[Value]]
Arrange = Callable[[Sequence[Value]], Sequence[Value]]


@QUERIES.handles(exp.Values, "expressions")
def values_query(scope: Scope, node: exp.Values) -> Query:
    context, rows = scope.context, ValueRows(scope, node)
    targets = [
        unify(context, [Value("NULL", of) for of in column], "a column of VALUES")[0].type
        for column in rows.types()
    ]
    sql, _ = rows.query(lambda cells: [cast(context, value, targets[at]) for at, value in cells.items()])
    return Query(sql, [Output(f"_c{index}", target) for index, target in enumerate(targets)])


class ValueRows:
    """The compiled rows. Those that the lexer left in runs go in bulk, and the others are listed in SQL."""

    def __init__(self, scope: Scope, node: exp.Values) -> None:
        self._scope = scope.enter([])
        self._node = node
        self.width = len(node.expressions[0].expressions)
        has_runs = any(isinstance(item, exp.Var) for item in node.expressions)
        self._bulk = BulkRows(self._scope, self.width) if has_runs else None
        # Each listed row has its number. What a row in bulk adds to its columns' forms has None.
        self._cells: list[tuple[int | None, Cells]] = []
        self._runs: dict[int, exp.Expr] = {}
        uneven = None
        for number, row in self._rows_to_list():
            self._cells.append((number, self._compile(row)))
            uneven = uneven or (row if len(row.expressions) != self.width else None)
        if uneven:
            detail = "the rows of VALUES must all have the same number of values, and at least one"
            raise scope.context.place(semantic_error(detail), uneven)

    def _rows_to_list(self) -> Iterator[tuple[int, exp.Expr]]:
        number = 0
        for item in self._node.expressions:
            if not (self._bulk and isinstance(item, exp.Var)):
                yield number, item
                number += 1
                continue
            self._runs[number] = item
            for row, cells in rows_in(item.name):
                if (new_forms := self._bulk.add(number, cells)) is None:
                    yield number, dialect.parse_row(item, row)
                elif new_forms:
                    self._cells.append((None, new_forms))
                number += 1

    def _compile(self, row: exp.Expr) -> Cells:
        return dict(enumerate(map(self._scope.value, row.expressions)))

    def types(self) -> list[list[DataType]]:
        """Return the distinct types in each column."""
        columns: list[dict[DataType, None]] = [{} for _ in range(self.width)]
        for _, cells in self._cells:
            for index, value in cells.items():
                columns[index][value.type] = None
        return [list(column) for column in columns]

    def query(self, convert: Convert, arrange: Arrange = list) -> tuple[str, Sequence[Value]]:
        """Return a query of the rows, and its cells if there is only one row.

        :param convert: Gives values their column's type.
        :param arrange: Makes a row of the query from a whole converted row.
        """
        listed: dict[int, Sequence[Value]] = {}
        forms: list[Cells] = []
        for number, cells in self._cells:
            if number is None:
                forms.append(dict(zip(cells, convert(cells), strict=True)))
            else:
                listed[number] = arrange([*convert(cells)])
        if not (self._bulk and forms):
            return _values_sql(listed.values()), listed[0] if len(listed) == 1 else ()
        values, source = self._bulk.select(forms)
        if (faulty := self._bulk.first_fault(values, source)) is None:
            bulk = f"SELECT number, {comma_separated(arrange(values))} FROM {source}"
            return self._in_order(listed, f" UNION ALL {bulk}"), ()
        # The query is to fail when it is run, and on the first bad cell. No later row is ever reached.
        listed = {number: row for number, row in listed.items() if number < faulty}
        listed[faulty] = arrange([*convert(self._compile(self._row(faulty)))])
        unreached = fail(internal_error, "a row of VALUES failed among the others, but not by itself")
        listed[faulty + 1] = [Value(f"{unreached}::{cell.type.duckdb}", cell.type) for cell in listed[0]]
        return self._in_order(listed), ()

    def _row(self, number: int) -> exp.Expr:
        """Parse a row that went in bulk."""
        first = max(start for start in self._runs if start <= number)
        row, _ = next(islice(rows_in(self._runs[first].name), number - first, None))
        return dialect.parse_row(self._runs[first], row)

    def _in_order(self, listed: dict[int, Sequence[Value]], union: str = "") -> str:
        numbered = _values_sql([Value(str(number), INT), *row] for number, row in listed.items())
        rows = f"(FROM ({numbered}){union}) AS {self._scope.context.new_alias()}(number)"
        return f"SELECT * EXCLUDE (number) FROM {rows} ORDER BY number"


def _values_sql(rows: Iterable[Sequence[Value]]) -> str:
    return "VALUES " + ", ".join(f"({comma_separated(row)})" for row in rows)
