"""INSERTs of literals that are just under the limit on SQL text, through `serve`, beside plain DuckDB."""

import random
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime, timedelta
from itertools import count
from pathlib import Path
from typing import NamedTuple

import psutil

from airflow_maxcompute import connect
from benchmarks.figures import Figure

BYTES = 1_900_000
SECONDS = 2
PEAK_MB = 400
KEPT_MB = 100
IDLE_SECONDS = 10
"""DuckDB gives free memory back once its threads have been idle for a few seconds."""

_NAMES = ["Ann", "O''Brien", "杭州市西湖区", 'a "good" one', "张三", "north-east, 2nd floor"]
_DUCKDB = """
import duckdb, resource, sys, time
ddl, insert = sys.stdin.read().split(";", 1)
connection = duckdb.connect(sys.argv[1]).execute(ddl)
start = time.process_time()
connection.execute(insert)
print(time.process_time() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
"""


class Column(NamedTuple):
    type: str
    cell: Callable[[random.Random, int], str]


def _moment(chance: random.Random) -> datetime:
    return datetime(2024, 1, 1) + timedelta(seconds=chance.randrange(10**8))


def _or_null(column: Column) -> Column:
    return Column(column.type, lambda chance, n: "NULL" if chance.random() < 0.1 else column.cell(chance, n))


def _cast(column: Column) -> Column:
    """As dbt writes a cell of a seed or a fixture: a time is a string, and each has a CAST."""
    return Column(
        column.type, lambda *at: f"cast({column.cell(*at).removeprefix(column.type)} as {column.type})"
    )


ID = Column("BIGINT", lambda chance, n: str(n))
ORDERS = [
    ID,
    Column("INT", lambda chance, n: str(chance.randint(-500, 500))),
    _or_null(Column("DECIMAL(12,2)", lambda chance, n: f"{chance.uniform(-100, 9000):.2f}")),
    _or_null(Column("STRING", lambda chance, n: f"'{chance.choice(_NAMES)} {n}'")),
    Column("DATE", lambda chance, n: f"DATE '{_moment(chance).date()}'"),
    _or_null(Column("DATETIME", lambda chance, n: f"DATETIME '{_moment(chance)}'")),
    Column("BOOLEAN", lambda chance, n: chance.choice(["true", "false"])),
]
TABLES = {
    "7 columns": ORDERS,
    "7 columns, each cast": [*map(_cast, ORDERS)],
    "700 columns": ORDERS * 100,
    "2 short columns": [ID, Column("STRING", lambda chance, n: f"'n{n % 1000}'")],
}


def statements(columns: Sequence[Column]) -> tuple[str, str, int]:
    """Return a table's DDL, an INSERT in DuckDB's quoting, and its number of rows."""
    chance, rows, size = random.Random(1), [], 0
    for n in count():
        rows.append(f"({', '.join(column.cell(chance, n) for column in columns)})")
        if (size := size + len(rows[-1].encode()) + 2) > BYTES:
            break
    ddl = f"CREATE TABLE t ({', '.join(f'c{n} {column.type}' for n, column in enumerate(columns))})"
    return ddl, "INSERT INTO t VALUES\n" + ",\n".join(rows), len(rows)


def figures() -> Iterator[Figure]:
    for name, columns in TABLES.items():
        ddl, insert, rows = statements(columns)
        with tempfile.TemporaryDirectory() as folder:
            client, server, before, peak, after = _ours(Path(folder), ddl, insert.replace("''", "\\'"), rows)
            seconds, megabytes = _duckdb(Path(folder), ddl, insert)
        total = client + server
        measured = f"{total:.1f} CPU s: client {client:.1f}, server {server:.1f}"
        work = f"{rows:,} rows of {name}"
        yield Figure(work, measured, f"DuckDB: {seconds:.1f} CPU s", f"{SECONDS} s", total <= SECONDS)
        peer = f"DuckDB: {megabytes:.0f} MB"
        yield Figure("  The server's peak", f"{peak:.0f} MB", peer, f"{PEAK_MB} MB", peak <= PEAK_MB)
        peer, is_met = f"Before: {before:.0f} MB", after <= before + KEPT_MB
        yield Figure("  The server afterwards", f"{after:.0f} MB", peer, f"{KEPT_MB} MB more", is_met)


def _ours(home: Path, ddl: str, insert: str, rows: int) -> tuple[float, float, float, float, float]:
    """Return the CPU seconds of client and server, and the server's MB before, at the peak and afterwards."""
    with _serving(home) as server, connect(home) as connection:
        cursor = connection.cursor().execute(ddl)
        before, start = server.memory_info().rss, (time.process_time(), sum(server.cpu_times()[:2]))
        with _sampling(server) as samples:
            cursor.execute(insert)
        client = time.process_time() - start[0]
        time.sleep(IDLE_SECONDS)
        used, after = sum(server.cpu_times()[:2]) - start[1], server.memory_info().rss
        if (stored := cursor.execute("SELECT count(*) FROM t").fetchall()) != [(rows,)]:
            raise AssertionError(f"{rows} rows were sent, and {stored} stored")
    return client, used, before / 1e6, max(samples) / 1e6, after / 1e6


@contextmanager
def _serving(home: Path) -> Iterator[psutil.Process]:
    command = [sys.executable, "-u", "-m", "airflow_maxcompute", "serve", "--home", home, "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            if not process.stdout.readline().startswith("Ready"):
                raise AssertionError("the server did not start")
            yield psutil.Process(process.pid)
        finally:
            process.terminate()


@contextmanager
def _sampling(process: psutil.Process) -> Iterator[list[int]]:
    samples, done = [], threading.Event()

    def sample() -> None:
        while not done.wait(0.01):
            samples.append(process.memory_info().rss)

    thread = threading.Thread(target=sample)
    thread.start()
    try:
        yield samples
    finally:
        done.set()
        thread.join()


def _duckdb(folder: Path, ddl: str, insert: str) -> tuple[float, float]:
    """Return the CPU seconds and the peak in MB, in a process of its own."""
    command = [sys.executable, "-c", _DUCKDB, folder / "plain.duckdb"]
    ran = subprocess.run(command, input=f"{ddl};{insert}", capture_output=True, text=True, check=True)
    seconds, peak = map(float, ran.stdout.split()[-2:])
    return seconds, peak / (1e6 if sys.platform == "darwin" else 1e3)
