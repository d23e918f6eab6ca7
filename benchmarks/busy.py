"""Tasks with work on every 10-second tick, beside an empty Airflow task and beside the Alibaba provider."""

import json
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from airflow_maxcompute.wire.address import find_server
from benchmarks.figures import Figure
from benchmarks.running import TICK, cpu_seconds, next_tick, p95, query, rehearsal, sleep_until
from tests.live.rehearsal import Rehearsal, eventually

MOST = 80
TICKS = 3

_TABLE = "CREATE TABLE out_{0} (n BIGINT);"
_TASK = """
CREATE TASK busy_{0} SCHEDULE='10 seconds' WHEN table_exists('out_{0}')
AS INSERT INTO out_{0} VALUES (1);"""
_OURS = "from airflow_maxcompute import load_task_dags\nload_task_dags('tasks')"
_PEER = """
from airflow.sdk import DAG, get_parsing_context
from airflow.providers.standard.operators.python import PythonOperator, ShortCircuitOperator
from airflow_maxcompute.timetables import TaskTimetable
{imports}

def has_work(n):
    with MaxComputeHook().get_client().execute_sql(f"SELECT table_exists('out_{{n}}')").open_reader() as rows:
        return rows[0][0]

for n in range({most}):
    if get_parsing_context().dag_id in (None, f"busy_{{n}}"):
        schedule = TaskTimetable("10 seconds")
        with DAG(f"busy_{{n}}", schedule=schedule, max_active_runs=1, is_paused_upon_creation=True):
            {tasks}
"""
_EMPTY = _PEER.format(
    most=MOST, imports="", tasks="PythonOperator(task_id='nothing', python_callable=lambda: None)"
)
_ALIBABA = _PEER.format(
    most=MOST,
    imports="from airflow.providers.alibaba.cloud.hooks.maxcompute import MaxComputeHook\n"
    "from airflow.providers.alibaba.cloud.operators.maxcompute import MaxComputeSQLOperator",
    tasks="ShortCircuitOperator(task_id='check', python_callable=has_work, op_args=[n]) >> "
    "MaxComputeSQLOperator(task_id='insert', sql=f'INSERT INTO out_{n} VALUES (1)')",
)


class Window(NamedTuple):
    tasks: int
    share_run: float
    lag: float
    cpu_per_run: float

    @property
    def sustained(self) -> bool:
        return self.share_run >= 0.99 and self.lag < TICK


def figures(*, bare: bool = False) -> Iterator[Figure]:
    with _airflow(_EMPTY, bare) as up:
        empty = _measure(up, 30)
    with _airflow(_OURS, bare) as up:
        ours = _measure(up, 30)
        our_most = _most_sustained(up, ours)
    with _airflow(_ALIBABA, bare) as up:
        peer = _measure(up, 30)
        peer_most = _most_sustained(up, peer)
    cpu = f"{ours.cpu_per_run * 1000:.0f} ms"
    yield Figure(
        "30 busy tasks: ticks run",
        f"{ours.share_run:.0%}",
        f"Alibaba: {peer.share_run:.0%}",
        "100%",
        ours.share_run == 1,
    )
    ratio = ours.cpu_per_run / empty.cpu_per_run
    yield Figure(
        "CPU a tick",
        f"{cpu}, {ratio:.2f}x",
        f"Empty task: {empty.cpu_per_run * 1000:.0f} ms",
        "1.5x",
        ratio <= 1.5,
    )
    ratio = peer.cpu_per_run / ours.cpu_per_run
    yield Figure(
        "CPU a tick",
        f"{cpu}, {ratio:.1f}x less",
        f"Alibaba: {peer.cpu_per_run * 1000:.0f} ms",
        "2.5x less",
        ratio >= 2.5,
    )
    yield Figure(
        "Most busy tasks sustained", str(our_most), f"Alibaba: {peer_most}", "2x", our_most >= 2 * peer_most
    )


@contextmanager
def _airflow(dag_file: str, bare: bool) -> Iterator[Rehearsal]:
    ours = dag_file == _OURS
    with tempfile.TemporaryDirectory() as scratch:
        dags = Path(scratch, "dags")
        (dags / "tasks").mkdir(parents=True)
        (dags / "busy.py").write_text(dag_file)
        for number in range(MOST if ours else 0):
            (dags / "tasks" / f"{number}.sql").write_text(_TASK.format(number))
        tables = "".join(map(_TABLE.format, range(MOST)))
        arguments = [dags / "tasks", "--dags", dags, *([] if ours else ["--conn-id", "unused"])]
        # A peer's Airflow would not have this provider's imports loaded for it.
        settings = {} if ours else {"AIRFLOW__MAXCOMPUTE__PRELOAD": "False"}
        with rehearsal(Path(scratch, "home"), tables, arguments, bare=bare, settings=settings) as up:
            eventually(lambda: query(up, "SELECT count(*) FROM dag") == [(MOST,)])
            address = find_server(up.home)
            keys = {"access_key_id": address.access_id, "access_key_secret": address.secret}
            extra = json.dumps({**keys, "project": address.project, "endpoint": address.endpoint})
            up.api(
                "POST",
                "connections",
                json={"connection_id": "maxcompute_default", "conn_type": "maxcompute", "extra": extra},
            )
            yield up


def _measure(up: Rehearsal, tasks: int) -> Window:
    query(up, "UPDATE dag SET is_paused = CAST(substr(dag_id, 6) AS INT) >= ?", tasks)
    # Runs are caught up on during the first tick, so that one is not measured.
    start = next_tick() + TICK
    end = start + TICKS * TICK
    sleep_until(start)
    before = cpu_seconds(up)
    sleep_until(end)
    spent = cpu_seconds(up) - before
    sleep_until(end + 2)
    rows = query(up, "SELECT run_after, end_date FROM dag_run WHERE state = 'success'")
    runs = [[datetime.fromisoformat(time).replace(tzinfo=UTC).timestamp() for time in row] for row in rows]
    lags = [ended - due // TICK * TICK for due, ended in runs if start <= due < end]
    ended_within = sum(start <= ended < end for _, ended in runs)
    window = Window(tasks, len(lags) / (tasks * TICKS), p95(lags), spent / max(ended_within, 1))
    print(window, file=sys.stderr)
    return window


def _most_sustained(up: Rehearsal, known: Window) -> int:
    """Search in steps of five, from where the CPU time of a run says that the cores would be nearly full."""
    passed, failed = (known.tasks, MOST + 5) if known.sustained else (0, known.tasks)
    tasks = int(1.6 * TICK / known.cpu_per_run) // 5 * 5
    if not known.sustained:
        # Waiting, and not the cores, may be what held it back.
        tasks = min(tasks, known.tasks - 10)
    while failed - passed > 5:
        tasks = min(max(tasks, passed + 5), failed - 5)
        passed, failed = (tasks, failed) if _measure(up, tasks).sustained else (passed, tasks)
    return passed
