"""The tables, streams and views that a task file declares beside its tasks."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from airflow_maxcompute.errors import semantic_error
from airflow_maxcompute.sql.flags import without_script_mode
from airflow_maxcompute.sql.jobs import Step, make_step
from airflow_maxcompute.sql.parameters import references
from airflow_maxcompute.sql.reader import TokenReader
from airflow_maxcompute.sql.split import Statement
from airflow_maxcompute.sql.task_statements import refuse_run_on

ObjectKind = Literal["table", "stream", "view"]

_OPENINGS: dict[tuple[str, ...], ObjectKind] = {
    ("CREATE", "TABLE"): "table",
    ("CREATE", "STREAM"): "stream",
    ("CREATE", "VIEW"): "view",
    ("CREATE", "OR", "REPLACE", "VIEW"): "view",
}


@dataclass(frozen=True)
class Declaration:
    kind: ObjectKind
    name: tuple[str, ...]
    step: Step
    words: frozenset[str]
    """Every word of the definition, which includes the name of each object that it depends on."""

    def with_default_hints(self, hints: Mapping[str, str]) -> Declaration:
        job = replace(self.step.job, hints={**hints, **self.step.job.hints})
        return replace(self, step=replace(self.step, job=job))

    def __str__(self) -> str:
        return f"{self.kind} {'.'.join(self.name)}"


def is_declaration(statement: Statement) -> bool:
    """Tell whether a statement creates a table, stream or view, and copies no rows."""
    is_copy = statement.starts_with("CREATE", "TABLE") and any(t.key == "SELECT" for t in statement.tokens)
    return any(statement.starts_with(*opening) for opening in _OPENINGS) and not is_copy


def parse_declaration(statement: Statement, flags: Mapping[str, str]) -> Declaration | None:
    """Return what a plain CREATE TABLE, STREAM or VIEW declares, or None for any other statement."""
    reader = TokenReader(statement)
    kind = next((kind for opening, kind in _OPENINGS.items() if reader.accept(*opening)), None)
    if kind is None:
        return None
    refuse_run_on(statement)
    reader.accept("IF", "NOT", "EXISTS")
    name = reader.dotted_name(f"the {kind}'s name")
    rest = reader.rest(f"the {kind}'s definition")
    if reference := next(references(statement.text), None):
        detail = f"${{{reference[0]}}} has a value only during a run; create this {kind} in a task's body"
        raise semantic_error(detail, reference[1].within(statement.location))
    if not is_declaration(statement):
        detail = "CREATE TABLE … AS copies rows, so it cannot stand in a task file; list the columns instead"
        raise semantic_error(detail, statement.location)
    words = frozenset(token.text.strip("`").lower() for token in rest.tokens)
    return Declaration(kind, name, make_step(statement, without_script_mode(flags)), words)


def in_creation_order(declarations: Sequence[Declaration]) -> list[Declaration]:
    """Put tables first, then streams, then each view after the views that it names."""
    ordered = [found for kind in ("table", "stream") for found in declarations if found.kind == kind]
    views = [found for found in declarations if found.kind == "view"]
    while views:
        waiting = {view.name[-1] for view in views}
        ready = [view for view in views if not view.words & waiting - {view.name[-1]}] or views
        ordered += ready
        views = [view for view in views if view not in ready]
    return ordered
