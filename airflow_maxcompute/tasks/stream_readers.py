"""Tells whether a graph reads a stream. Its SQL alone does not say which of its sources are streams."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress

from airflow_maxcompute.backend import Backend
from airflow_maxcompute.errors import Error
from airflow_maxcompute.sql.lineage import tables_read
from airflow_maxcompute.sql.split import split
from airflow_maxcompute.tasks.graph import TaskGraph
from airflow_maxcompute.tasks.plan import Plan
from airflow_maxcompute.tasks.run_requests import RunRequest
from airflow_maxcompute.tasks.stream_runs import StreamRunJournal
from airflow_maxcompute.tasks.streams import streams_among, streams_asked_about


def reads_stream(
    graph: TaskGraph,
    request: RunRequest,
    journal: StreamRunJournal,
    backend: Backend,
    hints: Mapping[str, str],
) -> bool:
    if any(map(streams_asked_about, graph.tasks.values())):
        return True
    sources, hints = _sources(graph, request), {**hints, **graph.root.hints}
    return bool(sources) and journal.reads_stream(
        sources, request.started, lambda: bool(streams_among(backend, sources, hints))
    )


def _sources(graph: TaskGraph, request: RunRequest) -> set[str]:
    names = set()
    for name in graph.tasks:
        # A task whose SQL cannot be filled in fails when its turn comes.
        with suppress(Error):
            for step in Plan(graph, name, request.tick, request.overrides).steps():
                names.update(tables_read(split(step.job.sql)))
    return names
