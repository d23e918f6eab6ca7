"""A 10-second task while 100 other tasks start, wait two minutes on their statements, and end together."""

import math
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from airflow_maxcompute.wire.address import find_server
from benchmarks.figures import Figure
from benchmarks.running import TICK, Up, next_tick, query, rehearsal, sleep_until, tick_named
from tests.faults import FaultProxy
from tests.live.rehearsal import eventually

STATEMENTS = 100
QUIET_TICKS = 6
PATIENCE_SECONDS = 120
"""For all the statements to be sent, and for all their runs to end."""

_LOADER = """
from airflow_maxcompute import load_task_dags
load_task_dags('tasks', conn_id='proxied', timezone='UTC')"""
_TABLES = "CREATE TABLE results (n BIGINT); CREATE TABLE ticks (tick STRING, millis BIGINT)"
_QUICK = """
CREATE TASK quick SCHEDULE='10 seconds' AS INSERT INTO ticks SELECT '${cyctime}', to_millis(getdate());"""
_HELD_TEXT = "INSERT INTO results"
_SLOW = "CREATE TASK slow_{number} SCHEDULE='daily at {start:%H:%M}' AS {text} VALUES ({number});"


class Window(NamedTuple):
    due: int
    lags: list[float]
    """Seconds from tick to commit, for each tick that ran."""

    @property
    def missed(self) -> int:
        return self.due - len(self.lags)

    def __str__(self) -> str:
        counts = f"{self.missed} of {self.due} ticks missed"
        if not self.lags:
            return counts
        return f"{counts}; lag median {statistics.median(self.lags):.1f} s, most {max(self.lags):.1f} s"


def figures(*, minutes: int = 2, bare: bool = False, postgres: bool = False) -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as scratch:
        dags = Path(scratch, "dags")
        folder = dags / "tasks"
        folder.mkdir(parents=True)
        (dags / "loader.py").write_text(_LOADER)
        (folder / "quick.sql").write_text(_QUICK)
        arguments = [folder, "--dags", dags]
        with (
            rehearsal(Path(scratch, "home"), _TABLES, arguments, bare=bare, postgres=postgres) as up,
            FaultProxy(find_server(up.home)) as proxy,
        ):
            up.add_connection("proxied", proxy.address)
            eventually(lambda: up.runs("quick", state="success"))
            yield from _measure(up, proxy, _schedule_slow_tasks(up, folder), minutes)


def _schedule_slow_tasks(up: Up, folder: Path) -> float:
    """Return their tick: a whole minute that leaves time for a parse, and then for the quiet ticks."""
    start = ((time.time() + (QUIET_TICKS + 2) * TICK) // 60 + 1) * 60
    for number in range(STATEMENTS):
        task = _SLOW.format(number=number, start=datetime.fromtimestamp(start, UTC), text=_HELD_TEXT)
        (folder / f"{number}.sql").write_text(task)
    eventually(lambda: query(up, "SELECT count(*) FROM dag WHERE dag_id LIKE 'slow%'") == [(STATEMENTS,)])
    return start


def _measure(up: Up, proxy: FaultProxy, start: float, minutes: int) -> Iterator[Figure]:
    def in_flight() -> int:
        return len(
            {sent.instance_id for sent in proxy.submissions if _HELD_TEXT in sent.sql} - {*proxy.stops}
        )

    def succeeded() -> int:
        return query(up, "SELECT count(*) FROM dag_run WHERE dag_id LIKE 'slow%' AND state = 'success'")[0][0]

    hold = proxy.hold(_HELD_TEXT)
    sleep_until(start)
    sent = _await_all(in_flight)
    held = in_flight()
    # Just before a tick, which is the worst moment for the quick task, as the start was.
    released = next_tick() + minutes * 60 - 1
    sleep_until(released)
    hold.release()
    ended = _await_all(succeeded)
    sleep_until(ended + 2 * TICK)

    lags = _lags(up)
    quiet = _window(lags, start - QUIET_TICKS * TICK, start)
    yield Figure(
        "Statements in flight at once",
        f"{held}, {sent - start:.0f} s after their tick",
        "",
        str(STATEMENTS),
        held == STATEMENTS,
    )
    once = up.values("SELECT n FROM results") == [(number,) for number in range(STATEMENTS)]
    rows = "every row once" if once else "ROWS LOST OR DOUBLED"
    yield Figure(
        "Their runs that succeeded",
        f"{succeeded()}, {ended - released:.0f} s after the release; {rows}",
        "",
        f"{STATEMENTS}, once",
        once and succeeded() == STATEMENTS,
    )
    for work, window in {
        "A 10-second task, throughout": _window(lags, start, ended),
        "While they start": _window(lags, start, sent),
        "While they are held": _window(lags, sent, released),
        "While they end": _window(lags, released, ended),
    }.items():
        yield Figure(work, str(window), f"Nothing held: {quiet}", "0 missed", window.missed == 0)


def _await_all(count: Callable[[], int]) -> float:
    """Return the moment at which `count` reached all the statements, or at which we gave up."""
    deadline = time.time() + PATIENCE_SECONDS
    while count() < STATEMENTS and time.time() < deadline:
        time.sleep(0.5)
    return time.time()


def _lags(up: Up) -> dict[float, float]:
    lags = {}
    for text, millis in up.values("SELECT tick, millis FROM ticks"):
        tick = tick_named(text)
        lags[tick] = millis / 1000 - tick
    return lags


def _window(lags: dict[float, float], start: float, end: float) -> Window:
    ticks = range(math.ceil(start / TICK) * TICK, math.ceil(end), TICK)
    return Window(len(ticks), [lags[tick] for tick in ticks if tick in lags])
