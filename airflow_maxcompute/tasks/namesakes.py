"""Tells a task that was deleted and has come back from a new task that has taken its name."""

from __future__ import annotations

from airflow_maxcompute.tasks.graph import TaskGraph


def is_namesake(deleted: TaskGraph, new: TaskGraph) -> bool:
    """Files also go missing by accident, as in a slow deploy, and then some of their SQL comes back."""
    return _bodies(deleted).isdisjoint(_bodies(new))


def _bodies(graph: TaskGraph) -> set[str]:
    return {" ".join(task.body.text.split()) for task in graph.tasks.values() if task.body.text}
