"""An emulator and a plain DuckDB, in memory, that hold the same tables."""

import math
from decimal import Decimal
from functools import partial

import duckdb

from airflow_maxcompute.backend import Job, Row, run_job
from airflow_maxcompute.engine import Emulator
from airflow_maxcompute.engine.store.catalog import Table
from airflow_maxcompute.engine.tables.storage import current
from benchmarks.figures import median_seconds

HINTS = {"odps.sql.validate.orderby.limit": "false"}
_TYPES = {"VARCHAR": "STRING", "INTEGER": "INT", "TIMESTAMP": "DATETIME"}


class Pair:
    def __init__(self) -> None:
        self.emulator = Emulator()
        self.plain = duckdb.connect()

    def close(self) -> None:
        self.emulator.close()
        self.plain.close()

    def load(self, name: str, query: str) -> None:
        """Fill a table in both. The emulator's SQL reads no files, so its rows go straight into storage."""
        self.plain.execute(f"CREATE TABLE {name} AS {query}")
        rows = self.plain.table(name)
        types = (_TYPES.get(str(each), str(each)) for each in rows.types)
        columns = ", ".join(map(" ".join, zip(rows.columns, types, strict=True)))
        run_job(self.emulator, Job(f"CREATE TABLE {name} ({columns})"))
        table = self.emulator._direct.run(lambda context: context.get(context.qualify([name]), Table))
        with self.emulator._database.cursor() as cursor:
            cursor.from_arrow(rows.to_arrow_table()).insert_into(current(table))

    def seconds(self, sql: str, duckdb_sql: str) -> tuple[float, float]:
        """Time a query in each, having checked that they give the same rows."""
        runs = partial(self._ours, sql), partial(self._theirs, duckdb_sql)
        for ours, theirs in zip(runs[0](), runs[1](), strict=True):
            if not all(map(_same, ours, theirs)):
                raise AssertionError(f"{sql} gave {ours}, and DuckDB {theirs}")
        return median_seconds(runs[0], 3), median_seconds(runs[1], 3)

    def _ours(self, sql: str) -> list[Row]:
        return list(run_job(self.emulator, Job(sql, HINTS)).rows)

    def _theirs(self, sql: str) -> list[Row]:
        return self.plain.execute(sql).fetchall()


def _same(ours: object, theirs: object) -> bool:
    """DuckDB averages and divides DECIMALs as DOUBLEs, where MaxCompute keeps at least 6 places."""
    if isinstance(theirs, float) and isinstance(ours, Decimal | float):
        return math.isclose(ours, theirs, abs_tol=5e-7)
    return ours == theirs
