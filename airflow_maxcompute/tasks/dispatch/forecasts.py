"""Predicts when a tick will have run, from the recent durations of its task and of all that it waits for."""

from __future__ import annotations

from datetime import datetime, timedelta
from typing import NamedTuple

from airflow_maxcompute.tasks.dependencies.warehouse import Node, WaitGroup
from airflow_maxcompute.tasks.dispatch.blockers import Blocker, blockers_of_group, lost_writers_of
from airflow_maxcompute.tasks.dispatch.explanations import cause_of_wait
from airflow_maxcompute.tasks.dispatch.snapshot import Snapshot
from airflow_maxcompute.tasks.state.ledger import NEEDING_REPAIR, SETTLED, TickState


class Instance(NamedTuple):
    """One tick of one task, as DataWorks calls it."""

    node: Node
    tick: datetime


class Forecast(NamedTuple):
    start: datetime
    earliest_end: datetime
    """When it would end if all that is stuck were repaired now."""
    culprit: Instance
    """The first instance that is stuck, or else where the longest path to it begins."""
    stuck: frozenset[Instance]
    """The instances, among itself and all that it waits for, that need someone to act."""
    is_sure: bool
    """False if the end is only a lower bound, as when a task on the way has no past durations."""

    @property
    def end(self) -> datetime | None:
        """None if it cannot end until someone acts."""
        return None if self.stuck else self.earliest_end


_NOTHING = frozenset[Instance]()


class Forecaster:
    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self.forecasts: dict[Instance, Forecast] = {}
        """Those of every instance that was looked at."""
        self.upstream: dict[Instance, list[Instance]] = {}
        """The open instances that each of them waits for."""
        self.missing: dict[Instance, list[Blocker]] = {}
        """The waits for tasks that are not there."""
        self.running: set[Instance] = set()
        self._states: dict[Instance, TickState | None] = {}

    def state(self, instance: Instance) -> TickState | None:
        if instance not in self._states:
            self._states[instance] = self._snapshot.progress(instance.node).state_of(instance.tick)
        return self._states[instance]

    def is_open(self, instance: Instance) -> bool:
        state = self.state(instance)
        return instance.tick > self._snapshot.now if state is None else state not in SETTLED

    def forecast(self, target: Instance) -> Forecast:
        if target in self.forecasts:
            return self.forecasts[target]
        # No recursion: a task that waits for its previous tick may have a long chain of them.
        stack, upstream = [target], self.upstream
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
        grid = snapshot.warehouse.graphs[node.root].timing.grid
        if node not in snapshot.warehouse:
            how = "is broken"
        elif (state := self.state(instance)) not in NEEDING_REPAIR and not snapshot.is_active(node):
            how = "is not active"
        elif (state is TickState.WAITING or instance in self.missing) and (
            cause := cause_of_wait(snapshot, node, tick)
        ):
            how = f"waits for {cause}"
        elif instance in self.running:
            how = "is running"
        else:
            how = f"is {state}" if state else f"is not due until {grid.local(tick):%R}"
        return f"{node.name} on {grid.spell(tick)}, which {how}"

    def is_lost(self, instance: Instance) -> bool:
        """Tell whether an instance has failed or was missed, and so will not run unasked."""
        state, timing = self.state(instance), self._snapshot.warehouse.graphs[instance.node.root].timing
        return state in NEEDING_REPAIR or (state is TickState.DROPPED and timing.is_dated)

    def needs_only_parents(self, instance: Instance) -> bool:
        """Tell whether an open instance will run as soon as its parents have."""
        snapshot, node = self._snapshot, instance.node
        has_waits = snapshot.warehouse.waits(node) or node.name in snapshot.lost_writers(node.root)
        return not (has_waits or self.is_lost(instance)) and snapshot.is_active(node)

    def _after(self, instance: Instance, upstream: list[Forecast]) -> Forecast:
        snapshot, now = self._snapshot, self._snapshot.now
        start, culprit, stuck, is_sure = max(now, instance.tick), instance, _NOTHING, True
        for each in upstream:
            if not stuck and (each.stuck or each.earliest_end >= start):
                culprit = each.culprit
            start, is_sure = max(start, each.earliest_end), is_sure and each.is_sure
            stuck = stuck | each.stuck if stuck else each.stuck
        if started := self._started(instance):
            self.running.add(instance)
            self.missing.pop(instance, None)
            start = started
        if not stuck:
            if instance in self.missing or self.is_lost(instance) or not snapshot.is_active(instance.node):
                stuck = frozenset([instance])
            culprit = instance if stuck or started else culprit
        elif instance in self.missing:
            stuck |= {instance}
        durations = snapshot.ledger(instance.node).durations
        end = max(now, start + timedelta(seconds=sum(durations) / (len(durations) or 1)))
        return Forecast(
            start, end, culprit, stuck, is_sure and self._is_predictable(instance, start, durations)
        )

    def _is_predictable(self, instance: Instance, start: datetime, durations: list[float]) -> bool:
        snapshot, (node, tick) = self._snapshot, instance
        task = snapshot.warehouse.task(node)
        is_waiting = task.properties.wait_until and self.state(instance) is TickState.WAITING
        if is_waiting and snapshot.waiting(node).is_asked(tick):
            return False
        if not (task.body.text or task.program):
            return True
        return bool(durations) and (snapshot.now - start).total_seconds() <= max(durations)

    def _upstream(self, instance: Instance) -> list[Instance]:
        node, tick = instance
        parents = [
            Instance(Node(node.root, each), tick) for each in self._snapshot.warehouse.task(node).after
        ]
        found = [*filter(self.is_open, parents)]
        missing = [*lost_writers_of(self._snapshot, node)]
        for group in self._snapshot.warehouse.wait_groups(node):
            awaited, absent = self._snapshot.derived(_awaited, group, tick)
            found += awaited
            missing += absent
        if missing:
            self.missing[instance] = [*dict.fromkeys(missing)]
        return found

    def _started(self, instance: Instance) -> datetime | None:
        node, tick = instance
        if self.state(instance) not in (TickState.OWED, TickState.RUNNING):
            return None
        # Most that are owed follow an open parent, and need not have their records read.
        if any(each.tick == tick and each.node.root == node.root for each in self.upstream[instance]):
            return None
        progress = self._snapshot.latest_run(node)
        if progress is None or progress.tick != tick or progress.finished:
            return None
        # Until a repair begins, the progress is still that of the run which failed.
        has_failed = progress.failure and self._snapshot.ledger(node).state_of(tick) in NEEDING_REPAIR
        return None if has_failed else progress.started


def _awaited(snapshot: Snapshot, group: WaitGroup, tick: datetime) -> tuple[list[Instance], list[Blocker]]:
    """Return the open instances that some waits are for, and the waits whose tasks are not there."""
    blockers = snapshot.derived(blockers_of_group, group, tick, tick)
    instances = [Instance(each.node, each.ticks.last) for each in blockers if each.node and each.ticks]
    return instances, [each for each in blockers if not (each.node and each.ticks)]
