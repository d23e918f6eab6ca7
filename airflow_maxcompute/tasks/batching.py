"""Asks one project about many conditions in few queries, without letting a bad one hold up the rest."""

from __future__ import annotations

import asyncio
import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TypeVar

from airflow_maxcompute.backend import Backend, Job, NotAllowedError, Row, UnreachableError
from airflow_maxcompute.errors import Error, InterfaceError, OperationalError, semantic_error
from airflow_maxcompute.sql.flags import LOWEST_PRIORITY, without_script_mode
from airflow_maxcompute.sql.jobs import Step
from airflow_maxcompute.tasks.masking import Secrets

MAX_CONDITIONS = 250
MAX_CHARACTERS = 100_000
PARTS = 16

_GATHER_SECONDS = 0.05
_LEAST_PATIENCE_SECONDS = 1.0
_FIRST_PATIENCE_SECONDS = 5.0
_RECONNECT_SECONDS = 60

T = TypeVar("T")

Connect = Callable[[], tuple[Backend, Mapping[str, str]]]
"""Returns the project, and the hints that apply where a condition has none."""


class SlowConditionError(OperationalError):
    """A condition got no answer in time."""


def is_outage(error: Error) -> bool:
    """Tell a fault of the project or the connection from a fault of one condition."""
    may_run_nothing = isinstance(error, NotAllowedError) and "odps:CreateInstance" in error.message
    return may_run_nothing or isinstance(error, UnreachableError | InterfaceError)


@dataclass(eq=False)
class _Question:
    task: str
    step: Step
    answer: asyncio.Future[bool] = field(default_factory=asyncio.Future)

    @property
    def condition(self) -> str:
        return self.step.job.sql[self.step.prefix :]

    def settle(self, outcome: bool | Exception) -> None:
        if self.answer.done():
            return
        if isinstance(outcome, Exception):
            self.answer.set_exception(outcome)
        else:
            self.answer.set_result(outcome)


class Batcher:
    """Conditions that are asked for at about the same time go out together.

    A batch that fails or lags is split until the cause stands alone. That one goes alone until it mends.
    """

    def __init__(self, connect: Connect, timeout: float) -> None:
        self._connect = connect
        self._timeout = timeout
        self._connection: tuple[float, Backend, Mapping[str, str]] | None = None
        self._threads = ThreadPoolExecutor(2 * PARTS, thread_name_prefix="maxcompute-when")
        self._waiting: list[_Question] = []
        self._rounds: set[asyncio.Task[None]] = set()
        self._loners: set[str] = set()
        self._recent_seconds: deque[float] = deque(maxlen=2 * PARTS)
        self._answered = 0

    @property
    def _patience(self) -> float:
        """The quickest recent answer tells a slow project from a slow condition."""
        if not self._recent_seconds:
            return _FIRST_PATIENCE_SECONDS
        return max(_LEAST_PATIENCE_SECONDS, 3 * min(self._recent_seconds))

    async def holds(self, task: str, step: Step) -> bool:
        if not self._waiting:
            round_ = asyncio.create_task(self._ask_waiting())
            self._rounds.add(round_)
            round_.add_done_callback(self._rounds.discard)
        self._waiting.append(question := _Question(task, step))
        return await question.answer

    async def _ask_waiting(self) -> None:
        await asyncio.sleep(_GATHER_SECONDS)
        questions, self._waiting = self._waiting, []
        try:
            if self._connection is None or time.monotonic() > self._connection[0] + _RECONNECT_SECONDS:
                self._connection = (time.monotonic(), *await self._in_thread(self._connect))
            _, backend, hints = self._connection
            await asyncio.gather(
                *(self._ask(backend, hints, batch, probe=True) for batch in self._batches(questions))
            )
        except Exception as error:
            for question in questions:
                question.settle(error)

    def _batches(self, questions: Sequence[_Question]) -> Iterator[list[_Question]]:
        groups = defaultdict(list)
        for question in questions:
            loner = question.task if question.task in self._loners else None
            groups[loner, frozenset(question.step.job.hints.items())].append(question)
        for group in groups.values():
            size = max(
                1, min(MAX_CONDITIONS, MAX_CHARACTERS // max(len(question.condition) for question in group))
            )
            yield from (group[start : start + size] for start in range(0, len(group), size))

    async def _ask(
        self, backend: Backend, hints: Mapping[str, str], batch: list[_Question], probe: bool = False
    ) -> None:
        """With `probe`, split a lagging batch before another query has shown that the project is quick."""
        conditions = list(dict.fromkeys(question.condition for question in batch))
        started, answered = time.monotonic(), self._answered

        def lags() -> bool:
            overdue = time.monotonic() > started + self._patience
            return len(conditions) > 1 and overdue and (probe or self._answered > answered)

        job = _job(batch, conditions, hints)
        try:
            row = await self._query(backend, job, lags)
        except Error as error:
            if len(conditions) == 1 or is_outage(error) or isinstance(error, SlowConditionError):
                self._fail(batch, Secrets.of([job]).hide_error(error))
                return
            row = None
        if row is None:
            parts = (set(conditions[start::PARTS]) for start in range(min(PARTS, len(conditions))))
            await asyncio.gather(
                *(self._ask(backend, hints, [q for q in batch if q.condition in part]) for part in parts)
            )
            return
        self._learn(batch, time.monotonic() - started)
        values = dict(zip(conditions, row, strict=True))
        for question in batch:
            question.settle(_truth(values[question.condition]))

    async def _query(self, backend: Backend, job: Job, lags: Callable[[], bool]) -> Row | None:
        """Return the query's one row, or stop it and return None if it lags."""
        deadline = time.monotonic() + self._timeout
        instance_id = await self._in_thread(lambda: backend.submit(job))
        pause = 0.02
        # Short polls and sleeps, so that slow conditions do not take up all the threads.
        while not (instance := await self._in_thread(lambda: backend.poll(instance_id))).terminated:
            if lags() or time.monotonic() > deadline:
                with suppress(Error):
                    await self._in_thread(lambda: backend.stop(instance_id))
                if lags():
                    return None
                raise SlowConditionError(f"WHEN got no answer in {self._timeout:g} s")
            await asyncio.sleep(pause := min(pause * 1.5, 1))
        if instance.error:
            raise instance.error
        return await self._in_thread(lambda: _only_row(backend, instance_id))

    def _learn(self, batch: Sequence[_Question], seconds: float) -> None:
        self._answered += 1
        self._recent_seconds.append(seconds)
        tasks = {question.task for question in batch}
        if seconds > self._patience and len({question.condition for question in batch}) == 1:
            self._loners |= tasks
        else:
            self._loners -= tasks

    def _fail(self, batch: Sequence[_Question], error: Error) -> None:
        if is_outage(error):
            self._connection = None
        elif len({question.condition for question in batch}) == 1:
            self._loners.update(question.task for question in batch)
        for question in batch:
            question.settle(error)

    async def _in_thread(self, work: Callable[[], T]) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._threads, work)


def _truth(value: object) -> bool | Error:
    if isinstance(value, bool | None):
        return bool(value)
    return semantic_error(f"a condition must be true or false, but this one gave {value!r}")


def _only_row(backend: Backend, instance_id: str) -> Row:
    result = backend.result(instance_id)
    if result is None or len(result.rows) != 1:
        raise semantic_error("a condition must give one value")
    return result.rows[0]


def _job(batch: Sequence[_Question], conditions: Sequence[str], hints: Mapping[str, str]) -> Job:
    jobs = [question.step.job for question in batch]
    priority = min(LOWEST_PRIORITY if job.priority is None else job.priority for job in jobs)
    columns = ",\n".join(f"({condition})" for condition in conditions)
    return Job(f"SELECT {columns}", without_script_mode({**hints, **jobs[0].hints}), priority)
