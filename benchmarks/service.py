"""What 500 idle and 20 busy 10-second tasks ask of the service, and what they ask once they are removed."""

import math
import statistics
import time
from collections import Counter
from collections.abc import Collection, Iterator

from airflow_maxcompute.watcher.batches import MAX_CONDITIONS
from airflow_maxcompute.wire.address import find_server
from benchmarks.figures import Figure
from benchmarks.running import TICK, next_tick, p95, query
from benchmarks.stream_tasks import StreamTasks, stream_tasks
from tests.server.clients import read_counts

GRACE_SECONDS = 60
TICKS_AFTER_GRACE = 3


def figures(
    *, idle: int = 500, busy: int = 20, minutes: int = 10, postgres: bool = False
) -> Iterator[Figure]:
    # Only a task that SQL made can be dropped. One of these is busy, and one idle.
    made_by_sql = (0, busy)
    with stream_tasks(idle, busy, bare=False, postgres=postgres, made_by_sql=made_by_sql) as tasks:
        yield from _running(tasks, idle + busy, minutes * 60 // TICK)
        yield _removed(tasks, made_by_sql)


def _counts(tasks: StreamTasks) -> Counter[str]:
    """The server's counts, without the feeder's jobs."""
    counts = Counter(read_counts(find_server(tasks.up.home)))
    counts["jobs"] -= len(tasks.fed)
    return counts


def _running(tasks: StreamTasks, count: int, ticks: int) -> Iterator[Figure]:
    # The first tick must find rows. The counts are read a second early, so that each tick's checks are whole.
    start = next_tick() + TICK
    end = start + ticks * TICK
    tasks.feed_until(start - 1)
    before = _counts(tasks)
    tasks.feed_until(end - 1)
    asked = _counts(tasks) - before
    rows = tasks.deliveries()

    sessions, checks = asked["download_sessions"], asked["check_jobs"]
    yield Figure("Download sessions", str(sessions), "", "0", sessions == 0)
    fewest = math.ceil(count / MAX_CONDITIONS) * ticks
    yield Figure(
        f"Check jobs of {count} tasks in {ticks} ticks",
        f"{checks:,}, {checks / fewest:.2f}x",
        f"Fewest: {fewest:,}",
        "1.5x",
        checks <= 1.5 * fewest,
    )
    yield Figure("Rows", str(rows), "", "each once", rows.once)
    [(failed,)] = query(tasks.up, "SELECT count(*) FROM dag_run WHERE state = 'failed'")
    yield Figure("Failed runs", str(failed), "", "0", failed == 0)
    lags = [lag for (_, tick), lag in rows.lags.items() if start <= tick < end]
    yield Figure("Ticks of busy tasks that wrote", f"{len(lags):,} of {tasks.busy * ticks:,}")
    if lags:
        spread = f"median {statistics.median(lags):.1f} s, p95 {p95(lags):.1f} s, most {max(lags):.1f} s"
        yield Figure("Tick to commit", spread)
    yield Figure("All jobs; refusals; resets", f"{asked['jobs']:,}; {asked['refusals']}; {asked['resets']}")


def _removed(tasks: StreamTasks, made_by_sql: Collection[int]) -> Figure:
    removed = time.time()
    for file in list(tasks.folder.iterdir()):
        file.unlink()
    for number in made_by_sql:
        tasks.up.sql(f"DROP TASK task_{number}")
    jobs, late, last = _counts(tasks)["jobs"], 0, time.time() - removed
    while time.time() < removed + GRACE_SECONDS + TICKS_AFTER_GRACE * TICK:
        # With rows to find, a watcher that was left behind would start runs too.
        tasks.feed_until(time.time() + 2)
        if sent := _counts(tasks)["jobs"] - jobs:
            jobs, last = jobs + sent, time.time() - removed
            late += sent if last > GRACE_SECONDS else 0
    measured = f"{late}; the last job came within {last:.0f} s"
    return Figure("Jobs over a minute after all were removed", measured, "", "0", late == 0)
