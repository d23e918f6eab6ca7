"""Keeps a triggerer from scanning the table of triggers after every message of a trigger.

Airflow looks for new and for unused triggers on each pass of its loop, and a pass serves one request or a few
lines of log. With thousands of watchers, those scans cost many times what the request does.
"""

from __future__ import annotations

import math
import time
from collections.abc import Callable
from functools import cache, wraps

from airflow.jobs.triggerer_job_runner import TriggerRunnerSupervisor

# The pause after a scan, in multiples of the time that it took. With few triggers there is hardly any.
_PAUSE_FACTOR = 20
# A triggerer that gets no messages scans this often too.
_LONGEST_PAUSE_SECONDS = 1

Scan = Callable[[TriggerRunnerSupervisor], None]


@cache  # Only once, though every heartbeat sets the job's state again.
def space_out_scans() -> None:
    for name in ("load_triggers", "clean_unused"):
        setattr(TriggerRunnerSupervisor, name, _spaced_out(getattr(TriggerRunnerSupervisor, name)))


def _spaced_out(scan: Scan) -> Scan:
    resumes = -math.inf

    @wraps(scan)
    def scan_if_due(supervisor: TriggerRunnerSupervisor) -> None:
        nonlocal resumes
        # A scan takes on only so many new triggers, so more may be waiting behind those that it found.
        if (start := time.monotonic()) >= resumes or supervisor.creating_triggers:
            scan(supervisor)
            end = time.monotonic()
            resumes = end + min(_PAUSE_FACTOR * (end - start), _LONGEST_PAUSE_SECONDS)

    return scan_if_due
