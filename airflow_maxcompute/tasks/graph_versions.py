"""What every scheduler records when it gets a new version of a graph."""

from __future__ import annotations

from datetime import datetime

from airflow_maxcompute.tasks.graph import TaskGraph
from airflow_maxcompute.tasks.journal import Store
from airflow_maxcompute.tasks.missing_writers import follow_writers
from airflow_maxcompute.tasks.renames import follow_renamed_children
from airflow_maxcompute.tasks.roster import roster_journal


def follow_tasks(graph_store: Store, graph: TaskGraph, now: datetime) -> None:
    follow_renamed_children(graph_store, graph)
    follow_writers(graph_store, graph)
    with roster_journal(graph_store, graph.name) as roster:
        roster.follow_members(graph, now)
