"""1,000 stream tasks on a 10-second schedule: all idle, and then ten of them fed on every tick."""

import time
from collections.abc import Iterator

from benchmarks.figures import Figure
from benchmarks.running import TICK, cpu_seconds, next_tick, p95, query
from benchmarks.stream_tasks import StreamTasks, stream_tasks
from tests.live.rehearsal import Rehearsal

TICKS = 6


def figures(*, idle: int = 990, busy: int = 10, minutes: int = 5, bare: bool = False) -> Iterator[Figure]:
    """:param minutes: Five take in a parse, and a run of the retention DAG."""
    with stream_tasks(idle, busy, bare=bare) as tasks:
        count = idle + busy
        yield _idle(tasks.up, f"{count:,} idle tasks, just started", count, TICKS)
        yield _idle(tasks.up, f"The next {minutes} min", count, minutes * 60 // TICK)
        # Under service conditions, a check and a write take up to 4.5 s between them.
        yield _fed(tasks, most_lag=5 if bare else TICK)


def _idle(up: Rehearsal, name: str, tasks: int, ticks: int) -> Figure:
    before = cpu_seconds(up)
    time.sleep(ticks * TICK)
    cores = (cpu_seconds(up) - before) / (ticks * TICK)
    dags = [dag for (dag,) in query(up, "SELECT dag_id FROM dag_run")]
    runs = sum(not dag.startswith("maxcompute_retention.") for dag in dags)
    measured = f"{runs} DAG runs beside {len(dags) - runs} of the retention DAG, {cores:.2f} cores"
    return Figure(name, measured, f"{tasks * ticks:,} ticks", "0 runs, 0.5 cores", runs == 0 and cores <= 0.5)


def _fed(tasks: StreamTasks, most_lag: int) -> Figure:
    tasks.feed_until(next_tick() + (TICKS - 1) * TICK)
    rows = tasks.deliveries()
    lag = p95([*rows.lags.values()])
    return Figure(
        f"The same, {tasks.busy} fed each tick",
        f"{rows}; p95 {lag:.1f} s",
        "",
        f"once, p95 {most_lag} s",
        rows.once and lag <= most_lag,
    )
