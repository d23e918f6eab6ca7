"""The emulator as a backend: it accepts jobs, runs each on a thread, and answers for their instances."""

from __future__ import annotations

import json
import logging
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

from cachetools import FIFOCache

from airflow_maxcompute.backend import (
    DEFAULT_PROJECT,
    DEFAULT_SLOTS,
    Instance,
    InstanceNotFoundError,
    Job,
    Outcome,
    Result,
    new_instance_id,
)
from airflow_maxcompute.engine.arrow_rows import ResultStore
from airflow_maxcompute.engine.context import Context, Footprint, Project, UnfinishedTask
from airflow_maxcompute.engine.direct.direct_access import DirectAccess
from airflow_maxcompute.engine.direct.resources import EmulatedResources
from airflow_maxcompute.engine.functions.registry import Function
from airflow_maxcompute.engine.jobs.delays import DelayedJob, Delays
from airflow_maxcompute.engine.jobs.execution import execute_job
from airflow_maxcompute.engine.jobs.plans import Plan, plan_job
from airflow_maxcompute.engine.jobs.threads import JobThreads
from airflow_maxcompute.engine.store.admission import Admission, Ticket
from airflow_maxcompute.engine.store.catalog import UserFunction
from airflow_maxcompute.engine.store.database import Database
from airflow_maxcompute.engine.store.instance_log import InstanceLog, Record, Usage
from airflow_maxcompute.engine.store.transaction import INTERRUPT_SECONDS, CommitInDoubtError, Transaction
from airflow_maxcompute.engine.udfs.own_files import OwnFiles
from airflow_maxcompute.errors import Error, InterfaceError, OperationalError, cancelled, internal_error
from airflow_maxcompute.home import project_in
from airflow_maxcompute.sql.flags import LOWEST_PRIORITY, PRIORITY_ENABLED, is_on

if TYPE_CHECKING:
    from airflow_maxcompute.engine.direct.tunnel import EmulatedTunnel

log = logging.getLogger(__name__)

_RECENT_RECORDS = 64
_RECENT_CHARACTERS = 4 * 2**20
_KEPT_CHECKS = 4096
_KEPT_CHECK_BYTES = 64 * 2**20


def _records(count: int, characters: int) -> FIFOCache[str, Record]:
    """Return a cache that is bounded both ways. The newest record fits however long its text is."""
    return FIFOCache(
        characters, lambda record: min(max(len(record.job.sql), characters // count), characters)
    )


def _is_logged(job: Job, plan: Plan) -> bool:
    """Tell whether a job's instance is stored. Checks without a key are not: they come every few seconds."""
    return job.key is not None or not plan.is_check


@dataclass
class _Run:
    record: Record
    plan: Plan
    transaction: Transaction
    delay: float = 0
    has_queued: bool = False
    started: datetime | None = None
    is_in_doubt: bool = False
    footprint: Footprint = field(default_factory=Footprint)
    ended: threading.Event = field(default_factory=threading.Event)

    @property
    def instance(self) -> Instance:
        instance = self.record.instance
        is_waiting = self.transaction.is_waiting and self.has_queued and not instance.terminated
        return replace(instance, outcome=Outcome.WAITING) if is_waiting else instance

    @property
    def is_logged(self) -> bool:
        return _is_logged(self.record.job, self.plan)

    @property
    def usage(self) -> Usage:
        return Usage(self.started, [*map(str, self.footprint.read)], [*map(str, self.footprint.written)])

    def cancel_and_wait(self) -> None:
        self.transaction.cancel()
        while not self.ended.wait(INTERRUPT_SECONDS):
            self.transaction.cancel()


class Emulator:
    """A MaxCompute project on DuckDB. It implements `Backend`.

    :param home: The folder that holds the project, which one emulator may have open at a time.
        Without it the project is fresh, and lives in memory.
    :param clock: Returns the time, with its zone.
    :param project: The project that a name without one is in. A home knows its own.
    :param slots: How many jobs compute at once. The others wait, but never DDL or a query of no table.
    :param quota_priority: Start waiting jobs by priority, as a quota can, whatever the project's setting.
    """

    def __init__(
        self,
        home: Path | None = None,
        clock: Callable[[], datetime] = lambda: datetime.now(UTC),
        *,
        project: str = DEFAULT_PROJECT,
        slots: int = DEFAULT_SLOTS,
        quota_priority: bool = False,
    ) -> None:
        if slots < 1:
            raise InterfaceError(f"slots is {slots}, so nothing could run; give 1 or more")
        name = project_in(home) if home else project.lower()
        self._project = Project(name, lambda: clock().astimezone(UTC), self._unfinished_tasks, self._load_udf)
        self._own_files = OwnFiles()
        self._quota_priority = quota_priority
        self._database = Database(home)
        self._instances = InstanceLog(self._database, survives_crashes=home is not None)
        self._admission = Admission(slots, self._goes_by_priority)
        self._direct = DirectAccess(self._database, self._admission, lambda: self._project)
        self._delays = Delays()
        self._threads = JobThreads()
        self._results = ResultStore()
        self._lock = threading.Lock()
        self._running: dict[str, _Run] = {}
        self._recent = _records(_RECENT_RECORDS, _RECENT_CHARACTERS)
        self._checks = _records(_KEPT_CHECKS, _KEPT_CHECK_BYTES)
        self._check_results = ResultStore(_KEPT_CHECKS, _KEPT_CHECK_BYTES)
        self._closed = False
        if home is not None:
            # Open the home even if the disk is full. An instance with no outcome reads as failed anyway.
            with suppress(OperationalError):
                self._instances.fail_unfinished(clock())
            self._project = replace(self._project, flags=self._database.project_flags())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @property
    def project(self) -> str:
        return self._project.name

    @property
    def timezone(self) -> str:
        return self._project.timezone

    @property
    def tunnel(self) -> EmulatedTunnel:
        # Imported late: Arrow is slow to load, and many a job needs none.
        from airflow_maxcompute.engine.direct.tunnel import EmulatedTunnel

        return EmulatedTunnel(self._direct, self._instances)

    @property
    def resources(self) -> EmulatedResources:
        return EmulatedResources(self._direct)

    def submit(self, job: Job) -> str:
        delay = job.seconds if isinstance(job, DelayedJob) else 0
        job = Job(job.sql, dict(job.hints), job.priority, job.key)
        plan = plan_job(job)
        with self._lock:
            if self._closed:
                raise OperationalError("the emulator is closed")
            now = self._project.clock()
            self._instances.prune(now)
            instance = Instance(new_instance_id(now), Outcome.RUNNING, now)
            if _is_logged(job, plan):
                first = self._instances.add(Record(instance, job), plan.settings)
                if first != instance.id:
                    return first
            ticket = self._admission.issue(plan.priority, plan.needs_slot)
            transaction = Transaction(self._database, self._admission, ticket)
            run = self._running[instance.id] = _Run(Record(instance, job), plan, transaction, delay)
            if delay:
                self._delays.add(instance.id, delay, partial(self._start, run, ticket))
            else:
                self._start(run, ticket)
        return instance.id

    def poll(self, instance_id: str, wait: float = 0) -> Instance:
        run = self._running.get(instance_id)
        if run and not (run.ended.wait(wait) and run.is_in_doubt):
            return run.instance
        return self._record(instance_id).instance

    def result(self, instance_id: str) -> Result | None:
        instance, _, has_result = self._record(instance_id)
        if instance.error:
            raise instance.error
        if not instance.terminated:
            raise OperationalError(f"the instance {instance_id} is still running; wait for it")
        result = self._results.get(instance_id) or self._check_results.get(instance_id)
        if has_result and result is None:
            raise OperationalError(f"the rows of the instance {instance_id} are no longer kept; run it again")
        return result

    def stop(self, instance_id: str) -> None:
        if run := self._running.get(instance_id):
            run.transaction.cancel()
            self._delays.cut_short(instance_id)
            threading.Thread(target=run.cancel_and_wait, daemon=True).start()
        else:
            self._record(instance_id)

    def logview(self, instance_id: str) -> str | None:
        return None

    def job(self, instance_id: str) -> Job:
        """Return what was submitted to make an instance."""
        return self._record(instance_id).job

    def compute_seconds(self, instance_id: str) -> float | None:
        return self._record(instance_id).instance.compute_seconds

    def stand_in(
        self,
        name: str,
        compute: Callable[..., Any],
        returns: str | None = None,
        kind: Literal["scalar", "table", "aggregate"] = "scalar",
    ) -> None:
        """Call a Python function wherever this emulator's SQL calls the user-defined function `name`."""
        # Imported late, because it loads Arrow.
        from airflow_maxcompute.engine.stand_ins.python_calls import stand_in

        self._project.stand_ins[name.upper()] = stand_in(name, compute, returns, kind)

    def run_udfs_of(self, files: Callable[[], Iterable[Path]]) -> None:
        """Let a Python UDF run if each of its files has the content of one of these. No other ever runs."""
        self._own_files.sources.append(files)

    def close(self) -> None:
        """Cancel the running instances, wait for them to end, and let go of the home."""
        with self._lock:
            self._closed = True
            runs = list(self._running.values())
        # Cancel the waiting jobs first, or one could start when the job ahead of it is cancelled.
        for run in sorted(runs, key=lambda run: not run.transaction.is_waiting):
            run.transaction.cancel()
        self._direct.close()
        for run in runs:
            self._delays.cut_short(run.record.instance.id)
            run.cancel_and_wait()
        self._threads.close()
        self._database.close()

    def _load_udf(self, context: Context, function: UserFunction) -> Function:
        # Imported late, because it loads Arrow.
        from airflow_maxcompute.engine.udfs.loading import load_udf

        return load_udf(self._own_files, context, function)

    def _goes_by_priority(self) -> bool:
        return self._quota_priority or is_on(self._project.flags, PRIORITY_ENABLED)

    def _unfinished_tasks(self) -> list[UnfinishedTask]:
        with self._lock:
            runs = [(run.instance, run.plan) for run in self._running.values()]
        return [
            UnfinishedTask(
                instance.id,
                instance.outcome,
                instance.created,
                plan.priority if self._goes_by_priority() else LOWEST_PRIORITY,
                json.dumps(plan.settings, separators=(",", ":")),
            )
            for instance, plan in runs
        ]

    def _record(self, instance_id: str) -> Record:
        if run := self._running.get(instance_id):
            return run.record
        with self._lock:
            record = self._recent.get(instance_id) or self._checks.get(instance_id)
        try:
            return record or self._instances.get(instance_id)
        except InstanceNotFoundError:
            raise
        except OperationalError as error:
            raise OperationalError(
                f"the outcome of the instance {instance_id} cannot be read: {error}"
            ) from error

    def _start(self, run: _Run, ticket: Ticket) -> None:
        self._admission.rejoin(ticket)
        run.has_queued = True
        self._threads.start(partial(self._execute, run))

    def _execute(self, run: _Run) -> None:
        instance_id = run.record.instance.id
        flags = {}
        try:
            record, result = run.transaction.run_with_enough_memory(lambda: self._attempt(run))
            flags = run.footprint.project_flags
            if result is not None:
                (self._results if run.is_logged else self._check_results).put(instance_id, result)
        except CommitInDoubtError:
            self._leave_in_doubt(run)
            return
        except Exception as error:
            record = self._fail(run, error)
        if run.is_logged:
            self._instances.hold(record, run.plan.settings, run.usage)
        with self._lock:
            if flags:
                self._project = replace(self._project, flags={**self._project.flags, **flags})
            run.transaction.release()
            run.record = (self._recent if run.is_logged else self._checks)[instance_id] = record
            del self._running[instance_id]
        run.ended.set()

    def _leave_in_doubt(self, run: _Run) -> None:
        """End a job whose commit may or may not be stored, and keep no outcome for it in memory.

        The outcome is then read from the database, once that can be opened again.
        """
        with self._lock:
            run.is_in_doubt = True
            run.transaction.release()
            del self._running[run.record.instance.id]
        run.ended.set()

    def _attempt(self, run: _Run) -> tuple[Record, Result | None]:
        # A delay stands for work, so the history counts it as part of the run.
        run.started, run.footprint = self._project.clock() - timedelta(seconds=run.delay), Footprint()
        outcome = execute_job(run.plan, self._project, run.transaction, run.footprint)
        error, result = (outcome, None) if isinstance(outcome, Error) else (None, outcome)
        record = self._ended(run, error)._replace(has_result=result is not None)
        if run.is_logged:
            self._instances.end(record, run.usage, run.transaction)
        return record, result

    def _fail(self, run: _Run, cause: Exception) -> Record:
        instance_id = run.record.instance.id
        if isinstance(cause, Error):
            error = cause
        else:
            log.error("The instance %s crashed", instance_id, exc_info=cause)
            error = internal_error("the emulator could not run this statement; its log has the details")
        record = self._ended(run, error)
        run.footprint.written.clear()
        try:
            if run.is_logged:
                self._instances.end(record, run.usage)
        except Error as fault:
            # Callers that poll must still get the failure. The emulator's next start stores it as failed.
            log.error("The failure of the instance %s could not be stored: %s", instance_id, fault)
        return record

    def _ended(self, run: _Run, error: Error | None) -> Record:
        outcome = Outcome.SUCCESS
        if error:
            outcome = Outcome.CANCELLED if error.code == cancelled.code else Outcome.FAILED
            # Their frames would keep the job's tokens, tree and SQL for as long as its record.
            error.__traceback__ = error.__cause__ = error.__context__ = None
        instance = replace(
            run.record.instance,
            outcome=outcome,
            ended=self._project.clock(),
            error=error,
            compute_seconds=run.transaction.seconds,
        )
        return Record(instance, run.record.job)
