"""One plain sentence on what a task is doing now, or why it is not running."""

from __future__ import annotations

from collections.abc import Callable
from datetime import datetime
from typing import Literal, NamedTuple

from airflow_maxcompute.tasks.admin.protocol import Activity, Task
from airflow_maxcompute.tasks.model.schedules import Manual
from airflow_maxcompute.tasks.running.holds import Hold, frozen_advice
from airflow_maxcompute.tasks.state.dates import dates_needing_repair
from airflow_maxcompute.tasks.state.ledger import missing_dates_advice
from airflow_maxcompute.tasks.state.progress import Phase
from airflow_maxcompute.tasks.state.status import Status

Clock = Callable[[datetime | None], str]


class Summary(NamedTuple):
    tone: Literal["fine", "idle", "trouble"]
    sentence: str


_UNDER_WAY = {
    "running": "Running now.",
    "scheduled": "Due, and waiting for a free slot in its pool.",
    "deferred": "Running now.",
    "queued": "Due, and waiting for a worker.",
    "up_for_reschedule": "Due, and waiting for another run of its graph to end.",
}


def summarize(task: Task, activity: Activity, time: Clock) -> Summary:
    if stopped := _stopped(task, activity):
        return stopped
    if activity.hold:
        return Summary("trouble", explain_hold(activity.hold, time))
    if activity.waiting and not activity.under_way:
        return Summary("idle", " ".join(activity.waiting))
    return _under_way(task, activity) or _between_runs(task, activity, time)


def explain_hold(hold: Hold, time: Clock) -> str:
    return f"The run of {time(hold.tick)} is unfinished, so no further changes are taken: {hold.cause}"


def _stopped(task: Task, activity: Activity) -> Summary | None:
    reason = activity.status_record.reason
    if task.status is Status.QUARANTINED:
        return Summary("trouble", f"Quarantined until someone resumes it, because {reason}")
    if task.status is Status.SUSPENDED:
        return (
            Summary("trouble", f"Stopped. {reason}")
            if reason
            else Summary("idle", "Suspended until someone resumes it.")
        )
    for name, status, _ in activity.ancestors:
        if status is not Status.ACTIVE:
            return Summary("idle", f"Held up, because {name}, which runs before it, is {status.lower()}.")
    return Summary("trouble", f"Cannot run: {activity.obstacle}.") if activity.obstacle else None


def _under_way(task: Task, activity: Activity) -> Summary | None:
    if activity.under_way == "up_for_retry":
        return Summary(
            "trouble", f"Waiting to try again, after {activity.last_failure or 'its worker was lost'}"
        )
    if (
        activity.under_way == "up_for_reschedule"
        and (own := activity.state.progress)
        and own.phase is Phase.STEPPING
    ):
        return Summary("fine", "Running now, and waiting between two looks of its sensor.")
    if activity.under_way == "waiting" and task.definition.is_finalizer:
        return Summary("fine", f"Waiting for the other tasks of {task.graph.name} to end.")
    if activity.under_way == "waiting" and task.definition.after:
        return Summary("fine", f"Waiting for its parent {' and '.join(task.definition.after)} to end.")
    return (
        Summary("fine", _UNDER_WAY.get(activity.under_way, "About to start.")) if activity.under_way else None
    )


def _between_runs(task: Task, activity: Activity, time: Clock) -> Summary:
    tick = task.next_tick(activity.now)
    is_manual = isinstance(task.graph.schedule, Manual)
    if tick is None and not is_manual:
        return Summary("idle", f"Past its end date, {time(task.graph.end)}, so it has no more ticks.")
    if task.definition.properties.frozen:
        advice = frozen_advice(task.definition)
        return Summary("idle", f"{advice[0].upper()}{advice[1:]}.")
    if trouble := _trouble(task, activity, time):
        return Summary("trouble", trouble)
    if task.definition.condition and activity.check.holds is False:
        since = time(activity.check.since)
        return Summary("idle", f"WHEN has been false since {since}, so there is nothing to do.")
    for name, _, earlier in () if task.definition.is_finalizer else activity.ancestors:
        # With several parents, one that runs is enough.
        if earlier.holds is False and (len(task.definition.after) == 1 or activity.last_outcome != "success"):
            return Summary("idle", f"The WHEN of {name} has been false since {time(earlier.since)}.")
    if is_manual:
        return Summary("idle", f"It has no ticks. EXECUTE TASK {task.graph.name} runs it.")
    note = " It is a dry run, so it will do nothing." if task.definition.properties.dry_run else ""
    return Summary("fine", f"Waiting for the next tick, at {time(tick)}.{note}")


def _trouble(task: Task, activity: Activity, time: Clock) -> str | None:
    if task.definition.condition and activity.check.error:
        return f"WHEN has been failing since {time(activity.check.since)}: {activity.check.error}"
    if activity.last_outcome == "failed":
        return (
            f"Its last run failed: {activity.last_failure or 'its worker was lost, or someone marked it so'}"
        )
    for name, _, earlier in activity.ancestors:
        if earlier.error:
            return f"Held up, because the WHEN of {name} fails: {earlier.error}"
    if activity.last_outcome == "upstream_failed":
        return "It did not run last time, because a task before it failed."
    missing = dates_needing_repair(task.graph, activity.ledger)
    return missing_dates_advice(task.name, missing) if missing else None
