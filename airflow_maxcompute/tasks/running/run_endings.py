"""What follows when a run of a graph has ended: the ledgers are completed, and what is owed is started."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from datetime import datetime
from functools import cache
from typing import NamedTuple

from airflow_maxcompute.tasks.model.graph import TaskGraph
from airflow_maxcompute.tasks.model.run_requests import RunRequest
from airflow_maxcompute.tasks.running.owed_runs import next_owed_run
from airflow_maxcompute.tasks.state.backfills import backfills_journal
from airflow_maxcompute.tasks.state.dates import read_roster, record_tick, tick_of
from airflow_maxcompute.tasks.state.journal import Store, TaskJournal
from airflow_maxcompute.tasks.state.ledger import INCOMPLETE, SETTLED, Span, TickState, ledger_journal
from airflow_maxcompute.tasks.state.status import Status, status_journal
from airflow_maxcompute.tasks.state.stream_runs import StreamRunJournal


class RunEnding(NamedTuple):
    is_whole: bool
    """False if it left a stream run unfinished or a date undone, even though no task may have failed."""
    follow_up: RunRequest | None = None
    """The run to start next. The scheduler gives it its id and its start."""


def end_run(
    graph_store: Store,
    graph: TaskGraph,
    request: RunRequest,
    outcomes: Mapping[str, str | None],
    now: datetime,
) -> RunEnding:
    """Complete the records of a run that has ended, and return what to run next.

    :param outcomes: Each task's state in Airflow's words, also of the tasks that never got to run.
    """
    journal = StreamRunJournal(graph_store, graph)
    with journal as stream_run:
        if stream_run.taken_up_by == request.id:
            stream_run.is_unfinished = bool(journal.unfinished())
    work = stream_run.worked_on_by(request)
    is_displaced = work is not request
    states = dict(_complete_ledgers(graph_store, graph, work, outcomes))
    _settle_backfills(graph_store, graph, work, outcomes, states)
    if is_displaced and graph.timing.owes_ticks:
        for name in filter(request.includes, graph.main_tasks):
            record_tick(graph_store, graph, name, request, TickState.OWED)
    if stream_run.is_unfinished:
        return RunEnding(is_whole=False)
    has_gaps = "removed" in outcomes.values() or any(state in INCOMPLETE for state in states.values())
    is_waiting = TickState.WAITING in states.values()
    is_whole = not (is_waiting or (has_gaps and request.is_scheduled and graph.timing.owes_ticks))
    if is_displaced and _needs_own_run(graph, request):
        return RunEnding(is_whole, replace(request, is_follow_up=True))
    owed = next_owed_run(graph_store, graph, now)
    # Do not repeat a run that has left its own tick owed: the repeat would leave it owed again.
    is_repeat = owed and not is_displaced and (owed.tick, owed.only) == (request.tick, request.only)
    return RunEnding(is_whole, None if is_repeat else owed)


def _needs_own_run(graph: TaskGraph, request: RunRequest) -> bool:
    """Tell whether a run that finished another's work needs a follow-up, as no other tick will do its own."""
    if request.is_scheduled:
        return graph.timing.keeps_ledger and not graph.timing.owes_ticks
    return not request.only


def _complete_ledgers(
    graph_store: Store, graph: TaskGraph, request: RunRequest, outcomes: Mapping[str, str | None]
) -> Iterator[tuple[str, TickState]]:
    """Enter in the ledgers the tasks that did not succeed, and yield the state of each.

    Some of them never reached a worker, so nothing else has entered them.
    """
    if not graph.timing.keeps_ledger:
        return
    states: dict[str, TickState] = {}
    roster = cache(lambda: read_roster(graph_store, graph.name))
    for name in filter(request.includes, graph.main_tasks):
        if (outcome := outcomes.get(name)) != "success":
            ledger = ledger_journal(graph_store, name).record
            tick = tick_of(graph, ledger, request) or request.tick
            if (own := ledger.state_of(tick)) is TickState.WAITING:
                states[name] = own
            else:
                parents = [states[parent] for parent in graph.tasks[name].after if parent in states]
                state = _reason_for_skip(parents, own) if outcome == "skipped" else TickState.MISSING
                record_tick(graph_store, graph, name, request, state, roster=roster())
                states[name] = own if own and own is not TickState.OWED and request.is_scheduled else state
                if state is TickState.MISSING and request.is_follow_up and not request.is_scheduled:
                    _give_up(graph_store, name, tick, has_failed=outcome == "failed")
            yield name, states[name]


def _give_up(graph_store: Store, name: str, tick: datetime, has_failed: bool) -> None:
    """Mark as missing a tick that a rerun has not done, or the rerun would be asked for again and again."""
    states = [TickState.OWED, *([TickState.SUCCEEDED] if has_failed else [])]
    with ledger_journal(graph_store, name) as ledger:
        ledger.change(tick, tick, states, TickState.MISSING)


def _settle_backfills(
    graph_store: Store,
    graph: TaskGraph,
    request: RunRequest,
    outcomes: Mapping[str, str | None],
    states: Mapping[str, TickState],
) -> None:
    """Enter how the ticks have ended that the run took on for a backfill."""
    if not graph.timing.keeps_ledger:
        return
    idle: set[str] = set()
    with backfills_journal(graph_store, graph.name) as backfills:
        for name in filter(request.includes, graph.main_tasks) if backfills.shares else ():
            outcome, state = outcomes.get(name), TickState.FAILED
            if outcome == "success":
                state = TickState.SUCCEEDED
            elif states[name] is TickState.WAITING and request.is_backfill:
                state = TickState.WAITING
            elif outcome == "upstream_failed" or states[name] is TickState.WAITING:
                state = TickState.OWED
            elif outcome == "skipped" and _was_idle(graph_store, graph, name, request, idle):
                state = TickState.SKIPPED
                idle.add(name)
            elif outcome == "skipped":
                state = TickState.OWED
            with ledger_journal(graph_store, name) as ledger:
                if (tick := tick_of(graph, ledger, request)) and backfills.has(name, tick, TickState.RUNNING):
                    backfills.change(name, tick, [TickState.RUNNING], state)
                    # The task has died without recording its failure, or a STOP has cancelled its next run.
                    if state not in SETTLED and not backfills.is_pending(name, tick):
                        undone = TickState.WAITING if state is TickState.WAITING else TickState.SUCCEEDED
                        ledger.change(tick, tick, [undone], TickState.MISSING)
                        ledger.put_where_empty(Span(tick, tick, TickState.MISSING, graph.timing.grid))


def _was_idle(graph_store: Store, graph: TaskGraph, name: str, request: RunRequest, idle: set[str]) -> bool:
    """Tell whether a task was skipped by WHEN, and not by a suspension, which may have ended since."""
    statuses = (status_journal(graph_store, each).record.status for each in (name, *graph.ancestors(name)))
    if any(each is not Status.ACTIVE for each in statuses):
        return False
    return (
        graph.is_skipped_with(name, idle) or TaskJournal(graph_store, name).record.last_idle == request.tick
    )


def _reason_for_skip(parents: list[TickState], own: TickState | None) -> TickState:
    """Return a skipped task's tick state: its parents' worst if it was skipped with them, else its own.

    Any state but SKIPPED, DROPPED or OWED gives MISSING.
    """
    worst = max(parents, key=lambda state: state.severity, default=own or TickState.MISSING)
    return worst if worst in (TickState.SKIPPED, TickState.DROPPED, TickState.OWED) else TickState.MISSING
