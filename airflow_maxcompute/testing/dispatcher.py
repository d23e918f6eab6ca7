"""Looks after waits, backfills and deadlines on the fake clock, as Airflow's scheduler does."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from datetime import datetime

from airflow_maxcompute.backend import Backend
from airflow_maxcompute.errors import Error
from airflow_maxcompute.tasks.dependencies.warehouse import Warehouse
from airflow_maxcompute.tasks.dispatch.lateness import Lateness, find_lateness, may_be_late
from airflow_maxcompute.tasks.dispatch.next_runs import Dispatch, dispatch
from airflow_maxcompute.tasks.dispatch.snapshot import Snapshot
from airflow_maxcompute.tasks.model.graph import TaskGraph
from airflow_maxcompute.tasks.model.run_requests import RunRequest
from airflow_maxcompute.tasks.running.plan import Plan
from airflow_maxcompute.tasks.running.waiting import note_answers
from airflow_maxcompute.tasks.running.when import evaluate_condition
from airflow_maxcompute.tasks.state.alerts import Alert
from airflow_maxcompute.testing.agenda import Agenda


class Dispatcher:
    def __init__(self, backend: Backend, notify: Callable[[Alert], object]) -> None:
        self._backend, self._notify = backend, notify
        self._agenda = Agenda(Warehouse([]))
        self._next_look: datetime | None = None
        self._changed: set[str] = set()
        self._ended: dict[str, RunRequest] = {}

    def watch(self, roots: Iterable[str]) -> None:
        """Call this when these graphs' records may have changed."""
        self._changed.update(roots)

    def note_end(self, root: str, request: RunRequest) -> None:
        self._ended[root] = request
        self.watch([root])

    def next_look(self, now: datetime) -> datetime | None:
        return now if self._changed else self._next_look

    def look(self, snapshot: Snapshot) -> Iterator[tuple[TaskGraph, RunRequest]]:
        """Check the conditions and raise the alerts that are due, and yield the runs that could start."""
        graphs, changed, self._changed = snapshot.warehouse.graphs, self._changed, set()
        if snapshot.warehouse is not self._agenda.warehouse:
            self._agenda, changed = Agenda(snapshot.warehouse), {*graphs}
        for root in sorted(self._agenda.take_due(snapshot, changed)):
            found = self._look_at(snapshot, graphs[root])
            if request := found.resumed or found.backfill:
                yield graphs[root], request
        self._next_look = self._agenda.next_look

    def _look_at(self, snapshot: Snapshot, graph: TaskGraph) -> Dispatch:
        found = dispatch(snapshot, graph, self._ended.pop(graph.name, None))
        for name, ticks in found.checks.items():
            answers = {tick: self._ask(Plan(graph, name, tick)) for tick in ticks}
            note_answers(snapshot.store_of(graph.name), name, answers, snapshot.now)
        if found.checks:
            snapshot.forget()
            found = dispatch(snapshot, graph)
        lateness = find_lateness(snapshot, graph) if may_be_late(graph) else Lateness()
        for alert in lateness.alerts:
            self._notify(alert)
        self._agenda.note(graph.name, found, lateness)
        if found.has_changed_ledgers:
            self.watch([graph.name])
        return found

    def _ask(self, plan: Plan) -> bool | Error:
        try:
            return (step := plan.awaited_condition()) is None or evaluate_condition(self._backend, step)
        except Error as error:
            return error
