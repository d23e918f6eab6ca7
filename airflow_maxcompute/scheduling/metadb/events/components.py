"""Gives each of Airflow's components its listener, whatever command has started it.

The plugin cannot declare the listeners, because a process that has one refuses DAGs that use
`end_from_trigger`. Every process loads this module, so it imports the rest only when a component needs it.
"""

from __future__ import annotations

import logging
import os
from collections.abc import Callable
from functools import cache, partial
from types import ModuleType

from airflow.jobs.job import Job, JobState
from airflow.listeners.listener import get_listener_manager
from sqlalchemy import event

log = logging.getLogger(__name__)


@cache
def set_up_when_jobs_start(prepare_workers: Callable[[], None]) -> None:
    """Set up this process if it starts to run a scheduler, a DAG processor or a triggerer.

    This watches the state of Airflow's `Job`. The hook `on_starting` cannot be used: it needs a listener, and
    is called before the job has its type.

    :param prepare_workers: Called in a scheduler, before it forks any worker.
    """

    def note_state(job: Job, state: object, previous: object, initiator: object) -> None:
        if state == JobState.RUNNING and job.job_type in ("SchedulerJob", "DagProcessorJob"):
            _join(job.job_type, prepare_workers)
        elif state == JobState.RUNNING and job.job_type == "TriggererJob":
            from airflow_maxcompute.scheduling.metadb.events.trigger_scans import space_out_scans

            space_out_scans()

    event.listen(Job.state, "set", note_state)


def join_api_server() -> None:
    from airflow_maxcompute.scheduling.metadb.events import api_listener

    _listen(api_listener)


@cache  # Set up only once, though every heartbeat sets the job's state again.
def _join(job_type: str, prepare_workers: Callable[[], None]) -> None:
    from airflow_maxcompute.scheduling.metadb.events import scheduler_listener
    from airflow_maxcompute.scheduling.metadb.events.dispatcher import dispatch_at_heartbeats
    from airflow_maxcompute.scheduling.metadb.events.parses import follow_parses
    from airflow_maxcompute.scheduling.metadb.events.upgrade import upgrade_schedules

    if job_type == "SchedulerJob":
        _listen(scheduler_listener)
        dispatch_at_heartbeats()
        _attempt(prepare_workers, "preload its modules")
    else:
        follow_parses()
    _attempt(upgrade_schedules, "take over the schedules of an earlier release")


def _attempt(work: Callable[[], None], purpose: str) -> None:
    """Do `work`, and only log a failure, since other DAGs must still run. The next start tries again."""
    try:
        work()
    except Exception:
        log.exception("The MaxCompute provider could not %s", purpose)


def _listen(listener: ModuleType) -> None:
    get_listener_manager().add_listener(listener)
    # The LocalExecutor's workers are forks that parse DAGs, so they must not inherit the listener.
    os.register_at_fork(after_in_child=partial(_remove_listener, listener))


def _remove_listener(listener: ModuleType) -> None:
    if (plugins := get_listener_manager().pm).is_registered(listener):
        plugins.unregister(listener)
