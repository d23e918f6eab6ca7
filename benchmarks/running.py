"""What the benchmarks on a real Airflow share: starting it, its CPU time, and its database."""

import sqlite3
import statistics
import time
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from datetime import UTC, datetime
from pathlib import Path

import psutil

from airflow_maxcompute import connect
from tests.live.rehearsal import COMMAND, Rehearsal

TICK = 10


def rehearsal(
    home: Path,
    objects: str,
    arguments: Sequence[object],
    *,
    bare: bool,
    settings: Mapping[str, str] | None = None,
) -> Rehearsal:
    """Start `up`. The SQL of `objects` runs before the server does, since each statement would wait there."""
    with connect(home) as connection:
        connection.cursor().execute(objects)
    conditions = [] if bare else ["--service-conditions"]
    return Rehearsal([*COMMAND, "up", *arguments, "--port", 0, *conditions], home, settings)


def cpu_seconds(up: Rehearsal) -> float:
    """Of `up` and all below it, the emulator and the processes that have ended included."""
    total = 0.0
    for process in [psutil.Process(up.process.pid), *up.processes()]:
        with suppress(psutil.NoSuchProcess):
            total += sum(process.cpu_times()[:4])
    return total


def query(up: Rehearsal, sql: str, *parameters: object) -> list[tuple]:
    with closing(sqlite3.connect(up.home / "airflow" / "airflow.db", timeout=60)) as database, database:
        return database.execute(sql, parameters).fetchall()


def sleep_until(moment: float) -> None:
    time.sleep(max(0, moment - time.time()))


def next_tick() -> float:
    return (time.time() // TICK + 1) * TICK


def tick_named(cyctime: str) -> float:
    return datetime.strptime(cyctime, "%Y%m%d%H%M%S").replace(tzinfo=UTC).timestamp()


def p95(values: Sequence[float]) -> float:
    return statistics.quantiles(values, n=20, method="inclusive")[-1] if len(values) > 1 else float("inf")
