"""Reads just one file of a flow, for the worker that runs it."""

from __future__ import annotations

import logging
import os
from collections.abc import Collection, Mapping
from pathlib import Path

from airflow_maxcompute.errors import Error, ProgrammingError
from airflow_maxcompute.tasks.loading.flows.layout import File
from airflow_maxcompute.tasks.loading.flows.single_member import read_single_member
from airflow_maxcompute.tasks.loading.folder import read_folder
from airflow_maxcompute.tasks.loading.given_parameters import checked_parameters, without_parameters
from airflow_maxcompute.tasks.model.graph import TaskGraph
from airflow_maxcompute.tasks.model.masked_tasks import masked_tasks
from airflow_maxcompute.tasks.state.excerpts import (
    Excerpt,
    ExcerptedGraph,
    Outline,
    TasksOnDemand,
    content_digest,
)

log = logging.getLogger(__name__)


def read_single_task(
    outline: Outline,
    excerpt: Excerpt,
    path: Path,
    shown_as: Path,
    timezone: str | None,
    params: Mapping[str, object] | None,
    bound: Collection[str],
) -> ExcerptedGraph | None:
    """Return the graph around a task. The other arguments are those of `read_folder`.

    Return None if the task is not in this folder, or has changed since the records were made.
    """
    given, root, name = checked_parameters(params), outline.root, excerpt.task.name
    shown = [each.location.file or "" for each in (excerpt.task, root)]
    inner = [Path(os.path.relpath(each, shown_as)) for each in shown]
    if any(os.pardir in each.parts for each in inner):
        return None
    file, settings = (File(path / each, text) for each, text in zip(inner, shown, strict=True))
    try:
        # No digest can show that a secret was taken from the wrong table of flow.toml.
        own = read_single_member(name, file, settings, root.name, given, bound, excerpt.has_secret_setting)
    except Error:
        return None
    own = without_parameters(own, given)
    if content_digest(masked_tasks({name: own})[name], outline.secret_parameters) != excerpt.digest:
        return None

    def whole() -> TaskGraph:
        log.info("Reading the rest of the flow")
        folder = read_folder(path, shown_as, timezone, root.name, params, bound=bound)
        if not (folder.graphs and name in folder.graphs[0].tasks):
            cause = next(map(str, folder.errors), "its file is gone")
            raise ProgrammingError(f"task {name} is no longer in the flow {root.name}: {cause}")
        return folder.graphs[0]

    log.info("Read %s, and no other file of its flow", file.shown)
    tasks = TasksOnDemand({root.name: root, name: excerpt.completed(own)}, whole)
    return ExcerptedGraph(tasks, timezone, outline=outline, excerpt=excerpt)
