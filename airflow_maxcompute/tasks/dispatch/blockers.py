"""Finds what keeps a tick waiting: the upstream ticks that have not ended well."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from airflow_maxcompute.tasks.dependencies.pairing import (
    Cycle,
    Window,
    cycle_around,
    latest_tick,
    tick_before,
)
from airflow_maxcompute.tasks.dependencies.warehouse import Node, Rule, Wait, WaitGroup
from airflow_maxcompute.tasks.dispatch.audience import ANYONE, Audience
from airflow_maxcompute.tasks.dispatch.snapshot import Snapshot
from airflow_maxcompute.tasks.model.properties import USUAL_WAIT_TIMEOUT
from airflow_maxcompute.tasks.model.schedules import INSTANT
from airflow_maxcompute.tasks.model.timing import Grid
from airflow_maxcompute.tasks.state.ledger import ANY_STATE, SETTLED, Ledger, Span, TickState, spell_range
from airflow_maxcompute.translation import gettext

_UNSETTLED = [state for state in TickState if state not in SETTLED]
_DAY = timedelta(days=1)
_MOST_SPELLED = 5


class Blocker(NamedTuple):
    name: str
    node: Node | None = None
    """None if the task is missing."""
    ticks: Span | None = None
    is_due: bool = True
    table: str | None = None
    """What a missing task wrote, if the wait for it was inferred from that."""
    lacks_file: bool = False
    """It is a flow, and only some of its files are missing."""

    def spell(self, audience: Audience = ANYONE) -> str:
        if self.node and not audience.sees(self.node.root):
            return gettext("a task that you may not see")
        if self.table and audience.roots is not None:
            # Its graph is not known, so neither is who may see it.
            return gettext("the writer of %(table)s, which is missing", table=self.table)
        if self.table:
            return f"{self.name}, the writer of {self.table}, which is missing"
        if self.lacks_file:
            return gettext("a file of %(flow)s, which is missing", flow=self.name)
        if (span := self.ticks) is None:
            return gettext("%(task)s, which is missing", task=self.name)
        ticks = spell_range(audience.tick(span.grid, span.first), audience.tick(span.grid, span.last))
        state = audience.state(span.state) if self.is_due else gettext("not yet due")
        return gettext("%(task)s on %(ticks)s (%(state)s)", task=self.name, ticks=ticks, state=state)


def spell_blockers(blockers: Sequence[Blocker], audience: Audience = ANYONE) -> str:
    seen = [each for each in blockers if not each.node or audience.sees(each.node.root)]
    # One stands for all that are hidden, so that not even their number shows.
    shown = seen + [each for each in blockers if each.node and not audience.sees(each.node.root)][:1]
    names = ", ".join(each.spell(audience) for each in shown[:_MOST_SPELLED])
    more = len(shown) - _MOST_SPELLED
    return gettext("%(tasks)s and %(count)d more", tasks=names, count=more) if more > 0 else names


def blockers_of(
    snapshot: Snapshot, node: Node, tick: datetime, last: datetime | None = None
) -> list[Blocker]:
    """Return what a task's waits have yet to see for a tick, or for the ticks from there to `last`."""
    found, last = dict.fromkeys(lost_writers_of(snapshot, node)), last or tick
    for group in snapshot.warehouse.wait_groups(node):
        found |= snapshot.derived(blockers_of_group, group, tick, last)
    return list(found)


def blockers_of_group(
    snapshot: Snapshot, group: WaitGroup, tick: datetime, last: datetime
) -> dict[Blocker, None]:
    found = []
    for wait in group.waits:
        if wait.upstream is None:
            found.append(Blocker(wait.name))
        elif window := _window(snapshot, group.node, wait, tick, last):
            for upstream in snapshot.warehouse.awaited(wait):
                found += _unsettled(snapshot, upstream, window, wait.rule)
            # Named by the wait alone, since the reader may not be allowed to see that flow's files.
            if broken_files(snapshot, wait.upstream):
                found.append(Blocker(wait.name, lacks_file=True))
    return dict.fromkeys(found)


def broken_files(snapshot: Snapshot, node: Node) -> list[str]:
    """Name the tasks that a flow's root stands for, but that its graph lacks until a file is mended."""
    if node.name != node.root or snapshot.warehouse.task(node).flow is None:
        return []
    return [*snapshot.absences(node.root).broken]


def parents_in_the_way(snapshot: Snapshot, node: Node, tick: datetime) -> list[Blocker]:
    graph = snapshot.warehouse.graphs[node.root]
    parents = [Node(node.root, parent) for parent in graph.parents_past_joins(node.name)]
    return [
        Blocker(parent.name, parent, span)
        for parent in parents
        for span in snapshot.progress(parent).parts(tick, tick, _UNSETTLED)
    ]


def is_skipped_upstream(snapshot: Snapshot, node: Node, tick: datetime) -> bool:
    """Tell whether a task has nothing to work on, because WHEN has skipped every date that it waited for."""
    warehouse = snapshot.warehouse
    task = warehouse.task(node)
    parents = (warehouse.task(Node(node.root, parent)) for parent in task.needs or task.after)
    if any(parent.body.text or parent.program or parent.is_join for parent in parents):
        return False
    groups = warehouse.wait_groups(node)
    states = {state for group in groups for state in snapshot.derived(_states_awaited, group, tick)}
    return states == {TickState.SKIPPED}


def _states_awaited(snapshot: Snapshot, group: WaitGroup, tick: datetime) -> set[TickState]:
    """Return the states of the ticks whose rows a tick reads. Of those that are not SKIPPED, one will do."""
    warehouse, states = snapshot.warehouse, set()
    for wait in group.waits:
        if wait.rule not in (Rule.PAIRED, Rule.READ) or wait.upstream is None:
            continue
        # What a task without a date wrote on an earlier tick is still there.
        if not warehouse.graphs[wait.upstream.root].timing.is_dated:
            return {TickState.SUCCEEDED}
        window = _window(snapshot, group.node, wait, tick, tick)
        for upstream in warehouse.awaited(wait):
            parts = snapshot.progress(upstream).parts(*window, ANY_STATE) if window else []
            states |= {part.state for part in parts} or {TickState.SUCCEEDED}
            if states != {TickState.SKIPPED}:
                return states
    return states


def timeout_of(snapshot: Snapshot, node: Node, blockers: Sequence[Blocker]) -> timedelta | None:
    """Return how long a tick may wait. One for a task has no limit, unless nothing else would alert."""
    is_unnoticed = any(each.ticks is None or each.ticks.state is TickState.DROPPED for each in blockers)
    usual = USUAL_WAIT_TIMEOUT if is_unnoticed or not blockers else None
    return snapshot.warehouse.task(node).properties.wait_timeout or usual


def lost_writers_of(snapshot: Snapshot, node: Node) -> Iterator[Blocker]:
    task = snapshot.warehouse.task(node)
    if task.lineage and task.properties.wait_for is None:
        for writer in snapshot.lost_writers(node.root).get(node.name, ()):
            # One that is still there has stopped writing the table on purpose.
            if snapshot.warehouse.find(writer.task, node.root) is None:
                yield Blocker(writer.task, table=writer.table)


def _window(snapshot: Snapshot, node: Node, wait: Wait, tick: datetime, last: datetime) -> Window | None:
    windows = [window for each in {tick, last} if (window := snapshot.warehouse.window(node, wait, each))]
    if not (windows and wait.upstream):
        return None
    grid = snapshot.warehouse.graphs[wait.upstream.root].timing.grid
    return _widened(grid, Window(min(each.first for each in windows), max(each.last for each in windows)))


def _widened(grid: Grid, window: Window) -> Window:
    """Widen a window of daily ticks to whole days, since the time of day may have been edited meanwhile."""
    first, last = grid.day(window.first), grid.day(window.last)
    if cycle_around(grid, last) is not Cycle.DAY:
        return window
    return Window(grid.start_of(first), grid.start_of(last + _DAY) - INSTANT)


def _unsettled(snapshot: Snapshot, upstream: Node, window: Window, rule: Rule) -> Iterator[Blocker]:
    timing, ledger = snapshot.warehouse.graphs[upstream.root].timing, snapshot.progress(upstream)
    if rule is Rule.PREVIOUS:
        window = _past_idle_ticks(ledger, window, timing.grid, timing.is_dated)
    spans = ledger.parts(*window, _UNSETTLED)
    if not timing.is_dated:
        # Without a date, a task's next run does whatever an earlier one would have.
        done = max((span.last for span in ledger.spans if span.state in SETTLED), default=None)
        spans = [
            span
            for span in spans
            if done is None
            or done < span.last
            or snapshot.backfills(upstream.root).is_pending(upstream.name, span.last)
        ]
    yield from (Blocker(upstream.name, upstream, span) for span in spans)
    if window.last > snapshot.now and (coming := snapshot.next_tick(upstream.root, window.first)):
        last = latest_tick(timing.grid, min(window.last, timing.end or window.last))
        if coming <= last:
            ahead = Span(coming, last, TickState.OWED, timing.grid)
            yield Blocker(upstream.name, upstream, ahead, is_due=False)


def _past_idle_ticks(ledger: Ledger, window: Window, grid: Grid, is_dated: bool) -> Window:
    """Go back over previous cycles that did nothing, to the one whose work the waiting tick builds on."""
    idle = (TickState.SKIPPED,) if is_dated else (TickState.SKIPPED, TickState.DROPPED)
    for span in reversed(ledger.spans):
        if (
            span.state in idle
            and span.within(*window)
            and not ledger.parts(*window, set(TickState) - {*idle})
        ):
            earlier = tick_before(grid, span.first)
            window = _widened(grid, Window(earlier, earlier))
    return window
