"""The interface that the emulator and the real service share: submit a job, then follow its instance."""

from __future__ import annotations

import base64
import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from enum import StrEnum
from typing import Any, NamedTuple, Protocol

from airflow_maxcompute.errors import DatabaseError, Error, OperationalError, ProgrammingError
from airflow_maxcompute.resources import ResourceStore
from airflow_maxcompute.tunnel import Tunnel

Row = tuple[Any, ...]

DEFAULT_PROJECT = "local"
DEFAULT_TIMEZONE = "Asia/Shanghai"
HISTORY_TIMEZONE = "Asia/Shanghai"
"""The tenant's history of jobs is cut into days of UTC+8, whatever a project's zone is."""
ROW_LIMIT = 10_000
"""The most rows of a result that any project shows without a download."""
DEFAULT_SLOTS = 8
CPU_COST_OF_A_SECOND = 100
PROJECT_ALIAS = "airflow.maxcompute.project.alias"
"""A flag of the emulator's project: a second name for it, which is that of the project it stands in for."""
OWNER_NAME = "ALIYUN$emulator"
TASK_NAME = "AnonymousSQLTask"


@dataclass(frozen=True)
class Job:
    """One submission: SET statements and one other statement, or a script in script mode."""

    sql: str
    hints: Mapping[str, str] = field(default_factory=dict)
    priority: int | None = None
    key: str | None = None
    """Submitting a known key returns its first instance and runs nothing."""


class Outcome(StrEnum):
    """The state of an instance, spelled as MaxCompute spells the status of the instance's task."""

    WAITING = "Waiting"
    RUNNING = "Running"
    SUCCESS = "Success"
    FAILED = "Failed"
    CANCELLED = "Cancelled"


@dataclass(frozen=True)
class Instance:
    """A submitted job as last seen. Times are aware; `error` is set once it has failed or was cancelled."""

    id: str
    outcome: Outcome
    created: datetime
    ended: datetime | None = None
    error: Error | None = None
    compute_seconds: float | None = None
    """Set only if the backend knows it without a further request.

    Otherwise call `Backend.compute_seconds`.
    """

    @property
    def terminated(self) -> bool:
        return self.outcome not in (Outcome.WAITING, Outcome.RUNNING)


class Column(NamedTuple):
    name: str
    type: str
    """As MaxCompute spells it: `BIGINT`, `DECIMAL(38,18)`, `ARRAY<STRING>`."""


@dataclass(frozen=True)
class Result:
    """The rows of a query. `rows` may load lazily, so slice or iterate it rather than copy it.

    ARRAY cells are lists, MAP and STRUCT cells dicts, DATETIME and TIMESTAMP cells naive in `timezone`.
    """

    columns: Sequence[Column]
    rows: Sequence[Row]
    timezone: str = DEFAULT_TIMEZONE


class InstanceNotFoundError(OperationalError):
    """The backend has no instance with this id: it never had, or has forgotten it."""


class UnreachableError(OperationalError):
    """No answer came, so a submission may or may not have been accepted."""


class NotSentError(UnreachableError):
    """No connection could be made, or the request was turned away, so it certainly had no effect."""


class ThrottledError(NotSentError):
    """The service turned a request away because too many are being made, so it had no effect."""


class RejectedError(ProgrammingError):
    """The service refuses the job's text, so no submission of that job has made an instance."""


class NotAllowedError(DatabaseError):
    """The account lacks a permission, or the job is over the project's cost limit. A person must act."""


class PartialCommitError(DatabaseError):
    """The job failed and so did its rollback, so running it again could write some rows twice."""


class Backend(Protocol):
    """A MaxCompute project. Every method may be called from any thread."""

    @property
    def project(self) -> str: ...

    @property
    def tunnel(self) -> Tunnel:
        """The tunnel, which uploads and downloads a table's rows in bulk."""

    @property
    def resources(self) -> ResourceStore:
        """The project's resources, and the functions that are made from them."""

    def submit(self, job: Job) -> str:
        """Start a job and return its instance id. Bad syntax may be a RejectedError, or fail the instance."""

    def poll(self, instance_id: str, wait: float = 0) -> Instance:
        """Return the instance once it has terminated, or as it stands after about `wait` seconds."""

    def result(self, instance_id: str) -> Result | None:
        """Return the rows of a successful instance, or None if its statement gives none."""

    def stop(self, instance_id: str) -> None:
        """Ask for an instance to be cancelled. One that has terminated is left as it is."""

    def job(self, instance_id: str) -> Job:
        """Return what was submitted to make an instance."""

    def compute_seconds(self, instance_id: str) -> float | None:
        """Return how many core-seconds a terminated instance used, or None if that is not known."""

    def logview(self, instance_id: str) -> str | None:
        """Return a link to the instance's details. It may hold a token, so keep it out of logs."""


def new_instance_id(now: datetime) -> str:
    """Make an id in MaxCompute's shape: the UTC time to the millisecond, then random characters."""
    suffix = base64.b32encode(secrets.token_bytes(10)).decode()[:10].lower()
    return f"{now.astimezone(UTC):%Y%m%d%H%M%S}{now.microsecond // 1000:03}g{suffix}"


def wait_for(backend: Backend, instance_id: str) -> Instance:
    """Wait until an instance has succeeded, or raise its error."""
    instance = backend.poll(instance_id, wait=5)
    while not instance.terminated:
        instance = backend.poll(instance_id, wait=5)
    if instance.error:
        raise instance.error
    return instance


def run_job(backend: Backend, job: Job) -> Result | None:
    """Run a job to its end and return its rows. An interrupted caller stops the instance."""
    instance_id = backend.submit(job)
    try:
        wait_for(backend, instance_id)
    except BaseException as error:
        if not isinstance(error, Error):
            backend.stop(instance_id)
        raise
    return backend.result(instance_id)
