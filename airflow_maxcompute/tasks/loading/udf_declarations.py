"""The resources and functions that a folder declares: finding their files, and applying them."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from airflow_maxcompute.backend import Backend, run_job
from airflow_maxcompute.errors import Error, ProgrammingError
from airflow_maxcompute.resources import MAX_RESOURCE_BYTES, ObjectName, ResourceInfo, ResourceType
from airflow_maxcompute.sql.flags import SCHEMA, USES_SCHEMAS, is_on
from airflow_maxcompute.sql.split import Statement, split
from airflow_maxcompute.sql.statements.sql_functions import read_function
from airflow_maxcompute.sql.statements.udfs import (
    AddResource,
    adds_a_resource,
    parse_add_resource,
    parse_create_function,
)
from airflow_maxcompute.tasks.loading.findings import Finding, Verdict
from airflow_maxcompute.tasks.loading.sql_files import find_files, is_sql_file, salvage_text
from airflow_maxcompute.tasks.model.declarations import Declaration

_ADD_OF_A_FILE = re.compile(r"\bADD\s+(?:PY|FILE|JAR|ARCHIVE)\b", re.IGNORECASE)


def declared_files(folder: Path) -> Iterator[Path]:
    """Yield the files that a folder's SQL adds as resources, without the cost of loading its tasks."""
    for file in find_files(folder, is_sql_file):
        with suppress(Error):
            text = salvage_text(file)
            for statement in filter(adds_a_resource, split(text) if _ADD_OF_A_FILE.search(text) else ()):
                if (added := parse_add_resource(statement)).type is not ResourceType.TABLE:
                    yield Path(file).parent / added.source


def read_resource(declaration: Declaration) -> bytes:
    """Return the content of a declared resource's file, or nothing if it is a table."""
    if (file := declaration.file) is None:
        return b""
    place = declaration.step.location
    try:
        if not file.is_file():
            raise ProgrammingError(
                f"there is no file {file}; give its path from this file's folder", location=place
            )
        if file.stat().st_size > MAX_RESOURCE_BYTES:
            raise ProgrammingError(
                f"{file} is over {MAX_RESOURCE_BYTES >> 20} MiB; use odpscmd", location=place
            )
        return file.read_bytes()
    except OSError as error:
        raise ProgrammingError(f"{file} cannot be read: {error.strerror}", location=place) from error


def apply_udf_part(backend: Backend, declaration: Declaration, dry_run: bool) -> Finding:
    """Create a resource or a function. One that differs is replaced only if its statement says so."""
    try:
        apply = _apply_resource if declaration.kind == "resource" else _apply_function
        if declaration.is_sql_function:
            apply = _apply_sql_function
        return apply(backend, declaration, dry_run)
    except Error as error:
        return Finding(Verdict.FAILED, declaration, [error.detail])


def _apply_resource(backend: Backend, declaration: Declaration, dry_run: bool) -> Finding:
    added, content = parse_add_resource(split(declaration.step.job.sql)[0]), read_resource(declaration)
    name, table = object_name(declaration), _source_table(backend, declaration, added)
    digest = "" if table else hashlib.md5(content, usedforsecurity=False).hexdigest()
    wanted, stored = (
        ResourceInfo(added.type, digest, table, added.comment),
        backend.resources.find_resource(name),
    )
    difference = _resource_difference(wanted, stored) if stored else None
    finding = _finding(declaration, stored is not None, difference, added.replaces, dry_run)
    if finding.verdict in (Verdict.CREATED, Verdict.REPLACED):
        backend.resources.put_resource(name, wanted, content, replace=stored is not None)
    return finding


def _resource_difference(wanted: ResourceInfo, stored: ResourceInfo) -> str | None:
    if wanted.type != stored.type:
        return f"it is a {wanted.type} in the file, and a {stored.type} in the project"
    if wanted.table:
        spellings = {re.sub(r"[\s'\"`]|\.default(?=\.)", "", each.table) for each in (wanted, stored)}
        return f"it is {stored.table} in the project" if len(spellings) > 1 else None
    return "the project has other content" if wanted.md5 != stored.md5.lower() else None


def _apply_function(backend: Backend, declaration: Declaration, dry_run: bool) -> Finding:
    created, name = parse_create_function(split(declaration.step.job.sql)[0]), object_name(declaration)
    stored, difference = backend.resources.find_function(name), None
    if stored:
        # The service may put its project before a resource's name.
        wanted, actual = (
            (info.class_name, {each.rpartition("/")[2].lower() for each in info.resources})
            for info in (created.info, stored)
        )
        if wanted != actual:
            difference = f"it is '{stored.class_name}' USING '{', '.join(stored.resources)}' in the project"
    finding = _finding(declaration, stored is not None, difference, created.replaces, dry_run)
    if finding.verdict in (Verdict.CREATED, Verdict.REPLACED):
        backend.resources.put_function(name, created.info, replace=stored is not None)
    return finding


def _apply_sql_function(backend: Backend, declaration: Declaration, dry_run: bool) -> Finding:
    job, stored = declaration.step.job, backend.resources.find_function(object_name(declaration))
    statement = split(job.sql)[0]
    is_same = stored and stored.sql and _definition(split(stored.sql)[0]) == _definition(statement)
    difference = None if is_same else "the project has another definition"
    replaces = read_function(statement).may_replace
    finding = _finding(declaration, stored is not None, difference, replaces, dry_run, "write OR REPLACE")
    if finding.verdict in (Verdict.CREATED, Verdict.REPLACED):
        try:
            run_job(backend, job)
        except Error as error:
            return Finding(Verdict.FAILED, declaration, [str(declaration.step.relocate(error))])
    return finding


def _definition(statement: Statement) -> list[str]:
    """Return what a SQL function does, without its layout."""
    text = read_function(statement)
    return [*text.header.keys, *text.body.keys]


def _finding(
    declaration: Declaration,
    exists: bool,
    difference: str | None,
    replaces: bool,
    dry_run: bool,
    fix: str = "end the statement with -f",
) -> Finding:
    if not exists:
        return Finding(Verdict.MISSING if dry_run else Verdict.CREATED, declaration)
    if not difference:
        return Finding(Verdict.SAME, declaration)
    if replaces:
        return Finding(Verdict.OUTDATED if dry_run else Verdict.REPLACED, declaration)
    return Finding(Verdict.DIFFERENT, declaration, [f"{difference}; to replace it, {fix}"])


def object_name(declaration: Declaration, parts: tuple[str, ...] | None = None) -> ObjectName:
    """Complete a name as a job with the declaration's hints would."""
    hints, (*qualifiers, name) = declaration.step.job.hints, parts or declaration.name
    if len(qualifiers) == 1 and not is_on(hints, USES_SCHEMAS):
        return ObjectName(name, None, qualifiers[0])
    return ObjectName(name, *reversed(qualifiers)) if qualifiers else ObjectName(name, hints.get(SCHEMA))


def _source_table(backend: Backend, declaration: Declaration, added: AddResource) -> str:
    if added.type is not ResourceType.TABLE:
        return ""
    name = object_name(declaration, tuple(added.source.split(".")))
    table = ".".join(filter(None, (name.project or backend.project, name.schema, name.name)))
    return f"{table} partition({added.partition})" if added.partition else table
