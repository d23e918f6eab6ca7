"""`pull`: saves what a rehearsal of a folder needs from a project, and prints what became of each table."""

from __future__ import annotations

import sys
from argparse import Namespace
from collections.abc import Mapping
from datetime import UTC, datetime

from airflow_maxcompute.errors import InterfaceError
from airflow_maxcompute.migration.pull.pulling import pull
from airflow_maxcompute.remote.backend import RemoteBackend
from airflow_maxcompute.sql.tokens import printable


def pull_folder(arguments: Namespace, backend: RemoteBackend, hints: Mapping[str, str]) -> int:
    if not arguments.folder.is_dir():
        raise InterfaceError(f"{arguments.folder} is not a folder")
    report = pull(arguments.folder, backend, hints, datetime.now(UTC), dict(arguments.params), arguments.rows)
    for line in report.done:
        print(printable(line))
    for line in report.failures:
        print(printable(line), file=sys.stderr)
    return int(bool(report.failures))
