"""A fresh `connect()`, small statements and a batch of WHEN checks, beside plain DuckDB."""

import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import closing
from functools import partial
from itertools import count
from pathlib import Path
from statistics import median

import duckdb

from airflow_maxcompute import connect
from airflow_maxcompute.backend import Job, run_job
from airflow_maxcompute.engine import Emulator
from airflow_maxcompute.remote.backend import RemoteBackend
from airflow_maxcompute.server import Server
from airflow_maxcompute.sql.flags import WHEN_CHECK
from benchmarks.figures import Figure, median_seconds

REPEATS = 101
STREAMS = 10_000
CONDITIONS = 250

PLAIN = "CREATE TABLE plain (id BIGINT, name STRING)"
KEYED = "CREATE TABLE keyed (id BIGINT NOT NULL PRIMARY KEY, name STRING)"
DELTA = "TBLPROPERTIES ('transactional'='true')"
STATEMENTS = {
    "A query of no table": "SELECT 1 + 1",
    "INSERT of one row": "INSERT INTO plain VALUES (1, 'a')",
    "A query with a filter and GROUP BY": "SELECT name, count(*) FROM plain WHERE id > 0 GROUP BY name",
    "Upsert of one row into a Delta table": "INSERT INTO keyed VALUES (1, 'a')",
    "The same with other values each time": "INSERT INTO keyed VALUES (1, '{n}')",
}


def figures() -> Iterator[Figure]:
    ours, theirs = (median_seconds(lambda do=do: do().close(), 21) for do in (connect, duckdb.connect))
    peer = f"duckdb.connect(): {theirs * 1000:.1f} ms"
    yield Figure("A fresh connect()", f"{ours * 1000:.1f} ms", peer, "3x", ours <= 3 * theirs)
    yield from _statements()
    yield from _checks()


def _statements() -> Iterator[Figure]:
    with closing(connect()) as connection, duckdb.connect() as plain:
        cursor = connection.cursor()
        cursor.execute(f"{PLAIN}; {KEYED} {DELTA}")
        plain.execute(f"{PLAIN}; {KEYED}")

        def run(texts: Iterator[str]) -> object:
            cursor.execute(next(texts))
            return cursor.description and cursor.fetchall()

        def run_plain(texts: Iterator[str]) -> object:
            return plain.execute(next(texts)).fetchall()

        for work, sql in STATEMENTS.items():
            same = sql.replace("INTO keyed", "OR REPLACE INTO keyed")
            ours = median_seconds(partial(run, _numbered(sql)), REPEATS) * 1000
            theirs = median_seconds(partial(run_plain, _numbered(same)), REPEATS) * 1000
            target, limit = ("3x", 3 * theirs) if same != sql else ("5 ms more", theirs + 5)
            yield Figure(work, f"{ours:.1f} ms", f"DuckDB: {theirs:.1f} ms", target, ours <= limit)


def _numbered(sql: str) -> Iterator[str]:
    return (sql.format(n=n) for n in count())


def _checks() -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as home, Emulator(Path(home)) as emulator:
        making = [_make_stream(emulator, n) for n in range(STREAMS)]
        first, last = (median(part) * 1000 for part in (making[:CONDITIONS], making[-CONDITIONS:]))
        work = f"Making a table and its stream, beside {STREAMS:,} of each"
        yield Figure(work, f"{last:.1f} ms of CPU", f"The first: {first:.1f} ms", "1.5x", last <= 1.5 * first)

        plain = [f"stream_has_data('s{n}')" for n in range(STREAMS)]
        timed = [each + " AND hour(getdate()) > 3" * (n % 10 == 0) for n, each in enumerate(plain)]
        with Server(emulator, timezone=emulator.timezone) as server:
            remote = RemoteBackend(server.address)
            peer = f"One condition: {_cpu_ms(remote, [plain[:1]] * 20):.0f} ms"
            for work, conditions in [
                (f"{CONDITIONS} WHEN conditions among {STREAMS:,} streams, through the server", plain),
                ("The same, if a tenth of them also read the clock", timed),
            ]:
                batches = [conditions[start : start + CONDITIONS] for start in range(0, STREAMS, CONDITIONS)]
                ours = _cpu_ms(remote, batches)
                yield Figure(work, f"{ours:.0f} ms of CPU", peer, "15 ms", ours <= 15)


def _make_stream(emulator: Emulator, n: int) -> float:
    start = time.process_time()
    run_job(emulator, Job(f"{KEYED.replace('keyed', f't{n}')} {DELTA}"))
    run_job(emulator, Job(f"CREATE STREAM s{n} ON TABLE t{n} STRMPROPERTIES ('read_mode'='append')"))
    return time.process_time() - start


def _cpu_ms(remote: RemoteBackend, batches: Sequence[Sequence[str]]) -> float:
    """Time a batch on the second tick. The client and the server share this process, so both count."""
    columns = (",\n".join(f"({condition})" for condition in batch) for batch in batches)
    jobs = [Job(f"SELECT\n{each}", {WHEN_CHECK: "true"}) for each in columns]
    for _ in range(2):
        start = time.process_time()
        for job in jobs:
            list(run_job(remote, job).rows)
    return (time.process_time() - start) / len(jobs) * 1000
