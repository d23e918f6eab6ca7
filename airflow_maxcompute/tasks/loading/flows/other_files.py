"""The files of a flow that are not its SQL. Each is harmless, or is named, so that none is lost unseen."""

from __future__ import annotations

import os
import re

from airflow_maxcompute.tasks.loading.sql_files import salvage_text

IMPORT_ADVICE = (
    "holds a DataWorks export's schedules, parameters and edges, which only "
    "`airflow-maxcompute import EXPORT FOLDER` reads; run that, and load the folder that it writes"
)

_OF_AN_EXPORT = re.compile(r".+\.schedule\.json|.+\.flow|spec\.format|(?:workflow|project)\.xml", re.DOTALL)
_SPEC_KIND = re.compile(r"""\bkind["']?\s*:\s*["']?(?:Cycle|Manual|Trigger)?(?:Workflow|Node)\b""")
_SPEC_CONTENT = re.compile(r"""\b(?:nodes|workflows)["']?\s*:""")
_TEST_OR_LOADER = re.compile(r"load_task_dags|def test\w*\([^)]*\bmaxcompute\b")
_DATA_AND_NOTES = (
    *(".csv", ".tsv", ".parquet", ".xls", ".xlsx"),
    *(".md", ".rst", ".pdf", ".doc", ".docx", ".png", ".jpg", ".jpeg", ".gif", ".svg"),
    *(".pyc", ".log", ".bak", ".orig", ".swp", ".tmp", "~"),
)
_OF_THE_REPOSITORY = re.compile(
    r"(?:readme|license|changelog|requirements)(?:\.txt)?|makefile|pyproject\.toml|thumbs\.db|desktop\.ini"
    r"|__init__\.py|conftest\.py|pulled\.ddl"
)


def is_of_an_export(file: str) -> bool:
    name = _name(file)
    if _OF_AN_EXPORT.fullmatch(name):
        return True
    text = salvage_text(file) if name.endswith((".json", ".yaml", ".yml")) else ""
    is_of_a_node = name.endswith(".spec.json") or _SPEC_KIND.search(text)
    return bool(is_of_a_node and _SPEC_CONTENT.search(text))


def is_harmless(file: str) -> bool:
    """Tell whether a file is plainly no node: data, notes, a backup, a test or the loader itself."""
    name = _name(file)
    if name.endswith(_DATA_AND_NOTES) or _OF_THE_REPOSITORY.fullmatch(name):
        return True
    return name.endswith(".py") and bool(_TEST_OR_LOADER.search(salvage_text(file)))


def _name(file: str) -> str:
    return file.rpartition(os.sep)[2].lower()
