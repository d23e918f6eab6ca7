"""1,000 and 10,000 stream tasks on a 10-second schedule: all idle, and then ten of them fed on every tick."""

import math
import statistics
import threading
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import psutil

from airflow_maxcompute.scheduling.names import RETENTION_DAG_PREFIX
from benchmarks.figures import Figure
from benchmarks.running import (
    TICK,
    Up,
    cpu_by_component,
    next_tick,
    p95,
    processes_by_component,
    query,
    seconds_of,
    sleep_until,
)
from benchmarks.stream_tasks import START_SECONDS, StreamTasks, stream_tasks
from tests.live.rehearsal import eventually

FEW, MANY = 1_000, 10_000
MOST_MEGABYTES = 1_000

_STAGES = {
    "event stored": "run.run_after",
    "run created": "run.queued_at",
    "task queued": "task.queued_dttm",
    "worker started": "task.start_date",
    "task ended": "task.end_date",
}
_RUNS = f"""
SELECT {", ".join(_STAGES.values())} FROM dag_run run
JOIN task_instance task ON task.dag_id = run.dag_id AND task.run_id = run.run_id
WHERE run.dag_id LIKE ? AND task.state = 'success'"""


def figures(
    *, idle: int | None = None, busy: int = 10, minutes: int = 5, bare: bool = False, postgres: bool = False
) -> Iterator[Figure]:
    """:param minutes: Of each part. Five take in a parse, and a run of the retention DAG."""
    for count in (FEW, MANY) if idle is None else (idle + busy,):
        with stream_tasks(count - busy, busy, bare=bare, postgres=postgres, has_peers=True) as tasks:
            yield from _start(tasks.up, count, tasks.all_watched)
            yield from _idle(tasks.up, count, minutes * 60)
            # Under service conditions, a check and a write take up to 4.5 s between them.
            yield from _fed(tasks, minutes * 60, most_lag=2 if bare and count <= FEW else TICK)


def _start(up: Up, count: int, all_watched: float) -> Iterator[Figure]:
    began = psutil.Process(up.process.pid).create_time()
    stored = time.time() - began
    ended = "SELECT start_date, end_date FROM dag_run WHERE dag_id LIKE ? AND state = 'success' ORDER BY id"
    start, end = eventually(lambda: query(up, ended, f"{RETENTION_DAG_PREFIX}.%"), START_SECONDS)[0]
    yield Figure(f"{count:,} tasks: from the start until each has a watcher", f"{all_watched - began:.0f} s")
    yield Figure("Until every check is stored", f"{stored:.0f} s")
    yield Figure("The first look at every stream's retention", f"{seconds_of(end) - seconds_of(start):.0f} s")
    yield Figure("CPU seconds of that start", _by_component(cpu_by_component(up), ".0f"))


def _idle(up: Up, count: int, seconds: int) -> Iterator[Figure]:
    before, done = cpu_by_component(up), threading.Event()
    with ThreadPoolExecutor(1) as thread:
        peak = thread.submit(_peak_megabytes, processes_by_component(up)["triggerer"], done)
        try:
            time.sleep(seconds)
        finally:
            done.set()
    cores = Counter({name: spent / seconds for name, spent in (cpu_by_component(up) - before).items()})
    [(runs,)] = query(up, "SELECT count(*) FROM dag_run WHERE dag_id NOT LIKE ?", f"{RETENTION_DAG_PREFIX}.%")
    most = 0.5 if count <= FEW else 1
    yield Figure("Idle: runs of tasks", str(runs), f"{count * seconds // TICK:,} ticks", "0", runs == 0)
    yield Figure("Idle: cores", _by_component(cores, ".2f"), "", str(most), cores.total() <= most)
    megabytes = peak.result()
    yield Figure(
        "Idle: the triggerer's memory",
        f"{megabytes:.0f} MB",
        "",
        f"{MOST_MEGABYTES:,} MB",
        megabytes <= MOST_MEGABYTES,
    )


def _peak_megabytes(processes: list[psutil.Process], done: threading.Event) -> float:
    """The pages that the supervisor and its runner share count twice."""
    peak = 0
    while not done.wait(1):
        with suppress(psutil.NoSuchProcess):
            peak = max(peak, sum(process.memory_info().rss for process in processes))
    return peak / 1e6


def _by_component(amounts: Counter[str], form: str) -> str:
    parts = ", ".join(f"{name} {amount:{form}}" for name, amount in amounts.most_common() if amount)
    return f"{amounts.total():{form}}: {parts}"


def _fed(tasks: StreamTasks, seconds: int, most_lag: int) -> Iterator[Figure]:
    sleep_until(next_tick() + TICK / 2)
    tasks.feed_until(time.time() + seconds - TICK / 2)
    sleep_until(next_tick() + TICK / 2)
    rows = tasks.deliveries()
    tasks.peers_switch.touch()
    time.sleep(seconds)
    tasks.peers_switch.unlink()
    time.sleep(TICK)
    ours, peers = _stages(tasks.up, "task%"), _stages(tasks.up, "bare%")
    lag, first = p95([*rows.lags.values()]), min((tick for _, tick in rows.lags), default=None)
    yield Figure(f"{tasks.busy} fed each tick: rows", str(rows), "", "each once", rows.once)
    yield Figure(
        "Tick to commit, p95",
        f"{lag:.1f} s",
        f"To the end of a bare trigger's empty task: {p95(peers['task ended']):.1f} s",
        f"{most_lag} s",
        lag <= most_lag,
    )
    slowest = max((each for (_, tick), each in rows.lags.items() if tick == first), default=math.inf)
    yield Figure("The last commit of the first tick", f"{slowest:.1f} s")
    for stage in _STAGES:
        yield Figure(f"Tick to {stage}: median, p95", _spread(ours[stage]), _spread(peers[stage]))


def _stages(up: Up, dags: str) -> dict[str, list[float]]:
    """Return the seconds that runs took to each stage, from the last tick before their event."""
    runs = [[*map(seconds_of, row)] for row in query(up, _RUNS, dags)]
    return {stage: [run[at] - run[0] // TICK * TICK for run in runs] for at, stage in enumerate(_STAGES)}


def _spread(lags: list[float]) -> str:
    return f"{statistics.median(lags):.2f} s, {p95(lags):.2f} s" if lags else "no run"
