"""A node's state, retries, timeout, priority and dates, as keys of flow.toml."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import date, timedelta

from airflow_maxcompute.migration.exports.workspace import Topic
from airflow_maxcompute.migration.importing.plan import Flow, Task, in_order
from airflow_maxcompute.tasks.model.date_expressions import BUILT_INS
from airflow_maxcompute.tasks.model.priority import BASELINES, DEFAULT_BASELINE
from airflow_maxcompute.tasks.model.properties import MAX_RETRIES, spell_duration

_SECOND = timedelta(seconds=1)
# A duration has at most six digits.
_LONGEST = timedelta(seconds=999_999)


def carry_properties(task: Task) -> None:
    node = task.node
    if node.description.strip():
        task.keys["comment"] = node.description.strip()
    if node.is_frozen:
        task.freeze("These were frozen. As in DataWorks, they fail and hold up their descendants")
    elif node.is_dry_run:
        task.keys["dry_run"] = True
    if not task.keys.get("virtual"):
        _carry_tries(task)


def _carry_tries(task: Task) -> None:
    node = task.node
    if node.retries and node.may_rerun_failed:
        task.keys["schedule_strategy"] = min(node.retries, MAX_RETRIES)
        if node.retry_delay:
            task.keys["retry_delay"] = _duration(node.retry_delay)
    if not node.may_rerun_succeeded:
        text = (
            "A ban on reruns. They get no retries"
            if not node.may_rerun_failed
            else "A ban on reruns after success"
        )
        task.note(Topic.LEFT_OUT, f"{text}, but nothing stops you from clearing or backfilling these")
    if node.timeout:
        task.keys["timeout"] = _duration(node.timeout)
    baseline = next((each for each in BASELINES if each >= node.priority), BASELINES[-1])
    if baseline != DEFAULT_BASELINE:
        task.keys["baseline"] = baseline
    if node.priority not in (0, baseline):
        task.note(Topic.CHANGED, f"The priority {node.priority} became the baseline {baseline}")


def _duration(duration: timedelta) -> str:
    return spell_duration(min(max(duration, _SECOND), _LONGEST))


def inherit_date_ranges(tasks: Sequence[Task]) -> None:
    """Narrow each node's range to its parents'. Otherwise only a child in the same cycle would be skipped."""
    for task in in_order(tasks):
        own = task.node.trigger
        for parent in task.parents:
            start, end = parent.node.trigger.start, parent.node.trigger.end
            if start and start > (own.start or date.min):
                text = (
                    "These start with a parent's date range. To run sooner, remove the edge and their start"
                )
                task.note(Topic.TO_DECIDE, text, f"{parent.node.name} on {start}")
            if end and end < (own.end or date.max):
                text = "These stop when a parent's date range ends. To go on, remove the edge and their end"
                task.note(Topic.TO_DECIDE, text, f"{parent.node.name} on {end}")
        triggers = [each.node.trigger for each in (task, *task.parents)]
        task.node.trigger = own._replace(
            start=max((each.start for each in triggers if each.start), default=None),
            end=min((each.end for each in triggers if each.end), default=None),
        )


def carry_date_ranges(flow: Flow) -> None:
    """Give the flow the range that covers all its nodes, and each node with a narrower one a `when`."""
    scheduled = [task for task in flow.tasks if task.cron]
    starts, ends = ([getattr(task.node.trigger, key) for task in scheduled] for key in ("start", "end"))
    flow.start = min(starts) if starts and all(starts) else None
    flow.end = max(ends) if ends and all(ends) else None
    if flow.start and flow.end and flow.start > flow.end:
        flow.start = flow.end = None
    for task in scheduled:
        start, end = task.node.trigger.start, task.node.trigger.end
        name = "tick_date" if "gmtdate" in task.parameters else "gmtdate"
        bounds = [(">=", start if start != flow.start else None), ("<=", end if end != flow.end else None)]
        if tests := [f"'${{{name}}}' {sign} '{day:%Y%m%d}'" for sign, day in bounds if day]:
            task.keys["when"] = " AND ".join(tests)
            task.parameters |= {} if name in BUILT_INS else {name: BUILT_INS["gmtdate"]}
            text = "A date range narrower than the flow's is a `when`, which skips the ticks outside it"
            task.note(Topic.CHANGED, text)
