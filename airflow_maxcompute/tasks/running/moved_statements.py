"""Refuses an edit that moves a statement between tasks while a run is unfinished.

Each task keeps its own place in the run, so a moved statement could run twice or never.
"""

from __future__ import annotations

from collections.abc import Mapping

from airflow_maxcompute.errors import ProgrammingError
from airflow_maxcompute.tasks.model.graph import TaskGraph
from airflow_maxcompute.tasks.model.signatures import signatures
from airflow_maxcompute.tasks.running.plan import Plan
from airflow_maxcompute.tasks.running.runner import Body
from airflow_maxcompute.tasks.state.progress import Progress
from airflow_maxcompute.tasks.state.stream_runs import StreamRunJournal


def refuse_moved_statements(graph: TaskGraph, journal: StreamRunJournal) -> None:
    run = journal.record
    edited = [name for name, signature in signatures(graph).items() if run.tasks.get(name) != signature]
    if len(edited) < 2 or run.request is None:
        return
    plans = {name: Plan(graph, name, run.request.tick, run.request.overrides) for name in edited}
    bodies = {name: Body(plan.steps()) for name, plan in plans.items()}
    parts = {name: journal.progress_of(name) or Progress() for name in edited if name in run.tasks}
    for name in edited:
        if harm := _harm_of_moved_statements(name, bodies, parts):
            raise ProgrammingError(
                f"a statement was moved into task {name} while a run is unfinished, and {harm}; "
                f"undo that until the run has ended, or give it up with ALTER TASK {graph.name} WAIVE"
            )


def _harm_of_moved_statements(
    name: str, bodies: Mapping[str, Body], parts: Mapping[str, Progress]
) -> str | None:
    """Say what would go wrong with the statements that were moved into a task, if anything."""
    own, body = parts.get(name, Progress()), bodies[name]
    moved_in = _digests(body.digests, body.targets) - _digests(own.statements, own.targets)
    for other, part in parts.items():
        kept = _digests(bodies[other].digests, bodies[other].targets)
        done = _digests(part.statements[: part.done], part.targets[: part.done]) - kept
        owed = _digests(part.statements[part.done :], part.targets[part.done :]) - kept
        if not own.finished and moved_in & done:
            return "would run twice"
        # The old statements of a task that never began are not recorded, so any added one may be from it.
        is_unknown = not part.statements and len(body.steps) > len(own.statements)
        if own.finished and (moved_in & owed or is_unknown):
            return "might never run"
    return None


def _digests(statements: list[str], targets: list[str]) -> set[str]:
    """Return the digests that identify statements: of their text and, in case of an edit, their tables."""
    return {*statements, *filter(None, targets)}
