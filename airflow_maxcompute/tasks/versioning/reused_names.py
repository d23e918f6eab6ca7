"""Tells a task that was deleted and has come back from a new task that has taken its name."""

from __future__ import annotations

from airflow_maxcompute.tasks.model.graph import TaskGraph
from airflow_maxcompute.tasks.model.signatures import signatures


def is_different_task(deleted: TaskGraph, new: TaskGraph) -> bool:
    """Tell whether a new graph shares only its name with a deleted one, and none of its SQL.

    Files also go missing by accident, as in a slow deploy. Then some of the same SQL comes back.
    """
    return _sql(deleted).isdisjoint(_sql(new))


def _sql(graph: TaskGraph) -> set[str]:
    bodies = {" ".join(task.body.text.split()) for task in graph.tasks.values() if task.body.text}
    signed = signatures(graph)
    steps = {each.body for name, each in signed.items() if graph.tasks[name].program}
    return bodies | steps | {each.first_copy for each in signed.values() if each.first_copy}
