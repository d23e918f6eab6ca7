"""Connections to the private Airflow's database, which act as Airflow expects of a server's."""

from __future__ import annotations

import sqlite3
from datetime import UTC, datetime
from typing import Any, Self


class _Cursor(sqlite3.Cursor):
    """Makes a savepoint wait for other writers.

    Airflow creates each run of a backfill in a savepoint that reads and then writes. If another process
    writes in between, SQLite fails with "database is locked" at once, whatever the timeout.
    """

    def execute(self, sql: str, parameters: Any = (), /) -> Self:
        super().execute(sql, parameters)
        if sql.startswith("SAVEPOINT"):
            # This harmless write takes the write lock at once. BEGIN IMMEDIATE would too, but would keep it
            # until the backfill's last run.
            super().execute("PRAGMA user_version = 0")
        return self


def _now() -> str:
    return f"{datetime.now(UTC):%Y-%m-%d %H:%M:%S.%f}"


class _Connection(sqlite3.Connection):
    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        # SQLite's own clock has whole seconds, so each run would wait for the next second to be due.
        # `deterministic` has it read once for a statement, and not for each row.
        self.create_function("current_timestamp", 0, _now, deterministic=True)

    def cursor(self, factory: Any = _Cursor) -> Any:
        return super().cursor(factory)


CONNECT_ARGS = {"factory": _Connection}
