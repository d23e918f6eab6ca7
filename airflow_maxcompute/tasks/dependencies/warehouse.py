"""All the graphs of a scheduler or a folder, joined by the waits between their tasks."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from enum import Enum, auto
from functools import cache, cached_property, lru_cache
from itertools import chain, groupby, pairwise
from typing import NamedTuple

from airflow_maxcompute.sql.analysis.lookbacks import UNBOUNDED
from airflow_maxcompute.tasks.dependencies.addressed_dates import Addressed, earlier_ticks_read, ticks_read
from airflow_maxcompute.tasks.dependencies.dated_tables import (
    lookback_on,
    reads_own_earlier_partition,
    tables_by_date,
    tables_taken,
)
from airflow_maxcompute.tasks.dependencies.pairing import (
    DAY,
    Window,
    latest_tick,
    paired_ticks,
    previous_ticks,
    tick_before,
)
from airflow_maxcompute.tasks.model.definition import TaskDefinition, Writer
from airflow_maxcompute.tasks.model.graph import TaskGraph, own_priority
from airflow_maxcompute.tasks.model.properties import SELF
from airflow_maxcompute.tasks.model.timing import Grid

# Far enough into a month and a day for a total up to the present to cover earlier ticks.
_MID_MONTH = datetime(2026, 3, 17, 12, tzinfo=UTC)
_TICKS_SAMPLED = 8
_CACHED_WINDOWS = 100_000


class Node(NamedTuple):
    root: str
    name: str


class Rule(Enum):
    """How a wait finds the upstream ticks."""

    PAIRED = auto()
    PREVIOUS = auto()
    READ = auto()
    """Those that wrote what the task reads."""
    READ_EARLIER = auto()
    """The same for an ancestor or a named task, before the ticks that are waited for anyway."""


class Wait(NamedTuple):
    name: str
    """The upstream task, as it was written."""
    upstream: Node | None
    """None if there is no such task."""
    rule: Rule
    writer: Writer | None = None
    is_inferred: bool = False
    lookback: timedelta = timedelta()
    """How far the reader's SQL reaches back from the dates of its parameters."""
    precedes: Rule = Rule.PAIRED
    """For READ_EARLIER, the rule that gives the ticks which are waited for anyway."""

    def __str__(self) -> str:
        if self.rule is Rule.PREVIOUS:
            return f"the previous cycle of {self.name}"
        has_no_end = self.lookback == UNBOUNDED
        if self.rule is Rule.READ_EARLIER:
            return f"{'all ' * has_no_end}earlier dates of {self.name}"
        name = f"every date of {self.name}" if has_no_end else self.name
        return f"{name} (writes {self.writer.table})" if self.writer and self.writer.table else name


@dataclass(frozen=True, eq=False)
class WaitGroup:
    """Waits that several tasks of a graph may have in common, as for the many writers of one table."""

    node: Node
    """One of those tasks. The waits give it the same upstream ticks as any other."""
    waits: tuple[Wait, ...]


class Warehouse:
    def __init__(self, graphs: Iterable[TaskGraph], loaders: Mapping[str, str] | None = None) -> None:
        """:param loaders: Each root's loader. Two loaders may each have a task of the same name."""
        self.graphs = {graph.name: graph for graph in graphs}
        self.loaders = loaders or {}
        self._roots: dict[str, list[str]] = defaultdict(list)
        for graph in self.graphs.values():
            for name in graph.main_tasks:
                self._roots[name].append(graph.name)
        self._waits: dict[Node, tuple[Wait, ...]] = {}
        self._groups: dict[object, WaitGroup] = {}
        self._written: dict[str, dict[str, list[str]]] = {}
        self.window = lru_cache(maxsize=_CACHED_WINDOWS)(self._window)
        self.wait_groups = cache(self._wait_groups)
        self._waits_on = cache(self._find_waits_on)
        self.nodes_of = cache(self._nodes_of)
        self.roots_awaited = cache(self._roots_awaited)

    def __contains__(self, node: Node) -> bool:
        return node.root in self._roots.get(node.name, ())

    @property
    def nodes(self) -> Iterator[Node]:
        return chain.from_iterable(map(self.nodes_of, self.graphs))

    def _nodes_of(self, root: str) -> tuple[Node, ...]:
        return tuple(Node(root, name) for name in self.graphs[root].main_tasks)

    def task(self, node: Node) -> TaskDefinition:
        return self.graphs[node.root].tasks[node.name]

    def find(self, name: str, seen_from: str) -> Node | None:
        """Look up `task` or `root.task`, first in the graph `seen_from`, and then in its loader."""
        root, _, task = name.rpartition(".")
        roots = [each for each in self._roots.get(task, ()) if root in ("", each)]
        loader = self.loaders.get(seen_from)
        roots.sort(key=lambda each: (each != seen_from, self.loaders.get(each) != loader))
        return Node(roots[0], task) if roots else None

    def members(self, node: Node) -> list[Node]:
        """Return the task or, for a flow's root, the whole flow: that root stands for its files."""
        graph = self.graphs[node.root]
        is_flow = node.name == node.root and graph.root.flow is not None
        files = (name for name, task in graph.main_tasks.items() if not task.is_join)
        return [Node(node.root, name) for name in (files if is_flow else [node.name])]

    def waits(self, node: Node) -> tuple[Wait, ...]:
        if node not in self._waits:
            self._waits[node] = tuple(self._all_waits(node))
        return self._waits[node]

    def _wait_groups(self, node: Node) -> list[WaitGroup]:
        """Return a task's waits, in their order, in groups that are the same objects for tasks alike."""
        kind = node.root, Addressed.by(self.task(node)), self._is_serial(node)
        by_table = groupby(self.waits(node), key=lambda wait: wait.writer and wait.writer.table)
        groups = (WaitGroup(node, tuple(waits)) for _, waits in by_table)
        return [self._groups.setdefault((kind, group.waits), group) for group in groups]

    def _all_waits(self, node: Node) -> Iterator[Wait]:
        graph, task = self.graphs[node.root], self.task(node)
        if not graph.timing.keeps_ledger:
            return
        awaited: list[tuple[Node, Rule]] = []
        reaches: dict[object, timedelta | None] = {}
        for wait in self.waits_on_others(node):
            if wait.rule is Rule.READ and wait.upstream:
                writer = self.task(wait.upstream)
                if (kind := tuple(tables_by_date(writer).items())) not in reaches:
                    reaches[kind] = lookback_on(task, writer)
                yield wait._replace(lookback=reach) if (reach := reaches[kind]) else wait
            else:
                awaited += [(each, wait.rule) for each in self.awaited(wait)]
                yield wait
        writers = self._writers_in_graph(node)
        yield from self._waits_on_own_past(node, writers)
        if task.properties.wait_for != ():
            ancestors = graph.in_order(name for name in writers if graph.precedes(name, node.name))
            awaited += [(Node(node.root, name), Rule.PAIRED) for name in ancestors]
            yield from self._waits_on_earlier_dates(node, awaited)

    def waits_on_others(self, node: Node) -> tuple[Wait, ...]:
        """Return the waits that are written, or inferred across graphs. This reads no SQL, so it is quick."""
        task, graph = self.task(node), self.graphs[node.root]
        properties, writers = task.properties, task.lineage.writers if task.lineage else ()
        if not (
            (properties.wait_for or properties.wait_for_previous or writers) and graph.timing.keeps_ledger
        ):
            return ()
        previous = tuple(name for name in properties.wait_for_previous or () if name not in (SELF, node.name))
        return self._waits_on(node.root, properties.wait_for, previous, writers)

    def _find_waits_on(
        self,
        root: str,
        paired: tuple[str, ...] | None,
        previous: tuple[str, ...],
        writers: tuple[Writer, ...],
    ) -> tuple[Wait, ...]:
        named = {Rule.PAIRED: paired or (), Rule.PREVIOUS: previous}
        waits = [Wait(name, self.find(name, root), rule) for rule, names in named.items() for name in names]
        # One wait covers all the tables that a task writes in the same way.
        for writer in {
            (each.task, each.addresses_bizdate, not each.table): each for each in writers
        }.values():
            upstream = self.find(writer.task, root)
            # A writer without a table is a parent that flow.toml names, in another cycle of the flow.
            if not writer.table:
                waits.append(Wait(writer.task, upstream, Rule.PAIRED, writer))
            elif paired is None and writer.task not in previous:
                waits.append(Wait(writer.task, upstream, Rule.READ, writer, is_inferred=True))
        return tuple(waits)

    def _writers_in_graph(self, node: Node) -> set[str]:
        """Name the tasks of a task's own graph that write, date by date, a table which it reads."""
        if node.root not in self._written:
            index = defaultdict(list)
            for name, task in self.graphs[node.root].main_tasks.items():
                for table in tables_by_date(task):
                    index[table].append(name)
            self._written[node.root] = index  # Only now, since the threads of pages share a warehouse.
        written = self._written[node.root]
        return {name for table in tables_taken(self.task(node)) & written.keys() for name in written[table]}

    def _waits_on_own_past(self, node: Node, writers: set[str]) -> Iterator[Wait]:
        """Yield the waits of a running total, whose earlier dates a task or one of its descendants writes."""
        task = self.task(node)
        if is_unset := task.properties.wait_for_previous is None:
            graph = self.graphs[node.root]
            names = graph.in_order(name for name in writers if graph.precedes(node.name, name))
            names += [node.name] if reads_own_earlier_partition(task) else []
        else:
            names = [node.name] if self._is_serial(node) else []
        yield from (Wait(name, Node(node.root, name), Rule.PREVIOUS, is_inferred=is_unset) for name in names)

    def _waits_on_earlier_dates(self, node: Node, awaited: Iterable[tuple[Node, Rule]]) -> Iterator[Wait]:
        """Yield a wait for each of these tasks whose earlier partitions a task reads, as for a week's sum."""
        task, ticks = self.task(node), _telling_ticks(self.graphs[node.root].timing.grid)
        taken, reaches = tables_taken(task), dict[object, timedelta | None]()
        for writer, rule in dict.fromkeys(awaited):
            # A table may have hundreds of writers, and those that are alike have the same answer.
            other = self.task(writer)
            shared = tuple(item for item in tables_by_date(other).items() if item[0] in taken)
            kind = writer.root, rule, shared, Addressed.by(other), self._is_serial(writer)
            if kind not in reaches:
                reach = lookback_on(task, other)
                trial = Wait(writer.name, writer, Rule.READ_EARLIER, None, True, reach or timedelta(), rule)
                is_read = reach is not None and any(self._window(node, trial, tick) for tick in ticks)
                reaches[kind] = reach if is_read else None
            if (reach := reaches[kind]) is not None:
                yield Wait(writer.name, writer, Rule.READ_EARLIER, None, True, reach, rule)

    def _is_serial(self, node: Node) -> bool:
        return not {SELF, node.name}.isdisjoint(self.task(node).properties.wait_for_previous or ())

    def awaited(self, wait: Wait) -> list[Node]:
        """Return the tasks whose ticks a wait is for."""
        return self.members(wait.upstream) if wait.upstream else []

    def writers_left_out(self, node: Node) -> list[Writer]:
        """Return the writers that a flow's file would wait for, if its `wait_for` did not name others."""
        task = self.task(node)
        if not (task.lineage and task.properties.wait_for):
            return []
        awaited = {each.name for wait in self.waits_on_others(node) for each in self.awaited(wait)}
        return [writer for writer in task.lineage.writers if writer.task not in awaited]

    def _window(self, node: Node, wait: Wait, tick: datetime) -> Window | None:
        """Return the upstream ticks that a task's tick waits for."""
        if wait.upstream is None or not self.graphs[wait.upstream.root].timing.keeps_ledger:
            return None
        own, upstream = self.graphs[node.root].timing.grid, self.graphs[wait.upstream.root].timing.grid
        if wait.rule is Rule.PREVIOUS:
            return previous_ticks(own, tick, upstream)
        if wait.rule is Rule.PAIRED:
            serial = {
                "is_serial": self._is_serial(node),
                "upstream_is_serial": self._is_serial(wait.upstream),
            }
            return paired_ticks(own, tick, upstream, **serial)
        reader, writer = Addressed.by(self.task(node), wait.lookback), Addressed.by(self.task(wait.upstream))
        if wait.rule is Rule.READ_EARLIER:
            awaited = self._window(node, wait._replace(rule=wait.precedes), tick)
            return earlier_ticks_read(own, tick, reader, upstream, writer, awaited)
        is_by_bizdate = wait.writer is not None and wait.writer.addresses_bizdate
        lag = DAY if is_by_bizdate else writer.lag
        return ticks_read(own, tick, reader, upstream, lag, is_by_bizdate and reader.has_bizdate)

    def waiters(self, node: Node) -> list[tuple[Node, Wait]]:
        return self._waiters.get(node, [])

    @cached_property
    def _waiters(self) -> dict[Node, list[tuple[Node, Wait]]]:
        waiters = defaultdict(list)
        for node in self.nodes:
            for wait in self.waits(node):
                for upstream in self.awaited(wait):
                    waiters[upstream].append((node, wait))
        return waiters

    def upstream_of(self, node: Node) -> Iterator[Node]:
        """Yield a task's parents, and the other tasks that it waits for."""
        yield from (Node(node.root, parent) for parent in self.task(node).after)
        yield from (upstream for wait in self.waits_on_others(node) for upstream in self.awaited(wait))

    def _roots_awaited(self, root: str) -> frozenset[str]:
        """Return the other graphs for which a graph's tasks wait."""
        waits = (wait for node in self.nodes_of(root) for wait in self.waits_on_others(node))
        roots = {wait.upstream.root for wait in waits if wait.upstream} - {root}
        return frozenset(each for each in roots if self.graphs[each].timing.keeps_ledger)

    def roots_upstream(self, root: str) -> set[str]:
        """Return the other graphs for which a graph waits, directly or through others."""
        found, reached = {root}, [root]
        while reached:
            reached += (new := self.roots_awaited(reached.pop()) - found)
            found |= new
        return found - {root}

    def in_order(self, nodes: Iterable[Node]) -> list[Node]:
        """Sort those of these tasks that exist, each after what it waits for in the same cycle."""
        left, ordered = {node: set[Node]() for node in sorted(nodes) if node in self}, list[Node]()
        for node, upstream in left.items():
            upstream.update(each for each in self.upstream_of(node) if each in left and each != node)
        while left:
            # Tasks that wait for each other's earlier ticks have no order, so any of them may go first.
            free = [node for node, upstream in left.items() if not upstream & left.keys()] or [min(left)]
            ordered += free
            for node in free:
                del left[node]
        return ordered

    def with_raised_priorities(self, root: str) -> TaskGraph:
        raised = self.raised_priorities(root)
        return replace(self.graphs[root], assigned_priorities=raised) if raised else self.graphs[root]

    def raised_priorities(self, root: str) -> dict[str, int]:
        """Return the priorities that a graph's tasks take from more urgent tasks of other graphs."""
        graph = self.graphs[root]
        return {
            name: urgent
            for name, task in graph.main_tasks.items()
            if (urgent := self._priorities.get(Node(root, name))) is not None
            and task.explicit_priority is None
            and urgent < graph.priority(name)
        }

    @cached_property
    def _priorities(self) -> dict[Node, int]:
        priorities: dict[Node, int] = {}
        if not any(wait for node in self.nodes for wait in self.waits_on_others(node)):
            return priorities
        for priority, node in sorted((own_priority(self.task(node)), node) for node in self.nodes):
            reached = [node]
            while reached:
                if (each := reached.pop()) not in priorities:
                    priorities[each] = priority
                    reached += self.upstream_of(each)
        return priorities


@lru_cache(maxsize=4096)
def _telling_ticks(grid: Grid) -> frozenset[datetime]:
    """Return the ticks most likely to read earlier ones: one in mid-month, and one soon after its last."""
    ticks = [latest_tick(grid, _MID_MONTH)]
    for _ in range(_TICKS_SAMPLED):
        ticks.append(tick_before(grid, ticks[-1]))
    closest = min(pairwise(ticks), key=lambda pair: pair[0] - pair[1])[0]
    return frozenset([ticks[0], closest])
