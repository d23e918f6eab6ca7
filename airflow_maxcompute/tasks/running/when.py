"""Asks a project whether a condition holds."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from airflow_maxcompute.backend import Backend, Job, Result, Row, run_job
from airflow_maxcompute.errors import Error, Location, semantic_error
from airflow_maxcompute.sql.flags import WHEN_CHECK, without_script_mode
from airflow_maxcompute.sql.jobs import Step
from airflow_maxcompute.tasks.model.masking import Secrets

_SELECT = "SELECT "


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
