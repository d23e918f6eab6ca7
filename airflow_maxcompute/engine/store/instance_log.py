"""The lasting record of instances: their jobs, keys and outcomes."""

from __future__ import annotations

import json
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

import duckdb

from airflow_maxcompute.backend import Instance, InstanceNotFoundError, Job, Outcome, Row
from airflow_maxcompute.engine.store.database import Database
from airflow_maxcompute.engine.store.duckdb_errors import translate
from airflow_maxcompute.engine.store.transaction import Transaction
from airflow_maxcompute.errors import OperationalError, error_from_text, instance_lost

RETENTION = timedelta(days=14)
_PRUNE_INTERVAL = timedelta(hours=1)
_BATCH_ROWS = 64
_MAX_SHOWN_SQL = 256 * 2**10
_MAX_HELD_SQL = 2**16
_LOST = str(instance_lost("the emulator stopped while this instance ran; nothing was written"))


class Record(NamedTuple):
    instance: Instance
    job: Job
    has_result: bool = False


class Usage(NamedTuple):
    """What Information Schema tells of an instance beyond its record."""

    started: datetime | None
    read: Sequence[str]
    written: Sequence[str]


class InstanceLog:
    """The `instances` table, which has a row for each stored job.

    :param survives_crashes: Store every instance as it starts. Otherwise the short ones that have no key are
        stored in batches, once ended.
    """

    def __init__(self, database: Database, survives_crashes: bool) -> None:
        self._database = database
        self._survives_crashes = survives_crashes
        self._held: list[dict[str, Any]] = []
        self._held_lock = threading.Lock()
        self._history_is_used = False
        self._pruned = datetime.min.replace(tzinfo=UTC)

    def fail_unfinished(self, now: datetime) -> None:
        """Mark as failed what the last process left running. Had any committed, it would have an outcome."""
        sql = "UPDATE instances SET outcome = ?, ended = ?, error = ? WHERE ended IS NULL"
        self._execute(sql, [Outcome.FAILED.value, naive_utc(now), _LOST])

    def prune(self, now: datetime) -> None:
        if now - self._pruned >= _PRUNE_INTERVAL:
            self._pruned = now
            self.flush()
            self._execute("DELETE FROM instances WHERE ended < ?", [naive_utc(now - RETENTION)])

    def add(self, record: Record, settings: Mapping[str, str]) -> str:
        """Store an instance as it starts. Return its id, or that of an earlier one that has its key."""
        # Once a job has named tasks_history, a later job could read it through a view. From then on, store
        # the held instances before every job.
        self._history_is_used = self._history_is_used or "tasks_history" in record.job.sql.lower()
        if self._history_is_used or len(self._held) >= _BATCH_ROWS:
            self.flush()
        if self._is_stored_at_once(record.job):
            row = _start(record, settings)
            sql = f"INSERT INTO instances ({', '.join(row)}) VALUES ({', '.join('?' * len(row))})"
            with self._cursor() as cursor:
                try:
                    cursor.execute(sql, [*row.values()])
                except duckdb.ConstraintException:
                    earlier = cursor.execute(
                        "SELECT id FROM instances WHERE key = ?", [row["key"]]
                    ).fetchall()
                    if not earlier:
                        raise
                    return str(earlier[0][0])
        return record.instance.id

    def end(self, record: Record, usage: Usage, transaction: Transaction | None = None) -> None:
        """Store an outcome: by itself, or in the transaction that holds the instance's effects."""
        if self._is_stored_at_once(record.job):
            execute, row = transaction.execute if transaction else self._execute, _end(record, usage)
            changes = ", ".join(f"{column} = ?" for column in row)
            execute(f"UPDATE instances SET {changes} WHERE id = ?", [*row.values(), record.instance.id])
            if transaction:
                transaction.set_commit_probe(
                    "FROM instances WHERE id = ? AND ended IS NOT NULL", [record.instance.id]
                )

    def hold(self, record: Record, settings: Mapping[str, str], usage: Usage) -> None:
        """Keep for the next batch an instance that has ended, unless it is stored already."""
        if not self._is_stored_at_once(record.job):
            with self._held_lock:
                self._held.append(_start(record, settings) | _end(record, usage))

    def _is_stored_at_once(self, job: Job) -> bool:
        return self._survives_crashes or job.key is not None or len(job.sql) > _MAX_HELD_SQL

    def flush(self) -> None:
        with self._held_lock:
            rows, self._held = self._held, []
            if rows:
                with self._cursor() as cursor:
                    appender = cursor.appender("instances", columns=[*rows[0]])
                    appender.append_rows([*row.values()] for row in rows)
                    appender.flush()

    def get(self, instance_id: str) -> Record:
        """Read an instance that is not running. One with no outcome has failed, and could not store that."""
        self.flush()
        rows = self._execute(
            "SELECT key, job, created, outcome, ended, error, has_result, compute_seconds "
            "FROM instances WHERE id = ?",
            [instance_id],
        )
        if not rows:
            raise InstanceNotFoundError(
                f"there is no instance {instance_id}; they are kept {RETENTION.days} days"
            )
        key, job, created, outcome, ended, error, has_result, compute_seconds = rows[0]
        if ended is None:
            outcome, ended, error = Outcome.FAILED, created, _LOST
        instance = Instance(
            instance_id,
            Outcome(outcome),
            created.replace(tzinfo=UTC),
            ended.replace(tzinfo=UTC),
            error and error_from_text(error),
            compute_seconds,
        )
        return Record(instance, Job(**json.loads(job), key=key), has_result)

    def _execute(self, sql: str, parameters: Sequence[Any]) -> list[Row]:
        with self._cursor() as cursor:
            return cursor.execute(sql, parameters).fetchall()

    @contextmanager
    def _cursor(self) -> Iterator[duckdb.DuckDBPyConnection]:
        try:
            with self._database.cursor() as cursor:
                yield cursor
        except duckdb.ConnectionException:
            raise OperationalError("the emulator is closed") from None
        except duckdb.Error as error:
            raise translate(error) from error


def _start(record: Record, settings: Mapping[str, str]) -> dict[str, Any]:
    instance, job, _ = record
    text = job.sql.encode(errors="replace")
    return {
        "id": instance.id,
        "key": job.key,
        "job": json.dumps({"sql": job.sql, "hints": dict(job.hints), "priority": job.priority}),
        "created": naive_utc(instance.created),
        "outcome": instance.outcome.value,
        "has_result": False,
        "operation_text": text.decode() if len(text) <= _MAX_SHOWN_SQL else None,
        "settings": json.dumps(settings, separators=(",", ":")),
    }


def _end(record: Record, usage: Usage) -> dict[str, Any]:
    instance = record.instance
    return {
        "outcome": instance.outcome.value,
        "started": usage.started and naive_utc(usage.started),
        "ended": instance.ended and naive_utc(instance.ended),
        "error": instance.error and str(instance.error).encode(errors="replace").decode(),
        "has_result": record.has_result,
        "compute_seconds": instance.compute_seconds,
        "input_tables": f"[{','.join(dict.fromkeys(usage.read))}]",
        "output_tables": f"[{','.join(dict.fromkeys(usage.written))}]",
    }


def naive_utc(moment: datetime) -> datetime:
    return moment.astimezone(UTC).replace(tzinfo=None)
