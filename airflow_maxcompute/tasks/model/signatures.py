"""Recognises a task by its SQL, after it has been renamed or moved."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from operator import attrgetter
from pathlib import PurePath

from airflow_maxcompute.sql.analysis.lineage import tables_read, tables_written
from airflow_maxcompute.tasks.model.definition import Program, TaskDefinition
from airflow_maxcompute.tasks.model.graph import TaskGraph
from airflow_maxcompute.tasks.model.masked_tasks import masked_tasks
from airflow_maxcompute.tasks.model.stored import digest_of


@dataclass(frozen=True)
class Signature:
    """Digests of a task's SQL and parameters, since tasks may share a body and differ in those."""

    body: str
    first_copy: str | None = None
    """The digest of the first statement that both reads and writes. It survives an edit of a later one."""


def signatures(graph: TaskGraph) -> dict[str, Signature]:
    """Return each task's signature, taken with its secrets masked, as Airflow's scheduler sees it.

    The finalizer has none, since it has no dates and no unfinished work to be followed by.
    """
    masked = masked_tasks(graph.tasks)
    return {name: _signature(masked[name]) for name in graph.main_tasks}


def _signature(task: TaskDefinition) -> Signature:
    output = task.properties.output_table

    def digest(sql: str) -> str:
        return digest_of(repr([sql.split(), sorted(task.parameters.items()), output]))

    if task.program:
        return Signature(digest(_step_text(task, task.program)))
    copies = (each for each in task.statements if tables_read([each]) and (output or tables_written([each])))
    return Signature(digest(task.body.text), next((digest(each.text) for each in copies), None))


def _step_text(task: TaskDefinition, program: Program) -> str:
    """Describe a step without its code, which the scheduler never sees."""
    file = PurePath(task.location.file or "").name
    marks = [*task.tables_written, *([] if file == "flow.toml" else [file])]
    # With neither a file nor tables, only its name tells it from another step.
    return " ".join(["step", program.kind, *(marks or [task.name])])


def recognise(before: Mapping[str, Signature], after: Mapping[str, Signature]) -> dict[str, str]:
    """Return the present name of each earlier task whose SQL is still there."""
    names: dict[str, str] = {}
    for digest in (attrgetter("body"), attrgetter("first_copy")):
        # Reversed, so that of several tasks with one digest the first wins, and a root is matched to a root.
        taken = set(names.values())
        unclaimed = {digest(after[name]): name for name in reversed(list(after)) if name not in taken}
        for old in [name for name in before if name not in names and digest(before[name])]:
            if new := unclaimed.pop(digest(before[old]), None):
                names[old] = new
    return names


def renames(before: Mapping[str, Signature], after: Mapping[str, Signature]) -> dict[str, str]:
    """Return the new name of each renamed task. Only names that have gone are matched, to new ones."""
    gone = {name: signature for name, signature in before.items() if name not in after}
    return recognise(gone, {name: signature for name, signature in after.items() if name not in before})
