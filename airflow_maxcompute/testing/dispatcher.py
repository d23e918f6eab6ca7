"""Looks after waits, backfills and deadlines on the fake clock, as Airflow's scheduler does."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from datetime import datetime

from airflow_maxcompute.backend import Backend
from airflow_maxcompute.errors import Error
from airflow_maxcompute.tasks.dispatch.lateness import find_lateness, has_deadline, may_be_late
from airflow_maxcompute.tasks.dispatch.next_runs import Dispatch, dispatch
from airflow_maxcompute.tasks.dispatch.snapshot import Snapshot
from airflow_maxcompute.tasks.model.graph import TaskGraph
from airflow_maxcompute.tasks.model.run_requests import RunRequest
from airflow_maxcompute.tasks.running.plan import Plan
from airflow_maxcompute.tasks.running.waiting import note_answers
from airflow_maxcompute.tasks.running.when import evaluate_condition
from airflow_maxcompute.tasks.state.alerts import Alert


class Dispatcher:
    def __init__(self, backend: Backend, notify: Callable[[Alert], object]) -> None:
        self._backend, self._notify = backend, notify
        self._wakes: dict[str, datetime | None] = {}
        """The graphs that wait, are being backfilled or have a deadline, and when each needs a look."""
        self._ended: dict[str, RunRequest] = {}
        self._has_news = False

    def watch(self, roots: Iterable[str]) -> None:
        """Call this when these graphs' ledgers may have changed."""
        for root in roots:
            self._wakes.setdefault(root, None)
            self._has_news = True

    def note_end(self, root: str, request: RunRequest) -> None:
        self._ended[root] = request
        self.watch([root])

    def next_look(self, now: datetime) -> datetime | None:
        return now if self._has_news else min(filter(None, self._wakes.values()), default=None)

    def look(self, snapshot: Snapshot) -> Iterator[tuple[TaskGraph, RunRequest]]:
        """Check the conditions and raise the alerts that are due, and yield the runs that could start."""
        due = [
            root for root, wake in self._wakes.items() if self._has_news or (wake and wake <= snapshot.now)
        ]
        self._has_news = False
        for root in due:
            del self._wakes[root]
            if graph := snapshot.warehouse.graphs.get(root):
                found = self._look_at(snapshot, graph)
                if request := found.resumed or found.backfill:
                    yield graph, request

    def _look_at(self, snapshot: Snapshot, graph: TaskGraph) -> Dispatch:
        found = dispatch(snapshot, graph, self._ended.pop(graph.name, None))
        for name, ticks in found.checks.items():
            answers = {tick: self._ask(Plan(graph, name, tick)) for tick in ticks}
            note_answers(snapshot.store_of(graph.name), name, answers, snapshot.now)
        if found.checks:
            snapshot.forget()
            found = dispatch(snapshot, graph)
        if may_be_late(graph):
            lateness = find_lateness(snapshot, graph)
            found.wake_by(lateness.wake)
            for alert in lateness.alerts:
                self._notify(alert)
        if found.has_open_ticks or has_deadline(graph):
            self._wakes[graph.name] = found.wake
        self._has_news |= found.has_changed_ledgers
        return found

    def _ask(self, plan: Plan) -> bool | Error:
        try:
            return (step := plan.awaited_condition()) is None or evaluate_condition(self._backend, step)
        except Error as error:
            return error
