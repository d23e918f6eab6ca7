"""Tells whether a graph reads a stream. Its SQL alone does not say which of its sources are streams."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import NamedTuple

from airflow_maxcompute.backend import Backend
from airflow_maxcompute.errors import Error
from airflow_maxcompute.sql.analysis.lineage import derived_objects, short_name
from airflow_maxcompute.sql.analysis.table_uses import WRITES, Action, table_uses
from airflow_maxcompute.sql.jobs import assignments, sets_a_flag
from airflow_maxcompute.sql.split import Statement
from airflow_maxcompute.tasks.model.graph import TaskGraph
from airflow_maxcompute.tasks.model.run_requests import RunRequest
from airflow_maxcompute.tasks.running.plan import Plan
from airflow_maxcompute.tasks.running.streams import (
    StreamFinders,
    naming_hints,
    qualify_like,
    streams_asked_about,
)
from airflow_maxcompute.tasks.state.stream_runs import StreamRunJournal


class _Source(NamedTuple):
    name: str
    hints: tuple[tuple[str, str], ...]
    """The hints that decide which object the name means."""

    def __str__(self) -> str:
        return ",".join([self.name, *map("=".join, self.hints)])


class _Sources:
    """What a graph reads, and the views and streams that it creates, which the project may not have yet."""

    def __init__(self) -> None:
        self.read: set[_Source] = set()
        self._written: set[_Source] = set()
        self._views: dict[str, set[_Source]] = defaultdict(set)
        self._streams: set[str] = set()

    def add(self, statement: Statement, flags: Mapping[str, str]) -> None:
        hints = tuple(naming_hints(flags).items())
        for action, name, *_ in table_uses([statement]):
            if action is Action.READ or action in WRITES:
                (self.read if action is Action.READ else self._written).add(_Source(name, hints))
        for name, shown in derived_objects([statement]).items():
            if statement.starts_with("CREATE", "STREAM"):
                self._streams.add(short_name(name))
            else:
                self._views[short_name(name)].update(
                    _Source(qualify_like(name, each), hints) for each in shown
                )

    def summary(self) -> list[str]:
        """Return everything, apart from the project's own state, that decides whether a stream is read."""
        views = (f"{view}<{source}" for view, sources in self._views.items() for source in sources)
        return [*map(str, self.read), *views, *(f"{stream}<" for stream in self._streams)]

    def include_stream(self, backend: Backend) -> bool:
        finders, reached = StreamFinders(backend), sorted(self.read)
        for source in reached:
            finder = finders[dict(source.hints)]
            # Only a table can be written. Asking about a qualified name would cost two jobs.
            is_table = source in self._written
            if short_name(source.name) in self._streams or (
                not is_table and finder.streams_behind(source.name)
            ):
                return True
            for name in map(short_name, [source.name] if is_table else finder.names_behind(source.name)):
                if name in self._streams:
                    return True
                reached += sorted(self._views.get(name, set()).difference(reached))
        return False


def reads_stream(
    graph: TaskGraph,
    request: RunRequest,
    journal: StreamRunJournal,
    backend: Backend,
    hints: Mapping[str, str],
) -> bool:
    if request.only and (known := journal.record.lookup) and known.run == request.id:
        return known.found_stream
    if any(map(streams_asked_about, graph.tasks.values())):
        return True
    sources = _Sources()
    for name in graph.tasks:
        # A task whose SQL cannot be filled in fails when it runs.
        with suppress(Error):
            for statement, flags in _statements(Plan(graph, name, request.tick, request.overrides, hints)):
                sources.add(statement, flags)
    return bool(sources.read) and journal.reads_stream(
        sources.summary(), request, lambda: sources.include_stream(backend)
    )


def _statements(plan: Plan) -> Iterator[tuple[Statement, Mapping[str, str]]]:
    flags = plan.hints
    for statement in plan.statements():
        if sets_a_flag(statement):
            flags = flags | assignments([statement])
        else:
            yield statement, flags
