"""Settles what earlier runs left in flight, which must end before a later run touches the same tables."""

from __future__ import annotations

import logging
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

from airflow_maxcompute.backend import Backend
from airflow_maxcompute.errors import Error
from airflow_maxcompute.tasks.model.graph import TaskGraph
from airflow_maxcompute.tasks.running.plan import Plan
from airflow_maxcompute.tasks.running.runner import Body, Runner, Try
from airflow_maxcompute.tasks.state.journal import TaskJournal
from airflow_maxcompute.tasks.state.progress import LOST_TRY, Phase, Progress
from airflow_maxcompute.tasks.state.run_journal import orphans_journal

log = logging.getLogger(__name__)


def runner_of_predecessor(
    graph: TaskGraph,
    journal: TaskJournal,
    progress: Progress,
    backend: Backend,
    hints: Mapping[str, str],
    this_try: Try,
) -> Runner:
    """Return a runner on another run's progress, for settling it. It saves to that task's state."""
    log.info("Settling what run %s of task %s left in flight", journal.record.last_run, journal.name)
    body = Body()
    # Rebuild the body to know which secrets to hide in errors, and to resend a job with a secret, which is
    # not stored.
    with suppress(Error):
        body = Plan(graph, journal.name, progress.tick or this_try.clock(), default_hints=hints).body(backend)

    def save() -> None:
        progress.revision += 1
        # Mark the run as failed, so that clearing it does not start it over even if its last statement ran.
        progress.failure = progress.failure or LOST_TRY
        # The orphans first: once the task's state shows the outcome, the next run may overwrite it.
        if progress.run and progress.attempts:
            with orphans_journal(journal) as orphans:
                orphans.add(progress)
        journal.save()

    # No try has the number 0, so the predecessor's failure is not taken for this try's.
    return Runner(backend, body, progress, save, replace(this_try, number=0))


def is_in_doubt(earlier: Progress) -> bool:
    """Tell whether another run's outcome is unknown, matters, and has not yet stopped the task."""
    if earlier.phase is not Phase.UNKNOWN or earlier.attempts[-1].reported:
        return False
    # An instance that the project no longer knows is not running. Outside a stream run that is enough, since
    # this run does not go on with the other's work.
    is_forgotten = (last := earlier.attempts[-1]).instance_id is not None and last.outcome is None
    return earlier.stream_run is not None or not is_forgotten


def advice_to_resume(name: str, doubtful: Progress) -> str:
    if doubtful.stream_run is None:
        return f"Check whether it ran, then go on with ALTER TASK {name} RESUME."
    return (
        f"Check whether statement {doubtful.done + 1} ran. If it did, run ALTER TASK {name} WAIVE STATEMENT. "
        f"Then go on with ALTER TASK {name} RESUME, which otherwise sends it again."
    )
