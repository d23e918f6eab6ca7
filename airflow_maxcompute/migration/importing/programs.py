"""What each kind of node becomes: a file of SQL, a virtual file, or a step."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress

from airflow_maxcompute.errors import Error
from airflow_maxcompute.migration.exports import node_types
from airflow_maxcompute.migration.exports.workspace import Node, Topic
from airflow_maxcompute.migration.importing.names import Names
from airflow_maxcompute.migration.importing.node_rules import awaited_table, branches_of
from airflow_maxcompute.migration.importing.plan import Task
from airflow_maxcompute.sql.jobs import sets_a_flag
from airflow_maxcompute.sql.split import Statement, split
from airflow_maxcompute.tasks.model.definition import PYODPS
from airflow_maxcompute.tasks.model.masking import Secrets

_SQL_SUFFIXES = {node_types.SQL: ".sql", node_types.SCRIPT: ".ms"}
_PYODPS = (node_types.PYODPS2, node_types.PYODPS3)
_ON_MAXCOMPUTE = (*_SQL_SUFFIXES, *_PYODPS)
_DEFAULT_SOURCE = "odps_first"
"""What DataWorks calls a workspace's own project."""


def main_source_of(nodes: Iterable[Node]) -> str:
    """Return most nodes' data source. One that names none has the workspace's own, which wins a tie."""
    counts = Counter(node.data_source or _DEFAULT_SOURCE for node in nodes if node.kind in _ON_MAXCOMPUTE)
    return min(
        counts, key=lambda name: (-counts[name], name != _DEFAULT_SOURCE, name), default=_DEFAULT_SOURCE
    )


def choose_program(task: Task, main_source: str) -> None:
    """Set the keys that say what a task is."""
    node = task.node
    if node.kind == node_types.VIRTUAL or (node.kind in _SQL_SUFFIXES and _is_blank(node)):
        task.keys["virtual"] = True
        if node.kind != node_types.VIRTUAL:
            task.note(Topic.CHANGED, "These have no statement to run, and are marked virtual")
        elif node.code and not _is_blank(node):
            task.note(Topic.LEFT_OUT, "The text in a virtual node, which DataWorks never runs")
    elif node.kind == node_types.CHECK and task.cron and (awaited := awaited_table(node, main_source)):
        task.keys |= {"virtual": True, "wait_until": awaited.condition, "wait_timeout": awaited.timeout}
        if awaited.is_timeout_assumed:
            task.note(Topic.CHANGED, f"A check's own limit was not found, so it waits {awaited.timeout}")
    elif node.kind not in _SQL_SUFFIXES or node.code is None:
        _make_step(task)
    if node.kind not in _ON_MAXCOMPUTE or not node.code:
        return
    if node.data_source not in ("", main_source):
        task.freeze(
            f"These ran on the data source {node.data_source}, and most on another. They are "
            "frozen, so as not to write to the wrong project: name their tables' project and remove "
            "`frozen`, or give them a loader of their own"
        )
    elif not node.data_source and main_source != _DEFAULT_SOURCE:
        task.note(Topic.TO_DECIDE, f"These name no data source, and will run with those on {main_source}")


def hold_branches(task: Task) -> None:
    """Freeze a branch node's child. A step cannot choose among its children, so all of them would run."""
    for parent in (each for each in task.parents if each.node.kind == node_types.BRANCH):
        targets = {each.target.lower() for each in task.node.dependencies}
        conditions = [text for output, text in branches_of(parent.node) if output.lower() in targets]
        text = (
            "These ran only if a branch node chose them. They are frozen: put a `when` in place of `frozen`"
        )
        written = " or ".join(conditions)
        task.freeze(text, Secrets.of_malformed(written).hide(written) or parent)


def add_files(task: Task) -> None:
    node = task.node
    if node.encoding not in (None, "utf-8") and (task.is_step or node.kind in _SQL_SUFFIXES):
        task.keys["encoding"] = node.encoding
        task.note(Topic.CHANGED, "The code of these is not UTF-8, and is read as GB18030, which includes GBK")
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
    if node.kind in _ON_MAXCOMPUTE and node.code is None:
        task.note(Topic.TO_DECIDE, "The export holds no code for these, so they are steps")
    elif node.kind == node_types.PYODPS2:
        task.note(Topic.TO_DECIDE, "These were written for Python 2, and will run on Python 3")


def _suffix(node: Node) -> str:
    """Return a suffix that the loader does not take for MaxCompute's SQL."""
    if node.kind.startswith(("PYODPS", "PYTHON")):
        return ".py"
    if node.kind.endswith("SHELL"):
        return ".sh"
    return ".json" if (node.code or b"").lstrip().startswith((b"{", b"[")) else ".txt"


def sql_of(node: Node) -> list[Statement]:
    """Return a node's statements, if it has MaxCompute's SQL that can be read."""
    return (_statements(node) if node.kind in _SQL_SUFFIXES else None) or []


def _statements(node: Node) -> list[Statement] | None:
    with suppress(Error):
        return None if node.code is None or node.encoding is None else split(node.text)
    return None


def _is_blank(node: Node) -> bool:
    statements = _statements(node)
    return statements is not None and all(map(sets_a_flag, statements))
