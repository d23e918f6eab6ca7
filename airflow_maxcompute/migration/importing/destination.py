"""Writes an import's files: all of them or none, and never over another."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path

from airflow_maxcompute.migration.exports.workspace import refusal
from airflow_maxcompute.tasks.loading.sql_files import flow_file_above


def check_destination(folder: Path) -> None:
    try:
        # A new repository's hidden files are in nobody's way.
        if folder.exists() and any(not entry.name.startswith(".") for entry in folder.iterdir()):
            raise refusal(
                str(folder), "this folder is not empty, and import never overwrites; give a new one"
            )
    except OSError as error:
        raise refusal(str(folder), f"this cannot be the folder: {error.strerror}; give a new one") from None
    if outer := flow_file_above(folder):
        raise refusal(str(folder), f"this is inside the flow of {outer}; give a folder beside that flow")


def write_files(folder: Path, files: Mapping[str, bytes]) -> None:
    path = folder
    try:
        with ExitStack() as undo:
            for name, content in files.items():
                path = folder / name
                for parent in reversed([each for each in path.parents if not each.exists()]):
                    parent.mkdir()
                    undo.callback(parent.rmdir)
                with path.open("xb") as file:
                    undo.callback(path.unlink)
                    file.write(content)
            undo.pop_all()
    except UnicodeEncodeError:
        detail = "this name cannot be written in the system's encoding; set LC_ALL=C.UTF-8, and import again"
        raise refusal(name, detail) from None
    except OSError as error:
        raise refusal(str(path), f"this cannot be written: {error.strerror}; nothing was imported") from None
