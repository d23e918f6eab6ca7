"""`apply`: creates what a folder declares and the project lacks. It never alters or drops."""

from __future__ import annotations

import sys
from argparse import Namespace
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum

from airflow_maxcompute.backend import Backend, Result, run_job
from airflow_maxcompute.cli.differences import (
    differences,
    secrets_of_object,
    stored_definition,
    unreadable_stream,
)
from airflow_maxcompute.dbapi import Connection, connect
from airflow_maxcompute.errors import Error, NotSupportedError, ProgrammingError
from airflow_maxcompute.tasks.declarations import Declaration, in_creation_order
from airflow_maxcompute.tasks.definition import TaskDefinition
from airflow_maxcompute.tasks.folder import read_folder
from airflow_maxcompute.tasks.new_streams import NewStreams


class Verdict(StrEnum):
    SAME = "Unchanged"
    NOT_COMPARED = "Exists, but could not be compared:"
    MISSING = "Would create"
    CREATED = "Created"
    DIFFERENT = "Left as it is, though it differs:"
    FAILED = "Could not create"
    WITHHELD = "Not created, to keep rows from being doubled or lost:"
    BROKEN = "Left as it is, though it cannot be read:"

    @property
    def is_failure(self) -> bool:
        return self in (Verdict.FAILED, Verdict.WITHHELD, Verdict.BROKEN)


@dataclass(frozen=True)
class Finding:
    verdict: Verdict
    declaration: Declaration
    details: Sequence[str] = ()

    def __str__(self) -> str:
        place = self.declaration.step.location
        return "\n  ".join([f"{self.verdict} {self.declaration} ({place.file}:{place.line})", *self.details])


def apply_on_emulator(arguments: Namespace) -> int:
    return apply_folder(arguments, lambda: connect(arguments.home))


def apply_folder(arguments: Namespace, open_connection: Callable[[], Connection]) -> int:
    folder = read_folder(arguments.folder, timezone="UTC")  # No declaration depends on the zone.
    for problem in folder.problems:
        print(problem, file=sys.stderr)
    failed = bool(folder.errors)
    if not folder.declarations:
        print(f"{arguments.folder} declares no table, stream or view.", file=sys.stderr)
    with open_connection() as connection:
        tasks = [*folder.tasks, *folder.held]
        for finding in apply_declarations(connection, folder.declarations, tasks, arguments.dry_run):
            print(finding)
            failed = failed or finding.verdict.is_failure
    return int(failed)


def apply_declarations(
    connection: Connection,
    declarations: Sequence[Declaration],
    tasks: Sequence[TaskDefinition] = (),
    dry_run: bool = False,
    in_place: Collection[str] = (),
) -> Iterator[Finding]:
    """Create what is missing, and compare the rest.

    :param tasks: They show which tables each stream feeds.
    :param in_place: The SQL of the declarations to pass over.
    """
    backend, created = connection.backend, set[tuple[str, ...]]()
    new_streams = NewStreams(backend, declarations, tasks)
    with connect() as scratch:
        for declared in in_creation_order(
            [each for each in declarations if each.step.job.sql not in in_place]
        ):
            declaration = declared.with_default_hints(connection.flags)
            if stored := stored_definition(backend, declaration):
                finding = _compare(backend, declaration, stored, scratch, created)
            elif declaration.kind == "stream" and (
                objections := new_streams.objections(declaration, created)
            ):
                finding = Finding(Verdict.WITHHELD, declaration, objections)
            else:
                created.add(declaration.name)
                finding = Finding(Verdict.MISSING, declaration) if dry_run else _create(backend, declaration)
            secrets = secrets_of_object(declaration, stored)
            yield replace(finding, details=[*map(secrets.hide, finding.details)])


def _compare(
    backend: Backend,
    declaration: Declaration,
    stored: Result,
    scratch: Connection,
    created: Collection[tuple[str, ...]],
) -> Finding:
    try:
        if declaration.kind == "stream" and (fault := unreadable_stream(backend, declaration, created)):
            return Finding(Verdict.BROKEN, declaration, fault)
        found = differences(declaration, stored, scratch)
    except (ProgrammingError, NotSupportedError) as error:
        return Finding(Verdict.NOT_COMPARED, declaration, [error.message])
    return Finding(Verdict.DIFFERENT if found else Verdict.SAME, declaration, found)


def _create(backend: Backend, declaration: Declaration) -> Finding:
    try:
        run_job(backend, declaration.step.job)
    except Error as error:
        return Finding(Verdict.FAILED, declaration, [str(declaration.step.relocate(error))])
    return Finding(Verdict.CREATED, declaration)
