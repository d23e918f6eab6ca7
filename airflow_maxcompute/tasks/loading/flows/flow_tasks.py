"""Makes tasks of a flow's files. A bad file stops itself and what depends on it, and nothing else."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from itertools import groupby
from typing import NamedTuple

from airflow_maxcompute.errors import Error, Location, semantic_error
from airflow_maxcompute.sql.analysis.table_uses import Action, table_uses
from airflow_maxcompute.sql.exports import check_plain_sql, needs_script_mode
from airflow_maxcompute.sql.flags import SUBMIT_MODE
from airflow_maxcompute.sql.jobs import assignments, sets_a_flag
from airflow_maxcompute.sql.reader import MAX_NAME_BYTES
from airflow_maxcompute.sql.split import Statement, split_tokens
from airflow_maxcompute.sql.task_statements import body_statements
from airflow_maxcompute.sql.tokens import Source, tokenize
from airflow_maxcompute.tasks.loading.flows.file_lineage import lineage_of
from airflow_maxcompute.tasks.loading.flows.layout import File, Flow
from airflow_maxcompute.tasks.loading.flows.missing_writers import MissingWriters, is_virtual
from airflow_maxcompute.tasks.loading.flows.nodes import ParsedFile, nodes_of, views_and_streams
from airflow_maxcompute.tasks.loading.flows.order import Order
from airflow_maxcompute.tasks.loading.flows.settings import Section, Settings
from airflow_maxcompute.tasks.loading.flows.table_access import Footprint
from airflow_maxcompute.tasks.loading.sql_files import read_sql_file, salvage_text
from airflow_maxcompute.tasks.model.date_expressions import holds_date
from airflow_maxcompute.tasks.model.declarations import Declaration, parse_declaration
from airflow_maxcompute.tasks.model.definition import Fragment, TaskDefinition, alter
from airflow_maxcompute.tasks.model.graph import TaskGraph, build_graphs
from airflow_maxcompute.tasks.model.properties import KEYS, PARAMETER_PREFIX, ROOT_ONLY

_FOR_THE_ROOT = (*ROOT_ONLY, "timezone", "pool")
_SETTINGS = KEYS | {"comment", "name", "virtual", "when"}


class FlowFile(NamedTuple):
    """What other graphs need to know of a file, even of one that cannot run."""

    graph: str
    keeps_ledger: bool
    footprint: Footprint
    parameters: Mapping[str, str]
    """The expression of each parameter that it uses."""


@dataclass
class LoadedFlow:
    tasks: list[TaskDefinition] = field(default_factory=list)
    held: dict[str, list[TaskDefinition]] = field(default_factory=dict)
    """The valid tasks that cannot run, by the file that must be mended first."""
    tables: list[Declaration] = field(default_factory=list)
    errors: list[Error] = field(default_factory=list)
    virtual: set[str] = field(default_factory=set)
    files: dict[str, FlowFile] = field(default_factory=dict)
    derived: dict[str, list[str]] = field(default_factory=dict)
    """The sources of each view and stream that the flow knows."""


@dataclass
class _Member:
    text: ParsedFile
    task: TaskDefinition | Error


def load_flow(flow: Flow, timezone: str | None, declared: Sequence[Declaration]) -> LoadedFlow:
    """:param declared: The views and streams of the task files beside it, which its files may read."""
    if isinstance(settings := flow.settings, Error):
        return LoadedFlow(errors=[settings])
    sections, errors = _sections(flow, settings)
    members = {name: _read_member(flow, name, settings.top, sections.get(name)) for name in flow.files}
    texts = {name: member.text for name, member in members.items()}
    loaded = LoadedFlow(errors=errors, virtual={name for name, text in texts.items() if is_virtual(text)})
    valid = {name: member.task for name, member in members.items() if not isinstance(member.task, Error)}
    # If the schedule cannot be read, other graphs had better wait until it is mended.
    keeps_ledger = True
    try:
        root = _root(flow, settings.top)
        _check_whole(root, [*valid.values()], settings, timezone)
        keeps_ledger = TaskGraph({root.name: root} | valid | {root.name: root}, timezone).timing.keeps_ledger
        loaded.tasks += [] if errors else [root]
    except Error as error:
        errors.append(error)
    loaded.derived = derived = views_and_streams(texts, declared)
    order = Order(nodes := nodes_of(texts, derived))
    for name, node in nodes.items():
        used = valid[name].parameters if name in valid else {}
        loaded.files[name] = FlowFile(flow.name, keeps_ledger, node.footprint, used)
    missing = MissingWriters(texts, nodes, order, derived)
    faults = missing.errors | order.cycles
    causes = {flow.name: flow.settings_file.shown} if errors else {}
    parents = _parents(order, members, {flow.name: settings.top.location})
    for name, (after, needs) in parents.items():
        task = members[name].task
        if isinstance(task, Error) or name in faults:
            errors.append(task if isinstance(task, Error) else faults[name])
            causes[name] = flow.files[name].shown
            continue
        lineage = lineage_of(texts[name], nodes[name].footprint, derived)
        task = replace(task, after=after, needs=needs, lineage=lineage)
        loaded.tables += _lasting_tables(members[name].text, task)
        lost = flow.files[missing.waiting[name]].shown if name in missing.waiting else None
        if cause := next((causes[parent] for parent in (flow.name, *after) if parent in causes), lost):
            causes[name] = cause
            loaded.held.setdefault(cause, []).append(task)
        else:
            loaded.tasks.append(task)
    return loaded


class _Parents(NamedTuple):
    after: dict[str, Location]
    needs: tuple[str, ...]


def _parents(order: Order, members: Mapping[str, _Member], root: dict[str, Location]) -> dict[str, _Parents]:
    """Return each file's parents, so that a skip spreads only to files that need the skipped work."""
    parents, skippable = {}, set[str]()
    for name in order.sorted():
        after, needs = order.parents(name), order.needs(name)
        if not needs and after.keys() <= skippable:
            after = root | after
        may_lack = bool(needs) and needs <= skippable
        parents[name] = _Parents(after, tuple(sorted(needs)) if may_lack and needs < after.keys() else ())
        if may_lack or members[name].text.section.clauses.condition:
            skippable.add(name)
    return parents


def _sections(flow: Flow, settings: Settings) -> tuple[dict[str, Section], list[Error]]:
    """Match each `[tasks.NAME]`, and each name in its `after`, to a file."""
    sections: dict[str, Section] = {}
    errors: list[Error] = []

    def find(text: str, place: Location) -> Iterator[str]:
        if name := flow.task_named(text):
            yield name
        else:
            nearest = get_close_matches(text.lower(), flow.files, n=1)
            fix = f"did you mean {nearest[0]}?" if nearest else "`check` lists the names"
            errors.append(semantic_error(f"no single file of this flow is called {text}; {fix}", place))

    for written, section in settings.tasks.items():
        after = section.after and {name: at for text, at in section.after.items() for name in find(text, at)}
        for name in find(written, section.location):
            if name in sections:
                errors.append(semantic_error(f"task {name} has two tables; merge them", section.location))
            sections[name] = replace(section, after=after)
    return sections, errors


def _root(flow: Flow, top: Section) -> TaskDefinition:
    _check_name(flow.name, top.location)
    blank = TaskDefinition(flow.name, top.location, Fragment("", top.location), flow=flow.name)
    properties = {
        key: given for key, given in top.properties.items() if key in _FOR_THE_ROOT or top.clauses.condition
    }
    properties = {key: given for key, given in properties.items() if not key.startswith("output_")}
    return alter(blank, replace(top.clauses, properties=properties))


def _check_whole(
    root: TaskDefinition, tasks: list[TaskDefinition], settings: Settings, timezone: str | None
) -> None:
    graphs, errors = build_graphs([root], timezone)
    if errors:
        raise errors[0]
    zoneless = [] if graphs[0].named_timezone(root.name) else [t for t in tasks if not t.properties.timezone]
    used = {name for task in (root, *tasks) for name in task.parameters}
    for key, (_, place) in settings.top.properties.items():
        name = key.removeprefix(PARAMETER_PREFIX)
        if name != key and name not in used and (name.lower() in _SETTINGS or name.startswith("odps.")):
            detail = f"'{name}' stands below [params], which makes it a parameter; move it to the top"
            raise semantic_error(detail, place)
    for task in zoneless:
        if dated := [name for name, expression in task.parameters.items() if holds_date(expression)]:
            detail = (
                f"${{{dated[0]}}} in {task.location.file} depends on the time zone, and none is named; "
                'add timezone = "Asia/Shanghai" or the like'
            )
            raise semantic_error(detail, root.location)


def _read_member(flow: Flow, name: str, top: Section, own: Section | None) -> _Member:
    file = flow.files[name]
    own = own or Section(top.location)
    properties = {
        key: given for key, given in top.properties.items() if key not in ROOT_ONLY
    } | own.properties
    section = replace(own, properties=properties)
    task: TaskDefinition | Error
    try:
        source = Source(read_sql_file(file.path, file.shown), file.shown)
        statements = split_tokens(source, tokenize(source))
        task = _define(flow, name, statements, section)
    except Error as error:
        task = error
        source, statements = _salvage(file)
    uses = list(table_uses(statements))
    return _Member(ParsedFile(source, statements, uses, section, is_salvaged=isinstance(task, Error)), task)


def _define(flow: Flow, name: str, statements: list[Statement], section: Section) -> TaskDefinition:
    start = Location(1, 1, flow.files[name].shown)
    _check_name(name, start)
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
    flags = {SUBMIT_MODE: "script"} if needs_script_mode(inner) else {}
    blank = TaskDefinition(name, start, body, flags=flags, flow=flow.name)
    return alter(blank, replace(section.clauses, properties=section.properties))


def _check_name(name: str, place: Location) -> None:
    if not 0 < len(name.encode()) <= MAX_NAME_BYTES:
        raise semantic_error(f"the name {name!r} must be 1 to {MAX_NAME_BYTES} bytes long; rename it", place)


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


def _lasting_tables(text: ParsedFile, task: TaskDefinition) -> Iterator[Declaration]:
    """Yield what `apply` may create ahead of the first run, so that there is somewhere to put sample rows."""
    dropped = {use.table for use in text.uses if use.action is Action.DROP}
    for index, statement in enumerate(text.statements):
        if statement.starts_with("CREATE", "TABLE", "IF", "NOT", "EXISTS"):
            with suppress(Error):
                table = parse_declaration(statement, task.hints | assignments(text.statements[:index]))
                if table and ".".join(table.name) not in dropped:
                    yield table
