"""What the benchmarks on a real Airflow share: starting it, its CPU time, and its database."""

import statistics
import sys
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress
from datetime import UTC, datetime
from functools import singledispatch
from pathlib import Path

import psutil

from airflow_maxcompute import connect
from benchmarks.databases import Postgres, Sqlite, own_postgres
from tests.live.rehearsal import COMMAND, Rehearsal

TICK = 10
COMPONENTS = (
    "scheduler", "workers", "execution-api", "api-server", "triggerer", "dag-processor", "emulator", "up",
    "database",
)  # fmt: skip

_START_SECONDS = 1800
"""Enough for 10,000 task files."""


class Up(Rehearsal):
    database: Sqlite | Postgres

    @property
    def task_logs(self) -> Path:
        return self.home / "airflow" / "logs"


@contextmanager
def rehearsal(
    home: Path,
    objects: str,
    arguments: Sequence[object],
    *,
    bare: bool,
    postgres: bool = False,
    settings: Mapping[str, str] | None = None,
) -> Iterator[Up]:
    """Start `up`. The SQL of `objects` runs before the server does, since each statement would wait there."""
    with connect(home) as connection:
        connection.cursor().execute(objects)
    conditions = [] if bare else ["--service-conditions"]
    with own_postgres() if postgres else nullcontext(Sqlite(home / "airflow" / "airflow.db")) as database:
        command = [sys.executable, "-m", "benchmarks._up_on_postgres", database.url] if postgres else COMMAND
        with Up(
            [*command, "up", *arguments, "--port", 0, *conditions], home, settings, patience=_START_SECONDS
        ) as up:
            up.database = database
            yield up


@singledispatch
def processes_by_component(up: Up) -> dict[str, list[psutil.Process]]:
    """SQLite has none: its work is done in each of the others."""
    found = {name: [] for name in COMPONENTS}
    found["up"].append(root := psutil.Process(up.process.pid))
    for part in root.children():
        with suppress(psutil.NoSuchProcess):
            # The two API servers have one title, but each part prints to a log of its own name.
            name = next((Path(file.path).stem for file in part.open_files() if file.fd == 1), "up")
            name = name if name in found else "up"
            found[name].append(part)
            found["workers" if name == "scheduler" else name] += part.children(recursive=True)
    found["database"] = up.database.processes()
    return found


def cpu_by_component(up: Up) -> Counter[str]:
    """Seconds so far. A process that has ended counts towards its parent's component."""
    return Counter({name: cpu_of(processes) for name, processes in processes_by_component(up).items()})


def cpu_seconds(up: Up) -> float:
    return cpu_by_component(up).total()


def cpu_of(processes: Iterable[psutil.Process]) -> float:
    total = 0.0
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            total += sum(process.cpu_times()[:4])
    return total


def query(up: Up, sql: str, *parameters: object) -> list[tuple]:
    """Run SQL on Airflow's database, with `?` for each parameter. Read a time with `seconds_of`."""
    return up.database.query(sql, *parameters)


def seconds_of(stored: str | datetime) -> float:
    return (
        datetime.fromisoformat(stored).replace(tzinfo=UTC) if isinstance(stored, str) else stored
    ).timestamp()


def sleep_until(moment: float) -> None:
    time.sleep(max(0, moment - time.time()))


def next_tick() -> float:
    return (time.time() // TICK + 1) * TICK


def tick_named(cyctime: str) -> float:
    return datetime.strptime(cyctime, "%Y%m%d%H%M%S").replace(tzinfo=UTC).timestamp()


def p95(values: Sequence[float]) -> float:
    return statistics.quantiles(values, n=20, method="inclusive")[-1] if len(values) > 1 else float("inf")
