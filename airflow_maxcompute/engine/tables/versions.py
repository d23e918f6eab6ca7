"""The versions of a Delta table: when each was made, and how long it can be read."""

from __future__ import annotations

from dataclasses import replace
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from airflow_maxcompute.engine.context import Context
from airflow_maxcompute.engine.store.catalog import FIRST_VERSION, Commit, Table
from airflow_maxcompute.engine.store.instance_log import naive_utc
from airflow_maxcompute.engine.tables import storage
from airflow_maxcompute.errors import semantic_error

CDC = "acid.cdc.mode.enable"
ASYNC_CDC = "acid.cdc.build.async"
PASSTHROUGH = "cdc.insert.into.passthrough.enable"

_SWEEP_INTERVAL = timedelta(hours=1)
_RECENT_COMMITS = 16


class Period(NamedTuple):
    """A table property that holds a length of time."""

    name: str
    unit: str
    default: int
    allowed: range

    def of(self, table: Table) -> timedelta:
        return timedelta(**{self.unit: int(table.properties.get(self.name, self.default))})


DATA_RETENTION = Period("acid.data.retain.hours", "hours", 24, range(169))
CDC_RETENTION = Period("cdc.data.retain.hours", "hours", 24, range(1, 169))
CDC_BUILD_INTERVAL = Period("acid.cdc.build.interval", "seconds", 300, range(1, 86_401))


def has_synchronous_cdc(table: Table) -> bool:
    return table.has(CDC) and not table.has(ASYNC_CDC)


class Versions:
    def __init__(self, context: Context, table: Table) -> None:
        if not table.is_delta:
            raise semantic_error(f"{table.name} has no versions, because it is not a Delta table")
        context.catalog.pin(table.name)
        self._context = context
        self._execute = context.transaction.execute
        self._table = table
        self._own = f"FROM versions WHERE table_id = '{table.id}'"

    def record(self, operation: str) -> Table:
        """Return the table with a note of how it reached its present version, for the caller to save."""
        table, now = self._table, self._context.now
        # Cut the time to milliseconds, or a DATETIME taken just afterwards could precede it.
        commit = Commit(table.version, now - timedelta(microseconds=now.microsecond % 1000), operation)
        if len(table.recent_commits) < _RECENT_COMMITS:
            return replace(table, recent_commits=[*table.recent_commits, commit])
        # Many rows cost DuckDB little more than one.
        self._execute(f"INSERT INTO versions {storage.recent_commits(table)}")
        return replace(table, recent_commits=[commit])

    def commits(self, first: int, last: int) -> list[Commit]:
        recent = [commit for commit in self._table.recent_commits if first <= commit.version <= last]
        if len(recent) > last - first:
            return recent
        sql = f"SELECT version, committed, operation {self._own} AND version BETWEEN ? AND ? ORDER BY version"
        rows = self._execute(sql, [first, last])
        return [*(Commit(version, time.replace(tzinfo=UTC), how) for version, time, how in rows), *recent]

    def at(self, moment: datetime) -> int:
        """Return the version that was current at a moment, or 0 if none is known."""
        if recent := [commit.version for commit in self._table.recent_commits if commit.time <= moment]:
            return recent[-1]
        sql = f"SELECT coalesce(max(version), 0) {self._own} AND committed <= ?"
        return int(self._execute(sql, [naive_utc(moment)])[0][0])

    def oldest(self, retention: Period) -> int:
        """Return the oldest version that was still current within a period of retention."""
        return max(self._table.oldest_version, self.at(self._context.now - retention.of(self._table)))

    def check_retained(self, version: int, retention: Period) -> None:
        if version < FIRST_VERSION == self._table.oldest_version:
            raise semantic_error(
                f"{self._table.name} did not exist yet; its first version is {FIRST_VERSION}"
            )
        if version < (oldest := self.oldest(retention)):
            detail = f"the history of {self._table.name} before its version {oldest} has expired"
            raise semantic_error(f"{detail}; {retention.name} says how long it is kept")

    def built(self) -> int:
        """Return the newest version whose CDC data exists. Asynchronous CDC lags by its interval."""
        table = self._table
        if not (table.has(CDC) and table.has(ASYNC_CDC)):
            return table.version
        return max(table.cdc_built, self.at(self._context.now - CDC_BUILD_INTERVAL.of(table)), FIRST_VERSION)

    def sweep(self) -> Table:
        """Now and then, discard the history that has expired and that every stream has consumed."""
        table, now = self._table, self._context.now
        if now - (table.swept or table.created) < _SWEEP_INTERVAL:
            return table
        needed = [stream.offset for stream in self._context.catalog.streams_on(table)]
        needed.append(self.oldest(DATA_RETENTION))
        if table.has(CDC):
            needed.append(self.oldest(CDC_RETENTION))
        oldest = min(needed)
        if oldest > table.oldest_version:
            self._execute(f"DELETE FROM {storage.history(table)} WHERE ended <= {oldest}")
            self._execute(f"DELETE {self._own} AND version < {oldest}")
        recent = [commit for commit in table.recent_commits if commit.version >= oldest]
        return replace(table, oldest_version=oldest, recent_commits=recent, swept=now)
