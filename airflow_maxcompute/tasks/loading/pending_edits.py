"""Keeps Airflow from using an edit before `up` has created the tables that were saved with it.

Both read the same folder, each in its own time. So `up` notes which state of the files it has applied,
and a loader that finds them in another state waits.
"""

from __future__ import annotations

import os
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from airflow_maxcompute.tasks.loading.sql_files import find_task_files
from airflow_maxcompute.tasks.model.stored import digest_of

MAX_WAIT_SECONDS = 120

_FOLDER = "AIRFLOW_MAXCOMPUTE_UP_FOLDER"
_RECORD = "AIRFLOW_MAXCOMPUTE_UP_RECORD"

Stamps = Mapping[str, tuple[int, int, int]]
"""When each file and its status last changed, in nanoseconds, and its size."""


def stamp_files(files: Iterable[str]) -> Stamps:
    stamps = {}
    for file in files:
        with suppress(OSError):
            status = os.stat(file)  # noqa: PTH116 - a Path for each of a thousand files costs more than this
            stamps[file] = status.st_mtime_ns, status.st_ctime_ns, status.st_size
    return stamps


@dataclass(frozen=True)
class AppliedEdits:
    folder: Path
    record: Path
    """The file with a digest of the stamps that `up` last applied. Loaders wait only once it exists."""

    @property
    def environment(self) -> dict[str, str]:
        """The environment variables that make a loader wait for these edits."""
        return {_FOLDER: str(self.folder), _RECORD: str(self.record)}

    def stamps(self) -> Stamps:
        return stamp_files(find_task_files(self.folder))

    def note(self, stamps: Stamps) -> None:
        """:param stamps: Taken before the files were read, so that a later edit does not pass as applied."""
        self.record.write_text(_digest(stamps), encoding="ascii")

    def is_behind(self) -> bool:
        return self.record.exists() and self.record.read_text(encoding="ascii") != _digest(self.stamps())


def await_applied_edits(parse_began: float) -> None:
    """Wait until `up` has applied the files, which the caller has just read. Outside `up`, do nothing.

    :param parse_began: By `time.monotonic`. The loaders of one DAG file share its time limit.
    """
    if _RECORD in os.environ:
        edits = AppliedEdits(Path(os.environ[_FOLDER]), Path(os.environ[_RECORD]))
        while edits.is_behind() and time.monotonic() < parse_began + MAX_WAIT_SECONDS:
            time.sleep(0.25)


def _digest(stamps: Stamps) -> str:
    return digest_of(repr(sorted(stamps.items())))
