"""Reads one member of a flow, a SQL file or a step, by itself."""

from __future__ import annotations

import ast
import re
import warnings
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import groupby

from airflow_maxcompute.errors import Error, Location, parse_error, semantic_error
from airflow_maxcompute.sql.analysis.table_uses import Action, Use, table_uses
from airflow_maxcompute.sql.exports import check_plain_sql, needs_script_mode
from airflow_maxcompute.sql.flags import SUBMIT_MODE
from airflow_maxcompute.sql.jobs import assignments, sets_a_flag
from airflow_maxcompute.sql.reader import Property
from airflow_maxcompute.sql.split import Statement, split
from airflow_maxcompute.sql.statements.tasks import body_statements
from airflow_maxcompute.sql.tokens import Source, tokenize
from airflow_maxcompute.tasks.loading.flows.cycles import Cycle, cycle_of, zone_of_schedule
from airflow_maxcompute.tasks.loading.flows.layout import File
from airflow_maxcompute.tasks.loading.flows.nodes import ParsedFile
from airflow_maxcompute.tasks.loading.flows.roots import check_name, inherited_by_files
from airflow_maxcompute.tasks.loading.flows.settings import Section, StepSettings
from airflow_maxcompute.tasks.loading.sql_files import (
    SCRIPT_SUFFIX,
    UTF_8,
    may_be_utf_8,
    read_sql_file,
    salvage_text,
)
from airflow_maxcompute.tasks.model.date_expressions import BUILT_INS
from airflow_maxcompute.tasks.model.definition import PYODPS, Fragment, Program, TaskDefinition, alter
from airflow_maxcompute.tasks.model.schedules import parse_schedule


@dataclass
class Member:
    text: ParsedFile
    task: TaskDefinition | Error
    cycle: Cycle


@dataclass(frozen=True)
class MemberReader:
    top: Section
    own_cycle: Cycle
    timezone: str | None
    bound: Collection[str] | None
    """The steps that the loader has code for, or None if that is not known."""

    def read(self, name: str, file: File, own: Section | None) -> Member:
        top, cycle = self.top, self.own_cycle
        own = own or Section(top.location)
        section = replace(
            own,
            properties={**inherited_by_files(top), **own.properties, **top.given},
            encoding=own.encoding or top.encoding or UTF_8,
            not_after=top.not_after if own.not_after is None else own.not_after,
        )
        source, statements = Source("", file.shown), list[Statement]()
        task: TaskDefinition | Error
        try:
            if own.clauses.schedule:
                cycle = self._cycle(own.clauses.schedule)
            if not own.encoding and section.encoding != UTF_8 and file.shown != top.location.file:
                _refuse_utf_8(file)
            if section.step:
                task = self._define_step(file, name, section, section.step, cycle)
            else:
                source = Source(read_sql_file(file.path, file.shown, section.encoding), file.shown)
                statements = split(source.text, source.file)
                task = _define_file(file, name, statements, section, cycle)
        except Error as error:
            task = error
            source, statements = (source, []) if section.step else _salvage(file)
        uses = _declared_uses(section.step) if section.step else list(table_uses(statements))
        text = ParsedFile(source, statements, uses, section, is_salvaged=isinstance(task, Error))
        return Member(text, task, cycle)

    def _cycle(self, schedule: Property) -> Cycle:
        parse_schedule(*schedule)
        named, own = self.top.properties.get("timezone"), self.own_cycle
        # A fault in the flow's own schedule is reported once, for its root.
        with suppress(Error):
            zone = zone_of_schedule(own.schedule.value) or (named and named.value) or self.timezone
            return cycle_of(schedule, own, zone)
        return own

    def _define_step(
        self, file: File, name: str, section: Section, step: StepSettings, cycle: Cycle
    ) -> TaskDefinition:
        has_code = file.shown != self.top.location.file
        start = Location(1, 1, file.shown) if has_code else section.location
        check_name(name, section.location)
        if section.is_virtual:
            raise semantic_error(f"task {name} is both virtual and a step; keep one", section.location)
        code = read_sql_file(file.path, file.shown, section.encoding) if has_code else ""
        program = Program(PYODPS if step.kind.lower() == PYODPS else step.kind, code)
        blank = TaskDefinition(name, start, Fragment("", start), flow=cycle.name, program=program)
        task = _with_settings(blank, section)
        _check_parameters(step, [*BUILT_INS, *task.properties.parameters])
        if (self.bound is not None and name in self.bound) or task.properties.is_inert:
            return task
        if program.kind == PYODPS:
            _check_python(name, code, start, section)
        elif self.bound is not None:
            detail = (
                f'the {step.kind} step {name} is not bound to any code; load it with steps={{"{name}": …}}'
            )
            raise semantic_error(detail, section.location)
        return task


def _refuse_utf_8(file: File) -> None:
    if may_be_utf_8(file.path):
        detail = (
            'this file is UTF-8, it seems, unlike its flow; add encoding = "utf-8", or else the flow\'s, '
            "under its [tasks.NAME] in flow.toml"
        )
        raise semantic_error(detail, Location(1, 1, file.shown))


def _with_settings(blank: TaskDefinition, section: Section) -> TaskDefinition:
    return alter(blank, replace(section.clauses, schedule=None, properties=section.properties))


def _declared_uses(step: StepSettings) -> list[Use]:
    uses = []
    for action, tables in ((Action.READ, step.reads), (Action.WRITE, step.writes)):
        for text, place in tables.items():
            table, *partition = text.split("/")
            uses.append(Use(action, table, place, frozenset(partition)))
    return uses


def _check_parameters(step: StepSettings, known: Collection[str]) -> None:
    """Refuse a name that nothing fills, since the table would then match no file's."""
    names = {name.lower() for name in known}
    for text, place in (*step.reads.items(), *step.writes.items()):
        for match in re.finditer(r"\$(?:\{([^{}]*)\}|[^/]*)", text):
            if match[1] not in names:
                fix = "write a parameter as ${name}, and define it under [params]"
                raise semantic_error(f"{match[0]} has no value; {fix}", place)


def _check_python(name: str, code: str, start: Location, section: Section) -> None:
    if not code.strip():
        detail = f'the PyODPS step {name} has no code; add file = "{name}.py", or restore that file'
        raise semantic_error(detail, section.location)
    try:
        with warnings.catch_warnings(action="ignore"):
            ast.parse(code)
    except (SyntaxError, ValueError, RecursionError) as error:
        place = Location(getattr(error, "lineno", 1) or 1, getattr(error, "offset", 1) or 1, start.file)
        raise parse_error(f"this is not Python 3: {getattr(error, 'msg', error)}", place) from None


def _define_file(
    file: File, name: str, statements: list[Statement], section: Section, cycle: Cycle
) -> TaskDefinition:
    start = Location(1, 1, file.shown)
    check_name(name, start)
    inner = [each for statement in statements for each in body_statements(statement)]
    for statement in inner:
        check_plain_sql(statement)
    assignments(inner)
    if section.is_virtual and (work := next((each for each in inner if not sets_a_flag(each)), None)):
        detail = f"task {name} is marked virtual in flow.toml, but has SQL to run; remove one of the two"
        raise semantic_error(detail, work.location)
    # From the first token to the last, which leaves out DataWorks' banner.
    ends = [
        statement.tokens[end]
        for statement, end in zip(statements[:1] + statements[-1:], (0, -1), strict=False)
    ]
    body = Fragment.of(Statement(statements[0].source, ends)) if statements else Fragment("", start)
    is_script = file.shown.lower().endswith(SCRIPT_SUFFIX) or needs_script_mode(inner)
    flags = {SUBMIT_MODE: "script"} if is_script else {}
    return _with_settings(TaskDefinition(name, start, body, flags=flags, flow=cycle.name), section)


def _salvage(file: File) -> tuple[Source, list[Statement]]:
    """Tokenize what can be read of a bad file, so that the readers of its tables wait until it is mended."""
    source = Source(salvage_text(str(file.path)), file.shown)
    try:
        tokens = tokenize(source)
    except Error:
        source = Source(re.sub(r"""['"`#]|/\*""", " ", source.text), file.shown)
        tokens = tokenize(source)
    runs = groupby(tokens, lambda token: token.key == ";")
    return source, [Statement(source, list(run)) for is_end, run in runs if not is_end]
