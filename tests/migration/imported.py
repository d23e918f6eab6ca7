"""Imports a made-up export, and looks at the result as the loader does."""

import tempfile
import tomllib
from functools import cached_property
from pathlib import Path

from airflow_maxcompute.migration.importing import import_export
from airflow_maxcompute.tasks.dependencies.warehouse import Warehouse
from airflow_maxcompute.tasks.loading.folder import read_folder
from tests.migration.made_up_exports import Node, json_documents, saved


def fills(table, *sources, **fields):
    """Return a node that has the name of the table which it fills."""
    rows = " UNION ALL ".join(f"SELECT n FROM {each} WHERE ds = '${{bizdate}}'" for each in sources)
    code = f"INSERT OVERWRITE TABLE {table} PARTITION (ds = '${{bizdate}}') {rows or 'SELECT 1'};"
    return Node(table, code, **fields)


class Imported:
    """:param export: Nodes, files by their names, or a path."""

    def __init__(self, scratch, export):
        scratch = Path(tempfile.mkdtemp(dir=scratch))
        if not isinstance(export, Path):
            export = saved(json_documents(export) if isinstance(export, list) else export, scratch / "export")
        self.folder = scratch / "tasks"
        self.report = import_export(export, self.folder)

    @cached_property
    def loaded(self):
        return read_folder(self.folder)

    @property
    def files(self):
        paths = (path for path in self.folder.rglob("*") if path.is_file())
        return {path.relative_to(self.folder).as_posix(): path.read_bytes() for path in paths}

    def settings(self, flow="shop"):
        return tomllib.loads((self.folder / flow / "flow.toml").read_text(encoding="utf-8"))

    def section(self, task, flow="shop"):
        return self.settings(flow).get("tasks", {}).get(task, {})

    def task(self, name):
        assert self.loaded.errors == []
        return next(task for task in self.loaded.tasks if task.name == name)

    def parents(self, name):
        return {*self.task(name).after} - {self.task(name).flow}

    def waits(self, name):
        warehouse = Warehouse(self.loaded.graphs)
        return sorted(map(str, warehouse.waits(warehouse.find(self.task(name).name, ""))))

    def listed(self, words):
        """Return what the report lists on the one line that has these words."""
        (line,) = (line for line in self.report.splitlines() if words in line)
        return line.rpartition(": ")[2]
