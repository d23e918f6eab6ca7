"""Following an instance to its end."""

from __future__ import annotations

import json
import time
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Any, NamedTuple

import requests

from airflow_maxcompute.backend import (
    CPU_COST_OF_A_SECOND,
    TASK_NAME,
    Instance,
    InstanceNotFoundError,
    Outcome,
)
from airflow_maxcompute.errors import DatabaseError, Error, cancelled
from airflow_maxcompute.remote import failures
from airflow_maxcompute.remote.outputs import read_output
from airflow_maxcompute.remote.project import Project
from airflow_maxcompute.wire import documents

_FIRST_PAUSE = 0.05
_LONGEST_PAUSE = 2.0
_SUMMARY_SECONDS = 10
# Long enough to retry after a connection reset, and no longer, since the next statement waits while this
# one's cost is read.
_SUMMARY_PATIENCE_SECONDS = 2


class _Status(NamedTuple):
    terminated: bool
    created: datetime
    ended: datetime | None


def poll(project: Project, instance_id: str, wait: float) -> Instance:
    status = _await_status(project, instance_id, time.monotonic() + wait)
    # An instance's own status is Running from the start. Only the status of the MaxCompute task inside it
    # says whether it is still queued.
    word = _task_status(project, instance_id)
    if not status.terminated:
        outcome = Outcome.WAITING if word == Outcome.WAITING else Outcome.RUNNING
        return Instance(instance_id, outcome, status.created)
    word = word or read_output(project, instance_id).status
    if not word:
        # The job may have succeeded. If it were reported as failed, a retry would run it again under a new
        # key.
        raise InstanceNotFoundError(f"instance {instance_id} has ended, but the service does not say how")
    if word == Outcome.SUCCESS:
        return Instance(instance_id, Outcome.SUCCESS, status.created, status.ended)
    # A task that had not finished when its instance ended was stopped.
    outcome = Outcome.FAILED if word == Outcome.FAILED else Outcome.CANCELLED
    error = _error(instance_id, outcome, read_output(project, instance_id).text)
    return Instance(instance_id, outcome, status.created, status.ended, error)


def read_compute_seconds(project: Project, instance_id: str) -> float | None:
    """Read the CPU cost in the task's summary. DDL has none."""
    # Try both actions: Alibaba's SDKs ask for `instancesummary`, but only `summary` has been seen in recorded
    # traffic.
    for action in ("instancesummary", "summary"):
        with suppress(Error, AttributeError, LookupError, TypeError, ValueError):
            return _cpu_cost(project, instance_id, action) / CPU_COST_OF_A_SECOND
    return None  # No job should fail for want of its cost.


def _cpu_cost(project: Project, instance_id: str, action: str) -> float:
    path, task = project.instance_path(instance_id), {"taskname": TASK_NAME}
    reply = project.rest.persist(
        lambda: project.rest.send("get", path, action=action, params=task, seconds=_SUMMARY_SECONDS),
        _SUMMARY_PATIENCE_SECONDS,
    ).json()
    text = reply["Instance"]["JsonSummary"] if "Instance" in reply else reply["mapReduce"]["jsonSummary"]
    summary = json.loads(text)
    return float(summary["cost_cpu"] if "cost_cpu" in summary else summary["Cost"]["CPU"])


def _task_status(project: Project, instance_id: str) -> str:
    return project.ask_instance(instance_id, "taskstatus").findtext("Tasks/Task/Status", "").capitalize()


def _error(instance_id: str, outcome: Outcome, text: str) -> Error:
    error = failures.of_instance(text)
    if outcome is Outcome.CANCELLED and error.code != cancelled.code:
        return cancelled(text.strip() or f"instance {instance_id} was stopped")
    return error if text.strip() else DatabaseError(f"instance {instance_id} failed and gave no reason")


def _await_status(project: Project, instance_id: str, deadline: float) -> _Status:
    if answer := project.answer(instance_id):
        return _Status(True, _read_time(answer, "start"), _read_time(answer, "end"))
    pause = _FIRST_PAUSE
    while True:
        asked = time.monotonic()
        status = project.rest.persist(lambda: _ask_status(project, instance_id, deadline))
        if status.terminated or time.monotonic() >= deadline:
            return status
        # The time for which the server held the request counts towards the pause.
        time.sleep(max(0, min(asked + pause, deadline) - time.monotonic()))
        pause = min(pause * 2, _LONGEST_PAUSE)


def _ask_status(project: Project, instance_id: str, deadline: float) -> _Status:
    path = project.instance_path(instance_id)
    remaining = deadline - time.monotonic()
    if remaining > 0:
        try:
            seconds = min(remaining, 60)
            return _read_status(project.rest.send("get", path, action="instancestatus", seconds=seconds))
        except requests.ReadTimeout:
            pass  # The server decides how long it holds a request, and that outlasted the caller's wait.
    return _read_status(project.rest.send("get", path, seconds=30))


def _read_status(reply: Any) -> _Status:
    terminated = documents.parse(reply.content).findtext("Status") == "Terminated"
    has_end = terminated and reply.headers.get("x-odps-end-time", "").strip()
    return _Status(terminated, _read_time(reply, "start"), _read_time(reply, "end") if has_end else None)


def _read_time(reply: Any, event: str) -> datetime:
    if milliseconds := reply.headers.get(f"x-odps-{event}-time-ms"):
        return datetime.fromtimestamp(int(milliseconds) / 1000, UTC)
    moment = parsedate_to_datetime(reply.headers[f"x-odps-{event}-time"].strip())
    return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
