"""The partitions of a table: which exist, and what their values may be."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from datetime import UTC, datetime

from airflow_maxcompute.engine.context import Context
from airflow_maxcompute.engine.semantics.casts import cast_columns
from airflow_maxcompute.engine.store.catalog import Table, TableColumn
from airflow_maxcompute.engine.store.instance_log import naive_utc
from airflow_maxcompute.engine.tables import storage
from airflow_maxcompute.engine.types import BIGINT, STRING, DataType
from airflow_maxcompute.engine.values import Output, Query, comma_separated, literal
from airflow_maxcompute.errors import partition_error, partition_not_found, semantic_error

MAX_PARTITIONS = 60_000

# MaxCompute leaves the meaning of any other character undefined.
VALUE_PATTERN = r"[A-Za-z0-9 :_$#.!@+\-]{1,255}"

Partition = tuple[str | int, ...]
"""A value for each level, from the top. With fewer, it stands for all the partitions below."""


def type_in_expressions(context: Context, key: TableColumn) -> DataType:
    """Return a partition key's type in expressions. With 1.0 types, a BIGINT key acts as a STRING."""
    return STRING if key.type == BIGINT and not context.odps2_types else key.type


def with_keys_as_read(context: Context, table: Table, query: Query) -> Query:
    """Give the partition keys in a query of a table's rows the types that expressions see."""
    types = {key.name: type_in_expressions(context, key) for key in table.partition_keys}
    outputs = [Output(name, types.get(name, data_type)) for name, data_type in query.outputs]
    return Query(cast_columns(context, query, [output.type for output in outputs]), outputs, query.scans)


class Partitions:
    """The partitions of one table.

    A `condition` is SQL over the stored keys, so it can filter both the rows and the list of partitions.
    """

    def __init__(self, context: Context, table: Table) -> None:
        if not table.partition_keys:
            raise semantic_error(f"{table.name} is not partitioned")
        self.table = table
        self.keys: Sequence[TableColumn] = table.partition_keys
        self._execute = context.transaction.execute
        self._context = context
        self._store = storage.partitions(table)
        self._names = storage.stored_names(self.keys)

    def label(self, partition: Sequence[object]) -> str:
        values = ("NULL" if value is None else value for value in partition)
        return "/".join(f"{key.name}={value}" for key, value in zip(self.keys, values, strict=False))

    def condition(self, partition: Partition) -> str:
        pairs = zip(self.keys, partition, strict=False)
        equalities = (f"{storage.stored_name(key)} = {literal(value, key.type).sql}" for key, value in pairs)
        return " AND ".join(equalities) or "true"

    def any_of(self, partitions: Sequence[Partition]) -> str:
        """Return the condition for some whole partitions."""
        return self.those_in(self.rows(partitions)) if partitions else "false"

    def those_in(self, source: str) -> str:
        """Return the condition for the partitions that occur in `source`."""
        return f"({self._names}) IN (SELECT {self._names} FROM {source})"

    def rows(self, partitions: Iterable[Partition]) -> str:
        """Return whole partitions as an item for FROM."""
        types = [key.type for key in self.keys]
        rows = (f"({comma_separated(list(map(literal, partition, types)))})" for partition in partitions)
        return f"(VALUES {', '.join(rows)}) AS given({self._names})"

    def find(self, condition: str = "true") -> list[Partition]:
        sql = f"SELECT {self._names} FROM {self._store} WHERE {condition} ORDER BY ALL"
        return [tuple(row) for row in self._execute(sql)]

    def exists(self, partition: Partition) -> bool:
        return bool(self.find(self.condition(partition)))

    def times(self, partition: Partition) -> list[datetime]:
        """Return when a partition, which must exist, was created and last modified."""
        rows = self._execute(f"SELECT created, modified FROM {self._store} WHERE {self.condition(partition)}")
        if not rows:
            raise partition_not_found(f"{self.table.name} has no partition {self.label(partition)}")
        return [time.replace(tzinfo=UTC) for time in rows[0]]

    def check_values(self, source: str, limit: int) -> None:
        """Refuse rows that would make a bad dynamic partition, or too many."""
        names = map(storage.stored_name, self.keys)
        valid = " AND ".join(f"regexp_full_match({name}::VARCHAR, '{VALUE_PATTERN}')" for name in names)
        distinct = f"SELECT DISTINCT {self._names} FROM {source}"
        rows = self._execute(f"""
            SELECT coalesce({valid}, false) AS valid, count(*) OVER (), * FROM ({distinct})
            ORDER BY valid LIMIT 1
        """)
        for is_valid, count, *partition in rows:
            if not is_valid:
                raise partition_error(f"invalid dynamic partition value: {self.label(partition)[:300]}")
            if count > limit:
                raise partition_error(f"the statement writes {count} partitions, and the limit is {limit}")

    def touch(self, source: str) -> None:
        """Mark the partitions that occur in `source` as modified, and create those that are missing."""
        now = f"TIMESTAMP '{naive_utc(self._context.now)}'"
        self._execute(f"""
            MERGE INTO {self._store} USING (SELECT DISTINCT {self._names} FROM {source}) USING ({self._names})
            WHEN MATCHED THEN UPDATE SET modified = {now}
            WHEN NOT MATCHED THEN INSERT VALUES ({self._names}, {now}, {now})
        """)
        if self._execute(f"SELECT count(*) FROM {self._store}")[0][0] > MAX_PARTITIONS:
            raise partition_error(f"{self.table.name} cannot have more than {MAX_PARTITIONS} partitions")

    def forget(self, condition: str) -> None:
        """Take partitions off the list. Their rows must be gone already."""
        self._execute(f"DELETE FROM {self._store} WHERE {condition}")
