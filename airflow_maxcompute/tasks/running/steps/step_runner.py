"""Runs a step in place of a body's statements: once, unless its author has allowed retries.

    READY -> STEPPING -> READY again, FINISHED, SKIPPED or UNKNOWN

A step has no idempotency key, and no instance to reattach to. So its attempt is stored before it begins, and
a process that finds one begun and not paused knows only that a worker has died in it.
"""

from __future__ import annotations

import logging
import uuid
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from traceback import walk_tb

from airflow_maxcompute.backend import Backend, Outcome
from airflow_maxcompute.errors import ProgrammingError, cancelled
from airflow_maxcompute.tasks.model.properties import Properties
from airflow_maxcompute.tasks.running.runner import MAX_STORED_ERROR, Body, Runner, Try, is_final
from airflow_maxcompute.tasks.running.steps.binding import (
    Binding,
    FinalStepError,
    StepCall,
    StepError,
    StepPaused,
)
from airflow_maxcompute.tasks.state.progress import Attempt, Phase, Progress

# By name, so that a function which raises one does the same on the fixture, where Airflow is not imported.
_SKIPPING = {"AirflowSkipException"}
_FINAL = {"AirflowFailException", "AirflowSensorTimeout"}
_LOST = "a worker died while the step was running, so it may have done all, part or none of its work"

log = logging.getLogger(__name__)


class StepRunner(Runner):
    """WHEN and the assertions go as for SQL."""

    def __init__(
        self,
        backend: Backend,
        body: Body,
        progress: Progress,
        save: Callable[[], None],
        this_try: Try,
        *,
        call: StepCall,
        binding: Binding | None,
        properties: Properties,
    ) -> None:
        if binding is None:
            raise ProgrammingError(f"step {call.name} is not bound; name it in the loader's steps={{…}}")
        super().__init__(backend, body, progress, save, this_try)
        self._call, self._binding = call, binding
        self._retries, self._timeout = properties.schedule_strategy, properties.timeout

    def step(self, seconds: float = 0) -> None:
        progress = self.progress
        if progress.phase is Phase.READY and not progress.done:
            self._begin()
        elif progress.phase is not Phase.STEPPING:
            super().step(seconds)
        elif (attempt := progress.attempts[-1]).is_paused and attempt.try_number == self._try.number:
            self._perform(attempt)
        else:
            self._settle_lost(attempt)

    def cancel(self) -> None:
        super().cancel()
        if self.progress.phase is Phase.STEPPING:
            self._binding.kill()

    def _begin(self) -> None:
        progress = self.progress
        if self.is_cancelled:
            raise cancelled("the run was stopped")
        if progress.attempts and progress.failed_tries > self._retries:
            # The last try's worker died after it had stored its failure, so the scheduler has tried again.
            raise FinalStepError(progress.attempts[-1].error or "the step has no retry left")
        attempt = Attempt(uuid.uuid4().hex, self._try.clock(), self._try.number, 0, is_step=True)
        attempt.created, attempt.writes = attempt.intended, progress.stream_run is not None
        # A step that fails halfway may have made WHEN false, which would skip its retry.
        progress.statements, progress.when_stands = self.body.digests, True
        progress.attempts.append(attempt)
        self._perform(attempt)

    def _perform(self, attempt: Attempt) -> None:
        deadline = attempt.intended + self._timeout if self._timeout else None
        call = replace(self._call, deadline=deadline, is_resumed=attempt.is_paused)
        attempt.is_paused = False
        try:
            self._save()
        except Exception:
            if not call.is_resumed:
                self.progress.attempts.pop()  # The step has certainly not begun.
            raise
        try:
            self._binding.run(call)
        except StepPaused:
            attempt.is_paused = True
            self._save()
            raise
        except SystemExit as error:
            if error.code not in (None, 0):
                raise self._failure(attempt, error) from error
            self._succeed(attempt)
        except Exception as error:
            if not _is_named(error, _SKIPPING):
                # The scheduler logs an exception's cause, whose text may hold a secret.
                is_safe = call.secrets.hide(str(error)) == str(error)
                raise self._failure(attempt, error) from error if is_safe else None
            log.info("The step has skipped itself: %s", call.secrets.hide(str(error)))
            self._end(attempt, Outcome.SUCCESS)
            self.progress.when, self.progress.when_stands = False, False
        except BaseException as error:  # Airflow's timeout, or Ctrl-C.
            with suppress(Exception):
                self._binding.kill()
            self._end(attempt, Outcome.CANCELLED, f"the step was stopped: {error!r}")
            raise
        else:
            self._succeed(attempt)
        self._save()

    def _succeed(self, attempt: Attempt) -> None:
        progress = self.progress
        self._end(attempt, Outcome.SUCCESS)
        progress.done, progress.finished = 1, not self.body.assertions
        progress.has_written, progress.when_stands = attempt.writes, False

    def _failure(self, attempt: Attempt, error: BaseException) -> StepError:
        """Note a failure. The try stores it together with its count of failures, so no crash parts them."""
        frames = walk_tb(error.__traceback__)
        lines = [line for frame, line in frames if frame.f_code.co_filename == self._call.file]
        place = f" at {self._call.file}:{lines[-1]}" if lines else ""
        outcome = Outcome.CANCELLED if self.is_cancelled else Outcome.FAILED
        self._end(attempt, outcome, f"step {self._call.name} failed{place}: {type(error).__name__}: {error}")
        kind = FinalStepError if is_final(error) or _is_named(error, _FINAL) else StepError
        return kind(attempt.error or "")

    def _settle_lost(self, attempt: Attempt) -> None:
        self._save()  # If another run lost it, this makes it this run's to answer for.
        if not self._retries:
            raise self._give_up(attempt, _LOST)
        self._end(attempt, Outcome.FAILED, _LOST)
        if self.progress.failed_tries >= self._retries:
            raise StepError(f"step {self._call.name} has no retry left, and {_LOST}")
        log.warning("Using a retry, because %s", _LOST)
        self.progress.failed_tries += 1

    def _end(self, attempt: Attempt, outcome: Outcome, error: str | None = None) -> None:
        attempt.outcome, attempt.ended = outcome, self._try.clock()
        attempt.error = error and self.body.secrets.hide(error)[:MAX_STORED_ERROR]


def _is_named(error: BaseException, names: set[str]) -> bool:
    return any(kind.__name__ in names for kind in type(error).__mro__)
