"""Finds the next run for owed ticks that the schedule has passed, as after a child's suspension."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from datetime import datetime
from heapq import merge
from itertools import groupby

from airflow_maxcompute.tasks.model.graph import TaskGraph
from airflow_maxcompute.tasks.model.run_requests import RunRequest
from airflow_maxcompute.tasks.model.schedules import INSTANT
from airflow_maxcompute.tasks.running.reruns import ancestors_to_rerun
from airflow_maxcompute.tasks.running.scratch_tables import ScratchTables
from airflow_maxcompute.tasks.state.dates import fill_ledger
from airflow_maxcompute.tasks.state.journal import Store
from airflow_maxcompute.tasks.state.ledger import INCOMPLETE, Ledger, TickState, ledger_journal
from airflow_maxcompute.tasks.state.roster import roster_journal
from airflow_maxcompute.tasks.state.status import Status, status_journal
from airflow_maxcompute.tasks.state.waiting import begin_waiting


def next_owed_run(graph_store: Store, graph: TaskGraph, now: datetime) -> RunRequest | None:
    """Return a run for the oldest tick that active tasks owe. Call it while no run is under way.

    Owed ticks that can no longer run are marked MISSING, SKIPPED or WAITING in the ledgers.
    """
    if not graph.timing.owes_ticks:
        return None
    with ExitStack() as journals:
        ledgers = {
            name: journals.enter_context(ledger_journal(graph_store, name)) for name in graph.main_tasks
        }
        roster = roster_journal(graph_store, graph.name).record
        # Fill the ledgers only as far as the schedule has come, since it will run the later ticks itself.
        passed = [
            *filter(None, [ledgers[graph.name].through]),
            *(period.after for period in roster.periods[-1:]),
        ]
        for name, ledger in ledgers.items() if passed else ():
            fill_ledger(ledger, roster, name, min(max(passed), now), now)
        owing = [name for name, ledger in ledgers.items() if ledger.dates([TickState.OWED])]
        stopped = {
            name
            for name in (graph.tasks if owing else ())
            if status_journal(graph_store, name).record.status is not Status.ACTIVE
        }
        active = [name for name in owing if stopped.isdisjoint([name, *graph.ancestors(name)])]
        scratch = ScratchTables(graph)
        for tick, _ in groupby(merge(*(_owed_ticks(ledgers[name]) for name in active))):
            if names := _ready_tasks(graph_store, graph, scratch, ledgers, active, tick, now):
                only = graph.finalized(names)
                return RunRequest("", tick, now, is_scheduled=True, only=only, is_follow_up=True)
    return None


def _owed_ticks(ledger: Ledger) -> Iterator[datetime]:
    for span in [span for span in ledger.spans if span.state is TickState.OWED]:
        yield from span.ticks()


def _ready_tasks(
    graph_store: Store,
    graph: TaskGraph,
    scratch: ScratchTables,
    ledgers: Mapping[str, Ledger],
    active: list[str],
    tick: datetime,
    now: datetime,
) -> list[str]:
    ready: list[str] = []
    for name in active:
        if ledgers[name].state_of(tick) is not TickState.OWED:
            continue
        state = _obstacle(graph, scratch, ledgers, ready, name, tick)
        if state is None and ancestors_to_rerun(graph_store, graph, name, tick, ready) != set():
            # The rerun of an earlier date has overwritten its input. The run of a waiting tick rebuilds that.
            state = TickState.WAITING
        if state is TickState.WAITING:
            begin_waiting(graph_store, name, tick, now)
        if state:
            ledgers[name].change(tick, tick, [TickState.OWED], state)
        else:
            ready.append(name)
    return ready


def _obstacle(
    graph: TaskGraph,
    scratch: ScratchTables,
    ledgers: Mapping[str, Ledger],
    ready: list[str],
    name: str,
    tick: datetime,
) -> TickState | None:
    """Return the state of an owed tick that cannot be run after all."""
    earlier = {each: ledgers[each].state_of(tick) for each in graph.ancestors(name) if each not in ready}
    if graph.is_skipped_with(name, [each for each, state in earlier.items() if state is TickState.SKIPPED]):
        return TickState.SKIPPED
    parents = graph.parents_past_joins(name)
    if any(earlier.get(parent) is TickState.WAITING for parent in parents):
        return TickState.WAITING
    if any(earlier.get(parent) in INCOMPLETE for parent in parents):
        return TickState.MISSING
    # The tick is missing if an ancestor's run for a later date has overwritten the task's input.
    later = {
        each: _ticks_run_after(ledgers[each], tick) for each in earlier if ledgers[each].has_run_after(tick)
    }
    return TickState.MISSING if scratch.is_overwritten(name, tick, later) else None


def _ticks_run_after(ledger: Ledger, tick: datetime) -> Iterator[datetime]:
    last = max(span.last for span in ledger.spans)
    for span in ledger.parts(tick + INSTANT, last, [TickState.SUCCEEDED, TickState.FAILED]):
        yield from span.ticks()
