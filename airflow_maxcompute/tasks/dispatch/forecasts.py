"""Predicts when a tick will have run, from the recent durations of its task and of all that it waits for."""

from __future__ import annotations

from datetime import datetime, timedelta
from statistics import fmean
from typing import NamedTuple

from airflow_maxcompute.tasks.dependencies.warehouse import Node
from airflow_maxcompute.tasks.dispatch.blockers import blockers_of
from airflow_maxcompute.tasks.dispatch.explanations import cause_of_wait
from airflow_maxcompute.tasks.dispatch.snapshot import Snapshot
from airflow_maxcompute.tasks.state.journal import TaskJournal
from airflow_maxcompute.tasks.state.ledger import NEEDING_REPAIR, SETTLED, TickState


class Instance(NamedTuple):
    """One tick of one task, as DataWorks calls it."""

    node: Node
    tick: datetime


class Forecast(NamedTuple):
    end: datetime | None
    """None if it cannot end until someone acts."""
    culprit: Instance
    """Where the longest path to it begins."""


class Forecaster:
    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self.forecasts: dict[Instance, Forecast] = {}
        """Those of every instance that was looked at."""

    def is_open(self, instance: Instance) -> bool:
        state = self._state(instance)
        return instance.tick > self._snapshot.now if state is None else state not in SETTLED

    def forecast(self, target: Instance) -> Forecast:
        # No recursion: a task that waits for its previous tick may have a long chain of them.
        stack, upstream = [target], dict[Instance, list[Instance]]()
        while stack:
            if (instance := stack[-1]) in self.forecasts:
                stack.pop()
            elif instance not in upstream:
                upstream[instance] = self._upstream(instance)
                stack += [each for each in upstream[instance] if each not in upstream]
            else:
                known = [self.forecasts[each] for each in upstream[instance] if each in self.forecasts]
                self.forecasts[instance] = self._after(instance, known)
        return self.forecasts[target]

    def describe(self, instance: Instance) -> str:
        snapshot, (node, tick) = self._snapshot, instance
        state, grid = self._state(instance), snapshot.warehouse.graphs[node.root].timing.grid
        if state not in NEEDING_REPAIR and not snapshot.is_active(node):
            how = "is not active"
        elif state is TickState.WAITING and (cause := cause_of_wait(snapshot, node, tick)):
            how = f"waits for {cause}"
        elif self._started(instance):
            how = "is running"
        else:
            how = f"is {state}" if state else f"is not due until {grid.local(tick):%R}"
        return f"{node.name} on {grid.spell(tick)}, which {how}"

    def _after(self, instance: Instance, upstream: list[Forecast]) -> Forecast:
        if stuck := [each for each in upstream if each.end is None]:
            return stuck[0]
        if self._is_stuck(instance):
            return Forecast(None, instance)
        now, ends = self._snapshot.now, {each.end: each.culprit for each in upstream if each.end}
        start = self._started(instance) or max(now, instance.tick, *ends)
        durations = self._snapshot.ledger(instance.node).durations
        end = max(now, start + timedelta(seconds=fmean(durations) if durations else 0))
        return Forecast(end, ends.get(start, instance))

    def _upstream(self, instance: Instance) -> list[Instance]:
        node, tick = instance
        parents = [
            Instance(Node(node.root, each), tick) for each in self._snapshot.warehouse.task(node).after
        ]
        awaited = [
            Instance(each.node, each.ticks.last)
            for each in blockers_of(self._snapshot, node, tick)
            if each.node and each.ticks
        ]
        return [*filter(self.is_open, parents), *awaited]

    def _is_stuck(self, instance: Instance) -> bool:
        timing = self._snapshot.warehouse.graphs[instance.node.root].timing
        state = self._state(instance)
        is_lost = state is TickState.FAILED or (state is TickState.DROPPED and timing.is_dated)
        return is_lost or state is TickState.MISSING or not self._snapshot.is_active(instance.node)

    def _state(self, instance: Instance) -> TickState | None:
        return self._snapshot.progress(instance.node).state_of(instance.tick)

    def _started(self, instance: Instance) -> datetime | None:
        if self._state(instance) not in (TickState.OWED, TickState.RUNNING):
            return None
        progress = TaskJournal(
            self._snapshot.store_of(instance.node.root), instance.node.name
        ).record.progress
        is_its_own = progress and progress.tick == instance.tick and not progress.finished
        return progress.started if progress and is_its_own else None
