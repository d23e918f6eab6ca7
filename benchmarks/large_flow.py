"""What one task's worker and a second `check` cost, as a flow grows tenfold."""

import json
import logging
import os
import resource
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any
from unittest.mock import patch

from benchmarks.figures import Figure, median_seconds
from benchmarks.flow_files import write_flow

_SMALL, _LARGE = 200, 2000


def figures() -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as scratch:
        os.environ |= {"AIRFLOW_HOME": scratch, "XDG_CACHE_HOME": scratch}
        logging.disable(logging.INFO)
        small, large = (Path(scratch, str(count), "flow") for count in (_SMALL, _LARGE))
        write_flow(small, _SMALL)
        edited = write_flow(large, _LARGE)[_LARGE // 10]
        (few, _), (many, whole) = _worker_seconds(small), _worker_seconds(large)
        yield Figure(
            "A worker's load, in a flow of 2,000 files",
            f"{many * 1000:.1f} ms",
            f"Of 200: {few * 1000:.1f} ms. The whole flow: {whole:.1f} s",
            "2x of 200",
            many <= 2 * few,
        )
        first = _check_seconds(large)
        edited.write_text(edited.read_text().replace("nvl(b.amount, 0)", "nvl(b.amount, 1)"))
        second = _check_seconds(large)
        yield Figure(
            "A second check of 2,000 files, after one edit",
            f"{second:.1f} CPU s",
            f"The first: {first:.1f} CPU s",
            "a tenth",
            second <= first / 10,
        )


class _Supervisor:
    """Answers a worker's requests for state from memory, and so without the time of two round trips."""

    def __init__(self, records: dict[str, str]) -> None:
        self._records = records

    def send(self, msg: Any) -> object:
        from airflow.sdk.execution_time import comms

        if isinstance(msg, comms.GetVariableKeys):
            return comms.VariableKeysResult(keys=[], total_entries=0)
        if isinstance(msg, comms.GetAssetByName):
            return comms.AssetResult(name=msg.name, uri=msg.name, group="", extra={})
        return comms.AssetStateStoreResult(value=json.loads(self._records[msg.key]))


def _worker_seconds(folder: Path) -> tuple[float, float]:
    """Time the load of a task in the last layer, up to its filled-in SQL, and then that of the root."""
    from airflow.sdk.execution_time import task_runner

    from airflow_maxcompute import load_task_dags
    from airflow_maxcompute.tasks.running.plan import Plan

    def load(name: str) -> None:
        wanted = {"_AIRFLOW_PARSING_CONTEXT_DAG_ID": folder.name, "_AIRFLOW_PARSING_CONTEXT_TASK_ID": name}
        with patch.dict(os.environ, wanted):
            # In a namespace of its own, as a DAG file would be.
            [dag] = eval("load(folder)", {"load": load_task_dags, "folder": folder})
        Plan(dag.get_task(name).graph, name, datetime.now(UTC)).steps()

    with patch.object(task_runner, "SUPERVISOR_COMMS", _Supervisor(_records(folder)), create=True):
        return median_seconds(lambda: load("layer9_7"), 51), median_seconds(lambda: load(folder.name), 1)


def _records(folder: Path) -> dict[str, str]:
    """Return what the DAG processor stores with a version of the flow."""
    from airflow_maxcompute.tasks.loading.folder import read_folder
    from airflow_maxcompute.tasks.model.stored import to_stored
    from airflow_maxcompute.tasks.state.journal import MemoryStore
    from airflow_maxcompute.tasks.versioning.excerpts import excerpts_of
    from airflow_maxcompute.tasks.versioning.graph_versions import follow_tasks, follow_timing

    [graph], store, now = read_folder(folder).graphs, MemoryStore(), datetime.now(UTC)
    follow_tasks(store, graph, now)
    follow_timing(store, graph, None, now)
    return {key: json.dumps(to_stored(record)) for key, record in excerpts_of(store, graph).items()}


def _check_seconds(folder: Path) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    command = [sys.executable, "-m", "airflow_maxcompute", "check", "--strict", str(folder)]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
