"""What every scheduler records when it gets a new version of a graph."""

from __future__ import annotations

from datetime import datetime

from airflow_maxcompute.tasks.model.graph import TaskGraph
from airflow_maxcompute.tasks.running.missing_writers import follow_writers
from airflow_maxcompute.tasks.state.backfills import backfills_journal
from airflow_maxcompute.tasks.state.journal import Store
from airflow_maxcompute.tasks.state.ledger import ledger_journal, store_ledger
from airflow_maxcompute.tasks.state.roster import roster_journal
from airflow_maxcompute.tasks.state.upstream_writers import upstream_journal


def follow_tasks(graph_store: Store, graph: TaskGraph, now: datetime) -> None:
    follow_writers(graph_store, graph)
    if graph.root.flow:
        with upstream_journal(graph_store, graph.name) as writers:
            writers.follow(graph)
    with roster_journal(graph_store, graph.name) as roster:
        for old, new in roster.renamed(graph).items():
            roster.members[new] = roster.members.pop(old)
            store_ledger(graph_store, new, ledger_journal(graph_store, old).record)
            with backfills_journal(graph_store, graph.name) as backfills:
                backfills.rename(old, new)
        roster.follow_members(graph, now)


def follow_timing(graph_store: Store, graph: TaskGraph, last_run: datetime | None, now: datetime) -> bool:
    """Record the graph's timing, and tell whether it has changed. If so, `Roster.first_tick` is next.

    :param last_run: The tick of the last run that the schedule made.
    """
    if graph.timing.catchup:
        covered = ledger_journal(graph_store, graph.name).record.last_covered
        last_run = max(filter(None, (last_run, covered)), default=None)
    with roster_journal(graph_store, graph.name) as roster:
        is_retimed = roster.follow_timing(graph, last_run, now)
    # If the new period begins in the past, move each ledger's `through` back, so that its ticks get entered.
    if is_retimed and (start := roster.periods[-1].after) < now:
        for name in roster.members:
            with ledger_journal(graph_store, name) as ledger:
                ledger.through = ledger.through and min(ledger.through, start)
    return is_retimed
