"""Limits how many statements a graph has in flight, by means of pools.

Airflow's `max_active_tasks` cannot do that, since it does not count deferred tasks.
"""

from __future__ import annotations

from dataclasses import dataclass, field

from airflow.sdk import conf

from airflow_maxcompute.scheduling.names import graph_pool_name
from airflow_maxcompute.tasks.model.graph import TaskGraph
from airflow_maxcompute.tasks.state.journal import Journal, Store

_KEY = "graph.pools"


@dataclass
class UncountingPools:
    """The pools that a graph's tasks name, and that do not count deferred tasks."""

    names: list[str] = field(default_factory=list)


def uncounting_pools_journal(graph_store: Store) -> Journal[UncountingPools]:
    return Journal(graph_store, _KEY, UncountingPools)


def most_in_flight() -> int:
    return int(conf.getint("core", "max_active_tasks_per_dag"))


def default_pool(graph: TaskGraph) -> str:
    """Return the pool for the graph's tasks that name none.

    A graph with more tasks than may be in flight gets a pool of its own, which fills in order of priority.
    """
    return (
        graph_pool_name(graph.name)
        if len(graph.tasks) > most_in_flight()
        else str(conf.get("maxcompute", "pool"))
    )
