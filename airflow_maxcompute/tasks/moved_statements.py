"""Each task keeps its own place in an unfinished run, so its statements must stay with it until the end."""

from __future__ import annotations

from collections.abc import Mapping

from airflow_maxcompute.errors import ProgrammingError
from airflow_maxcompute.tasks.graph import TaskGraph
from airflow_maxcompute.tasks.plan import Plan
from airflow_maxcompute.tasks.progress import Progress
from airflow_maxcompute.tasks.runner import Body
from airflow_maxcompute.tasks.signatures import signatures
from airflow_maxcompute.tasks.stream_runs import StreamRunJournal


def refuse_moved_statements(graph: TaskGraph, journal: StreamRunJournal) -> None:
    run = journal.record
    edited = [name for name, signature in signatures(graph).items() if run.tasks.get(name) != signature]
    if len(edited) < 2 or run.request is None:
        return
    plans = {name: Plan(graph, name, run.request.tick, run.request.overrides) for name in edited}
    bodies = {name: Body(plan.steps()).digests for name, plan in plans.items()}
    parts = {name: journal.progress_of(name) or Progress() for name in edited}
    for name in edited:
        if fate := _fate_of_arrivals(name, bodies, parts):
            raise ProgrammingError(
                f"a statement was moved into task {name} while a run is unfinished, and {fate}; "
                f"undo that until the run has ended, or give it up with ALTER TASK {graph.name} WAIVE"
            )


def _fate_of_arrivals(
    name: str, bodies: Mapping[str, list[str]], parts: Mapping[str, Progress]
) -> str | None:
    own = parts[name]
    arrivals = set(bodies[name]) - set(own.statements)
    removed = {other: set(part.statements) - set(bodies[other]) for other, part in parts.items()}
    done = {
        each for other, part in parts.items() for each in removed[other] & {*part.statements[: part.done]}
    }
    if not own.finished:
        return "would run twice" if arrivals & done else None
    # What a task had before it began is not known, so any statement more may have come from it.
    has_grown = len(bodies[name]) > len(own.statements)
    may_be_owed = any(
        not part.finished and (not part.statements or removed[other]) for other, part in parts.items()
    )
    return "might never run" if has_grown and arrivals - done and may_be_owed else None
