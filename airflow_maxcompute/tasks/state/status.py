"""A task's status: whether it may run, how its last runs went, and who has been told."""

from __future__ import annotations

from dataclasses import dataclass, field
from datetime import date, datetime
from enum import StrEnum

from airflow_maxcompute.tasks.state.alerts import Subscription
from airflow_maxcompute.tasks.state.journal import Journal, Store

# Part of the stored format.
STATUS_SUFFIX = ".health"


class Status(StrEnum):
    ACTIVE = "ACTIVE"
    SUSPENDED = "SUSPENDED"
    QUARANTINED = "QUARANTINED"
    # Only ever shown. The stored status is kept for when the task's file is mended.
    BROKEN = "BROKEN"


@dataclass
class StatusRecord:
    """Kept apart from the task's in-flight state, because task statements write it too."""

    status: Status = Status.ACTIVE
    """For a root on Airflow, whether the DAG is paused overrides this."""
    reason: str | None = None
    """Why the task stopped itself."""
    paused_dag: bool = False
    """The DAG was paused for `reason`. So if it is found unpaused, someone has resumed the task."""
    failures: int = 0
    counted_run: str | None = None
    alerted: bool = False
    """An alert about the failures went out, so a `recovered` alert is due when they end."""
    posted: bool = False
    """Counts as `alerted`. Only format 1 sets it, for a dead worker's alert."""
    alerted_date: date | None = None
    """The business date of the last failure for which an alert went out."""
    missing_through: date | None = None
    """The latest missing date that an alert has named."""
    held: datetime | None = None
    """The tick of the last unfinished run that an alert has named."""
    delayed: datetime | None = None
    """When the last delay alert was raised."""
    warned: dict[str, datetime] = field(default_factory=dict)
    """When an alert last named each `warn.NAME`. Kept only for a task on an interval."""
    replaced: datetime | None = None
    """When the task took the name of a deleted one. Earlier runs belong to the deleted task."""
    subscribers: dict[str, Subscription] = field(default_factory=dict)
    """By user id."""

    @property
    def affects_runs(self) -> bool:
        """Whether a run that succeeds would be stopped by it, change it, or have anyone to tell."""
        is_stopped = self.status is not Status.ACTIVE or self.paused_dag
        return bool(is_stopped or self.failures or self.alerted or self.posted or self.subscribers)

    def suspend(self) -> None:
        if self.status is Status.ACTIVE:
            self.status = Status.SUSPENDED

    def resume(self) -> None:
        self.status, self.reason, self.paused_dag = Status.ACTIVE, None, False
        self.failures, self.counted_run = 0, None


def status_journal(task_store: Store, name: str) -> Journal[StatusRecord]:
    return Journal(task_store, name + STATUS_SUFFIX, StatusRecord)
