"""Notices the files that were saved, by polling, which also works on mounted and network folders.

The polling of watchfiles would not do: it compares whole seconds, and misses the second of two quick saves.
"""

from __future__ import annotations

from pathlib import Path

from airflow_maxcompute.tasks.loading.pending_edits import AppliedEdits, Stamps, stamp_files
from airflow_maxcompute.tasks.loading.pulled import find_pulled_files
from airflow_maxcompute.tasks.loading.sql_files import find_files


class EditWatch:
    def __init__(self, edits: AppliedEdits, dags: Path) -> None:
        self._edits = edits
        self._dags = dags
        self._in_folder, self._others = self._stamps()

    def poll(self) -> set[str]:
        """Return the files that were added, changed or removed since the last call."""
        in_folder, others = self._stamps()
        if (in_folder, others) == (self._in_folder, self._others):
            return set()
        changes = (self._in_folder.items() ^ in_folder.items()) | (self._others.items() ^ others.items())
        self._in_folder, self._others = in_folder, others
        return {file for file, _ in changes}

    def release_loaders(self) -> None:
        """Let Airflow load the folder, if it is still as the last poll found it."""
        self._edits.note(self._in_folder)

    def _stamps(self) -> tuple[Stamps, Stamps]:
        in_dags = find_files(self._dags, lambda name: name.endswith((".sql", ".toml", ".py")))
        return self._edits.stamps(), stamp_files([*in_dags, *find_pulled_files(self._edits.folder)])
