"""Tasks with work on every 10-second tick: what a run of one costs, and how many of them keep up."""

import os
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from benchmarks.running import (
    TICK,
    Up,
    cpu_by_component,
    next_tick,
    p95,
    query,
    rehearsal,
    seconds_of,
    sleep_until,
)
from benchmarks.stream_tasks import StreamTasks
from tests.live.rehearsal import eventually

TASKS = 30
"""How many run while their costs are measured."""
STEP = 5

_QUIET_SECONDS = 1.5
"""So long before a tick, the last tick's runs have ended."""
_MOST_WARM_UP_TICKS = 5

_TABLE = "CREATE TABLE out_{0} (n BIGINT);"
_FED = "CREATE TABLE fed (id BIGINT NOT NULL PRIMARY KEY) TBLPROPERTIES ('transactional'='true');"
_STREAM = "CREATE STREAM changes_{0} ON TABLE fed VERSION AS OF 1 STRMPROPERTIES ('read_mode'='append');"
_HEAD = "CREATE TASK {1}_{0} SCHEDULE='10 seconds' "
_TASKS = {
    "insert": "WHEN table_exists('out_{0}') AS INSERT INTO out_{0} VALUES (1);",
    "stream": "WHEN stream_has_data('changes_{0}') AS INSERT INTO out_{0} SELECT id FROM changes_{0};",
}
EMPTY_TASK = "PythonOperator(task_id='nothing', python_callable=lambda: None)"
LOADER = """
from airflow_maxcompute import load_task_dags

for dag in load_task_dags('tasks', timezone='UTC'):
    dag.is_paused_upon_creation = True
"""
_PEER = """
from airflow.sdk import DAG, get_parsing_context
from airflow.providers.standard.operators.python import PythonOperator, ShortCircuitOperator
from airflow_maxcompute.timetables import TaskTimetable
{prelude}

for n in range({most}):
    if get_parsing_context().dag_id in (None, f"{kind}_{{n}}"):
        schedule = TaskTimetable("10 seconds")
        with DAG(f"{kind}_{{n}}", schedule=schedule, max_active_runs=1, is_paused_upon_creation=True):
            {tasks}
"""


class Window(NamedTuple):
    tasks: int
    share_run: float
    lag: float
    runs_per_second: float
    is_exact: bool
    """No run was under way as it began or ended. Otherwise a part of some runs is counted, or missed."""
    cpu: Counter[str]
    """Seconds for each run, by component."""
    tables: Counter[str]
    """Bytes for each run."""
    logs: Counter[str]
    """`bytes` and `inodes` for each run."""

    @property
    def sustained(self) -> bool:
        return self.share_run >= 0.99 and self.lag < TICK


class _Run(NamedTuple):
    task: str
    id: str
    due: float
    ended: float


@dataclass
class BusyTasks:
    """The DAGs KIND_0, KIND_1 and so on, which are paused until they are measured."""

    up: Up
    kind: str
    most: int
    wait_until: Callable[[float], None] = sleep_until

    def unpause(self, tasks: int) -> set[str]:
        """Pause all other tasks, and return the names of these."""
        names = {f"{self.kind}_{number}" for number in range(tasks)}
        pause = f"UPDATE dag SET is_paused = dag_id NOT IN ({', '.join('?' * tasks)})"
        query(self.up, f"{pause} WHERE dag_id NOT LIKE '%.%'", *names)
        return names

    def measure(self, tasks: int, ticks: int) -> Window:
        start = self._warm_up(self.unpause(tasks))
        end = start + ticks * TICK
        # In this order, so that the CPU time of measuring the storage is left out.
        running, tables, cpu = self._running(), self.up.database.bytes_by_table(), cpu_by_component(self.up)
        began = time.time()
        self.wait_until(end - _QUIET_SECONDS)
        seconds, after = time.time() - began, (cpu_by_component(self.up), self.up.database.bytes_by_table())
        running |= self._running()
        self.wait_until(end + 2)
        runs = self._successes()
        lags = [run.ended - run.due // TICK * TICK for run in runs if start <= run.due < end]
        counted = [run for run in runs if began <= run.ended < began + seconds]
        growth = [
            {key: new[key] - old[key] for key in new} for old, new in zip((cpu, tables), after, strict=True)
        ]
        costs = [
            Counter({key: value / max(len(counted), 1) for key, value in totals.items()})
            for totals in (*growth, self._logs(counted))
        ]
        window = Window(
            tasks, len(lags) / (tasks * ticks), p95(lags), len(counted) / seconds, not running, *costs
        )
        print(f"{tasks} {self.kind}: {window.share_run:.0%} ran, p95 {window.lag:.1f} s", file=sys.stderr)
        return window

    def most_sustained(self, known: Window, ticks: int) -> int:
        """Search from where the CPU time of a run says that the cores would be full, in ever longer steps."""
        passed, failed = (known.tasks, self.most + STEP) if known.sustained else (0, known.tasks)
        tasks, step = int(0.9 * os.cpu_count() * TICK / known.cpu.total()), STEP
        while failed - passed > STEP:
            if not passed < (tasks := tasks // STEP * STEP) < failed:
                tasks = (passed + failed) // 2 // STEP * STEP
            if self.measure(tasks, ticks).sustained:
                passed, tasks = tasks, tasks + step
            else:
                failed, tasks = tasks, tasks - step
            step *= 2
        return passed

    def _warm_up(self, names: set[str]) -> float:
        """Wait until just before a tick at which each task has run and none is running, and return that tick.

        A task's first run makes its records, and starts late. If the tasks do not keep up, waiting is no use.
        """
        began = time.time()
        first = int(next_tick() + (TICK if next_tick() - began < _QUIET_SECONDS else 0))
        for tick in range(first, first + _MOST_WARM_UP_TICKS * TICK, TICK):
            self.wait_until(tick - _QUIET_SECONDS)
            if names <= {run.task for run in self._successes() if run.ended > began} - self._running():
                break
        return tick

    def _running(self) -> set[str]:
        sql = "SELECT dag_id FROM dag_run WHERE state IN ('queued', 'running') AND dag_id LIKE ?"
        return {name for (name,) in query(self.up, sql, f"{self.kind}%")}

    def _successes(self) -> list[_Run]:
        sql = "SELECT dag_id, run_id, run_after, end_date FROM dag_run WHERE dag_id LIKE ? AND state = ?"
        rows = query(self.up, sql, f"{self.kind}%", "success")
        return [_Run(task, run_id, seconds_of(due), seconds_of(ended)) for task, run_id, due, ended in rows]

    def _logs(self, runs: list[_Run]) -> Counter[str]:
        folders = [self.up.task_logs / f"dag_id={run.task}" / f"run_id={run.id}" for run in runs]
        paths = [path for folder in folders for path in (folder, *folder.rglob("*"))]
        return Counter(bytes=sum(path.stat().st_size for path in paths if path.is_file()), inodes=len(paths))


def task_files(kind: str, count: int) -> dict[str, str]:
    return {
        f"tasks/{kind}_{number}.sql": (_HEAD + _TASKS[kind]).format(number, kind) for number in range(count)
    }


def task_objects(count: int) -> str:
    return _FED + "".join((_TABLE + _STREAM).format(number) for number in range(count))


def peer_file(kind: str, count: int, tasks: str, prelude: str = "") -> str:
    return _PEER.format(kind=kind, most=count, tasks=tasks, prelude=prelude)


def write_files(folder: Path, files: Mapping[str, str]) -> None:
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


@contextmanager
def our_tasks(most: int, **options: bool) -> Iterator[dict[str, BusyTasks]]:
    """Tasks that insert a row if a table exists, and tasks that copy a stream."""
    files = {"busy.py": LOADER, **task_files("insert", most), **task_files("stream", most)}
    with _airflow(files, task_objects(most), [], **options) as (up, folder):
        feed_until = StreamTasks(up, folder, most).feed_until
        yield {"insert": BusyTasks(up, "insert", most), "stream": BusyTasks(up, "stream", most, feed_until)}


@contextmanager
def peer_tasks(kind: str, most: int, tasks: str, prelude: str = "", **options: bool) -> Iterator[BusyTasks]:
    files = {"busy.py": peer_file(kind, most, tasks, prelude)}
    objects = "".join(map(_TABLE.format, range(most)))
    # A peer's Airflow would not have this provider's imports loaded for it.
    settings = {"AIRFLOW__MAXCOMPUTE__PRELOAD": "False"}
    with _airflow(files, objects, ["--conn-id", "unused"], settings=settings, **options) as (up, _):
        eventually(lambda: query(up, "SELECT count(*) FROM dag") == [(most,)])
        yield BusyTasks(up, kind, most)


@contextmanager
def _airflow(
    files: Mapping[str, str], objects: str, arguments: list[str], **options: object
) -> Iterator[tuple[Up, Path]]:
    with tempfile.TemporaryDirectory() as scratch:
        dags = Path(scratch, "dags")
        (folder := dags / "tasks").mkdir(parents=True)
        write_files(dags, files)
        with rehearsal(Path(scratch, "home"), objects, [folder, "--dags", dags, *arguments], **options) as up:
            yield up, folder
