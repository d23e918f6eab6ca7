"""Finds the waits that could never end: for no task, for a task without ticks, or in a cycle."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from datetime import UTC, date, datetime
from difflib import get_close_matches
from graphlib import CycleError, TopologicalSorter
from itertools import islice, pairwise

from airflow_maxcompute.errors import Error, Location, semantic_error
from airflow_maxcompute.tasks.dependencies.pairing import ticks_on
from airflow_maxcompute.tasks.dependencies.warehouse import Node, Rule, Wait, Warehouse
from airflow_maxcompute.tasks.model.schedules import ticks_after

# A fixed moment, so that a folder has the same faults at every parse.
_SAMPLE_START = datetime(2026, 1, 5, tzinfo=UTC)
_SAMPLE_TICKS = 8
# A "did you mean" costs a pass over all names, so only this many errors get one.
_SUGGESTIONS = 20

_Edges = Mapping[Node, Collection[Node]]


def wait_faults(warehouse: Warehouse, elsewhere: Collection[str] = ()) -> list[Error]:
    """:param elsewhere: The names of tasks that exist outside these graphs, or whose files have errors."""
    faults: list[Error] = []
    waits = [(node, wait) for node in warehouse.nodes for wait in warehouse.waits_on_others(node)]
    for node, wait in waits:
        if detail := _fault(warehouse, node, wait, elsewhere, suggest=len(faults) < _SUGGESTIONS):
            faults.append(semantic_error(f"task {node.name} {detail}", _place(warehouse, node, wait)))
    return [*faults, *(_cycles(warehouse) if waits else ())]


def _fault(
    warehouse: Warehouse, node: Node, wait: Wait, elsewhere: Collection[str], suggest: bool
) -> str | None:
    if wait.upstream is None:
        if any(graph.finalizer == wait.name for graph in warehouse.graphs.values()):
            return f"waits for {wait.name}, which is a finalizer, and so has no dates; name another task"
        root, _, task = wait.name.rpartition(".")
        if (
            wait.writer
            or (task in elsewhere and not warehouse.find(task, node.root))
            or (root and root not in warehouse.graphs)
        ):
            return None
        nearest = suggest and get_close_matches(wait.name, [each.name for each in warehouse.nodes], n=1)
        fix = (
            f"did you mean {nearest[0]}?" if nearest else f"for one of another loader, write ROOT.{wait.name}"
        )
        return f"waits for {wait.name}, which is not a task; {fix}"
    if wait.rule is Rule.PAIRED and wait.upstream.root == node.root:
        instead = "'after'" if warehouse.task(node).flow else "AFTER"
        return f"waits for {wait.name}, which is in its own graph; use {instead}, or 'wait_for_previous'"
    if not warehouse.graphs[wait.upstream.root].timing.keeps_ledger:
        return (
            f"waits for {wait.name}, which keeps no record of its ticks; give that task a calendar, or wait "
            "for its rows with 'wait_until'"
        )
    return None


def _place(warehouse: Warehouse, node: Node, wait: Wait) -> Location:
    task = warehouse.task(node)
    key = "wait_for_previous" if wait.rule is Rule.PREVIOUS else "wait_for"
    return task.location if wait.writer else task.property_places.get(key, task.location)


def _cycles(warehouse: Warehouse) -> Iterator[Error]:
    """Yield an error for each wait on a cycle of ticks. Tasks alone may form one, by going back a day."""
    suspects = _on_cycles({node: set(warehouse.upstream_of(node)) for node in warehouse.nodes})
    suspects = {node for node in suspects if warehouse.graphs[node.root].timing.keeps_ledger}
    grids = {warehouse.graphs[node.root].timing.grid for node in suspects}
    days = {
        grid.day(tick)
        for grid in grids
        for tick in islice(ticks_after(grid.schedule, _SAMPLE_START), _SAMPLE_TICKS)
    }
    for day in sorted(days):
        while cycle := _cycle_on(warehouse, suspects, day):
            yield from _explained(warehouse, cycle)
            suspects -= set(cycle)


def _on_cycles(edges: _Edges) -> set[Node]:
    """Return the tasks that lie on a cycle, or between two."""
    downstream: dict[Node, list[Node]] = {node: [] for node in edges}
    for node, upstream in edges.items():
        for each in upstream:
            downstream[each].append(node)
    return _unsortable(edges) & _unsortable(downstream)


def _unsortable(edges: _Edges) -> set[Node]:
    sorter, left = TopologicalSorter(edges), set(edges)
    try:
        sorter.prepare()
    except CycleError:
        while ready := sorter.get_ready():
            left -= set(ready)
            sorter.done(*ready)
        return left
    return set()


def _cycle_on(warehouse: Warehouse, suspects: set[Node], day: date) -> list[Node]:
    """Return tasks that wait in a ring for each other's ticks of one day, the first again at the end."""
    edges: dict[tuple[Node, datetime], list[tuple[Node, datetime]]] = {}
    for node in sorted(suspects):
        parents = [Node(node.root, parent) for parent in warehouse.task(node).after]
        waits = list(warehouse.waits_on_others(node))
        for tick in ticks_on(warehouse.graphs[node.root].timing.grid, day):
            edges[node, tick] = [(parent, tick) for parent in parents]
            for wait in waits:
                if wait.upstream and wait.upstream.root != node.root:
                    window = warehouse.window(node, wait, tick)
                    edges[node, tick] += [(each, window.last) for each in warehouse.awaited(wait) if window]
    try:
        TopologicalSorter(edges).prepare()
    except CycleError as error:
        return [node for node, _ in reversed(error.args[1])]
    return []


def _explained(warehouse: Warehouse, cycle: list[Node]) -> Iterator[Error]:
    steps = [
        (
            node,
            upstream,
            next((w for w in warehouse.waits_on_others(node) if upstream in warehouse.awaited(w)), None),
        )
        for node, upstream in pairwise(cycle)
    ]
    ring = "; ".join(
        f"{node.name} waits for {wait}" if wait else f"{node.name} runs after {upstream.name}"
        for node, upstream, wait in steps
    )
    for node, _, wait in steps:
        if wait:
            fix = f"If {node.name} needs only what {wait.name} wrote before, name that in 'wait_for_previous'"
            instead = "" if wait.is_inferred else " instead"
            detail = f"these tasks wait for each other: {ring}. {fix}{instead}"
            yield semantic_error(detail, _place(warehouse, node, wait))
