"""Gathers the nodes of a flow that start at nearly the same time, since each schedule is a DAG."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import timedelta
from typing import NamedTuple

from airflow_maxcompute.migration.exports.workspace import Topic
from airflow_maxcompute.migration.importing.plan import Flow, Task, in_order
from airflow_maxcompute.migration.importing.schedules import EVERY_DAY
from airflow_maxcompute.tasks.model.date_fields import CLOCK, fields_shown

MOST_MINUTES_LATER = 30
"""DataWorks gives each new daily node a random time from 00:00 to 00:30."""


class _Span(NamedTuple):
    """The minutes of the day at which a task's cycle may begin."""

    own: int
    held_until: int
    """No cycle lets it start before this, because of its ancestors' times. It is -1 without any."""

    @property
    def first(self) -> int:
        return 0 if self.held_until >= self.own else self.own

    @property
    def last(self) -> int:
        return max(self) + MOST_MINUTES_LATER


def share_cycles(flows: Sequence[Flow]) -> None:
    spans = _spans([task for flow in flows for task in flow.tasks])
    for flow in flows:
        by_days: dict[str, dict[Task, _Span]] = defaultdict(dict)
        for task in flow.tasks:
            if task.cron and task in spans:
                by_days[task.cron.days][task] = spans[task]
        for members in by_days.values():
            _gather(members)


def _spans(tasks: Sequence[Task]) -> dict[Task, _Span]:
    """Return the span of each task that has at most one tick a day."""
    spans: dict[Task, _Span] = {}
    for task in in_order(tasks):
        if task.cron and (own := task.cron.time) is not None:
            starts = [
                max(spans[parent])
                for parent in task.parents
                if parent.cron and parent in spans and parent.cron.days in (EVERY_DAY, task.cron.days)
                if parent.node.trigger.zone == task.node.trigger.zone
            ]
            spans[task] = _Span(own, max(starts, default=-1))
    return spans


def _gather(spans: Mapping[Task, _Span]) -> None:
    free = {task: span for task, span in spans.items() if not _needs_its_time(task)}
    times = {span.own for task, span in spans.items() if task not in free}
    # The latest time that suits the most pressing task suits the most others.
    for span in sorted(free.values(), key=lambda span: span.last):
        if not any(span.first <= time <= span.last for time in times):
            needed = [each.first for each in free.values() if span.first <= each.first <= span.last]
            times.add(max([*needed, span.own]))
    for task, span in free.items():
        time = max(time for time in times if span.first <= time <= span.last)
        if task.cron and time != span.own:
            task.cron = task.cron.at(time)
            text = (
                "To make fewer DAGs, these share a cycle with others. They start no earlier than they "
                f"could before, and at most {MOST_MINUTES_LATER} minutes later"
            )
            task.note(Topic.CHANGED, text)


def _needs_its_time(task: Task) -> bool:
    # Of a self-dependent hourly parent, DataWorks waits for the latest tick by the child's own time.
    if any(each in each.previous and each.cron and each.cron.time is None for each in task.parents):
        return True
    return (
        "cyctime" in task.text.lower() or "$[" in task.text or any(map(_shows_time, task.parameters.values()))
    )


def _shows_time(value: str) -> bool:
    """Tell whether a value has a clock in it, or a date that turns at another time than midnight."""
    return any(
        fields & CLOCK or moment.shift % timedelta(days=1) for moment, fields in fields_shown(value).items()
    )
