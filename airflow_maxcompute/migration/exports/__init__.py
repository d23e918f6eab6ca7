"""Reads DataWorks' exports, FlowSpec and Migration Assistant's alike, into one model of a workspace."""

from __future__ import annotations

from pathlib import Path

from airflow_maxcompute.migration.exports.assistant import is_package, read_package
from airflow_maxcompute.migration.exports.files import open_export
from airflow_maxcompute.migration.exports.flowspec import read_flowspec
from airflow_maxcompute.migration.exports.workspace import Workspace, refusal


def read_export(path: Path) -> Workspace:
    with open_export(path) as files:
        workspace = read_package(files) if is_package(files) else read_flowspec(files)
        workspace.left_out += [("Files that belong to no node", str(name)) for name in files.unused()]
    if not (workspace.nodes or workspace.tables):
        kinds = ", ".join(dict.fromkeys(kind.lower() for kind, _ in workspace.left_out))
        detail = (
            f"this holds no DataWorks node{f', only {kinds}' if kinds else ''}; give a FlowSpec export or a "
            "Migration Assistant package. For plain SQL files, just add a flow.toml to their folder"
        )
        raise refusal(str(path), detail)
    return workspace
