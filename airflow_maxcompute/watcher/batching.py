"""Checks many conditions on one project in few queries, without letting a bad one hold up the rest."""

from __future__ import annotations

import asyncio
import math
import time
from collections import Counter
from collections.abc import Callable, Coroutine, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from typing import Any, NamedTuple, TypeVar

from airflow_maxcompute.backend import (
    Backend,
    Job,
    NotAllowedError,
    Outcome,
    Row,
    ThrottledError,
    UnreachableError,
)
from airflow_maxcompute.errors import (
    DatabaseError,
    Error,
    InterfaceError,
    InternalError,
    OperationalError,
)
from airflow_maxcompute.sql.jobs import Step
from airflow_maxcompute.tasks.model.masking import Secrets
from airflow_maxcompute.tasks.running.answers import Answer, question_digest
from airflow_maxcompute.tasks.running.when import only_row, truth
from airflow_maxcompute.watcher.batches import Batch, Question, fewest_batches
from airflow_maxcompute.watcher.pacing import Pace, now, sleep_until

_PARTS_PER_SPLIT = 4
_THREADS = 32
_QUIET_SECONDS = 0.2
_LONGEST_GATHERING_SECONDS = 2
# How long the other queries wait for one with likely conditions, which they would slow down.
_HEAD_START_SECONDS = 0.1
_RECONNECT_SECONDS = 60
_FAILURES_BEFORE_SEARCH = 3
_PROBE_SQL = "SELECT true"

T = TypeVar("T")

Connect = Callable[[], tuple[Backend, Mapping[str, str]]]
"""Returns the project, and the hints that apply where a condition has none."""


class SlowConditionError(OperationalError):
    """A condition got no answer in time, though other queries did."""


class BusyError(OperationalError):
    """The project turned a query away, failed it or kept it waiting, through no fault of its conditions."""


class _Project(NamedTuple):
    backend: Backend
    hints: Mapping[str, str]
    expires: float


def is_outage(error: Error) -> bool:
    """Tell whether the project is out of reach, or will run nothing for this connection."""
    may_run_nothing = isinstance(error, NotAllowedError) and "odps:CreateInstance" in error.message
    return may_run_nothing or isinstance(error, UnreachableError | InterfaceError)


def _is_busy(error: Error) -> bool:
    if isinstance(error, UnreachableError):
        return isinstance(error, ThrottledError)
    return isinstance(error, OperationalError) and not isinstance(error, SlowConditionError)


def _is_unexplained(error: Error) -> bool:
    """Tell whether an error is a generic one with no position in the SQL.

    Such an error is most often the project's fault, but a condition can cause it too.
    """
    return type(error) in (DatabaseError, InternalError) and error.location is None


class Batcher:
    """Sends the conditions that are asked for at about the same time in shared queries.

    A batch is split only if it fails or is slow while another query is not. The condition at fault then gets
    a query of its own until it works again. If the project is at fault, all conditions wait, and for longer
    each time.
    """

    def __init__(self, connect: Connect, timeout: float) -> None:
        self._connect = connect
        self._pace = Pace(timeout)
        self._project: _Project | None = None
        self._threads = ThreadPoolExecutor(_THREADS, thread_name_prefix="maxcompute-when")
        self._coming: dict[float, list[Question]] = {}
        """The questions for each tick that is yet to come, by its timestamp."""
        self._waiting: list[Question] = []
        self._background: set[asyncio.Task[Any]] = set()
        self._isolated: set[str] = set()
        self._failures: Counter[str] = Counter()
        """For each task, the unexplained errors since its last answer."""
        self._last_probe = -math.inf

    async def ask(
        self,
        task: str,
        step: Step,
        on_sent: Callable[[], None] = lambda: None,
        tick: datetime | None = None,
        is_likely: bool = False,
    ) -> Answer:
        """Check a task's condition in the next batch, and return the answer.

        :param on_sent: Called for each query that the project accepts with this condition in it.
        :param tick: The condition is not sent before this. Those that are asked for ahead of a tick share
            one timer, and go out the moment that it comes.
        :param is_likely: Whether the condition is likely to hold. Such ones go out first.
        """
        question = Question(task, step, on_sent, is_likely)
        if tick is None or (timestamp := tick.timestamp()) <= time.time():
            self._add_to_next_round([question])
        elif timestamp in self._coming:
            self._coming[timestamp].append(question)
        else:
            self._coming[timestamp] = [question]
            self._start(self._send_at(timestamp))
        return await question.answer

    async def _send_at(self, timestamp: float) -> None:
        await sleep_until(timestamp)
        questions = self._coming.pop(timestamp)
        if self._waiting or now() < self._pace.resumes:
            self._add_to_next_round(questions)
        else:
            await self._send(questions)

    def _add_to_next_round(self, questions: list[Question]) -> None:
        if not self._waiting:
            self._start(self._round())
        self._waiting += questions

    async def _round(self) -> None:
        await self._send(await self._gather())

    async def _send(self, questions: list[Question]) -> None:
        if not (questions := [question for question in questions if not question.answer.cancelled()]):
            return
        try:
            project = await self._connected()
            asking = []
            for batch in fewest_batches(questions, self._isolated):
                asking.append(asyncio.create_task(self._ask(project, batch)))
                if len(asking) == 1 and batch.questions[0].is_likely:
                    await asyncio.wait(asking, timeout=_HEAD_START_SECONDS)
            await asyncio.gather(*asking)
        except Exception as error:
            for question in questions:
                question.settle(error)

    async def _gather(self) -> list[Question]:
        """Wait until questions stop coming and any back-off is over, then take them all."""
        latest, count = now() + _LONGEST_GATHERING_SECONDS, 0
        while (count < len(self._waiting) and now() < latest) or now() < self._pace.resumes:
            count = len(self._waiting)
            await asyncio.sleep(max(_QUIET_SECONDS, self._pace.resumes - now()))
        questions, self._waiting = self._waiting, []
        return questions

    async def _connected(self) -> _Project:
        if self._project is None or now() > self._project.expires:
            self._project = _Project(*await self._in_thread(self._connect), now() + _RECONNECT_SECONDS)
        return self._project

    async def _ask(self, project: _Project, batch: Batch, depth: int = 0) -> bool:
        """Give each waiting question its answer or its error, and tell whether the batch was slow.

        If a condition is at fault, the batch is split and its parts are asked again.
        """
        batch = Batch(question for question in batch.questions if not question.answer.done())
        if not batch.questions:
            return False
        sent = now()
        try:
            return await self._answer(project, batch)
        except Error as error:
            waited = now() - sent
            if not await self._is_fault_of_conditions(project, batch, error, is_part=depth > 0):
                self._back_off(project, batch, error)
                return False
            is_slow = isinstance(error, SlowConditionError)
            if not batch.is_shared:
                self._isolated |= batch.tasks
            if not batch.is_shared or (
                depth == 0 and await self._fails_without_conditions(project, batch, error)
            ):
                self._fail(project, batch, error)
                return is_slow
            parts = _parts(batch, error, depth)
        lags = await asyncio.gather(*(self._ask(project, part, depth + 1) for part in parts))
        if is_slow and not any(lags):
            self._pace.note_slowness(waited)
        return is_slow

    async def _answer(self, project: _Project, batch: Batch) -> bool:
        """Run the batch's query once, hand out the answers, and tell whether it was slow."""
        sent, patience = now(), self._pace.patience
        asked, row = await self._query(project, batch.job(project.hints), batch)
        has_lagged = now() - sent > patience
        if has_lagged and not batch.is_shared:
            self._isolated |= batch.tasks
        else:
            self._isolated -= batch.tasks
        if has_lagged and batch.is_shared:
            self._pace.note_slowness(now() - sent)
        values = dict(zip(batch.conditions, row, strict=True))
        for question in batch.questions:
            del self._failures[question.task]
            try:
                holds = truth(values[question.condition])
            except Error as error:
                question.settle(error)
                continue
            # Only a true answer is handed to a run, which compares the digest with its own.
            digest = (
                question_digest(project.backend.project, question.step.job, project.hints) if holds else ""
            )
            question.settle(Answer(holds, digest, asked))
        return has_lagged

    async def _is_fault_of_conditions(
        self, project: _Project, batch: Batch, error: Error, is_part: bool
    ) -> bool:
        """Tell whether the batch's conditions caused an error, rather than the project.

        To decide an unexplained error, this may send a probe and then the batch again, which can answer its
        questions.
        """
        if is_outage(error) or _is_busy(error):
            return False
        if not _is_unexplained(error) or (batch.tasks <= self._isolated and not batch.is_shared):
            return True
        self._failures.update(batch.tasks)
        if not is_part and max(self._failures[task] for task in batch.tasks) < _FAILURES_BEFORE_SEARCH:
            return False
        if await self._probe(project, batch) is not None:
            return False
        # The probe succeeded, but the project may have recovered just before it. So try the batch once more.
        try:
            await self._answer(project, batch)
        except Error as again:
            return not (is_outage(again) or _is_busy(again))
        return False

    async def _fails_without_conditions(self, project: _Project, batch: Batch, error: Error) -> bool:
        """Tell whether any query would get this error, as with a bad flag. If so, splitting cannot help."""
        if isinstance(error, SlowConditionError) or _is_unexplained(error) or batch.named_by(error):
            return False
        other = await self._probe(project, batch)
        return other is not None and (type(other), other.code) == (type(error), error.code)

    def _back_off(self, project: _Project, batch: Batch, error: Error) -> None:
        if all(question.answer.done() for question in batch.questions):
            return
        if is_outage(error) and not _is_busy(error):
            self._project = None
        else:
            self._pace.note_busy()
            error = BusyError(error.message, code=error.code)
        self._fail(project, batch, error)

    def _fail(self, project: _Project, batch: Batch, error: Error) -> None:
        hidden = Secrets.of([batch.job(project.hints)]).hide_error(error)
        for question in batch.questions:
            question.settle(hidden)

    async def _probe(self, project: _Project, batch: Batch) -> Error | None:
        """Send `SELECT true` with the batch's hints and priority, and return its error if it fails."""
        try:
            await self._query(project, replace(batch.job(project.hints), sql=_PROBE_SQL))
        except Error as error:
            return error
        return None

    async def _query(self, project: _Project, job: Job, batch: Batch | None = None) -> tuple[datetime, Row]:
        """Run a query. Return when the project accepted it, by the project's clock, and its one row."""
        backend, sent, pause = project.backend, now(), 0.02
        instance_id = await self._in_thread(lambda: backend.submit(job))
        for question in batch.questions if batch else ():
            question.on_sent()
        running_since = sent
        # Short polls and sleeps, so that slow conditions do not take up all the threads.
        while not (instance := await self._in_thread(lambda: backend.poll(instance_id))).terminated:
            if instance.outcome is Outcome.WAITING:
                running_since = now()
            is_late = now() - sent > self._pace.timeout
            lags = batch is not None and self._lags(project, batch, running_since, is_late)
            if is_late or (lags and batch and batch.is_shared):
                with suppress(Error):
                    await self._in_thread(lambda: backend.stop(instance_id))
                kind = SlowConditionError if lags else BusyError
                raise kind(f"WHEN got no answer in {self._pace.timeout:g} s")
            await asyncio.sleep(pause := min(pause * 1.5, 1))
        if instance.error:
            raise instance.error
        columns = len(batch.conditions) if batch else 1
        row = await self._in_thread(lambda: only_row(backend.result(instance_id), columns))
        self._pace.note_answer(sent)
        return instance.created, row

    def _lags(self, project: _Project, batch: Batch, since: float, is_late: bool) -> bool:
        """Tell whether a batch is slow while other queries are fast.

        If no other query shows that yet, start a probe for a later call to compare with.
        """
        if now() - since <= min(self._pace.patience, self._pace.timeout / 2 if is_late else math.inf):
            return False
        if self._pace.was_outrun(since):
            return True
        if self._last_probe < since:
            self._last_probe = now()
            self._start(self._probe(project, batch))
        return False

    def _start(self, work: Coroutine[Any, Any, object]) -> None:
        task = asyncio.create_task(work)
        self._background.add(task)
        task.add_done_callback(self._background.discard)

    async def _in_thread(self, work: Callable[[], T]) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._threads, work)


def _parts(batch: Batch, error: Error, depth: int) -> list[Batch]:
    """Split a failed batch. Each condition that the error points at goes alone, to see if it is at fault."""
    named = batch.named_by(error)
    rest = batch.only(set(batch.conditions) - named)
    # After two rounds, split the rest as well. Otherwise, errors that each point at one condition would take
    # a round for every bad condition.
    return [
        *(batch.only({each}) for each in named),
        *rest.split(1 if named and depth < 2 else _PARTS_PER_SPLIT),
    ]
