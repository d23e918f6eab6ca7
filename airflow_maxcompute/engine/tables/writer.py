"""Changing a table's rows: constraints, keys, partitions, versions, and the streams that were consumed."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import compress

from airflow_maxcompute.engine.context import Context
from airflow_maxcompute.engine.semantics.time_casts import time_text
from airflow_maxcompute.engine.store.catalog import Stream, Table, TableColumn
from airflow_maxcompute.engine.tables.partitions import MAX_PARTITIONS, Partition, Partitions
from airflow_maxcompute.engine.tables.storage import current, history, stored_name, stored_names
from airflow_maxcompute.engine.tables.versions import PASSTHROUGH, Versions, has_synchronous_cdc
from airflow_maxcompute.engine.values import Value, comma_separated
from airflow_maxcompute.errors import constraint_violated

DEDUPLICATE = "odps.sql.insert.acidtable.deduplicate.enable"
DEDUPLICATE_ADVICE = f", or set {DEDUPLICATE}=true to keep any one row"

_MAX_APPENDED_PARTITIONS = 10_000
_NEW_ROWS = "(FROM staged WHERE NOT deleted)"


class TableWriter:
    """Makes one new version of a table. Create it once the statement's queries are compiled.

    A `query` selects the table's columns, in order and in their types. Its rows are staged before anything
    changes, so it may read the table itself. `static` holds the partition levels that all its rows share.
    """

    def __init__(self, context: Context, table: Table, operation: str) -> None:
        self._context = context
        self._execute = context.transaction.execute
        table = Versions(context, table).sweep() if table.is_delta else table
        table = replace(table, version=table.version + 1, modified=context.now, has_new_rows=False)
        self._table = table = Versions(context, table).record(operation) if table.is_delta else table
        self._partitions = Partitions(context, table) if table.partition_keys else None
        self._current = current(table)
        self._columns = stored_names(table.columns)
        # A primary key is unique within its partition.
        self._key = [*table.key, *table.partition_keys] if table.key else []
        pairs = (f"old.{name} = staged.{name}" for name in map(stored_name, self._key))
        self._same_row = " AND ".join(pairs) or "old.rowid = staged.row_id"
        self._staged = 0
        self._advance_streams()
        context.catalog.save(table)

    def insert(self, query: str, static: Partition = (), kept: Sequence[TableColumn] = ()) -> None:
        """Add rows. With a primary key they replace those with their keys, apart from the columns `kept`."""
        table = self._table
        if self._is_static(static) and all(column.nullable for column in table.columns):
            self._append(f"({query})")
        else:
            self._stage(f"SELECT NULL::BIGINT, false, * FROM ({query})")
            if kept:
                copies = ", ".join(f"{name} = old.{name}" for name in map(stored_name, kept))
                self._execute(
                    f"UPDATE staged SET {copies} FROM {self._current} AS old WHERE {self._same_row}"
                )
            self._check_rows(keep_any=False)
            retired = self._retire_matched() if self._key else 0
            self._check_replacing(retired)
            if retired == self._staged:
                self._append("staged", self._columns, is_update="true")
            else:
                self._append_staged(retired)
        self._touch_partitions(static, _MAX_APPENDED_PARTITIONS)

    def put(self, row: Sequence[Value], static: Partition = ()) -> None:
        """As `insert`, without staging: for one row of literals, in a table with a key."""
        cells = dict(zip(self._table.columns, row, strict=True))
        self._refuse_nulls(column for column, cell in cells.items() if cell.constant is None)
        same_key = " AND ".join(f"old.{stored_name(column)} = {cells[column].sql}" for column in self._key)
        retired = self._retire(same_key, replaced="true")
        self._check_replacing(retired)
        self._append("", comma_separated(row), is_update=str(retired > 0))
        self._touch_partitions(static, _MAX_APPENDED_PARTITIONS)

    def overwrite(self, query: str, static: Partition = ()) -> None:
        """Replace the table's rows, or those of the static partition, or of the partitions in `query`."""
        self._stage(f"SELECT NULL::BIGINT, false, * FROM ({query})")
        self._check_rows(keep_any=True)
        self._touch_partitions(static, MAX_PARTITIONS)
        condition, partitions = "true", self._partitions
        if partitions:
            condition = (
                partitions.condition(static) if self._is_static(static) else partitions.those_in("staged")
            )
        replaced = f"EXISTS (FROM staged WHERE {self._same_row})" if self._key else "false"
        self._append_staged(self._retire(condition, replaced))

    def change(self, query: str) -> None:
        """Update, delete and insert at once.

        Ahead of the table's columns, `query` selects the `rowid` of the row to replace (NULL to add one),
        and whether to delete that row instead.
        """
        self._context.transaction.hold_rowids()
        self._stage(query)
        if self._execute(
            "SELECT 1 FROM staged WHERE row_id IS NOT NULL GROUP BY row_id HAVING count(*) > 1 LIMIT 1"
        ):
            detail = f"several source rows match one row of {self._table.name}; make the source's keys unique"
            raise constraint_violated(detail)
        if self._key and self._staged > 1:
            self._prefer_updates()
        self._check_rows(keep_any=False)
        self._touch_partitions((), MAX_PARTITIONS)
        moved = self._retire_moved() if self._table.auto_partitioning else 0
        self._append_staged(moved + self._retire_matched())

    def upsert(self, query: str) -> None:
        """Replace, add and delete rows by their keys. Of several rows with one key, the last decides.

        Ahead of the table's columns, `query` selects whether to delete the row with that key.
        """
        numbered = (
            f"(SELECT row_number() OVER (), * FROM ({query})) AS given(arrival, deleted, {self._columns})"
        )
        last = f"row_number() OVER (PARTITION BY {stored_names(self._key)} ORDER BY arrival DESC) = 1"
        self.change(f"""
            SELECT old.rowid, staged.* EXCLUDE (arrival)
            FROM (FROM {numbered} QUALIFY {last}) AS staged
            LEFT JOIN {self._current} AS old ON {self._same_row}
            WHERE old.rowid IS NOT NULL OR NOT deleted
        """)

    def clear(self, condition: str = "true") -> None:
        """Delete the rows that meet a condition on the stored columns."""
        self._retire(condition, replaced="false")

    def _is_static(self, static: Partition) -> bool:
        return len(static) == len(self._table.partition_keys)

    def _advance_streams(self) -> None:
        for name, version in self._context.streams_read.items():
            stream = self._context.get(name, Stream)
            self._context.catalog.save(replace(stream, offset=version, modified=self._context.now))

    def _stage(self, query: str) -> None:
        [(self._staged,)] = self._execute(
            f"CREATE OR REPLACE TEMP TABLE staged (row_id, deleted, {self._columns}) AS {query}"
        )

    def _touch_partitions(self, static: Partition, limit: int) -> None:
        if partitions := self._partitions:
            if self._is_static(static):
                partitions.touch(partitions.rows([static]))
            else:
                partitions.check_values("staged", limit)
                partitions.touch("staged")

    def _check_rows(self, keep_any: bool) -> None:
        if required := [column for column in self._table.columns if not column.nullable]:
            tests = ", ".join(f"bool_or({stored_name(column)} IS NULL)" for column in required)
            [found] = self._execute(f"SELECT {tests} FROM {_NEW_ROWS}")
            self._refuse_nulls(compress(required, found))
        if self._key and self._staged > 1:
            self._settle_duplicate_keys(keep_any or self._context.flag(DEDUPLICATE))

    def _refuse_nulls(self, with_nulls: Iterable[TableColumn]) -> None:
        for column in with_nulls:
            if not column.nullable:
                raise constraint_violated(
                    f"Can't insert a null value into not-null column {column.name} of {self._table.name}"
                )

    def _prefer_updates(self) -> None:
        """Drop a new row whose key is also updated, as the service was seen to do for dbt's snapshots."""
        updates = f"FROM {_NEW_ROWS} AS old WHERE old.row_id IS NOT NULL AND {self._same_row}"
        self._execute(f"DELETE FROM staged WHERE row_id IS NULL AND EXISTS ({updates})")

    def _check_replacing(self, retired: int) -> None:
        if retired and has_synchronous_cdc(self._table):
            raise constraint_violated(
                f"INSERT INTO repeats a key of {self._table.name}; with {PASSTHROUGH} it cannot replace "
                "a row, and later queries would fail, so use MERGE INTO or UPDATE"
            )

    def _settle_duplicate_keys(self, keep_any: bool) -> None:
        key = stored_names(self._key)
        parts = (Value(stored_name(column), column.type) for column in self._key)
        shown = comma_separated([time_text(part) if part.type.is_temporal else part for part in parts])
        if keep_any:
            self._execute(
                f"DELETE FROM staged WHERE rowid NOT IN (SELECT max(rowid) FROM staged GROUP BY {key})"
            )
        elif repeated := self._execute(
            f"SELECT concat_ws(', ', {shown}) FROM staged GROUP BY {key} HAVING count(*) > 1 LIMIT 1"
        ):
            # Which row MaxCompute would keep is not documented, so no choice here could be trusted.
            raise constraint_violated(
                f"the key ({repeated[0][0]}) is written to {self._table.name} more than once; "
                f"make the keys unique{DEDUPLICATE_ADVICE}"
            )

    def _retire_matched(self) -> int:
        """Remove the rows that staged ones replace or delete, and count them."""
        return self._retire(self._same_row, "NOT staged.deleted", joined="staged")

    def _retire_moved(self) -> int:
        """Remove the rows that an update moves to another partition, where their keys would not find them."""
        key = stored_name(self._table.partition_keys[0])
        moves = f"old.rowid = staged.row_id AND old.{key} <> staged.{key}"
        left = f"(SELECT old.{key} FROM {self._current} AS old, staged WHERE {moves})"
        Partitions(self._context, self._table).touch(left)
        return self._retire(moves, "true", joined="staged")

    def _retire(self, condition: str, replaced: str, joined: str = "") -> int:
        table, old = self._table, f"{self._current} AS old"
        if table.is_delta:
            columns = ", ".join(f"old.{stored_name(column)}" for column in table.columns)
            [(count,)] = self._execute(f"""
                INSERT INTO {history(table)} (ended, replaced, version, is_update, {self._columns})
                SELECT {table.version}, {replaced}, old.version, old.is_update, {columns}
                FROM {old}{joined and ", "}{joined} WHERE {condition}
            """)
            if not count:
                return 0
            self._note_new_rows(False)
        [(count,)] = self._execute(f"DELETE FROM {old}{joined and ' USING '}{joined} WHERE {condition}")
        return int(count)

    def _append_staged(self, retired: int) -> None:
        table, is_update = self._table, "row_id IS NOT NULL"
        if self._key and retired:
            past = f"{history(table)} AS old WHERE ended = {table.version}"
            is_update = f"EXISTS (FROM {past} AND {self._same_row})"
        self._append(f"{_NEW_ROWS} AS staged", self._columns, is_update)

    def _append(self, source: str, values: str = "*", is_update: str = "false") -> None:
        columns = self._columns
        if self._table.is_delta:
            columns, values = (
                f"version, is_update, {columns}",
                f"{self._table.version}, {is_update}, {values}",
            )
        rows = f"SELECT {values} FROM {source}" if source else f"SELECT {values}"
        [(count,)] = self._execute(f"INSERT INTO {self._current} ({columns}) {rows}")
        if self._table.is_delta:
            self._note_new_rows(count > 0)

    def _note_new_rows(self, has_new_rows: bool) -> None:
        if has_new_rows != self._table.has_new_rows:
            self._table = replace(self._table, has_new_rows=has_new_rows)
            self._context.catalog.save(self._table)
