"""Recognises the routine run: a scheduled tick of a lone statement whose records hold nothing of note.

Nearly every run of a 10-second task is one. A worker needs a round trip for each record, and the scheduler
only a query. So the scheduler looks as the run starts, and the worker then reads just the task's own state.
"""

from __future__ import annotations

from datetime import datetime, timedelta

from airflow_maxcompute.tasks.model.graph import TaskGraph
from airflow_maxcompute.tasks.model.run_requests import RunRequest
from airflow_maxcompute.tasks.state.journal import Store, TaskState
from airflow_maxcompute.tasks.state.progress import ENDED
from airflow_maxcompute.tasks.state.roster import roster_journal
from airflow_maxcompute.tasks.state.status import status_journal
from airflow_maxcompute.tasks.state.stream_runs import StreamRun, StreamRunJournal, can_stop_halfway

_VERDICT_LIFE = timedelta(seconds=30)


def is_routine(graph_store: Store, graph: TaskGraph, request: RunRequest) -> bool:
    if not _may_be_routine(graph, request):
        return False
    stream_run = StreamRunJournal(graph_store, graph).record
    return (
        stream_run == StreamRun(lookup=stream_run.lookup)
        and not status_journal(graph_store, graph.name).record.affects_runs
        and not roster_journal(graph_store, graph.name).record.departed(graph)
    )


def is_still_routine(graph: TaskGraph, request: RunRequest, state: TaskState, now: datetime) -> bool:
    """Tell whether the scheduler's verdict holds for a worker, whose graph may be newer.

    Another run may have come between. If that stopped the task, the task's own state shows it.
    """
    last = state.progress
    has_ended_well = last is None or (last.phase in ENDED and not last.failure and not last.stream_run)
    return has_ended_well and now - request.started < _VERDICT_LIFE and _may_be_routine(graph, request)


def _may_be_routine(graph: TaskGraph, request: RunRequest) -> bool:
    return request.is_scheduled and not (
        graph.root.flow or graph.timing.keeps_ledger or can_stop_halfway(graph)
    )
