"""The pytest fixture's fake clock, beside the same statements sent straight to the emulator."""

import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path

from airflow_maxcompute import connect
from airflow_maxcompute.testing.rehearsal import Rehearsal
from benchmarks.figures import Figure

TICKS_AN_HOUR = 360
LIMIT = 1.5
BUSY_SECONDS = 2.5

TABLES = """
    CREATE TABLE orders (id BIGINT NOT NULL PRIMARY KEY, cents BIGINT) TBLPROPERTIES ('transactional'='true');
    CREATE TABLE large_orders (id BIGINT);
    CREATE STREAM new_orders ON TABLE orders STRMPROPERTIES ('read_mode'='append');
"""
FEED = "INSERT INTO orders SELECT CAST(rand() * 1e15 AS BIGINT), 20000"
WHEN = "stream_has_data('new_orders')"
CONSUME = "INSERT INTO large_orders SELECT id FROM new_orders WHERE cents > 10000"


def _seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def rehearsed(hours: int, feeds_an_hour: int) -> float:
    tasks = f"CREATE TASK second SCHEDULE='10 seconds' WHEN {WHEN} AS {CONSUME};"
    if feeds_an_hour:
        schedule = "10 seconds" if feeds_an_hour == TICKS_AN_HOUR else f"{60 // feeds_an_hour} minutes"
        tasks += f"CREATE TASK first SCHEDULE='{schedule}' AS {FEED};"
    with tempfile.TemporaryDirectory() as folder, closing(Rehearsal()) as rehearsal:
        Path(folder, "tasks.sql").write_text(TABLES + tasks)
        rehearsal.load(folder)
        seconds = _seconds(lambda: rehearsal.advance(f"{hours} hours"))
        if (found := rehearsal.sql("SELECT count(*) FROM large_orders")) != [(hours * feeds_an_hour,)]:
            raise AssertionError(f"the rehearsal moved {found} rows")
    return seconds


def straight(hours: int, feeds_an_hour: int) -> float:
    with connect() as connection:
        execute = connection.cursor().execute
        execute(TABLES)

        def tick_by_tick() -> None:
            for tick in range(hours * TICKS_AN_HOUR):
                if feeds_an_hour and tick % (TICKS_AN_HOUR // feeds_an_hour) == 0:
                    execute(FEED)
                if execute(f"SELECT {WHEN}").fetchone() == (True,):
                    execute(CONSUME)

        return _seconds(tick_by_tick)


def figures() -> Iterator[Figure]:
    rehearsed(1, 2)  # Pays for the imports.
    for work, hours, feeds_an_hour in [
        ("An hour of two 10-second tasks, both with work on every tick", 1, TICKS_AN_HOUR),
        ("An hour of a 10-second stream task, fed every minute", 1, 60),
        ("A day of an idle 10-second stream task", 24, 0),
    ]:
        ours, peer = rehearsed(hours, feeds_an_hour), straight(hours, feeds_an_hour)
        measured = f"{ours:.1f} s, {ours / peer:.2f}x"
        yield Figure(work, measured, f"Straight: {peer:.1f} s", f"{LIMIT}x", ours <= LIMIT * peer)
        if feeds_an_hour == TICKS_AN_HOUR:
            yield Figure(
                "The same, by the clock", f"{ours:.1f} s", "", f"{BUSY_SECONDS} s", ours <= BUSY_SECONDS
            )
