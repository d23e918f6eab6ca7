"""Parses one task file, whatever the others hold, and keeps the result until the file changes."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from airflow_maxcompute.errors import Error, Location, semantic_error
from airflow_maxcompute.sql.jobs import assignments, sets_a_flag
from airflow_maxcompute.sql.split import Statement, split
from airflow_maxcompute.sql.statements.tasks import CreateTask, parse_task_statement
from airflow_maxcompute.tasks.loading.flows import FlowFile
from airflow_maxcompute.tasks.loading.given_parameters import with_parameters
from airflow_maxcompute.tasks.loading.problems import Problem
from airflow_maxcompute.tasks.loading.sql_files import FLOW_FILE, read_sql_file
from airflow_maxcompute.tasks.model.declarations import Declaration, parse_declaration, parse_udf_declaration
from airflow_maxcompute.tasks.model.definition import TaskDefinition, define

# Rough, for files that the parser has refused.
_TASK_NAME = re.compile(r"\bTASK\s+(?:IF\s+NOT\s+EXISTS\s+)?`?(\w+)", re.IGNORECASE)


@dataclass
class Content:
    """What files hold, before their tasks are joined."""

    tasks: list[TaskDefinition] = field(default_factory=list)
    declarations: list[Declaration] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    broken: dict[str, Problem] = field(default_factory=dict)
    """The tasks in bad files, each with what has stopped it."""
    unknown: dict[str, Problem] = field(default_factory=dict)
    """The files and folders that may hold more tasks than `broken` names."""
    held: list[TaskDefinition] = field(default_factory=list)
    flow_tables: list[Declaration] = field(default_factory=list)
    """The tables of flows' CREATE TABLE IF NOT EXISTS. Unlike other declarations, these may disagree."""
    virtual: set[str] = field(default_factory=set)
    flow_files: dict[str, FlowFile] = field(default_factory=dict)
    derived: dict[str, list[str]] = field(default_factory=dict)
    steps: set[str] = field(default_factory=set)
    strangers: dict[str, Location] = field(default_factory=dict)

    def add(self, other: Content) -> None:
        self.problems += other.problems
        self.broken |= other.broken
        self.unknown |= other.unknown
        self.tasks += other.tasks
        self.held += other.held
        self.virtual |= other.virtual
        self.flow_files |= other.flow_files
        self.derived |= other.derived
        self.steps |= other.steps
        self.strangers |= other.strangers
        self.flow_tables += other.flow_tables
        self.declarations += other.declarations


class ParsedFiles:
    """The good files of one folder, as its last reading found them."""

    def __init__(self) -> None:
        self._kept: dict[str, tuple[tuple[object, ...], list[TaskDefinition], list[Declaration]]] = {}

    def parse(self, file: str, name: str, outer_flow: str | None, given: Mapping[str, str]) -> Content:
        try:
            text = read_sql_file(Path(file), name)
        except Error as error:
            return _refused(name, "", [Problem.of(error, name)])
        # By its text, since two saves may have one size and time.
        key = (text, name, *given.items())
        if (kept := self._kept.get(file)) and kept[0] == key:
            return Content(tasks=[*kept[1]], declarations=[*kept[2]])
        content = _parse_text(text, file, name, outer_flow, given)
        if not content.problems:
            self._kept[file] = (key, content.tasks, content.declarations)
        return content

    def keep_only(self, files: Iterable[str]) -> None:
        self._kept = {file: self._kept[file] for file in files if file in self._kept}


def parse_file(file: str, name: str, outer_flow: str | None, given: Mapping[str, str]) -> Content:
    return ParsedFiles().parse(file, name, outer_flow, given)


def _parse_text(text: str, file: str, name: str, outer_flow: str | None, given: Mapping[str, str]) -> Content:
    content = Content()
    flags: dict[str, str] = {}
    try:
        statements = split(text, name)
    except Error as error:
        statements = []
        content.problems.append(Problem.of(error, name))
    for statement in statements:
        try:
            _read_statement(statement, flags, content, outer_flow, given, Path(file).parent)
        except Error as error:
            content.problems.append(Problem.of(error, name))
    if not (content.problems or text.strip()):
        # More likely a failed save or copy than a wish to remove its tasks.
        message = "this file is empty; restore its SQL, or delete it"
        content.problems.append(Problem(Location(1, 1, name), message, "warning"))
    return _refused(name, text, content.problems) if content.problems else content


def _refused(name: str, text: str, problems: list[Problem]) -> Content:
    broken = dict.fromkeys(map(str.lower, _TASK_NAME.findall(text)), problems[0])
    return Content(problems=problems, broken=broken, unknown={name: problems[0]})


def _read_statement(
    statement: Statement,
    flags: dict[str, str],
    content: Content,
    outer_flow: str | None,
    given: Mapping[str, str],
    folder: Path,
) -> None:
    if sets_a_flag(statement):
        flags |= assignments([statement])
    elif isinstance(task := parse_task_statement(statement), CreateTask):
        content.tasks.append(define(with_parameters(task, given), flags))
    elif task is None and (
        declaration := parse_udf_declaration(statement, flags, folder)
        or parse_declaration(statement, flags, given)
    ):
        content.declarations.append(declaration)
    else:
        opening = " ".join(token.text for token in statement.tokens[:2])
        fix = (
            f"but this folder is part of the flow of {outer_flow}, so give that flow's whole folder instead"
            if outer_flow
            else f"put it in a task's body, or add a {FLOW_FILE} to its folder to run each file as it is"
        )
        detail = (
            f"{opening} cannot stand in a task file, which holds only CREATE TASK, SET, ADD and plain "
            f"CREATE TABLE, STREAM, VIEW or FUNCTION; {fix}"
        )
        raise semantic_error(detail, statement.location)
