"""Runs one case's SQL under names that nothing else has, and drops what it made."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

from airflow_maxcompute.backend import Backend, Job, Result, run_job
from airflow_maxcompute.errors import Error
from airflow_maxcompute.sql.jobs import Step, plan_steps
from airflow_maxcompute.sql.split import split
from airflow_maxcompute.tasks.running.runner import Body, Runner, Try
from airflow_maxcompute.tasks.state.progress import Progress

_PLACEHOLDER = re.compile(r"\$([a-z]+)")


class Scratch:
    """The tables and streams of one case. In its SQL, `$stream` is a stream and any other `$word` a table."""

    def __init__(self, backend: Backend, hints: Mapping[str, str], prefix: str) -> None:
        self.backend = backend
        self.hints = hints
        self._prefix = prefix
        self.objects: dict[str, str] = {}
        """The kind of each name that was given out, and that may still exist."""

    def name(self, word: str) -> str:
        name = f"{self._prefix}_{word}"
        self.objects[name] = "STREAM" if word == "stream" else "TABLE"
        return name

    def fill(self, sql: str) -> str:
        return _PLACEHOLDER.sub(lambda match: self.name(match[1]), sql)

    def steps(self, sql: str) -> list[Step]:
        return plan_steps(split(self.fill(sql)), self.hints)

    def run(self, sql: str) -> None:
        if steps := self.steps(sql):
            self.run_steps(steps)

    def query(self, sql: str) -> Result | None:
        return self.backend.result(self.run_steps(self.steps(sql)))

    def run_steps(self, steps: Sequence[Step]) -> str:
        """Run the steps, and return the last instance's id.

        An interrupt stops the instance, so that it cannot create a table after the clean-up.
        """
        runner = Runner(self.backend, Body(steps), Progress(), lambda: None, Try())
        with runner.abandoning():
            runner.run()
        return runner.progress.attempts[-1].instance_id or ""

    def job(self, sql: str, key: str | None = None) -> Job:
        [step] = self.steps(sql)
        return replace(step.job, key=key)

    def drop_all(self) -> None:
        """Drop the streams, and then the tables. What cannot be dropped stays in `objects`."""
        for name, kind in sorted(self.objects.items(), key=lambda item: item[1] != "STREAM"):
            try:
                run_job(self.backend, Job(f"DROP {kind} IF EXISTS {name}", self.hints))
            except Error:
                continue
            del self.objects[name]
