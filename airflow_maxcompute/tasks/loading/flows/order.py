"""The order of a flow's files, inferred from what each does to which tables."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from itertools import combinations, pairwise
from typing import NamedTuple

from airflow_maxcompute.errors import Error, Location, semantic_error
from airflow_maxcompute.sql.analysis.table_uses import Action
from airflow_maxcompute.tasks.loading.flows.table_access import (
    Access,
    Footprint,
    Role,
    accesses_by_table,
    should_follow,
)


@dataclass(frozen=True)
class Node:
    """What one file says about its place in the flow."""

    file: str
    footprint: Footprint
    after: Mapping[str, Location]
    settles_cycles: bool
    """Whether the file runs first if it is on a cycle: the parent inferred from its reads is dropped."""
    graph: str
    """Only files of one graph are put in order."""


class _Edge(NamedTuple):
    location: Location
    table: str | None = None
    """The table that the child reads, if that is the reason."""
    is_doubtful: bool = False
    """The edge assumes that `project.t` is another file's `t`, though no file writes in that project."""
    is_order_only: bool = False
    """The edge only keeps an order, and carries no rows, so a path through other files can replace it."""


class Order:
    """Works out each task's parents. The files of a true cycle each get an error in `cycles`."""

    def __init__(self, nodes: Mapping[str, Node]) -> None:
        self._nodes = nodes
        self._edges = {
            name: {
                parent: _Edge(place)
                for parent, place in node.after.items()
                if nodes[parent].graph == node.graph
            }
            for name, node in nodes.items()
        }
        self.cycles: dict[str, Error] = {}
        uses = (use for node in nodes.values() for use in node.footprint.uses)
        self._own_projects = {
            _project(use.table) for use in uses if use.action not in (Action.READ, Action.REFER)
        }
        graphs: dict[str, dict[str, Footprint]] = defaultdict(dict)
        for name, node in nodes.items():
            graphs[node.graph][name] = node.footprint
        shared = [accesses for files in graphs.values() for accesses in accesses_by_table(files)]
        for accesses in shared:
            self._follow_data(accesses)
        self._break_cycles()
        for accesses in shared:
            self._follow_roles(accesses)
        position = {name: index for index, name in enumerate(self.sorted())}
        for accesses in shared:
            in_order = sorted(accesses.items(), key=lambda item: position[item[0]])
            self._chain_conflicting_files([item for item in in_order if item[1].role is not Role.CONSUMER])
            # A writer with `--@exclude_output` must not overlap other writers, but no reader waits for it.
            self._chain_conflicting_files([item for item in in_order if not item[1].is_excluded])

    def parents(self, name: str) -> dict[str, Location]:
        return {parent: edge.location for parent, edge in sorted(self._edges[name].items())}

    def needs(self, name: str) -> set[str]:
        """Return the parents whose work a file builds on. The others only have to go first."""
        return {parent for parent, edge in self._edges[name].items() if not edge.is_order_only}

    def sorted(self) -> list[str]:
        return list(TopologicalSorter(self._edges).static_order())

    def _follow_data(self, accesses: Mapping[str, Access]) -> None:
        producers = [name for name, access in accesses.items() if access.is_output]
        for name, access in accesses.items():
            if (read := access.read) and not access.writes:
                edge = _Edge(read.location, read.table, _project(read.table) not in {"", *self._own_projects})
                for producer in producers:
                    if self._edges[name].setdefault(producer, edge).is_doubtful:
                        self._edges[name][producer] = edge

    def _break_cycles(self) -> None:
        while cycle := self._find_cycle():
            inferred = [(parent, child) for parent, child in cycle if self._edges[child][parent].table]
            weak = [edge for edge in inferred if len(inferred) == 1 or self._nodes[edge[1]].settles_cycles]
            weak += [(parent, child) for parent, child in inferred if self._edges[child][parent].is_doubtful]
            if weak:
                del self._edges[weak[0][1]][weak[0][0]]
            else:
                self._report(cycle)
                # The files on the cycle do not run, so their other parents no longer matter.
                self._edges |= {child: {} for _, child in cycle}

    def _find_cycle(self) -> list[tuple[str, str]]:
        try:
            TopologicalSorter(self._edges).prepare()
        except CycleError as error:
            return list(pairwise(error.args[1]))
        return []

    def _report(self, cycle: Sequence[tuple[str, str]]) -> None:
        edges = [(parent, child, self._edges[child][parent]) for parent, child in reversed(cycle)]
        files = {child: self._nodes[child].file for _, child, _ in edges}
        reasons = "; ".join(
            f"{files[child]} reads {table}, which {files[parent]} writes"
            if table
            else f"{files[child]} is declared to run after {files[parent]}"
            for parent, child, (_, table, *_) in edges
        )
        for _, child, (place, table, *_) in edges:
            fix = (
                f"If this file should run first, add --@exclude_input={table} to it, "
                f"or after = [] under [tasks.{toml_key(child)}] in flow.toml"
                if table
                else "Remove this parent, if it is not meant"
            )
            self.cycles.setdefault(
                child, semantic_error(f"these files wait for each other: {reasons}. {fix}", place)
            )

    def _follow_roles(self, accesses: Mapping[str, Access]) -> None:
        """Order one table's files by their roles, except where that would go against the flow of data."""
        by_role = defaultdict(list)
        for name, access in accesses.items():
            by_role[access.role].append(name)
        for earlier, later in combinations(sorted(by_role), 2):
            # Only a child among these ancestors could close a cycle, so the others need no search.
            upstream = set(self.ancestors(by_role[earlier]))
            for child in by_role[later]:
                parents = [
                    name for name in by_role[earlier] if should_follow(accesses[child], accesses[name])
                ]
                if child in upstream:
                    parents = [name for name in parents if child not in self.ancestors([name])]
                self._link(parents, child, accesses[child])

    def _chain_conflicting_files(self, accesses: Sequence[tuple[str, Access]]) -> None:
        """Chain the files that would spoil a table for each other if they ran at once.

        The links are ordinary parents, since a file that failed may resume, and must find its rows intact.
        """
        before_last_alone: set[str] = set()
        last_alone: list[str] = []
        since: list[str] = []
        for name, access in accesses:
            if access.role in (Role.DEFINER, Role.REFERRER) and not access.destroys:
                continue
            self._edges[name] = {
                parent: edge
                for parent, edge in self._edges[name].items()
                if not (edge.is_order_only and parent in before_last_alone)
            }
            for parent in (since or last_alone) if access.needs_it_alone else last_alone:
                if parent not in self._edges[name] and parent not in self.ancestors([name]):
                    self._link([parent], name, access)
            if access.needs_it_alone:
                before_last_alone.update(last_alone, since)
                last_alone, since = [name], []
            else:
                since.append(name)

    def _link(self, parents: Iterable[str], child: str, access: Access) -> None:
        edge = _Edge(access.first.location, is_order_only=True)
        for parent in parents:
            self._edges[child].setdefault(parent, edge)

    def ancestors(self, names: Iterable[str]) -> Iterator[str]:
        seen, waiting = set[str](), list(names)
        while waiting:
            parents = self._edges[waiting.pop()].keys() - seen
            yield from parents
            seen |= parents
            waiting += parents


def _project(table: str) -> str:
    return table.rpartition(".")[0]


def toml_key(name: str) -> str:
    return name if name.isascii() else f'"{name}"'
