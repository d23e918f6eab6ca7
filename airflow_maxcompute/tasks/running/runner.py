"""The state machine that runs statements in order, each at most once, however often its process dies.

    UNCHECKED -> CHECKING -> SKIPPED
                    |
                    v
    FINISHED <--- READY -> SENDING -> RUNNING -> READY again
       ^            |         |          |
       +------- ASSERTING     +----------+-> UNKNOWN

Each step reads only the `Progress`, and saves it before anything that must not happen twice. The intent and
its key are stored before a job goes out, and the instance id after. With an id we only reattach. Without one
we resend the same key. Only a known failure earns a new key.
"""

from __future__ import annotations

import logging
import math
import time
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from functools import cached_property

from airflow_maxcompute.backend import (
    Backend,
    Instance,
    InstanceNotFoundError,
    Job,
    NotAllowedError,
    Outcome,
    PartialCommitError,
    RejectedError,
)
from airflow_maxcompute.errors import DatabaseError, Error, NotSupportedError, ProgrammingError, cancelled
from airflow_maxcompute.remote.resends import Resender
from airflow_maxcompute.sql.analysis.failed_scripts import harm_of_resending, may_change_answer
from airflow_maxcompute.sql.analysis.lineage import is_query
from airflow_maxcompute.sql.analysis.table_uses import WRITES, table_uses
from airflow_maxcompute.sql.jobs import Step
from airflow_maxcompute.sql.split import split
from airflow_maxcompute.tasks.model.masking import Secrets
from airflow_maxcompute.tasks.model.stored import digest_of
from airflow_maxcompute.tasks.running.assertions import Assertions
from airflow_maxcompute.tasks.running.steps.binding import FinalStepError
from airflow_maxcompute.tasks.running.when import read_condition, submit_condition
from airflow_maxcompute.tasks.state.progress import ENDED, IN_FLIGHT, Attempt, Phase, Progress

DEFAULT_RESEND_WINDOW = timedelta(minutes=10)
MAX_STORED_ERROR = 1000
CHECK_AND_CLEAR = "Check whether it ran, then mark this task as a success, or clear it to send it again."

_POLL_SECONDS = 5
_QUERYING = (Phase.CHECKING, Phase.ASSERTING)

log = logging.getLogger(__name__)


class OutcomeUnknownError(DatabaseError):
    """A statement may or may not have run, and sending it again could run it twice."""


def is_final(error: BaseException) -> bool:
    """Tell whether a retry would be useless, or unsafe."""
    useless = ProgrammingError | NotSupportedError | NotAllowedError
    return isinstance(error, useless | OutcomeUnknownError | PartialCommitError | FinalStepError)


@dataclass(frozen=True)
class Try:
    """One try of one run."""

    number: int = 1
    round: int = 0
    resend_window: timedelta = DEFAULT_RESEND_WINDOW
    clock: Callable[[], datetime] = lambda: datetime.now(UTC)


@dataclass(frozen=True)
class Body:
    """What a run sends."""

    steps: Sequence[Step] = ()
    condition: Step | None = None
    parameters: Mapping[str, str] = field(default_factory=dict)
    follows_edits: bool = False
    """Whether a retry goes on even if statements that are done have since been edited."""
    finalize: Callable[[Step], Step] = lambda step: step
    """May replace the last step, just before that is sent."""
    filled_secrets: Secrets = field(default_factory=Secrets)
    """The values of the secret parameters. The filled-in SQL does not show which text came from one."""
    assertions: Mapping[str, Step] = field(default_factory=dict)
    """The queries that follow the steps, by their properties' keys."""
    program: str | None = None
    """The name of a flow's step, which runs in place of statements and counts as one."""

    @cached_property
    def digests(self) -> list[str]:
        return [digest_of(text) for text in (self.program, *(step.job.sql for step in self.steps)) if text]

    @cached_property
    def targets(self) -> list[str]:
        uses = (table_uses(split(step.job.sql)) for step in self.steps)
        filled = (" ".join(use.table for use in each if use.action in WRITES) for each in uses)
        return [tables and digest_of(tables) for tables in filled]

    @cached_property
    def secrets(self) -> Secrets:
        jobs = (step.job for step in (*self.steps, self.condition, *self.assertions.values()) if step)
        return Secrets.of(jobs, self.parameters).including(self.filled_secrets.values)


class Runner:
    """Takes the steps of one `Progress`. After any of them, a new Runner on what was saved can go on."""

    def __init__(
        self, backend: Backend, body: Body, progress: Progress, save: Callable[[], None], this_try: Try
    ) -> None:
        self.body = body
        self.progress = progress
        self.is_cancelled = False
        self._backend = backend
        self._save = save
        self._try = this_try
        self._unsent: Attempt | None = None
        """The attempt that this process has stored and not yet sent. Other processes cannot know that."""
        self._logged = self.instance_id
        if progress.done and body.steps:
            log.info("%d of %d statements are already done", progress.done, len(body.steps))
        if self.instance_id:
            log.info("Reattaching to instance %s", self.instance_id)

    @property
    def instance_id(self) -> str | None:
        """The id of the instance that the run is waiting for, if any."""
        progress = self.progress
        if progress.phase is Phase.RUNNING:
            return progress.attempts[-1].instance_id
        return progress.check if progress.phase in _QUERYING else None

    def step(self, seconds: float = 0) -> None:
        """Take the next step, waiting at most about `seconds` for an instance."""
        try:
            match self.progress.phase:
                case Phase.UNCHECKED:
                    self._ask_condition()
                case Phase.CHECKING:
                    self._poll_condition(seconds)
                case Phase.READY:
                    self._intend()
                case Phase.SENDING:
                    self._send(self.progress.attempts[-1])
                case Phase.RUNNING:
                    self._poll(self.progress.attempts[-1], seconds)
                case Phase.ASSERTING:
                    self._assert(seconds)
                case Phase.UNKNOWN:
                    raise OutcomeUnknownError(self.progress.attempts[-1].error or "")
        except Error as error:
            if (hidden := self.body.secrets.hide_error(error)) is error:
                raise
            raise hidden from None

    def run(self, patience: float = math.inf) -> str | None:
        """Go on to the end. Stop early, and return its id, at an instance that outlasts `patience`."""
        while self.progress.phase not in ENDED:
            if instance_id := self.step_patiently(patience):
                return instance_id
        return None

    def settle(self, patience: float = math.inf) -> str | None:
        """Like `run`, but only until no statement is in flight."""
        while self.progress.phase in IN_FLIGHT:
            if instance_id := self.step_patiently(patience):
                return instance_id
        return None

    def step_patiently(self, patience: float) -> str | None:
        """Take the next step. If that is a wait, return the instance's id should it outlast `patience`."""
        awaited, end = self.instance_id, time.monotonic() + patience
        self.step(min(patience, _POLL_SECONDS))
        while awaited and self.instance_id == awaited:
            if (left := end - time.monotonic()) <= 0:
                if self.progress.phase in _QUERYING:
                    self._save()  # A check's instance id is saved only when it is slow, to spare a write.
                return awaited
            self.step(min(left, _POLL_SECONDS))
        return None

    def cancel(self) -> None:
        """Stop the instance in flight, and submit no more. Safe in a signal handler: it stores nothing."""
        self.is_cancelled = True
        if instance_id := self.instance_id:
            log.info("Stopping instance %s", instance_id)
            self._backend.stop(instance_id)

    def abandon(self) -> None:
        """Cancel, and record how the instance ended if that shows soon. A later try settles the rest."""
        with suppress(Error):
            self.cancel()
            self.settle(patience=3)

    @contextmanager
    def abandoning(self) -> Iterator[None]:
        """Stop the instance in flight when Ctrl-C or Airflow's timeout cuts the block short."""
        try:
            yield
        except BaseException as error:
            if not isinstance(error, Exception):
                self.abandon()
            raise

    def _ask_condition(self) -> None:
        if self.body.condition is None:
            self.progress.when = True
        else:
            self.progress.check = submit_condition(self._backend, self.body.condition)

    def _poll_condition(self, seconds: float) -> None:
        progress, condition = self.progress, self.body.condition
        try:
            progress.when = not condition or read_condition(
                self._backend, condition, progress.check or "", seconds
            )
        except Error:
            progress.check = None  # A query can simply be asked again.
            raise

    def _assert(self, seconds: float) -> None:
        if self.is_cancelled:
            raise cancelled("the run was stopped")
        body = self.body
        Assertions(self._backend, body.assertions, body.steps, body.secrets, self.progress, self._save).step(
            seconds
        )

    def _intend(self) -> None:
        progress, steps = self.progress, self.body.steps
        if self.is_cancelled:
            raise cancelled("the run was stopped")
        progress.done, progress.statements = self._place_to_go_on(), self.body.digests
        progress.targets = self.body.targets if progress.stream_run else []
        if progress.done >= len(steps):
            if self.body.assertions:
                progress.findings, progress.check = {}, None
            else:
                progress.finished = True
            self._save()
            return
        job = self._job_at(progress.done)
        attempt = self._unsent = Attempt(uuid.uuid4().hex, self._try.clock(), self._try.number, progress.done)
        attempt.writes = progress.stream_run is not None and not is_query(split(job.sql))
        attempt.has_no_secrets = not self.body.secrets
        attempt.job = job if attempt.has_no_secrets else None
        progress.attempts.append(attempt)
        self._save()
        log.info("Statement %d of %d:\n%s", progress.done + 1, len(steps), self.body.secrets.hide(job.sql))

    def _place_to_go_on(self) -> int:
        progress, digests = self.progress, self.body.digests
        if progress.has_done_only(digests):
            return progress.done
        # A try that was deferred must not fail because of a deploy while it waited.
        is_same_try = any(attempt.try_number == self._try.number for attempt in progress.attempts[-1:])
        may_go_on = self.body.follows_edits or is_same_try
        place = progress.place_in(digests, self.body.targets) if may_go_on else None
        if place is None:
            fix = (
                "undo that, or WAIVE the unfinished run"
                if progress.stream_run
                else "clear it to run the new ones"
            )
            raise ProgrammingError(f"statements that this run had sent were edited; {fix}")
        return place

    def _job_at(self, index: int) -> Job:
        step = self.body.steps[index]
        return (self.body.finalize(step) if index == len(self.body.steps) - 1 else step).job

    def _send(self, attempt: Attempt) -> None:
        resender, self._unsent = Resender(in_doubt=attempt is not self._unsent, insists=True), None
        if resender.in_doubt:
            log.info("The submission of %s got no reply", attempt.intended)
        elif self.is_cancelled:
            self._withdraw()
            return
        job = attempt.job or self._job_as_it_was(attempt)
        # A job that was not stored may have had other flags when an earlier process sent it.
        is_same_job = attempt.job is not None or not resender.in_doubt

        def submit() -> str:
            # Look at the window before every resend, since a request that is never answered takes minutes.
            if resender.in_doubt and self._try.clock() - attempt.intended > self._try.resend_window:
                raise self._give_up(
                    attempt, f"no reply came to the submission of {attempt.intended:%F %T %Z}"
                )
            return self._backend.submit(replace(job, key=attempt.key))

        try:
            attempt.instance_id, attempt.job = resender.send(submit), None
        except RejectedError as error:
            if not is_same_job:
                raise self._placed(attempt, error) from None
            now, attempt.job = self._try.clock(), None
            self._conclude(attempt, Instance("", Outcome.FAILED, now, now, error))
            return
        except Error:
            if not resender.in_doubt:
                self._withdraw()
            raise
        self._save()
        if self.is_cancelled:
            self.cancel()

    def _withdraw(self) -> None:
        """Forget an intent whose job has certainly not reached the project."""
        self.progress.attempts.pop()
        self._save()

    def _job_as_it_was(self, attempt: Attempt) -> Job:
        index, sent, digests = attempt.statement, self.progress.statements, self.body.digests
        if index is None or index >= len(digests) or sent[index : index + 1] != [digests[index]]:
            raise self._give_up(attempt, "a submission got no reply, and its statement has since changed")
        return self._job_at(index)

    def _poll(self, attempt: Attempt, seconds: float) -> None:
        try:
            instance = self._backend.poll(attempt.instance_id or "", seconds)
        except InstanceNotFoundError as error:
            raise self._give_up(attempt, f"instance {attempt.instance_id} is no longer known") from error
        if instance.terminated:
            attempt.compute_seconds = self._backend.compute_seconds(instance.id)
            seconds = ((instance.ended or instance.created) - instance.created).total_seconds()
            log.info("Instance %s ended as %s after %.1f s", instance.id, instance.outcome, seconds)
            self._conclude(attempt, instance)
        elif self._logged != instance.id:
            self._logged = instance.id
            log.info("Waiting for instance %s", instance.id)

    def _conclude(self, attempt: Attempt, instance: Instance) -> None:
        progress, index = self.progress, attempt.statement
        error = instance.error and self._placed(attempt, instance.error)
        attempt.outcome, attempt.created, attempt.ended = instance.outcome, instance.created, instance.ended
        attempt.error = self.body.secrets.hide(str(error))[:MAX_STORED_ERROR] if error else None
        if index is not None and instance.outcome is Outcome.SUCCESS:
            progress.done, progress.has_written = index + 1, progress.has_written or attempt.writes
            is_last = progress.done == len(progress.statements) and not self.body.assertions
            progress.finished = is_last and not self.is_cancelled
            progress.when_stands = False
        # After a partial commit in a stream run, the next tick would send the statement again. Only a person
        # can tell whether that is safe.
        attempt.unknown = progress.stream_run is not None and isinstance(error, PartialCommitError)
        if error:
            self._note_effects_of_failure(attempt, error)
        self._save()
        # Raise an earlier try's error only if it is final. That try has already failed or died, so this one
        # sends the statement again.
        if attempt.unknown:
            raise OutcomeUnknownError(attempt.error or "")
        if error and index is not None and (attempt.try_number == self._try.number or is_final(error)):
            raise error

    def _note_effects_of_failure(self, attempt: Attempt, error: Error) -> None:
        """Record what a failed script may have left behind, since MaxCompute does not undo all of it."""
        index, steps, condition = attempt.statement, self.body.steps, self.body.condition
        if attempt.instance_id is None or index is None or index >= len(steps):
            return
        job = steps[index].job
        if condition and may_change_answer(job, error, condition.job.sql):
            self.progress.when_stands = True
        if harm := harm_of_resending(job, error, may_read_stream=attempt.writes):
            attempt.unknown, attempt.error = True, f"{attempt.error}. {self.body.secrets.hide(harm)}"

    def _placed(self, attempt: Attempt, error: Error) -> Error:
        index, steps = attempt.statement, self.body.steps
        return steps[index].relocate(error) if index is not None and index < len(steps) else error

    def _give_up(self, attempt: Attempt, cause: str) -> OutcomeUnknownError:
        attempt.error, attempt.unknown, attempt.job = f"The outcome is UNKNOWN: {cause}.", True, None
        self._save()
        return OutcomeUnknownError(attempt.error)
