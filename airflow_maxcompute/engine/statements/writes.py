"""DML in two steps: a statement compiles to its writes, and only then do they run."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from sys import getsizeof

from sqlglot import exp

from airflow_maxcompute.engine.compiler.scope import Registry, Scope
from airflow_maxcompute.engine.context import Context
from airflow_maxcompute.engine.semantics import zones
from airflow_maxcompute.engine.semantics.faults import is_short_literal, within_cell_limit
from airflow_maxcompute.engine.statements.registry import PARSED, Compiled
from airflow_maxcompute.engine.store.catalog import Table, TableColumn
from airflow_maxcompute.engine.tables.partitions import Partition
from airflow_maxcompute.engine.tables.writer import TableWriter
from airflow_maxcompute.engine.values import Query, Value, quote

DML = (exp.Insert, exp.MultitableInserts, exp.Update, exp.Delete, exp.Merge)

_BYTES_A_COLUMN = 600


class Operation(StrEnum):
    INSERT = "INSERT"
    OVERWRITE = "INSERT OVERWRITE"
    UPDATE = "UPDATE"
    DELETE = "DELETE"
    MERGE = "MERGE"


@dataclass(frozen=True)
class Write:
    """The arguments for one call of a `TableWriter`."""

    operation: Operation
    table: Table
    query: Query
    static: Partition = ()
    kept: Sequence[TableColumn] = ()
    row: Sequence[Value] = ()
    """The cells of the query, if it is one row of VALUES."""
    folded: Partition = ()
    """The values of dynamic keys that are constants. MaxCompute writes that partition even with no rows."""
    has_one_row: bool = False

    def run(self, context: Context) -> None:
        # An earlier write of the same statement may have made a newer version.
        table = context.get(self.table.name, Table)
        stored = zones.written_to(context, self.query, table.timezone)
        checked = within_cell_limit(context, stored)
        sql = checked.sql
        writer = TableWriter(context, table, self.operation.value)
        static = (*self.static, *self.folded)
        match self.operation:
            case Operation.INSERT if self._is_one_upsert and self._is_literal(context, stored):
                writer.put(self.row, static)
            case Operation.INSERT if self._is_one_upsert and not any(
                c.type.is_complex for c in table.columns
            ):
                writer.put(_only_row(context, checked), static)
            case Operation.INSERT:
                writer.insert(sql, static, self.kept)
            case Operation.OVERWRITE:
                writer.overwrite(sql, static)
            case _:
                writer.change(sql)

    @property
    def _is_one_upsert(self) -> bool:
        table = self.table
        is_static = len(self.static) == len(table.partition_keys)
        return self.has_one_row and bool(table.key) and is_static and not self.kept

    def _is_literal(self, context: Context, stored: Query) -> bool:
        """Tell whether `row` is what is to be stored, with nothing left to compute or check."""
        is_final = stored.sql == self.query.sql and bool(self.row)
        return is_final and all(is_short_literal(context, cell) for cell in self.row)


def _only_row(context: Context, query: Query) -> list[Value]:
    """Compute a query's one row. DuckDB reads its own text of a scalar back exactly."""
    source, columns = query.aliased(context.new_alias())
    texts = ", ".join(f"{column.sql}::VARCHAR" for column in columns)
    [row] = context.transaction.execute(f"SELECT {texts} FROM {source}")
    return [
        Value(f"CAST({'NULL' if text is None else quote(text)} AS {of.duckdb})", of, True, text)
        for text, (_, of) in zip(row, query.outputs, strict=True)
    ]


@dataclass(frozen=True)
class _Writes:
    writes: Sequence[Write]

    @property
    def size(self) -> int:
        return sum(
            getsizeof(each.query.sql) + _BYTES_A_COLUMN * len(each.query.outputs) for each in self.writes
        )

    def run(self, context: Context, refresh: Callable[[str], str] | None) -> None:
        writes = self.writes
        if refresh:
            writes = [
                replace(each, query=replace(each.query, sql=refresh(each.query.sql))) for each in writes
            ]
        if len(writes) > 1:
            # Each write's query must see the tables as they were before any of the writes.
            writes = [replace(write, query=evaluated(context, write.query)) for write in writes]
        for write in writes:
            write.run(context)


WRITES: Registry[list[Write]] = Registry()


@PARSED.handles(DML, *{name for kind in DML for name in kind.arg_types})
def _compile(scope: Scope, node: exp.Expr) -> Compiled:
    return _Writes(WRITES.compile(scope, node))


def evaluated(context: Context, query: Query) -> Query:
    """Run a query now, and return one that reads its rows."""
    name = f"evaluated_{context.new_alias()}"
    context.transaction.execute(f"CREATE OR REPLACE TEMP TABLE {name} AS FROM {query.aliased(name)[0]}")
    return Query(f"FROM {name}", query.outputs)
