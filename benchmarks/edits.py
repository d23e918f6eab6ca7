"""How soon an edit of one task file is in effect under `up`, among 10,000 files and among ten."""

import time
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import median

from airflow_maxcompute.scheduling.names import state_asset_name
from benchmarks.figures import Figure
from benchmarks.running import Up, query
from benchmarks.stream_tasks import stream_tasks

_FEW = 10
_ROUNDS = 3
_TARGET_SECONDS = 10
_PATIENCE_SECONDS = 300
# No divisor of a tick, so that the edits fall on different parts of one.
_PAUSE_SECONDS = 3

_WATCHER = """
SELECT max(trigger.created_date) FROM asset
JOIN asset_watcher ON asset_watcher.asset_id = asset.id JOIN trigger ON trigger.id = asset_watcher.trigger_id
WHERE asset.name = ? AND trigger.triggerer_id IS NOT NULL"""
_VERSIONS = "SELECT count(*) FROM serialized_dag WHERE dag_id = ? AND CAST(data AS TEXT) LIKE ?"
_IS_STALE = "SELECT is_stale FROM dag WHERE dag_id = ?"


def figures(*, idle: int = 10_000, bare: bool = False, postgres: bool = False) -> Iterator[Figure]:
    few, many = (_seconds_among(count, bare, postgres) for count in (_FEW, idle))
    for edit, seconds in many.items():
        yield Figure(
            f"{edit}, among {idle:,} files",
            f"{median(seconds):.1f} s, at most {max(seconds):.1f} s",
            f"Among {_FEW}: {median(few[edit]):.1f} s",
            f"{_TARGET_SECONDS} s",
            max(seconds) <= _TARGET_SECONDS,
        )


def _seconds_among(count: int, bare: bool, postgres: bool) -> dict[str, list[float]]:
    with stream_tasks(count, 0, bare=bare, postgres=postgres) as tasks:
        rounds = [dict(_edit(tasks.up, tasks.folder, number)) for number in range(_ROUNDS)]
    return {edit: [each[edit] for each in rounds] for edit in rounds[0]}


def _edit(up: Up, folder: Path, number: int) -> Iterator[tuple[str, float]]:
    """An edit is in effect once Airflow has the new body, or a triggerer has taken the new watcher.

    A deleted task's DAG must be stale, and have no watcher.
    """
    name, file = f"task_{number}", folder / f"{number}.sql"
    added, added_file = f"added_{number}", folder / f"added_{number}.sql"

    def watcher(task: str) -> object:
        return query(up, _WATCHER, state_asset_name(task))[0][0]

    def replace(old: str, new: str) -> Callable[[], object]:
        return lambda: file.write_text(file.read_text().replace(old, new))

    def restarts(old: str, new: str) -> float:
        last = watcher(name)
        return _seconds(replace(old, new), lambda: watcher(name) not in (last, None))

    def is_deleted() -> bool:
        return query(up, _IS_STALE, added)[0][0] and not watcher(added)

    body = replace("getdate()) FROM", "getdate()) AS edited FROM")
    yield "A body", _seconds(body, lambda: query(up, _VERSIONS, name, "%AS edited%")[0][0])
    yield "A schedule", restarts("10 seconds", "20 seconds")
    yield "A WHEN", restarts("WHEN ", "WHEN table_exists('arrivals') AND ")
    text = file.read_text().replace(name, added)
    yield "A new file", _seconds(lambda: added_file.write_text(text), lambda: watcher(added))
    yield "A deleted file", _seconds(added_file.unlink, is_deleted)


def _seconds(edit: Callable[[], object], is_in_effect: Callable[[], object]) -> float:
    time.sleep(_PAUSE_SECONDS)
    began = time.monotonic()
    edit()
    while not is_in_effect() and time.monotonic() < began + _PATIENCE_SECONDS:
        time.sleep(0.1)
    return time.monotonic() - began
