"""The tables that a step `reads` and `writes`, from which the loader infers its edges."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence

from airflow_maxcompute.migration.exports import node_types
from airflow_maxcompute.migration.exports.workspace import Node, Topic
from airflow_maxcompute.migration.importing.node_rules import synced_tables
from airflow_maxcompute.migration.importing.plan import Task
from airflow_maxcompute.migration.importing.programs import sql_of
from airflow_maxcompute.sql.analysis.lineage import may_be_same_table
from airflow_maxcompute.sql.analysis.table_uses import WRITES, Action, table_uses
from airflow_maxcompute.tasks.model.date_expressions import BUILT_INS

_REFERENCE = re.compile(r"\$\{([\w.]+)\}")
_TABLE = re.compile(r"[\w.]+")
_PARTITION = re.compile(r"\w+=[\w-]+(?:/\w+=[\w-]+)*")


def carry_step_tables(tasks: Sequence[Task]) -> None:
    steps = [task for task in tasks if task.is_step]
    guesses = {task: _added_outputs(task.node) for task in steps}
    read = {*_tables_read(tasks)} if any(guesses.values()) else set()
    for task in steps:
        node = task.node
        reads, writes = synced_tables(node)
        # Without a reader it would give no edge, and may well be no table.
        for output in (each for each in guesses[task] if any(may_be_same_table(each, name) for name in read)):
            writes.append(output)
            task.note(Topic.CHANGED, "These are taken to write the table that their output names", output)
        for use in (use for each in (node, *node.body) for use in table_uses(sql_of(each))):
            (writes if use.action in WRITES else reads if use.action is Action.READ else []).append(use.table)
        for key, tables in (("reads", [*reads, *node.reads]), ("writes", [*writes, *node.writes])):
            if names := sorted({*_usable(task, tables)}):
                # An output may name the table again, without its partition.
                task.keys[key] = [
                    name for name in names if not any(each.startswith(f"{name}/") for each in names)
                ]


def _added_outputs(node: Node) -> list[str]:
    """An output that someone added to a PyODPS node is by convention the table that it fills."""
    if node.kind not in (node_types.PYODPS2, node_types.PYODPS3):
        return []
    added = [each.lower() for each in node.outputs if re.fullmatch(r"\w+\.(?!\d)\w+(?<!_out)", each)]
    return [each for each in added if each.partition(".")[2] != node.name.lower()]


def _tables_read(tasks: Sequence[Task]) -> Iterator[str]:
    for node in (each for task in tasks for each in (task.node, *task.node.body)):
        yield from (use.table for use in table_uses(sql_of(node)) if use.action is Action.READ)
        yield from (name.lower() for name in (*synced_tables(node)[0], *node.reads))


def _usable(task: Task, tables: Iterable[str]) -> Iterator[str]:
    """Leave out each table or partition that is no plain name once the task's parameters are filled in."""
    # The SQL's tables come in lower case, with their parameters.
    known = {name.lower(): name for name in (*BUILT_INS, *task.parameters)}

    def is_plain(form: re.Pattern[str], text: str) -> bool:
        return bool(form.fullmatch(_REFERENCE.sub(lambda m: "x" if m[1].lower() in known else m[0], text)))

    def spelt(text: str) -> str:
        return _REFERENCE.sub(
            lambda m: m[0] if m[1] in task.parameters else f"${{{known[m[1].lower()]}}}", text
        )

    for table, _, partition in (each.partition("/") for each in tables):
        text = "A step's {} is left out, since it is not plain, or has a parameter without a value"
        if not is_plain(_TABLE, table):
            task.note(Topic.TO_DECIDE, text.format("table"), table)
        elif partition and not is_plain(_PARTITION, partition):
            task.note(Topic.TO_DECIDE, text.format("partition"), f"{table}/{partition}")
            yield spelt(table.lower())
        else:
            yield spelt(f"{table.lower()}/{partition}".rstrip("/"))
