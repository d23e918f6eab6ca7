"""Whether a task may run, how its last runs went, and whom to tell."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import date, datetime
from enum import StrEnum

from airflow_maxcompute.tasks.alerts import (
    Alert,
    AlertKind,
    Notify,
    Subscription,
    raise_alert,
)
from airflow_maxcompute.tasks.journal import Journal, Store
from airflow_maxcompute.tasks.ledger import DateRanges, missing_dates_advice
from airflow_maxcompute.tasks.plan import Plan
from airflow_maxcompute.tasks.progress import LOST_TRY

HEALTH_SUFFIX = ".health"


class Status(StrEnum):
    ACTIVE = "ACTIVE"
    SUSPENDED = "SUSPENDED"
    QUARANTINED = "QUARANTINED"


@dataclass
class Health:
    """Kept apart from the task's in-flight state, because task statements write it too."""

    status: Status = Status.ACTIVE
    """Of a root on Airflow, the DAG's pause switch has the last word."""
    reason: str | None = None
    """Why the task stopped itself."""
    paused_dag: bool = False
    """The DAG was paused for that reason. So if it runs again, someone has turned it back on."""
    failures: int = 0
    counted_run: str | None = None
    alerted: bool = False
    """Someone has heard of the failures, and is owed the news that they are over."""
    posted: bool = False
    """Set when a dead worker's alert was sent. Its delivery is not confirmed."""
    alerted_date: date | None = None
    """The business date of the last failure that someone has heard of."""
    missing_through: date | None = None
    """The latest missing date that an alert has named."""
    held: datetime | None = None
    """The tick of the last unfinished run that an alert has named."""
    delayed: datetime | None = None
    """When the last delay alert was raised."""
    replaced: datetime | None = None
    """When the task took the name of a deleted one, whose runs are not its own."""
    subscribers: dict[str, Subscription] = field(default_factory=dict)
    """By user id."""

    def suspend(self) -> None:
        if self.status is Status.ACTIVE:
            self.status = Status.SUSPENDED

    def resume(self) -> None:
        self.status, self.reason, self.paused_dag = Status.ACTIVE, None, False
        self.failures, self.counted_run = 0, None


def health_journal(task_store: Store, name: str) -> Journal[Health]:
    return Journal(task_store, name + HEALTH_SUFFIX, Health)


class Monitor:
    """Follows one try of one task: lets it start, counts its failure, and raises its alerts."""

    def __init__(
        self,
        plan: Plan,
        run_id: str,
        task_store: Store,
        notify: Notify,
        dag_is_paused: Callable[[], bool] = lambda: False,
    ) -> None:
        self._plan = plan
        self._run_id = run_id
        self._task_store = task_store
        self._notify = notify
        self._unknown: str | None = None
        with self._changing() as self._before:
            # A try that was already queued starts even though its DAG has been paused.
            if self._before.paused_dag and not dag_is_paused():
                self._before.resume()

    def obstacle(self) -> str | None:
        """Say which stopped task keeps this one from running, if one does."""
        name = self._plan.name
        # With one parent, the parent's being skipped has already stopped this task.
        upstream = self._plan.graph.ancestors(name)[1:] if len(self._plan.definition.after) > 1 else []
        for task in (name, *upstream):
            health = self._before if task == name else health_journal(self._task_store, task).record
            if health.status is not Status.ACTIVE:
                return f"task {task} is {health.status}"
        return None

    def announce_start(self) -> None:
        """Not while the task is failing: a streak gets one message."""
        if not self._before.failures:
            self._alert(AlertKind.START)

    def announce_delay(self, due: datetime, now: datetime, detail: str) -> None:
        """Runs that were already due at the last such alert are late for the same reason, and get none."""
        if not self._before.failures and not (self._before.delayed and due <= self._before.delayed):
            with self._changing() as health:
                health.delayed = now
            self._alert(AlertKind.DELAY, detail)

    def announce_missing(self, dates: DateRanges) -> None:
        """Name the dates that need repair, unless that has been done for the latest of them."""
        if dates and dates[-1][1] != self._before.missing_through:
            with self._changing() as health:
                health.missing_through = dates[-1][1]
            self._alert(AlertKind.MISSING, missing_dates_advice(self._plan.name, dates))

    def announce_hold(self, tick: datetime, cause: str) -> None:
        """Once for each unfinished run."""
        if tick != self._before.held:
            with self._changing() as health:
                health.held = tick
            self._alert(AlertKind.HELD, f"A run is unfinished, because {cause}.")

    def stop_in_doubt(self, reason: str) -> None:
        self._unknown = reason
        with self._changing() as health:
            health.status, health.reason = Status.SUSPENDED, reason

    def count_success(self, missing: DateRanges = ()) -> None:
        """A task has recovered only once none of its dates is missing."""
        has_recovered = (self._before.alerted or self._before.posted) and not missing
        if self._before.failures or has_recovered:
            with self._changing() as health:
                health.failures = 0
                if has_recovered:
                    health.alerted, health.posted, health.missing_through = False, False, None
        self._alert(AlertKind.RECOVERED if has_recovered else AlertKind.SUCCESS)
        self.announce_missing(missing)

    def count_lost_try(self, business_date: date | None = None) -> None:
        """Count a last try that ended without a worker seeing it."""
        if self._before.status is Status.SUSPENDED:
            self._unknown = self._before.reason
        self.count_failure(LOST_TRY, business_date, is_lost=True)

    def count_failure(self, detail: str, business_date: date | None = None, is_lost: bool = False) -> None:
        """A streak gets one alert or, if its runs have business dates, one for each date."""
        limit = self._plan.definition.properties.quarantine
        stop = AlertKind.UNKNOWN if self._unknown else None
        # Stored first: a stop must hold even if the process dies while it talks to a mail server.
        with self._changing() as health:
            if health.counted_run != self._run_id:
                health.failures, health.counted_run = health.failures + 1, self._run_id
            if limit and health.failures >= limit and not stop:
                stop, health.status = AlertKind.QUARANTINE, Status.QUARANTINED
                health.reason = health.reason or f"{health.failures} runs in a row failed; the last: {detail}"
        dated = f"Business date {business_date:%Y%m%d}: " if business_date else ""
        told = stop is not None and self._alert(stop, dated + (health.reason or ""))
        is_known = (health.alerted or (is_lost and health.posted)) and health.alerted_date == business_date
        if not told and not (self._before.failures and is_known):
            told = self._alert(AlertKind.FAILED, dated + detail)
        if told and not is_known:
            with self._changing() as health:
                health.alerted, health.posted, health.alerted_date = not is_lost, is_lost, business_date

    def _changing(self) -> Journal[Health]:
        """Read afresh each time, so as not to undo a SUSPEND or RESUME that came during the run."""
        return health_journal(self._task_store, self._plan.name)

    def _alert(self, kind: AlertKind, detail: str = "") -> bool:
        alert = Alert(kind, self._plan.name, self._plan.local_tick, detail)
        return raise_alert(alert, self._before.subscribers, self._task_store, self._notify)
