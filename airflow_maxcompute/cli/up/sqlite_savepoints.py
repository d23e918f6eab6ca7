"""Makes a savepoint in the private Airflow's database wait for other writers.

Airflow creates each run of a backfill in a savepoint that reads and then writes. If another process
writes in between, SQLite fails with "database is locked" at once, whatever the timeout.
"""

from __future__ import annotations

import sqlite3
from typing import Any, Self


class _Cursor(sqlite3.Cursor):
    def execute(self, sql: str, parameters: Any = (), /) -> Self:
        super().execute(sql, parameters)
        if sql.startswith("SAVEPOINT"):
            # This harmless write takes the write lock at once. BEGIN IMMEDIATE would too, but would keep it
            # until the backfill's last run.
            super().execute("PRAGMA user_version = 0")
        return self


class _Connection(sqlite3.Connection):
    def cursor(self, factory: Any = _Cursor) -> Any:
        return super().cursor(factory)


CONNECT_ARGS = {"factory": _Connection}
