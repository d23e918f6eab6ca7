"""Combines many WHEN conditions into one query, with a column for each."""

from __future__ import annotations

import asyncio
import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import accumulate

from airflow_maxcompute.backend import Job
from airflow_maxcompute.errors import Error
from airflow_maxcompute.sql.flags import LOWEST_PRIORITY, PRIORITY, without_script_mode
from airflow_maxcompute.sql.jobs import Step
from airflow_maxcompute.tasks.running.answers import Answer

MAX_CONDITIONS = 250
MAX_CHARACTERS = 100_000

# Flags that only tune how tables are read. They cannot affect a condition, which reads no table.
_TUNING = re.compile(r"odps\.(stage\.|sql\.(mapper\.|reducer\.|joiner\.|skew|groupby\.|allow\.fullscan$))")


@dataclass(eq=False)
class Question:
    """One task's request to have its WHEN checked, with the future that receives the answer."""

    task: str
    step: Step
    on_sent: Callable[[], None]
    is_likely: bool = False
    """Whether the condition is likely to hold, so that a run waits for the answer."""
    answer: asyncio.Future[Answer] = field(default_factory=asyncio.Future)

    def __post_init__(self) -> None:
        job = self.step.job
        self.condition = job.sql[self.step.prefix :]
        # Only the hints that can affect the answer, so that more questions can share a query.
        self.hints = frozenset(
            (flag, value) for flag, value in job.hints.items() if flag != PRIORITY and not _TUNING.match(flag)
        )

    def settle(self, outcome: Answer | Exception) -> None:
        if self.answer.done():
            return
        if isinstance(outcome, Exception):
            self.answer.set_exception(outcome)
        else:
            self.answer.set_result(outcome)


class Batch:
    """Questions that have the same hints, and so can go in one query."""

    def __init__(self, questions: Iterable[Question]) -> None:
        self.questions = list(questions)
        self.conditions = list(dict.fromkeys(question.condition for question in self.questions))
        self.tasks = {question.task for question in self.questions}

    @property
    def is_shared(self) -> bool:
        """Whether the query holds more than one distinct condition."""
        return len(self.conditions) > 1

    def job(self, default_hints: Mapping[str, str]) -> Job:
        priorities = (question.step.job.priority for question in self.questions)
        priority = min(LOWEST_PRIORITY if each is None else each for each in priorities)
        columns = ",\n".join(f"({condition})" for condition in self.conditions)
        hints = without_script_mode({**default_hints, **dict(sorted(self.questions[0].hints))})
        # An error with no position of its own is reported on line 1, so no condition goes there.
        return Job(f"SELECT\n{columns}", hints, priority)

    def named_by(self, error: Error) -> set[str]:
        """Return the conditions on the lines that an error of this batch's query points at."""
        lines = [place.line for place in error.locations]
        starts = list(accumulate((condition.count("\n") + 1 for condition in self.conditions), initial=2))
        return {
            self.conditions[bisect_right(starts, line) - 1]
            for line in lines
            if starts[0] <= line < starts[-1]
        }

    def only(self, conditions: Container[str]) -> Batch:
        return Batch(question for question in self.questions if question.condition in conditions)

    def split(self, count: int) -> list[Batch]:
        starts = range(min(count, len(self.conditions)))
        return [self.only(set(self.conditions[start::count])) for start in starts]


def fewest_batches(questions: Iterable[Question], isolated: Container[str]) -> Iterator[Batch]:
    """Group questions into as few queries as their hints and the size limits allow.

    The likely conditions come first. That of a task in `isolated` shares its query with no other condition.
    """
    groups: dict[object, dict[str, list[Question]]] = defaultdict(dict)
    for question in sorted(questions, key=lambda question: (not question.is_likely, question.task)):
        alone = question.condition if question.task in isolated else None
        groups[alone, question.hints].setdefault(question.condition, []).append(question)
    for group in groups.values():
        taken: list[Question] = []
        count = characters = 0
        for condition, askers in group.items():
            if count == MAX_CONDITIONS or (taken and characters + len(condition) > MAX_CHARACTERS):
                yield Batch(taken)
                taken, count, characters = [], 0, 0
            taken += askers
            count, characters = count + 1, characters + len(condition)
        yield Batch(taken)
