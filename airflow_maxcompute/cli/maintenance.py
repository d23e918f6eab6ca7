"""`airflow maxcompute clean` and `health`, for cron jobs and probes."""

from __future__ import annotations

from argparse import Namespace
from datetime import UTC, datetime

from airflow_maxcompute.scheduling.metadb.health import absent, scheduler_fault
from airflow_maxcompute.scheduling.metadb.known_tasks import read_problems
from airflow_maxcompute.scheduling.metadb.old_runs import remove_runs
from airflow_maxcompute.scheduling.metadb.watchers import watcher_fault
from airflow_maxcompute.scheduling.unsupported_settings import require_supported_setup


def clean(arguments: Namespace) -> int:
    print(f"Removed runs: {remove_runs(datetime.now(UTC) - arguments.keep)}")
    return 0


def health(arguments: Namespace) -> int:
    require_supported_setup()
    broken = [str(problem) for problems in read_problems().values() for problem in problems]
    faults = [*filter(None, [scheduler_fault(), absent("dag-processor"), watcher_fault()]), *broken]
    print("\n".join(faults) or "Nothing keeps tasks from running.")
    return int(bool(faults))
