"""Decides, as a run starts, which of its tasks must wait. These never reach a worker."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace
from datetime import datetime

from airflow_maxcompute.sql.flags import LOWEST_PRIORITY
from airflow_maxcompute.tasks.dependencies.warehouse import Node
from airflow_maxcompute.tasks.dispatch.blockers import (
    Blocker,
    blockers_of,
    is_skipped_upstream,
    spell_blockers,
    timeout_of,
)
from airflow_maxcompute.tasks.dispatch.snapshot import Snapshot
from airflow_maxcompute.tasks.model.graph import TaskGraph
from airflow_maxcompute.tasks.model.overrides import tick_served
from airflow_maxcompute.tasks.model.properties import spell_duration
from airflow_maxcompute.tasks.model.run_requests import Admission, RunRequest
from airflow_maxcompute.tasks.state.backfills import PENDING
from airflow_maxcompute.tasks.state.dates import record_tick, tick_of
from airflow_maxcompute.tasks.state.ledger import NEEDING_REPAIR, TickState, ledger_journal, read_ledger
from airflow_maxcompute.tasks.state.stream_runs import StreamRunJournal
from airflow_maxcompute.tasks.state.waiting import begin_waiting


def admit(snapshot: Snapshot, graph: TaskGraph, request: RunRequest, names: Collection[str]) -> Admission:
    """Enter the waiting tasks in their ledgers, and return what the run's workers must know.

    :param graph: One that keeps a ledger. No other has waits, or is waited for.
    :param names: The tasks of the run that have yet to start.
    """
    admission = Admission(priorities=snapshot.warehouse.raised_priorities(graph.name))
    if request.is_backfill:
        admission.priorities = dict.fromkeys(names, LOWEST_PRIORITY)
    stream_run = StreamRunJournal(snapshot.store_of(graph.name), graph).record
    work = stream_run.request if stream_run.is_unfinished and stream_run.request else request
    _Gate(snapshot, graph, work, admission).admit([name for name in graph.main_tasks if name in names])
    return admission


class _Gate:
    def __init__(
        self, snapshot: Snapshot, graph: TaskGraph, request: RunRequest, admission: Admission
    ) -> None:
        self._snapshot, self._graph, self._request, self._admission = snapshot, graph, request, admission
        self._store = snapshot.store_of(graph.name)
        self._backfills = snapshot.backfills(graph.name)
        self._admitted: dict[str, datetime] = {}
        self._waiting: set[str] = set()

    def admit(self, names: list[str]) -> None:
        for name in names:
            if self._request.is_backfill:
                self._enter_old_tick(name, self._request.tick)
            ledger = read_ledger(self._store, name)
            if (tick := tick_of(self._graph, ledger, self._request)) is None:
                self._check_without_tick(name)
            elif not self._is_already_done(name, tick, ledger.state_of(tick)):
                self._check(name, tick, ledger.state_of(tick))
        if self._backfills.shares:
            with self._snapshot.changing_backfills(self._graph.name) as backfills:
                for name, tick in self._admitted.items():
                    backfills.change(name, tick, [*PENDING, *NEEDING_REPAIR], TickState.RUNNING)

    def _enter_old_tick(self, name: str, tick: datetime) -> None:
        """Enter a tick that was planned before the schedule was edited, or its run would count for none."""
        for span in self._backfills.pending(name):
            if span.grid != self._graph.timing.grid and (part := span.within(tick, tick)):
                with ledger_journal(self._store, name) as ledger:
                    ledger.put_where_empty(replace(part, state=TickState.MISSING))

    def _check(self, name: str, tick: datetime, state: TickState | None) -> None:
        node, request, timing = Node(self._graph.name, name), self._request, self._graph.timing
        covers_alike = request.is_scheduled and not request.is_follow_up
        last = timing.last_alike(tick, request.started) if covers_alike else tick
        follows_waiting = any(self._is_to_come(parent, tick) for parent in self._graph.tasks[name].after)
        blockers = [] if follows_waiting else blockers_of(self._snapshot, node, tick, last)
        if blockers and state is TickState.WAITING and (fault := self._timeout(node, tick, blockers)):
            self._admission.faults[name] = fault
        elif blockers or follows_waiting:
            roster = self._snapshot.roster(node.root)
            record_tick(self._store, self._graph, name, request, TickState.WAITING, roster=roster)
            if state is not TickState.WAITING:
                begin_waiting(self._store, name, tick, self._snapshot.now)
            self._admission.waiting.append(name)
            self._waiting.add(name)
            return
        elif is_skipped_upstream(self._snapshot, node, tick):
            self._admission.skipped.append(name)
        self._admitted[name] = tick
        if state is TickState.WAITING or (
            state and request.is_scheduled and self._backfills.is_pending(name, tick)
        ):
            with ledger_journal(self._store, name) as ledger:
                ledger.change(tick, tick, [state], TickState.OWED)

    def _check_without_tick(self, name: str) -> None:
        """Fail a run that stands for no tick if it would have to wait: nothing could take it up again."""
        moment = tick_served(self._graph, self._request)
        blockers = blockers_of(self._snapshot, Node(self._graph.name, name), moment) if moment else []
        if due := [each for each in blockers if each.is_due]:
            self._admission.faults[name] = f"it cannot run before {spell_blockers(due)}"

    def _is_already_done(self, name: str, tick: datetime, state: TickState | None) -> bool:
        is_done = state is TickState.WAIVED or (
            state is TickState.SUCCEEDED and self._graph.timing.owes_ticks
        )
        return is_done and self._request.is_scheduled and not self._backfills.is_pending(name, tick)

    def _is_to_come(self, name: str, tick: datetime) -> bool:
        """Tell whether a parent will do this tick in a later run: it waits, or a backfill owes it."""
        if name in self._admitted or name in self._waiting:
            return name in self._waiting
        is_waiting = read_ledger(self._store, name).state_of(tick) is TickState.WAITING
        return is_waiting or self._backfills.has(name, tick, TickState.OWED)

    def _timeout(self, node: Node, tick: datetime, blockers: list[Blocker]) -> str | None:
        timeout = timeout_of(self._snapshot, node, blockers)
        if timeout and self._snapshot.now >= self._snapshot.waiting(node).since(tick) + timeout:
            return f"it has waited {spell_duration(timeout)} for {spell_blockers(blockers)}"
        return None
