"""What `up` does for its Airflow between edits."""

from __future__ import annotations

import time
from datetime import UTC, datetime, timedelta

from airflow_maxcompute.scheduling.metadb.old_runs import remove_runs
from airflow_maxcompute.scheduling.metadb.parsing import request_parse
from airflow_maxcompute.scheduling.metadb.watchers import awaiting_parse, watcher_fault


class Housekeeping:
    def __init__(self, keep: timedelta | None) -> None:
        self._keep = keep
        self._last_done: dict[str, float] = {}
        self._unwatched: set[str] = set()
        self._fault: str | None = None

    def tend(self) -> None:
        # Only a parse makes a watcher, so ask for one if a DAG lacks it, as after it is unpaused.
        unwatched = awaiting_parse()
        if unwatched - self._unwatched or (unwatched and self._is_due("parse", 15)):
            self._last_done["parse"] = time.monotonic()
            request_parse()
        self._unwatched = unwatched
        if not unwatched and self._is_due("watchers", 10) and (fault := watcher_fault()) != self._fault:
            print(fault or "WHEN is being checked again.")
            self._fault = fault
        if self._keep and self._is_due("retention", min(self._keep.total_seconds(), 600)):
            remove_runs(datetime.now(UTC) - self._keep)

    def _is_due(self, chore: str, seconds: float) -> bool:
        now = time.monotonic()
        if due := now >= self._last_done.setdefault(chore, now) + seconds:
            self._last_done[chore] = now
        return due
