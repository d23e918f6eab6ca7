"""Tables that pass rows from one statement to a later one, and that the next run overwrites."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from airflow_maxcompute.sql.jobs import Step
from airflow_maxcompute.sql.lineage import short_name
from airflow_maxcompute.sql.split import Statement, split
from airflow_maxcompute.sql.table_uses import Action, table_uses
from airflow_maxcompute.tasks.definition import TaskDefinition

_EMPTYING = (Action.RESET, Action.CLEAR, Action.DROP)
_CHANGING = (*_EMPTYING, Action.APPEND, Action.WRITE)


def place_after_other_runs(steps: Sequence[Step], done: int) -> int:
    """Return where a run that stopped after `done` steps goes on, once another run has come between.

    That is where it stopped, unless the rest relies on what the earlier steps left in a table.
    """
    rest = [statement for step in steps[done:] for statement in split(step.job.sql)]
    read, used = _tables(rest, [Action.READ]), _tables(rest, Action)
    for index, step in enumerate(steps[:done]):
        statements = split(step.job.sql)
        if _tables(statements, _CHANGING) & read or _tables(statements, _EMPTYING) & used:
            return index
    return done


def reads_scratch_of(task: TaskDefinition, others: Iterable[TaskDefinition]) -> bool:
    """Tell whether a task reads a table that the others overwrite on every date."""
    overwritten = {
        short_name(use.table)
        for other in others
        for use in table_uses(other.statements)
        if use.action in _EMPTYING and not any("${" in part for part in (use.table, *use.partition))
    }
    return bool(overwritten & _tables(task.statements, [Action.READ]))


def _tables(statements: Iterable[Statement], actions: Iterable[Action]) -> set[str]:
    wanted = set(actions)
    return {short_name(use.table) for use in table_uses(statements) if use.action in wanted}
