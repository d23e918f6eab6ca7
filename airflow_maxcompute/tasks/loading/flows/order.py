"""The order of a flow's files, inferred from what each does to which tables."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from itertools import combinations, count, pairwise
from typing import NamedTuple

from airflow_maxcompute.errors import Error, Location, semantic_error
from airflow_maxcompute.sql.analysis.lineage import may_be_among, short_name
from airflow_maxcompute.sql.analysis.table_uses import Action, Use
from airflow_maxcompute.sql.reader import MAX_NAME_BYTES
from airflow_maxcompute.tasks.loading.flows.layout import as_name, toml_key
from airflow_maxcompute.tasks.loading.flows.table_access import (
    Access,
    Footprint,
    Role,
    accesses_by_table,
    should_follow,
    without_frozen_work,
)

# A join is one more task in every run, so it must spare more edges than this.
_EDGES_WORTH_A_JOIN = 100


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
    not_after: Collection[str] = ()


class Join(NamedTuple):
    """An empty task between many parents and many children, which spares an edge for each pair."""

    graph: str
    table: str


class _Edge(NamedTuple):
    location: Location
    table: str | None = None
    """The table that the child reads, if that is the reason."""
    is_doubtful: bool = False
    """The edge assumes that `project.t` is another file's `t`, though no file writes in that project."""
    is_order_only: bool = False
    """The edge only keeps an order, and carries no rows, so a path through other files can replace it."""
    is_excluded: bool = False
    """`--@exclude_input` or `--@exclude_output` names its table."""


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
        self.guesses: list[Error] = []
        """The cycles that could have been broken at another edge just as well."""
        self.joins: dict[str, Join] = {}
        uses = (use for node in nodes.values() for use in node.footprint.uses)
        self._own_projects = {
            _project(use.table) for use in uses if use.action not in (Action.READ, Action.REFER)
        }
        graphs: dict[str, dict[str, Footprint]] = defaultdict(dict)
        footprints = {name: node.footprint for name, node in nodes.items()}
        for name, footprint in without_frozen_work(footprints).items():
            graphs[nodes[name].graph][name] = footprint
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
            self._chain_conflicting_files(in_order)

    def parents(self, name: str) -> dict[str, Location]:
        return {parent: edge.location for parent, edge in sorted(self._edges[name].items())}

    def needs(self, name: str) -> set[str]:
        """Return the parents whose work a file builds on. The others only have to go first."""
        return {parent for parent, edge in self._edges[name].items() if not edge.is_order_only}

    def sorted(self) -> list[str]:
        return list(TopologicalSorter(self._edges).static_order())

    def _follow_data(self, accesses: Mapping[str, Access]) -> None:
        producers = [name for name, access in accesses.items() if access.leaves_rows]
        reads = {name: access.read for name, access in accesses.items() if access.read and not access.writes}
        join = self._join({name: _Edge(accesses[name].first.location) for name in producers}, reads, accesses)
        for name, read in reads.items():
            is_joined = join and self._edges[join].keys().isdisjoint(self._nodes[name].not_after)
            for producer in [join] if join and is_joined else producers:
                self._add_read(producer, name, read)

    def _add_read(self, parent: str, child: str, read: Use) -> None:
        node, writer = self._nodes[child], self._nodes.get(parent)
        if parent in node.not_after:
            return
        excluded = [*node.footprint.excluded_inputs, *(writer.footprint.excluded_outputs if writer else ())]
        is_doubtful = _project(read.table) not in {"", *self._own_projects}
        edge = _Edge(read.location, read.table, is_doubtful, is_excluded=may_be_among(read.table, excluded))
        present = self._edges[child].setdefault(parent, edge)
        if (present.is_excluded, present.is_doubtful) > (edge.is_excluded, edge.is_doubtful):
            self._edges[child][parent] = edge

    def _join(
        self, parents: Mapping[str, _Edge], children: Collection[str], accesses: Mapping[str, Access]
    ) -> str | None:
        """Add a join after these parents and return its name, if there are enough children to be worth it."""
        if len(parents) * len(children) - len(parents) - len(children) <= _EDGES_WORTH_A_JOIN:
            return None
        node, access = self._nodes[first := min(parents)], accesses[first]
        table = node.footprint.spellings[access.first.table]
        stem = f"{node.graph}_{as_name(short_name(table)).strip('_')}".encode()[: MAX_NAME_BYTES - 16]
        names = (f"{stem.decode(errors='ignore')}_ready{number if number > 1 else ''}" for number in count(1))
        name = next(name for name in names if name not in self._edges)
        self.joins[name], self._edges[name] = Join(node.graph, table), dict(parents)
        return name

    def _break_cycles(self) -> None:
        dropped: dict[tuple[str, str], tuple[_Edge, Error | None]] = {}
        while cycle := self._find_cycle():
            if through := [(parent, child) for parent, child in cycle if parent in self.joins]:
                self._bypass_join(*through[0])
                continue
            inferred = [(parent, child) for parent, child in cycle if self._edges[child][parent].table]
            excluded = [
                (parent, child) for parent, child in inferred if self._edges[child][parent].is_excluded
            ]
            settled = [edge for edge in inferred if len(inferred) == 1 or self._nodes[edge[1]].settles_cycles]
            doubtful = [
                (parent, child) for parent, child in inferred if self._edges[child][parent].is_doubtful
            ]
            if (
                weak := [edge for edge in excluded if edge in settled]
                or sorted(excluded)
                or settled
                or doubtful
            ):
                parent, child = weak[0]
                is_guess = len(excluded) > 1 and weak[0] not in settled
                guess = self._guess(cycle, parent, child) if is_guess else None
                dropped[parent, child] = self._edges[child].pop(parent), guess
            else:
                self._report(cycle)
                # The files on the cycle do not run, so their other parents no longer matter.
                self._edges |= {child: {} for _, child in cycle}
        # An edge that was dropped later may have broken this one's cycle too.
        for (parent, child), (edge, guess) in dropped.items():
            if child not in self.ancestors([parent]):
                self._edges[child][parent] = edge
            elif guess:
                self.guesses.append(guess)

    def _bypass_join(self, join: str, child: str) -> None:
        """Give a reader an edge from each writer, since only those that close a cycle may be dropped."""
        edge = self._edges[child].pop(join)
        for writer in self._edges[join]:
            self._add_read(writer, child, Use(Action.READ, edge.table or "", edge.location))

    def _find_cycle(self) -> list[tuple[str, str]]:
        try:
            TopologicalSorter(self._edges).prepare()
        except CycleError as error:
            return list(pairwise(error.args[1]))
        return []

    def _guess(self, cycle: Sequence[tuple[str, str]], parent: str, child: str) -> Error:
        detail = (
            f"these files wait for each other: {self._reasons(cycle)}. Several exclude the table, so this "
            f'one was chosen to run first; if that is right, add not_after = ["{parent}"] under '
            f"[tasks.{toml_key(child)}] in flow.toml, and otherwise give that key to another"
        )
        return semantic_error(detail, self._edges[child][parent].location)

    def _report(self, cycle: Sequence[tuple[str, str]]) -> None:
        for parent, child in reversed(cycle):
            edge = self._edges[child][parent]
            fix = (
                f'If this file should run first, add not_after = ["{parent}"] '
                f"under [tasks.{toml_key(child)}] in flow.toml"
                if edge.table
                else "Remove this parent, if it is not meant"
            )
            detail = f"these files wait for each other: {self._reasons(cycle)}. {fix}"
            self.cycles.setdefault(child, semantic_error(detail, edge.location))

    def _reasons(self, cycle: Sequence[tuple[str, str]]) -> str:
        files = {child: self._nodes[child].file for _, child in cycle}
        return "; ".join(
            f"{files[child]} reads {table}, which {files[parent]} writes"
            if (table := self._edges[child][parent].table)
            else f"{files[child]} is declared to run after {files[parent]}"
            for parent, child in reversed(cycle)
        )

    def _follow_roles(self, accesses: Mapping[str, Access]) -> None:
        """Order one table's files by their roles, except where that would go against the flow of data."""
        alike = defaultdict(list)
        for name, access in accesses.items():
            alike[access.manner].append(name)
        for earlier, later in combinations((alike[manner] for manner in sorted(alike)), 2):
            first, second = accesses[earlier[0]], accesses[later[0]]
            if first.role is second.role or not should_follow(second, first):
                continue
            # Only a child among these ancestors could close a cycle, so the others need no search.
            upstream = set(self.ancestors(earlier))
            edges = {name: _Edge(accesses[name].first.location, is_order_only=True) for name in earlier}
            plain = {
                name for name in later if edges.keys().isdisjoint(self._nodes[name].not_after)
            } - upstream
            join = self._join(edges, plain, accesses)
            for child in later:
                if child in upstream:
                    parents = [name for name in earlier if child not in self.ancestors([name])]
                else:
                    parents = [join] if join and child in plain else earlier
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
            if parent not in self._nodes[child].not_after:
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
