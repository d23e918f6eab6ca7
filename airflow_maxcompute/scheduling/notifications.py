"""Delivers a task's alerts by email and through Airflow's notifiers. A failed delivery fails no run."""

from __future__ import annotations

import copy
import logging
import signal
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from html import escape
from typing import TYPE_CHECKING, Any

from airflow.sdk import conf

from airflow_maxcompute.tasks.model.properties import Properties
from airflow_maxcompute.tasks.state.alerts import Alert

if TYPE_CHECKING:
    from airflow.sdk import Context

Notifier = Callable[[Any], object]

OUTBOX_XCOM = "maxcompute.outbox"

log = logging.getLogger(__name__)


@dataclass
class Outbox:
    """Alerts that the scheduler has raised for a run, each with its subscribers' addresses."""

    letters: list[tuple[Alert, list[str]]] = field(default_factory=list)


@dataclass(frozen=True)
class AlertSender:
    properties: Properties
    notifiers: Sequence[Notifier]
    context: Context

    def __call__(self, alert: Alert, subscribers: Sequence[str] = ()) -> bool:
        wanted = alert.is_among(self.properties.wanted_alerts)
        deliveries = [partial(self._call, notifier, alert) for notifier in self.notifiers if wanted]
        if recipients := [*dict.fromkeys([*(self.properties.email if wanted else ()), *subscribers])]:
            deliveries.append(partial(self._mail, recipients, alert))
        with _timeout_paused():
            return sum(map(_attempt, deliveries)) > 0

    def _call(self, notifier: Notifier, alert: Alert) -> None:
        # Call a copy: a notifier renders its templates in place, and one run may raise several alerts.
        copy.copy(notifier)({**self.context, "alert": alert})

    def _mail(self, recipients: Sequence[str], alert: Alert) -> None:
        from airflow.providers.smtp.hooks.smtp import SmtpHook

        # Link to the log only if it is that of the alert's task. A DAG's callback gets the context of the
        # task that failed last, which may be another one.
        instance = self.context.get("ti")
        link = getattr(instance, "log_url", None) if instance and instance.task_id == alert.task else None
        body = f"<pre>{escape(alert.text)}</pre>" + (
            f'<a href="{escape(link)}">Open the log</a>' if link else ""
        )
        with SmtpHook(
            conf.get("email", "email_conn_id", fallback=None) or SmtpHook.default_conn_name
        ) as smtp:
            sender = smtp.from_email or conf.get("email", "from_email", fallback=None) or "airflow@localhost"
            smtp.send_email_smtp(
                to=list(recipients), subject=alert.subject, html_content=body, from_email=sender
            )


def _attempt(deliver: Callable[[], object]) -> bool:
    try:
        deliver()
    except Exception:
        log.exception("An alert could not be delivered")
        return False
    return True


@contextmanager
def _timeout_paused() -> Iterator[None]:
    """Stop the timer behind `execution_timeout`, so that a slow mail server cannot fail the task."""
    remaining = signal.setitimer(signal.ITIMER_REAL, 0)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, *remaining)
