"""What a graph has been: the tasks that it has had, and when it was on which schedule.

A loader sees only today's files. The scheduler keeps this record as it stores each new version of a graph.
"""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from datetime import datetime

from airflow_maxcompute.tasks.graph import TaskGraph
from airflow_maxcompute.tasks.journal import Journal, Store
from airflow_maxcompute.tasks.masked_tasks import masked_tasks
from airflow_maxcompute.tasks.schedules import INSTANT
from airflow_maxcompute.tasks.stored import digest_of
from airflow_maxcompute.tasks.timing import Period

ROSTER_SUFFIX = ".roster"
NO_BODY = digest_of("")

_PERIODS_KEPT = 20


@dataclass
class Member:
    digest: str
    """Of its body, by which it is known again after a rename."""
    parameters: str = ""
    """A digest of their expressions."""
    file: str | None = None
    has_left: bool = False
    since: datetime | None = None
    """When it joined, unless it was there from the start."""


@dataclass
class Roster:
    members: dict[str, Member] = field(default_factory=dict)
    """Also those that have left their files, until someone waives them."""
    periods: list[Period] = field(default_factory=list)
    """The last is the present one."""
    version: str | None = None
    """The scheduler's mark of the version that this has followed."""

    def departed(self, graph: TaskGraph) -> list[str]:
        """Return the members that have left the graph's files. SQL drops a task only on purpose."""
        absent = [name for name in self.members if name not in graph.tasks and graph.root.location.file]
        bodies = set(body_digests(graph).values()) if absent else set()
        return [name for name in absent if self.members[name].digest not in bodies]

    def namesakes(self, graph: TaskGraph) -> list[str]:
        """Return the tasks that have taken the name of a departed member, with other SQL."""
        left = {name: member.digest for name, member in self.members.items() if member.has_left}
        digests = body_digests(graph) if left else {}
        return [name for name, digest in digests.items() if left.get(name, digest) != digest]

    def follow_members(self, graph: TaskGraph, now: datetime) -> None:
        earlier = self.members
        self.members = {name: replace(earlier[name], has_left=True) for name in self.departed(graph)}
        for name, member in members_of(graph).items():
            known = earlier.get(name) or replace(member, since=now if earlier else None)
            self.members[name] = replace(member, since=known.since)

    def follow_timing(self, graph: TaskGraph, last_run: datetime | None, now: datetime) -> bool:
        """Begin a new period if the graph's timing has changed, and tell whether it has.

        :param last_run: The tick of the last scheduled run, from which `catchup` goes on.
        """
        timing = graph.timing
        if self.periods and self.periods[-1].timing == timing and not self.periods[-1].until:
            return False
        first = timing.first_tick(self.periods, last_run, now)
        after = first - INSTANT if first else now
        owing = [name for name in self.departed(graph) if self.periods and self.periods[-1].is_owed_by(name)]
        self.periods = [period.ended_by(min(after, now)) for period in self.periods[-_PERIODS_KEPT:]]
        self.periods.append(Period(timing, after, absentees=() if timing.catchup is False else tuple(owing)))
        return True

    @property
    def first_tick(self) -> datetime | None:
        """Of the present period."""
        period = self.periods[-1]
        return next(period.timing.ticks_after(period.after), None)


def roster_journal(graph_store: Store, root: str) -> Journal[Roster]:
    return Journal(graph_store, root + ROSTER_SUFFIX, Roster)


def members_of(graph: TaskGraph) -> dict[str, Member]:
    return {
        name: Member(
            digest_of(task.body.text),
            digest_of(repr([*sorted(task.parameters.items()), task.properties.output_table])),
            task.location.file,
        )
        for name, task in masked_tasks(graph.tasks).items()
    }


def body_digests(graph: TaskGraph) -> dict[str, str]:
    """Of the masked bodies, which are all that Airflow's scheduler sees."""
    return {name: digest_of(task.body.text) for name, task in masked_tasks(graph.tasks).items()}
