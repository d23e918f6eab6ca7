"""A renamed task is known by its SQL, and keeps its ledger. So no date is forgotten, or runs twice."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from datetime import datetime

from airflow_maxcompute.tasks.dates import fill_ledger
from airflow_maxcompute.tasks.graph import TaskGraph
from airflow_maxcompute.tasks.journal import Store
from airflow_maxcompute.tasks.ledger import Ledger, TickState, ledger_journal
from airflow_maxcompute.tasks.roster import NO_BODY, Member, members_of, roster_journal


def follow_renamed_children(graph_store: Store, graph: TaskGraph) -> None:
    """Call this before the roster follows the graph's members."""
    with roster_journal(graph_store, graph.name) as roster:
        for old, new in list(_renames(roster.members, members_of(graph))):
            roster.members[new] = roster.members.pop(old)
            _keep(ledger_journal(graph_store, old).record, graph_store, new)


def follow_renamed_root(
    graph_store: Store, graph: TaskGraph, old_store: Store, old_root: str, now: datetime
) -> None:
    """Go on from a graph that went as this one came, if it is the same under another name."""
    old, members = roster_journal(old_store, old_root).record, members_of(graph)
    names = {name: name for name in old.members if name in members} | dict(_renames(old.members, members))
    # A flow's root has no body, so one of its files must be known too.
    has_same_sql = any(
        old.members[name].digest == members[new].digest != NO_BODY for name, new in names.items()
    )
    if not (has_same_sql and names.get(old_root) == graph.name):
        return
    for name, new in names.items():
        ledger = ledger_journal(old_store, name).record
        fill_ledger(ledger, old, name, now, now)
        # The old graph may be running an owed tick at this moment, so only a person can tell.
        if ledger.spans:
            ledger.change(ledger.spans[0].first, now, [TickState.OWED], TickState.MISSING)
        _keep(ledger, graph_store, new)
    with roster_journal(graph_store, graph.name) as roster:
        roster.members = {name: replace(member, since=now) for name, member in members.items()}
        roster.periods = [period.ended_by(now) for period in old.periods]


def _renames(before: Mapping[str, Member], after: Mapping[str, Member]) -> Iterator[tuple[str, str]]:
    """Yield the old name and the new. The same body with other parameters is another task."""
    left = {(member.digest, member.parameters): name for name, member in before.items() if name not in after}
    for name, member in after.items():
        if name not in before and (old := left.pop((member.digest, member.parameters), None)):
            yield old, name


def _keep(ledger: Ledger, graph_store: Store, name: str) -> None:
    with ledger_journal(graph_store, name) as own:
        own.spans, own.through = ledger.spans, ledger.through
