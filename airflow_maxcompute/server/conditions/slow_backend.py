"""Jobs under service conditions: they take their time, and only so many may be in flight."""

from __future__ import annotations

import threading
from random import Random
from typing import Any

from airflow_maxcompute.backend import Job
from airflow_maxcompute.engine.jobs.delays import DelayedJob
from airflow_maxcompute.engine.jobs.plans import plan_job
from airflow_maxcompute.server.conditions.counts import Counts
from airflow_maxcompute.server.conditions.latencies import latency_of
from airflow_maxcompute.server.conditions.limits import ServiceConditions
from airflow_maxcompute.server.exchange import RefusalError
from airflow_maxcompute.server.service import Service


class SlowBackend:
    """Wraps the emulator to give each job a latency, and to refuse jobs when too many are running.

    The emulator itself does the waiting, so a delayed job's instance and key are stored at once and survive a
    crash like any other's.
    """

    def __init__(self, service: Service, conditions: ServiceConditions, counts: Counts) -> None:
        self._backend = service.backend
        self._direct = service.tunnel.direct
        self._conditions = conditions
        self._counts = counts
        self._chance = Random(conditions.seed)
        self._lock = threading.Lock()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._backend, name)

    def submit(self, job: Job) -> str:
        plan = plan_job(job)
        project, latency = self._direct.run(lambda context: (context.project, latency_of(plan, context)))
        with self._lock:
            if len(project.unfinished_tasks()) >= self._conditions.concurrent_jobs:
                self._counts.add("refusals")
                # No such refusal was recorded, so its status, its code and its words are guesses.
                message = "Request rejected by flow control. Too many jobs are running in this project."
                raise RefusalError(429, "TooManyRequests", message)
            seconds = latency.draw(self._chance) * self._conditions.latency_scale
            return self._backend.submit(DelayedJob(**vars(job), seconds=seconds))
