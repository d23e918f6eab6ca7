"""Asks a project whether a condition holds."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime

from airflow_maxcompute.backend import Backend, Job, Result, Row, run_job
from airflow_maxcompute.errors import Error, Location, semantic_error
from airflow_maxcompute.sql.flags import WHEN_CHECK, without_script_mode
from airflow_maxcompute.sql.jobs import Step
from airflow_maxcompute.tasks.journal import Journal, Store
from airflow_maxcompute.tasks.masking import Secrets

CHECK_SUFFIX = ".when"

_SELECT = "SELECT "


@dataclass
class Check:
    """What a task's WHEN last gave."""

    holds: bool | None = None
    error: str | None = None
    since: datetime | None = None
    """When it first gave that."""
    at: datetime | None = None
    """When it last did. Only a watcher says, since otherwise each check is a run."""
    sent: int = 0
    """How many queries a watcher has sent it in. The task's state counts those of its runs."""

    def count_query(self) -> None:
        self.sent += 1

    def note(self, now: datetime, holds: bool | None, error: str | None = None) -> None:
        if holds != self.holds or self.since is None:
            self.since = now
        self.holds, self.error = holds, error

    def continue_from(self, earlier: Check) -> None:
        self.sent += earlier.sent
        if earlier.holds == self.holds and earlier.since:
            self.since = earlier.since


def check_journal(task_store: Store, name: str) -> Journal[Check]:
    return Journal(task_store, name + CHECK_SUFFIX, Check)


def condition_step(
    condition: str, start: Location, hints: Mapping[str, str], priority: int | None = None
) -> Step:
    """Return the query that evaluates a condition, which stands at `start` in the user's text."""
    return Step(
        Job(_SELECT + condition, {**without_script_mode(hints), WHEN_CHECK: "true"}, priority),
        start,
        len(_SELECT),
    )


def evaluate_condition(backend: Backend, step: Step) -> bool:
    """Run a `SELECT condition`. NULL counts as false; a condition that fails raises."""
    with _placing_errors(step):
        return _truth(run_job(backend, step.job))


def submit_condition(backend: Backend, step: Step) -> str:
    with _placing_errors(step):
        return backend.submit(step.job)


def read_condition(backend: Backend, step: Step, instance_id: str, seconds: float) -> bool | None:
    """Return what a submitted condition gave, or None if it is still running after about `seconds`."""
    with _placing_errors(step):
        instance = backend.poll(instance_id, seconds)
        if instance.error:
            raise instance.error
        return _truth(backend.result(instance_id)) if instance.terminated else None


@contextmanager
def _placing_errors(step: Step) -> Iterator[None]:
    try:
        yield
    except Error as error:
        raise Secrets.of([step.job]).hide_error(step.relocate(error)) from None


def only_row(result: Result | None, columns: int) -> Row:
    """Return the row of a query that has a condition for each column."""
    rows = result.rows[:2] if result else []
    if [len(row) for row in rows] != [columns]:
        raise semantic_error("a condition must give one value")
    return rows[0]


def truth(value: object) -> bool:
    if not isinstance(value, bool | None):
        raise semantic_error(f"a condition must be true or false, but this one gave {value!r}")
    return bool(value)


def _truth(result: Result | None) -> bool:
    return truth(*only_row(result, 1))
