"""`apply`: creates a folder's tables, streams and views, and prints what became of each."""

from __future__ import annotations

import sys
from argparse import Namespace
from collections.abc import Callable

from airflow_maxcompute.dbapi import Connection, connect
from airflow_maxcompute.tasks.loading.apply import apply_declarations
from airflow_maxcompute.tasks.loading.folder import read_folder


def apply_on_emulator(arguments: Namespace) -> int:
    return apply_folder(arguments, lambda: connect(arguments.home))


def apply_folder(arguments: Namespace, open_connection: Callable[[], Connection]) -> int:
    # Any zone will do for declarations.
    folder = read_folder(arguments.folder, timezone="UTC", params=dict(arguments.params))
    for problem in folder.problems:
        print(problem, file=sys.stderr)
    failed = bool(folder.errors)
    if not folder.declarations:
        print(f"{arguments.folder} declares no table, stream or view.", file=sys.stderr)
    with open_connection() as connection:
        tasks = [*folder.tasks, *folder.held]
        backend, hints = connection.backend, connection.flags
        for finding in apply_declarations(
            backend, hints, folder.declarations, tasks, dry_run=arguments.dry_run
        ):
            print(finding)
            failed = failed or finding.verdict.is_failure
    return int(failed)
