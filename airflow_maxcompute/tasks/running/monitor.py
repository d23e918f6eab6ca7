"""Keeps a task's status up to date as a try goes on, and raises its alerts."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from datetime import date, datetime, timedelta

from airflow_maxcompute.tasks.model.alert_kinds import AlertKind
from airflow_maxcompute.tasks.model.run_requests import RunRequest
from airflow_maxcompute.tasks.model.schedules import Interval
from airflow_maxcompute.tasks.running.assertions import report
from airflow_maxcompute.tasks.running.plan import Plan
from airflow_maxcompute.tasks.state.alerts import Alert, Notify, raise_alert
from airflow_maxcompute.tasks.state.journal import Journal, MemoryStore, Store
from airflow_maxcompute.tasks.state.ledger import DateRanges, missing_dates_advice
from airflow_maxcompute.tasks.state.progress import LOST_TRY
from airflow_maxcompute.tasks.state.status import Status, StatusRecord, status_journal

_PAUSE_OF_WARNINGS = timedelta(hours=1)


class Monitor:
    """Follows one try of one task: lets it start, counts its failure, and raises its alerts."""

    def __init__(
        self,
        plan: Plan,
        run_id: str,
        task_store: Store,
        notify: Notify,
        dag_is_paused: Callable[[], bool] = lambda: False,
        is_routine: bool = False,
    ) -> None:
        """:param is_routine: The status is known to hold nothing of note, so it need not be read."""
        self._plan = plan
        self._run_id = run_id
        self._task_store = task_store
        self._notify = notify
        self._unknown: str | None = None
        with status_journal(MemoryStore() if is_routine else task_store, plan.name) as self._before:
            # A try that was already queued starts even though its DAG has been paused.
            if self._before.paused_dag and not dag_is_paused():
                self._before.resume()

    def obstacle(self, parents_succeeded: Callable[[], bool]) -> str | None:
        """Say which stopped task keeps this one from running, if one does."""
        name = self._plan.name
        # A stopped task is skipped with its descendants, but the scheduler starts a child if any parent ran.
        may_follow_one = len(self._plan.definition.after) > 1 and not parents_succeeded()
        upstream = self._plan.graph.ancestors(name)[1:] if may_follow_one else []
        for task in (name, *upstream):
            record = self._before if task == name else status_journal(self._task_store, task).record
            if record.status is not Status.ACTIVE:
                return f"task {task} is {record.status}"
        return None

    def announce_start(self) -> None:
        """Raise the `start` alert, unless the task is failing: failures in a row get only one message."""
        if not self._before.failures:
            self._alert(AlertKind.START)

    def announce_delay(self, due: datetime, now: datetime, detail: str) -> None:
        """Raise the `delay` alert, unless the task is failing.

        A run that was already due at the last such alert is late for the same reason, and gets none.
        """
        with self._status_journal() as record:
            if self._before.failures or (record.delayed and due <= record.delayed):
                return
            record.delayed = now
        self._alert(AlertKind.DELAY, detail)

    def announce_missing(self, dates: DateRanges) -> None:
        """Raise the `missing` alert for dates that need repair, unless one has named the latest of them."""
        if dates and dates[-1][1] != self._before.missing_through:
            with self._status_journal() as record:
                record.missing_through = dates[-1][1]
            self._alert(AlertKind.MISSING, missing_dates_advice(self._plan.name, dates))

    def announce_hold(self, tick: datetime, cause: str) -> None:
        """Raise the `held` alert, once for each unfinished run."""
        if tick != self._before.held:
            with self._status_journal() as record:
                record.held = tick
            self._alert(AlertKind.HELD, f"A run is unfinished, because {cause}.")

    def announce_warnings(self, findings: Mapping[str, str], request: RunRequest, now: datetime) -> None:
        """Raise the `warn` alert. The ticks of an interval repeat a warning only once an hour."""
        if request.is_scheduled and isinstance(self._plan.graph.schedule, Interval):
            recent = {key: at for key, at in self._before.warned.items() if now - at < _PAUSE_OF_WARNINGS}
            if findings.keys() <= recent.keys():
                return
            with self._status_journal() as record:
                record.warned = recent | dict.fromkeys(findings, now)
        self._alert(AlertKind.WARN, report(findings))

    def suspend_for_unknown(self, reason: str) -> None:
        self._unknown = reason
        with self._status_journal() as record:
            record.status, record.reason = Status.SUSPENDED, reason

    def count_success(self, missing: DateRanges = ()) -> None:
        """Reset the failure count and raise `success`, or `recovered` if no date is missing any more."""
        has_recovered = (self._before.alerted or self._before.posted) and not missing
        if self._before.failures or has_recovered:
            with self._status_journal() as record:
                record.failures = 0
                if has_recovered:
                    record.alerted, record.posted, record.missing_through = False, False, None
        self._alert(AlertKind.RECOVERED if has_recovered else AlertKind.SUCCESS)
        self.announce_missing(missing)

    def count_lost_try(self, business_date: date | None = None) -> None:
        """Count the failure of a last try whose end no worker saw, as when the worker died."""
        if self._before.status is Status.SUSPENDED:
            self._unknown = self._before.reason
        self.count_failure(LOST_TRY, business_date)

    def count_failure(self, detail: str, business_date: date | None = None) -> None:
        """Count a failed run, quarantine the task at its limit, and raise the alert.

        Failures in a row get one alert or, if their runs have business dates, one for each date.
        """
        properties = self._plan.definition.properties
        # A quarantined task owes its dates, and would run the frozen ones once it was thawed and resumed.
        limit = None if properties.frozen else properties.quarantine
        stop = AlertKind.UNKNOWN if self._unknown else None
        # Stored first: a stop must hold even if the process dies while it talks to a mail server.
        with self._status_journal() as record:
            if record.counted_run != self._run_id:
                record.failures, record.counted_run = record.failures + 1, self._run_id
            if limit and record.failures >= limit and not stop:
                stop, record.status = AlertKind.QUARANTINE, Status.QUARANTINED
                record.reason = record.reason or f"{record.failures} runs in a row failed; the last: {detail}"
        dated = f"Business date {business_date:%Y%m%d}: " if business_date else ""
        told = stop is not None and self._alert(stop, dated + (record.reason or ""))
        is_known = record.alerted and record.alerted_date == business_date
        if not told and not (self._before.failures and is_known):
            told = self._alert(AlertKind.FAILED, dated + detail)
        if told and not is_known:
            with self._status_journal() as record:
                record.alerted, record.alerted_date = True, business_date

    def _status_journal(self) -> Journal[StatusRecord]:
        """Read the status afresh, so that saving does not undo a SUSPEND or RESUME made during the run."""
        return status_journal(self._task_store, self._plan.name)

    def _alert(self, kind: AlertKind, detail: str = "") -> bool:
        alert = Alert(kind, self._plan.name, self._plan.local_tick, detail)
        return raise_alert(alert, self._before.subscribers, self._task_store, self._notify)
