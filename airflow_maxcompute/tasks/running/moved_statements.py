"""Each task keeps its own place in an unfinished run, so its statements must stay with it until the end."""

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
        if fate := _fate_of_arrivals(name, bodies, parts):
            raise ProgrammingError(
                f"a statement was moved into task {name} while a run is unfinished, and {fate}; "
                f"undo that until the run has ended, or give it up with ALTER TASK {graph.name} WAIVE"
            )


def _fate_of_arrivals(name: str, bodies: Mapping[str, Body], parts: Mapping[str, Progress]) -> str | None:
    own, body = parts.get(name, Progress()), bodies[name]
    arrivals = _marks(body.digests, body.targets) - _marks(own.statements, own.targets)
    for other, part in parts.items():
        kept = _marks(bodies[other].digests, bodies[other].targets)
        done = _marks(part.statements[: part.done], part.targets[: part.done]) - kept
        owed = _marks(part.statements[part.done :], part.targets[part.done :]) - kept
        if not own.finished and arrivals & done:
            return "would run twice"
        # What a task had before it began is not known, so any statement more may have come from it.
        is_unknown = not part.statements and len(body.steps) > len(own.statements)
        if own.finished and (arrivals & owed or is_unknown):
            return "might never run"
    return None


def _marks(statements: list[str], targets: list[str]) -> set[str]:
    """A statement is known by its text or, if it was edited on the way, by the table that it fills."""
    return {*statements, *filter(None, targets)}
