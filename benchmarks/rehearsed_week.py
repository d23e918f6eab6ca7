"""A week of a warehouse under the pytest fixture, beside the same jobs sent straight to the emulator.

The peer gets the files' statements and assertions, and none of the jobs with which the fixture looks around.
"""

import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from dataclasses import replace
from datetime import datetime, timedelta
from multiprocessing import get_context
from pathlib import Path
from typing import NamedTuple, ParamSpec, TypeVar
from unittest.mock import patch

from airflow_maxcompute.backend import Job, Row, run_job
from airflow_maxcompute.engine import Emulator
from airflow_maxcompute.testing.rehearsal import START, Rehearsal
from airflow_maxcompute.testing.timeline import Clock
from benchmarks.figures import Figure
from benchmarks.layered_warehouse import CUSTOMERS, write_warehouse

DAYS = 7
LIMIT = 1.5

P = ParamSpec("P")
T = TypeVar("T")
Sent = list[tuple[datetime, Job]]


class Week(NamedTuple):
    loading: float
    days: list[float]
    runs: int
    declarations: Sent
    jobs: Sent


def rehearsed(folder: str, tables: list[str]) -> Week:
    sent: Sent = []
    submit = Emulator.submit

    def recording(emulator: Emulator, job: Job) -> str:
        sent.append((rehearsal.now.replace(tzinfo=START.tzinfo), replace(job, key=None)))
        return submit(emulator, job)

    with closing(Rehearsal()) as rehearsal:
        with patch.object(Emulator, "submit", recording):
            loading = _seconds(rehearsal.load, folder)
            declarations = [(at, job) for at, job in sent if job.sql.startswith("CREATE")]
            days = [_seconds(rehearsal.advance, "1 day") for _ in range(DAYS)]
        runs = rehearsal.runs()
        if rehearsal.alerts or any(run.outcome != "success" for run in runs):
            raise AssertionError("the week has an alert, or a run that did not succeed")
        _require_whole_dates(rehearsal.sql, tables)
    # Only a task's jobs have a priority.
    return Week(
        loading, days, len(runs), declarations, [each for each in sent if each[1].priority is not None]
    )


def straight(week: Week, tables: list[str]) -> float:
    with Emulator(clock=(clock := Clock(START))) as emulator:

        def send(jobs: Sent) -> None:
            for clock.now, job in jobs:
                run_job(emulator, job)

        def query(sql: str) -> list[Row]:
            return [*result.rows] if (result := run_job(emulator, Job(sql))) else []

        send(week.declarations)
        seconds = _seconds(send, week.jobs)
        _require_whole_dates(query, tables)
    return seconds


def _require_whole_dates(query: Callable[[str], list[Row]], tables: list[str]) -> None:
    whole = {f"{START + timedelta(days=day - 1):%Y%m%d}": CUSTOMERS for day in range(DAYS)}
    for table in tables:
        found = query(f"SELECT ds, count(*) FROM {table} WHERE ds > '' GROUP BY ds")
        if dict(found) != whole:
            raise AssertionError(f"{table} has these rows by date: {found}")


def _seconds(work: Callable[P, object], *args: P.args, **kwargs: P.kwargs) -> float:
    start = time.perf_counter()
    work(*args, **kwargs)
    return time.perf_counter() - start


def _in_new_process(work: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """Neither side may find what the other has parsed or compiled."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(work, *args, **kwargs).result()


def figures(tasks: int = 300) -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as folder:
        tables = write_warehouse(Path(folder), tasks)
        week = _in_new_process(rehearsed, folder, tables)
    ours, peer = sum(week.days), _in_new_process(straight, week, tables)
    work = f"A week of {tasks:,} files, once loaded: {week.runs:,} runs, {len(week.jobs):,} jobs"
    measured = f"{ours:.1f} s, {ours / peer:.2f}x"
    yield Figure(work, measured, f"Straight: {peer:.1f} s", f"{LIMIT}x", ours <= LIMIT * peer)
    yield Figure("Its last day", f"{week.days[-1]:.1f} s", f"Its second: {week.days[1]:.1f} s")
    yield Figure("Loading them", f"{week.loading:.1f} s; with the week, {(week.loading + ours) / peer:.2f}x")
