"""What a run records when a task has to wait, and when its `wait_until` has been false for too long."""

from __future__ import annotations

from collections.abc import Mapping
from datetime import datetime

from airflow_maxcompute.errors import Error, ProgrammingError
from airflow_maxcompute.tasks.model.graph import TaskGraph
from airflow_maxcompute.tasks.model.masked_tasks import masked_tasks
from airflow_maxcompute.tasks.model.properties import USUAL_WAIT_TIMEOUT, spell_duration
from airflow_maxcompute.tasks.model.run_requests import RunRequest
from airflow_maxcompute.tasks.running.runner import MAX_STORED_ERROR, is_final
from airflow_maxcompute.tasks.state.dates import record_tick, tick_of
from airflow_maxcompute.tasks.state.journal import Store
from airflow_maxcompute.tasks.state.ledger import TickState, ledger_journal
from airflow_maxcompute.tasks.state.waiting import waiting_journal


def follows_waiting_task(graph_store: Store, graph: TaskGraph, name: str, request: RunRequest) -> bool:
    """Tell whether a task that its scheduler has started must wait after all.

    To the scheduler, a task that waits has been skipped. So it starts a finalizer, or a child of two parents.
    """
    if not graph.timing.keeps_ledger:
        return False
    if name == graph.finalizer:
        return any(is_waiting(graph_store, graph, each, request) for each in graph.main_tasks)
    return graph.follows_condition(name) and is_waiting(graph_store, graph, name, request)


def is_waiting(graph_store: Store, graph: TaskGraph, name: str, request: RunRequest) -> bool:
    ledger = ledger_journal(graph_store, name).record
    tick = tick_of(graph, ledger, request)
    return tick is not None and ledger.state_of(tick) is TickState.WAITING


def wait_for_condition(
    graph_store: Store, graph: TaskGraph, name: str, request: RunRequest, now: datetime
) -> None:
    """Enter a task whose `wait_until` is false as waiting, with its descendants. Raise if it cannot wait."""
    properties = masked_tasks(graph.tasks)[name].properties
    if (tick := tick_of(graph, ledger_journal(graph_store, name).record, request)) is None:
        raise ProgrammingError(
            f"{properties.wait_until} is false, and a run that stands for no tick cannot wait"
        )
    with waiting_journal(graph_store, name) as record:
        record.note_false(tick, graph.timing.grid, now)
        timeout = properties.wait_timeout or USUAL_WAIT_TIMEOUT
        if now >= record.since(tick) + timeout:
            record.end(tick)
            raise ProgrammingError(f"{properties.wait_until} is still false after {spell_duration(timeout)}")
    for each in filter(request.includes, (name, *graph.descendants(name))):
        record_tick(graph_store, graph, each, request, TickState.WAITING)


def end_wait(graph_store: Store, graph: TaskGraph, name: str, request: RunRequest) -> None:
    """Note that `wait_until` is true, so that a later run of the same tick gets the whole timeout again."""
    with waiting_journal(graph_store, name) as record:
        if record.asked.spans and (tick := tick_of(graph, ledger_journal(graph_store, name).record, request)):
            record.end(tick)


def note_answers(
    graph_store: Store, name: str, answers: Mapping[datetime, bool | Error], now: datetime
) -> None:
    """Record what a task's `wait_until` gave for its ticks. A lasting error is for a run to report."""
    errors = [answer for answer in answers.values() if isinstance(answer, Error)]
    arrived = [
        tick for tick, each in answers.items() if (is_final(each) if isinstance(each, Error) else each)
    ]
    with waiting_journal(graph_store, name) as record:
        record.note_check(now, arrived, errors[0].message[:MAX_STORED_ERROR] if errors else None)
