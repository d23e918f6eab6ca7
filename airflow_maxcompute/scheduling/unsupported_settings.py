"""Detects the settings of Airflow that tasks do not support. Each process looks at its own settings."""

from __future__ import annotations

from collections.abc import Iterator

from airflow.sdk import conf
from airflow.sdk.exceptions import AirflowFailException

from airflow_maxcompute.errors import NotSupportedError

_DATABASE_BACKEND = "airflow.state.metastore.MetastoreBackend"


def setup_fault() -> str | None:
    """Name each unsupported setting, with the reason and the remedy."""
    return ". ".join(f"MaxCompute tasks cannot run with {fault}" for fault in _faults()) or None


def _faults() -> Iterator[str]:
    if conf.get("workers", "state_store_backend", fallback=""):
        yield (
            "[workers] state_store_backend, since the scheduler and the pages could not read what workers "
            "record; unset it on every component"
        )
    if conf.get("state_store", "backend", fallback=_DATABASE_BACKEND) != _DATABASE_BACKEND:
        yield (
            "a custom [state_store] backend, since their state must change in one transaction with their "
            "runs; unset it on every component"
        )
    if conf.getboolean("state_store", "clear_on_success", fallback=False):
        yield "[state_store] clear_on_success, since it erases what a run has sent; turn it off"
    if conf.getboolean("core", "multi_team", fallback=False):
        yield (
            "[core] multi_team, since watchers cannot reach a team's connections, and tasks and their state "
            "are not kept apart by team; turn it off, or run the tasks on an Airflow of their own"
        )


def require_supported_setup() -> None:
    if fault := setup_fault():
        raise NotSupportedError(fault)


def require_supported_worker() -> None:
    """Fail the task, with no retry, if this worker has an unsupported setting.

    The loader cannot catch that, since a worker may have settings that the DAG processor lacks.
    """
    if fault := setup_fault():
        raise AirflowFailException(fault)
