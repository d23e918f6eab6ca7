"""Loading task files, beside Airflow's own building of as many one-task DAGs."""

import os
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

from benchmarks.figures import Figure, median_seconds

_TASK = """
CREATE TASK task_{0} SCHEDULE='10 seconds' TASKPROPERTIES('schedule_strategy'='3') COMMENT 'Copies stream {0}'
WHEN stream_has_data('stream_{0}')
AS INSERT INTO target_{0} SELECT id, sum(amount) FROM stream_{0} WHERE amount > 0 GROUP BY id;"""


def figures() -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["AIRFLOW_HOME"] = scratch
        small, large = _folder(scratch, 1000), _folder(scratch, 10_000)
        _load(small, only="task_1")
        ours, theirs = _timed(lambda: _load(small)), _timed(lambda: _build(1000))
        yield Figure(
            "1,000 files", f"{ours:.1f} s", f"Airflow alone: {theirs:.1f} s", "3 s more", ours - theirs <= 3
        )
        growth = _timed(lambda: _load(large)) / ours
        yield Figure("10,000 files", f"{growth:.1f}x", "1,000 files", "linear: 12x", growth <= 12)
        few, many = _worker_seconds(_folder(scratch, 10)), _worker_seconds(large)
        yield Figure(
            "A worker's load among 10,000",
            f"{many * 1000:.1f} ms",
            f"Among 10: {few * 1000:.1f} ms",
            "within 1.5x",
            many <= 1.5 * few,
        )


def _worker_seconds(folder: Path) -> float:
    """The graph's asset is at hand, as in a run that a watcher has started."""
    from airflow.sdk.execution_time import comms, task_runner

    (asset,) = _load(folder, only="task_5")[0].tasks[0].inlets
    answer = comms.AssetResult(name=asset.name, uri=asset.uri, group=asset.group, extra=asset.extra)
    with patch.object(task_runner, "SUPERVISOR_COMMS", SimpleNamespace(send=lambda _: answer), create=True):
        return median_seconds(lambda: _load(folder, only="task_5"), 51)


def _folder(scratch: str, count: int) -> Path:
    folder = Path(scratch, str(count))
    folder.mkdir()
    for number in range(count):
        (folder / f"{number}.sql").write_text(_TASK.format(number))
    return folder


def _timed(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def _load(folder: Path, only: str | None = None) -> list:
    from airflow.sdk.definitions.context import _AIRFLOW_PARSING_CONTEXT_DAG_ID as WANTED

    from airflow_maxcompute import load_task_dags

    os.environ.update({WANTED: only} if only else {})
    try:
        # In a namespace of its own, as a DAG file would be.
        dags = eval("load(folder)", {"load": load_task_dags, "folder": folder})
        assert len(dags) == (1 if only else int(folder.name))
        return dags
    finally:
        os.environ.pop(WANTED, None)


def _build(count: int) -> None:
    from airflow.sdk import DAG, BaseOperator

    for number in range(count):
        with DAG(f"task_{number}"):
            BaseOperator(task_id="task")
