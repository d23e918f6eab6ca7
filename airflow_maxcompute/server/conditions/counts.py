"""Counts of a server's requests, jobs, download sessions, refusals and resets since it started."""

from __future__ import annotations

import threading
from collections import Counter
from typing import Any, Literal, get_args

from cachetools import LRUCache

from airflow_maxcompute.backend import Backend, Job
from airflow_maxcompute.sql.flags import WHEN_CHECK, is_on

Counted = Literal["requests", "jobs", "check_jobs", "download_sessions", "refusals", "resets"]

_REMEMBERED_INSTANCES = 10_000


class Counts:
    def __init__(self) -> None:
        self._counts: Counter[Counted] = Counter()
        self._instances: LRUCache[str, None] = LRUCache(_REMEMBERED_INSTANCES)
        self._lock = threading.Lock()

    def add(self, name: Counted) -> None:
        with self._lock:
            self._counts[name] += 1

    def add_job(self, job: Job, instance_id: str) -> None:
        """Count a job, but only once if it is sent again under the same key."""
        with self._lock:
            if instance_id not in self._instances:
                self._instances[instance_id] = None
                self._counts["jobs"] += 1
                self._counts["check_jobs"] += is_on(job.hints, WHEN_CHECK)

    def read(self) -> dict[str, int]:
        with self._lock:
            return {name: self._counts[name] for name in get_args(Counted)}


class CountingBackend:
    """Counts the jobs that a backend accepts."""

    def __init__(self, backend: Backend, counts: Counts) -> None:
        self._backend = backend
        self._counts = counts

    def __getattr__(self, name: str) -> Any:
        return getattr(self._backend, name)

    def submit(self, job: Job) -> str:
        instance_id = self._backend.submit(job)
        self._counts.add_job(job, instance_id)
        return instance_id
