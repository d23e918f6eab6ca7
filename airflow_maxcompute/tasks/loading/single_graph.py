"""Reads just the task files of one graph, for a worker that runs it."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

import msgspec

from airflow_maxcompute.tasks.loading.given_parameters import checked_parameters, without_parameters
from airflow_maxcompute.tasks.loading.task_files import parse_file
from airflow_maxcompute.tasks.model.definition import TaskDefinition
from airflow_maxcompute.tasks.model.graph import TaskGraph, build_graphs
from airflow_maxcompute.tasks.model.masked_tasks import masked_tasks
from airflow_maxcompute.tasks.model.stored import digest_of

# Airflow stores the list once for each task of the graph.
_MOST_FILES = 20


@dataclass(frozen=True)
class Sources:
    """Where the last parse found a graph. Without it, a worker must search the whole folder."""

    files: list[str]
    """As locations show them. There are none for a graph made by SQL."""
    digest: str
    """Of the masked tasks and their loader."""


def sources_of(masked: Mapping[str, TaskDefinition], loader: str) -> Sources | None:
    """Return None for a flow, whose files have excerpts, and for a graph of too many files."""
    files = sorted({task.location.file for task in masked.values() if task.location.file})
    if len(files) > _MOST_FILES or any(task.flow for task in masked.values()):
        return None
    return Sources(files, _digest(masked.values(), loader))


def read_single_graph(
    sources: Sources,
    root: str,
    loader: str,
    path: Path,
    shown_as: Path,
    timezone: str | None,
    params: Mapping[str, object] | None,
) -> TaskGraph | None:
    """Return None if the graph is not this loader's, or has changed since that parse.

    The arguments from `path` on are those of `read_folder`.
    """
    given, tasks = checked_parameters(params), list[TaskDefinition]()
    for shown in sources.files:
        if os.pardir in (inner := Path(os.path.relpath(shown, shown_as))).parts:
            return None
        tasks += parse_file(str(path / inner), shown, None, given).tasks
    if len({task.name for task in tasks}) < len(tasks):
        return None
    for graph in build_graphs(tasks, timezone)[0]:
        if graph.name == root:
            own = {name: without_parameters(task, given) for name, task in graph.tasks.items()}
            if _digest(masked_tasks(own).values(), loader) == sources.digest:
                return TaskGraph(own, timezone)
    return None


def _digest(masked: Iterable[TaskDefinition], loader: str) -> str:
    return digest_of(loader + msgspec.json.encode([*masked]).decode())
