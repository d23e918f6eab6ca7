"""Finds a graph's next run that its schedule will not make: for a tick that has waited, or a backfill."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from heapq import merge
from itertools import groupby

from airflow_maxcompute.tasks.dependencies.warehouse import Node
from airflow_maxcompute.tasks.dispatch.blockers import blockers_of, timeout_of
from airflow_maxcompute.tasks.dispatch.snapshot import Snapshot
from airflow_maxcompute.tasks.model.graph import TaskGraph
from airflow_maxcompute.tasks.model.run_requests import RunRequest
from airflow_maxcompute.tasks.running.reruns import ancestors_to_rerun, restore_latest_dates
from airflow_maxcompute.tasks.state.backfills import PENDING
from airflow_maxcompute.tasks.state.ledger import NEEDING_REPAIR, SETTLED, Span, TickState, ledger_journal
from airflow_maxcompute.tasks.state.stream_runs import StreamRunJournal

_SHORTEST_PAUSE = timedelta(seconds=30)
_LONGEST_PAUSE = timedelta(minutes=4)
# The pause between two checks of `wait_until` is this part of the time that the newest tick has waited.
_PAUSE_SHARE = 0.1


@dataclass
class Dispatch:
    """What a graph needs of its scheduler, apart from its ticks."""

    resumed: RunRequest | None = None
    """A run for a tick whose wait is over."""
    backfill: RunRequest | None = None
    """The next run of a backfill. Any other run goes first."""
    checks: dict[str, list[datetime]] = field(default_factory=dict)
    """The ticks of each task whose `wait_until` is to be checked now."""
    wake: datetime | None = None
    """When to look again, even if no ledger has changed."""
    blocking: set[str] = field(default_factory=set)
    """The graphs that hold up a tick which waits, or is owed to a backfill."""
    has_changed_ledgers: bool = False

    def wake_by(self, moment: datetime | None) -> None:
        self.wake = min(filter(None, (moment, self.wake)), default=None)


def dispatch(snapshot: Snapshot, graph: TaskGraph, ended: RunRequest | None = None) -> Dispatch:
    """Find what is due. Ticks that turn out to have nothing to run on become SKIPPED or MISSING.

    :param ended: The run that has just ended, if that is the occasion.
    """
    if not graph.timing.keeps_ledger:
        return Dispatch()
    found = _Dispatcher(snapshot, graph).dispatch()
    is_done_with_the_past = ended and ended.is_follow_up and not (found.resumed or found.backfill)
    if is_done_with_the_past and restore_latest_dates(snapshot.store_of(graph.name), graph, snapshot.now):
        snapshot.forget()
        return _Dispatcher(snapshot, graph).dispatch()
    return found


class _Dispatcher:
    def __init__(self, snapshot: Snapshot, graph: TaskGraph) -> None:
        self._snapshot, self._graph, self._now = snapshot, graph, snapshot.now
        self._store = snapshot.store_of(graph.name)
        self._nodes = {name: Node(graph.name, name) for name in graph.main_tasks}
        self._result = Dispatch()
        self._awaited: dict[str, list[datetime]] = {}

    def dispatch(self) -> Dispatch:
        result, snapshot = self._result, self._snapshot
        stream_run = StreamRunJournal(self._store, self._graph).record
        # Any run of such a graph would do the work of the unfinished one.
        unfinished = stream_run.request.tick if stream_run.is_unfinished and stream_run.request else None
        ledgers = [snapshot.ledger(node) for node in self._nodes.values()]
        ticks = list(
            _ticks([span for each in ledgers for span in each.spans if span.state is TickState.WAITING])
        )
        # Without a date, the run of the latest tick does the work of all.
        for tick in ticks if self._graph.timing.is_dated else reversed(ticks):
            names = self._ready(tick, TickState.WAITING)
            if not names or result.resumed or unfinished not in (None, tick):
                continue
            if not all(
                snapshot.backfills(self._graph.name).has(name, tick, TickState.WAITING) for name in names
            ):
                result.resumed, result.backfill = self._request(tick, names, is_backfill=False), None
            elif not result.backfill:
                result.backfill = self._request(tick, names, is_backfill=True)
        self._plan_checks()
        backfills = snapshot.backfills(self._graph.name)
        pending = [span for name in self._nodes for span in backfills.pending(name)]
        for tick in _ticks(pending):
            # During a handover, the run would be postponed and asked for again, over and over.
            if result.resumed or result.backfill or unfinished or stream_run.awaited:
                break
            result.backfill = self._request(tick, self._ready(tick, TickState.OWED), is_backfill=True)
        return result

    def _ready(self, tick: datetime, wanted: TickState) -> list[str]:
        """Return the tasks that can run now, among those that wait on this tick, or that a backfill owes."""
        ready, held, skipped = set[str](), set[str](), set[str]()
        for name, node in self._nodes.items():
            state, parents = self._snapshot.progress(node).state_of(tick), self._graph.tasks[name].after
            is_held = not held.isdisjoint(parents)
            if is_held or not self._is_candidate(node, tick, wanted):
                if is_held or not (state in (None, *SETTLED) or self._graph.tasks[name].is_join):
                    held.add(name)
                elif state is TickState.SKIPPED:
                    skipped.add(name)
            elif self._graph.is_skipped_with(name, skipped):
                self._settle(name, tick, TickState.SKIPPED)
                skipped.add(name)
            elif self._can_start(node, tick, wanted, has_parent_in_run=not ready.isdisjoint(parents)):
                ready.add(name)
            else:
                held.add(name)
        return self._graph.in_order(ready)

    def _is_candidate(self, node: Node, tick: datetime, wanted: TickState) -> bool:
        state = self._snapshot.ledger(node).state_of(tick)
        if wanted is TickState.WAITING:
            return state is TickState.WAITING
        # A tick that waits or is owed gets a run anyway, which counts for the backfill.
        is_due_anyway = state in (TickState.WAITING, TickState.OWED)
        return not is_due_anyway and self._snapshot.backfills(node.root).is_pending(node.name, tick)

    def _can_start(self, node: Node, tick: datetime, wanted: TickState, has_parent_in_run: bool) -> bool:
        snapshot = self._snapshot
        if not snapshot.is_active(node):
            return False
        blockers = blockers_of(snapshot, node, tick)
        self._result.blocking.update(each.node.root for each in blockers if each.node)
        if wanted is not TickState.WAITING:
            return not blockers
        has_condition = self._graph.tasks[node.name].properties.wait_until is not None
        record = snapshot.waiting(node) if blockers or has_condition else None
        if record is None:
            return True
        if not blockers and (has_parent_in_run or tick in record.arrived or not record.is_asked(tick)):
            return True  # Its run checks the condition.
        if timeout := timeout_of(snapshot, node, blockers):
            if (end := record.since(tick) + timeout) <= self._now:
                return True  # Its run reports the timeout.
            self._result.wake_by(end)
        if not blockers:
            self._awaited.setdefault(node.name, []).append(tick)
        return False

    def _plan_checks(self) -> None:
        for name, ticks in self._awaited.items():
            record = self._snapshot.waiting(self._nodes[name])
            checked = record.checked or min(ticks)
            waited = checked - max(map(record.since, ticks))
            due = checked + min(max(waited * _PAUSE_SHARE, _SHORTEST_PAUSE), _LONGEST_PAUSE)
            if due <= self._now:
                self._result.checks[name] = ticks
            self._result.wake_by(due if due > self._now else self._now + _SHORTEST_PAUSE)

    def _request(self, tick: datetime, names: list[str], is_backfill: bool) -> RunRequest | None:
        again, left = set[str](), {*names}
        for name in names if self._follows_other_dates(tick, left) else ():
            if name not in left:
                continue
            if (ancestors := ancestors_to_rerun(self._store, self._graph, name, tick, left)) is None:
                self._settle(name, tick, TickState.MISSING)
                left -= {name, *self._graph.descendants(name)}
            again.update(ancestors or ())
        only = self._graph.finalized(left | again)
        # A scheduled run would pass over the ancestors, as they have succeeded.
        is_scheduled = not (is_backfill or again)
        request = RunRequest(
            "", tick, self._now, is_scheduled, {}, only, is_follow_up=True, is_backfill=is_backfill
        )
        return request if left else None

    def _follows_other_dates(self, tick: datetime, names: set[str]) -> bool:
        """Tell whether an ancestor of these tasks ran another tick last. One pass serves all of them."""
        reached = {*names}
        for name in reversed(self._nodes):
            if name in reached:
                reached.update(self._graph.tasks[name].after)
        runs = (self._snapshot.latest_run(self._nodes[name]) for name in reached - names)
        return any(run and run.tick not in (None, tick) for run in runs)

    def _settle(self, name: str, tick: datetime, state: TickState) -> None:
        # A date that a backfill cannot redo keeps rows that were built on the old input.
        stale = [TickState.SUCCEEDED] if state is TickState.MISSING else []
        with ledger_journal(self._store, name) as ledger:
            ledger.change(tick, tick, [TickState.WAITING, *NEEDING_REPAIR, *stale], state)
        if self._snapshot.backfills(self._graph.name).is_pending(name, tick):
            with self._snapshot.changing_backfills(self._graph.name) as backfills:
                backfills.change(name, tick, PENDING, state)
        self._snapshot.forget()
        self._result.has_changed_ledgers = True


def _ticks(spans: list[Span]) -> Iterator[datetime]:
    return (tick for tick, _ in groupby(merge(*(span.ticks() for span in set(spans)))))
