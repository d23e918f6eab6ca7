"""The record of a graph's past: the tasks that it has had, and when it was on which schedule.

A loader sees only today's files. The scheduler keeps this record as it stores each new version of a graph.
"""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from datetime import datetime

from airflow_maxcompute.tasks.model.graph import TaskGraph
from airflow_maxcompute.tasks.model.schedules import INSTANT
from airflow_maxcompute.tasks.model.signatures import Signature, renames, signatures
from airflow_maxcompute.tasks.model.timing import Period
from airflow_maxcompute.tasks.state.journal import Journal, Store

ROSTER_SUFFIX = ".roster"

_PERIODS_KEPT = 20


@dataclass
class Member:
    signature: Signature
    tables: list[str] = field(default_factory=list)
    """The tables that the task writes."""
    file: str | None = None
    since: datetime | None = None
    """When the task joined the graph, or None if it was there from the start."""
    has_left: bool = False
    has_moved: bool = False
    """Another graph has taken over the task, with its ledger."""

    def may_be(self, namesake: Member) -> bool:
        """Tell whether a task of the same name is this one, perhaps edited."""
        return self.signature.body == namesake.signature.body or not {*self.tables}.isdisjoint(
            namesake.tables
        )


@dataclass
class Roster:
    members: dict[str, Member] = field(default_factory=dict)
    """By name. Tasks that are missing from the files stay here until someone waives them."""
    periods: list[Period] = field(default_factory=list)
    """Oldest first. The last is the current one."""
    version: str | None = None
    """The scheduler's mark of the graph version with which this roster is up to date."""

    def renamed(self, graph: TaskGraph) -> dict[str, str]:
        """Return the new name of each member that has been renamed."""
        if self.members.keys() <= graph.tasks.keys():
            return {}
        return renames({name: member.signature for name, member in self.members.items()}, signatures(graph))

    def departed(self, graph: TaskGraph) -> list[str]:
        """Return the members that are missing from the files.

        A graph made by SQL has none, since its tasks go only by a deliberate DROP TASK.
        """
        present = {*graph.tasks, *self.renamed(graph)}
        return [name for name in self.members if name not in present and graph.root.location.file]

    def namesakes(self, graph: TaskGraph) -> list[str]:
        """Return the new tasks that have taken the name of a departed member."""
        back = [name for name, member in self.members.items() if member.has_left and name in graph.main_tasks]
        members = members_of(graph) if back else {}
        return [name for name in back if not self.members[name].may_be(members[name])]

    def newcomers(self, graph: TaskGraph) -> list[str]:
        return [name for name in graph.main_tasks if name not in self.members or self.members[name].has_moved]

    def follow_members(self, graph: TaskGraph, now: datetime) -> None:
        earlier, newcomers = self.members, self.newcomers(graph)
        joined = now if earlier or self.periods else None
        self.members = {name: replace(earlier[name], has_left=True) for name in self.departed(graph)}
        for name, member in members_of(graph).items():
            self.members[name] = replace(member, since=joined if name in newcomers else earlier[name].since)

    def follow_timing(self, graph: TaskGraph, last_run: datetime | None, now: datetime) -> bool:
        """Begin a new period if the graph's timing has changed, and tell whether it has.

        :param last_run: The tick from which `catchup` goes on.
        """
        timing, present = graph.timing, self.periods[-1] if self.periods else None
        if present and present.timing == timing and not present.until:
            return False
        period = Period(timing, now, made=now)
        if present and timing.catchup is not False:
            period = period.still_owed_by(present, self.departed(graph))
        first = period.owed_timing.first_tick(self.periods, last_run, now)
        after = first - INSTANT if first else now
        self.periods = [each.ended_by(min(after, now)) for each in self.periods[-_PERIODS_KEPT:]]
        self.periods.append(replace(period, after=after))
        return True

    @property
    def first_tick(self) -> datetime | None:
        """The first tick of the current period."""
        period = self.periods[-1]
        return next(period.timing.ticks_after(period.after), None)


def roster_journal(graph_store: Store, root: str) -> Journal[Roster]:
    return Journal(graph_store, root + ROSTER_SUFFIX, Roster)


def members_of(graph: TaskGraph) -> dict[str, Member]:
    return {
        name: Member(signature, graph.tasks[name].tables_written, graph.tasks[name].location.file)
        for name, signature in signatures(graph).items()
    }
