"""What each kind of node becomes: a file of SQL, a virtual file, or a step."""

from __future__ import annotations

import json
import re
from contextlib import suppress

from airflow_maxcompute.errors import Error
from airflow_maxcompute.migration.exports import node_types
from airflow_maxcompute.migration.exports.workspace import Node
from airflow_maxcompute.migration.importing.names import Names
from airflow_maxcompute.migration.importing.node_rules import awaited_table, branches_of, synced_tables
from airflow_maxcompute.migration.importing.plan import Task, Topic
from airflow_maxcompute.sql.analysis.table_uses import WRITES, Action, table_uses
from airflow_maxcompute.sql.jobs import sets_a_flag
from airflow_maxcompute.sql.split import Statement, split
from airflow_maxcompute.tasks.model.definition import PYODPS
from airflow_maxcompute.tasks.model.masking import Secrets

_SQL_SUFFIXES = {node_types.SQL: ".sql", node_types.SCRIPT: ".ms"}
_PYODPS = (node_types.PYODPS2, node_types.PYODPS3)
ON_MAXCOMPUTE = (*_SQL_SUFFIXES, *_PYODPS)
_TABLE = re.compile(r"(?:[\w.]|\$\{[\w.]+\})+")


def choose_program(task: Task, main_source: str) -> None:
    """Set the keys that say what a task is."""
    node = task.node
    if node.kind == node_types.VIRTUAL or (node.kind in _SQL_SUFFIXES and _is_blank(node.code)):
        task.keys["virtual"] = True
        if node.kind != node_types.VIRTUAL:
            task.note(Topic.CHANGED, "These have no statement to run, and are marked virtual")
        elif node.code and not _is_blank(node.code):
            task.note(Topic.LEFT_OUT, "The text in a virtual node, which DataWorks never runs")
    elif node.kind == node_types.CHECK and task.cron and (awaited := awaited_table(node, main_source)):
        task.keys |= {"virtual": True, "wait_until": awaited.condition, "wait_timeout": awaited.timeout}
        if awaited.is_timeout_assumed:
            task.note(Topic.CHANGED, f"A check's own limit was not found, so it waits {awaited.timeout}")
    elif node.kind not in _SQL_SUFFIXES or node.code is None:
        _make_step(task)
    if node.kind in ON_MAXCOMPUTE and node.code and node.data_source not in ("", main_source):
        task.keys["frozen"] = True
        text = (
            f"These ran on the data source {node.data_source}, and the rest on {main_source}. They are "
            "frozen, so as not to write to the wrong project: name their tables' project and remove "
            "`frozen`, or give them a loader of their own"
        )
        task.note(Topic.TO_DECIDE, text)


def hold_branches(task: Task) -> None:
    """Freeze a branch node's child. A step cannot choose among its children, so all of them would run."""
    for parent in (each for each in task.parents if each.node.kind == node_types.BRANCH):
        targets = {each.target.lower() for each in task.node.dependencies}
        conditions = [text for output, text in branches_of(parent.node) if output.lower() in targets]
        task.keys["frozen"] = True
        text = (
            "These ran only if a branch node chose them. They are frozen: put a `when` in place of `frozen`"
        )
        written = " or ".join(conditions)
        task.note(Topic.TO_DECIDE, text, Secrets.of_malformed(written).hide(written) or parent)


def add_files(task: Task) -> None:
    node = task.node
    if not task.is_step:
        code = node.code if node.kind in _SQL_SUFFIXES else None
        task.files[task.name + _SQL_SUFFIXES.get(node.kind, ".sql")] = code or b""
        return
    if node.code is not None:
        task.keys["file"] = task.name + _suffix(node)
        task.files[task.keys["file"]] = node.code
    names, outline = Names(["nodes"]), []
    for inner in node.body:
        file = None if inner.code is None else names.claim(inner.name) + _suffix(inner)
        if inner.code is not None:
            task.files[f"{task.name}/{file}"] = inner.code
        outline.append(
            {
                "name": inner.name,
                "type": inner.kind,
                "file": file,
                "state": "frozen" if inner.is_frozen else "dry run" if inner.is_dry_run else "live",
                "parameters": inner.parameters,
                "outputs": [*filter(None, dict.fromkeys([inner.id, *inner.outputs]))],
                "after": [*dict.fromkeys(each.target for each in inner.dependencies)],
            }
        )
    if outline:
        text = json.dumps(outline, ensure_ascii=False, indent=2) + "\n"
        task.files[f"{task.name}/nodes.json"] = text.encode(errors="backslashreplace")
        task.note(
            Topic.CHANGED, "A node that holds others is one step, with their code in a folder of its name"
        )


def _make_step(task: Task) -> None:
    node = task.node
    runs_as_it_is = node.kind in _PYODPS and node.code is not None
    task.keys["step"] = PYODPS if runs_as_it_is else node.kind.replace("PYODPS", "PY_ODPS")
    if node.kind in ON_MAXCOMPUTE and node.code is None:
        task.note(Topic.TO_DECIDE, "The export holds no code for these, so they are steps")
    elif node.kind == node_types.PYODPS2:
        task.note(Topic.TO_DECIDE, "These were written for Python 2, and will run on Python 3")
    reads, writes = synced_tables(node)
    # An output that someone added is by convention the table that the node fills.
    added = [each for each in node.outputs if re.fullmatch(r"\w+\.(?!\d)\w+(?<!_out)", each)]
    added = [each for each in added if each.partition(".")[2].lower() != node.name.lower()]
    writes += [*node.writes, *(added if not writes and node.kind in _PYODPS else ())]
    for each in (node, *node.body):
        statements = _statements(each.code) if each.kind in _SQL_SUFFIXES else None
        for use in table_uses(statements or []):
            (writes if use.action in WRITES else reads if use.action is Action.READ else []).append(use.table)
    for key, tables in (("reads", [*reads, *node.reads]), ("writes", writes)):
        if names := sorted({each.lower() for each in tables if _TABLE.fullmatch(each.partition("/")[0])}):
            # An output may name the table again, without its partition.
            task.keys[key] = [
                name for name in names if not any(each.startswith(f"{name}/") for each in names)
            ]


def _suffix(node: Node) -> str:
    """Return a suffix that the loader does not take for MaxCompute's SQL."""
    if node.kind.startswith(("PYODPS", "PYTHON")):
        return ".py"
    if node.kind.endswith("SHELL"):
        return ".sh"
    return ".json" if (node.code or b"").lstrip().startswith((b"{", b"[")) else ".txt"


def _statements(code: bytes | None) -> list[Statement] | None:
    with suppress(Error, UnicodeError):
        return None if code is None else split(code.decode("utf-8-sig"))
    return None


def _is_blank(code: bytes | None) -> bool:
    statements = _statements(code)
    return statements is not None and all(map(sets_a_flag, statements))
