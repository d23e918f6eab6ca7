"""Removes the logs of runs that are gone. The scheduler cannot reach a worker's disk, so each helps."""

from __future__ import annotations

import os
import random
import re
import shutil
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any

from airflow.sdk import conf

from airflow_maxcompute.scheduling.keep import keep_of

if TYPE_CHECKING:
    from airflow.sdk import Context

_RUN_PREFIX = "run_id="
_USUAL_FOLDERS = "dag_id={{ ti.dag_id }}/run_id={{ ti.run_id }}/task_id="
_TIME_IN_ID = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d")
_NEXT_LOOK = ".maxcompute-next-look"
"""A file in a DAG's folder of logs. Its time of change says when a worker is next to look there."""
_LONGEST_PAUSE = timedelta(hours=1)
# The task waits meanwhile.
_MOST_SECONDS = 1
# They go in a URL.
_IDS_AT_ONCE = 50


def remove_logs(dag_id: str, run_ids: Iterable[str]) -> None:
    folder = _folder_of(dag_id)
    for run_id in run_ids:
        if "/" not in run_id:
            shutil.rmtree(folder / f"{_RUN_PREFIX}{run_id}", ignore_errors=True)


def with_log_removal(default_args: Mapping[str, Any]) -> dict[str, Any]:
    """Add the callback by which a worker sees to its own disk. Airflow only logs what a callback raises."""
    own = default_args.get("on_execute_callback") or []
    return {
        **default_args,
        "on_execute_callback": [*([own] if callable(own) else own), remove_logs_of_gone_runs],
    }


def remove_logs_of_gone_runs(context: Context) -> None:
    """Only the scheduler knows which old runs must stay, so this asks Airflow which it still has."""
    instance, keep = context["ti"], keep_of(context["dag"].tags)
    folder, end = _folder_of(instance.dag_id), time.monotonic() + _MOST_SECONDS
    # Under another template a folder's name need not be a run's id, and every run would seem to be gone.
    if not conf.get_mandatory_value("logging", "log_filename_template").startswith(_USUAL_FOLDERS):
        return
    if not (keep and folder.is_dir() and _is_time_to_look(folder, min(keep, _LONGEST_PAUSE))):
        return
    # A busy task has tens of thousands of folders. Reading their names is far quicker than asking their ages.
    cutoff = (datetime.now(UTC) - keep).isoformat()
    names = os.listdir(folder)  # noqa: PTH208 - with no Path for each
    run_ids = [name.removeprefix(_RUN_PREFIX) for name in names if name.startswith(_RUN_PREFIX)]
    old = sorted(each for each in run_ids if not (found := _TIME_IN_ID.search(each)) or found[0] < cutoff)
    batches = [old[start : start + _IDS_AT_ONCE] for start in range(0, len(old), _IDS_AT_ONCE)]
    # In any order, so that the runs which stay cannot always use up the time.
    for batch in random.sample(batches, len(batches)):
        gone = _gone(batch, lambda some: instance.get_dr_count(instance.dag_id, run_ids=list(some)))
        # A run whose id has a slash is in a folder that is named after only a part of it.
        remove_logs(instance.dag_id, [each for each in gone if _holds_tasks(folder / f"{_RUN_PREFIX}{each}")])
        if time.monotonic() > end:
            _put_next_look(folder, timedelta())
            return


def _folder_of(dag_id: str) -> Path:
    return Path(conf.get_mandatory_value("logging", "base_log_folder"), f"dag_id={dag_id}")


def _holds_tasks(folder: Path) -> bool:
    return all(path.name.startswith("task_id=") for path in folder.glob("*"))


def _is_time_to_look(folder: Path, pause: timedelta) -> bool:
    """Tell whether it is, and if so put the next look off. By chance, or all tasks would look on one tick."""
    try:
        is_time = (folder / _NEXT_LOOK).stat().st_mtime <= time.time()
        if not is_time:
            return False
    except FileNotFoundError:
        is_time = False
    _put_next_look(folder, pause * random.random())
    return is_time


def _put_next_look(folder: Path, pause: timedelta) -> None:
    (mark := folder / _NEXT_LOOK).touch()
    os.utime(mark, (due := time.time() + pause.total_seconds(), due))


def _gone(run_ids: Sequence[str], count: Callable[[Sequence[str]], int]) -> list[str]:
    """Find by halving the runs that Airflow does not have. It tells a worker only how many it has."""
    if (present := count(run_ids)) in (0, len(run_ids)):
        return [] if present else list(run_ids)
    middle = len(run_ids) // 2
    return [*_gone(run_ids[:middle], count), *_gone(run_ids[middle:], count)]
