"""Makes tasks of a flow's files. A bad file stops itself and what depends on it, and nothing else."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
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
from airflow_maxcompute.sql.reader import Property
from airflow_maxcompute.sql.split import Statement, split_tokens
from airflow_maxcompute.sql.task_statements import body_statements
from airflow_maxcompute.sql.tokens import Source, tokenize
from airflow_maxcompute.tasks.loading.flows.across_cycles import aware_of_other_cycles
from airflow_maxcompute.tasks.loading.flows.cycles import Cycle, cycle_of, zone_of_schedule
from airflow_maxcompute.tasks.loading.flows.file_lineage import lineage_of
from airflow_maxcompute.tasks.loading.flows.layout import File, Flow
from airflow_maxcompute.tasks.loading.flows.missing_writers import MissingWriters, is_virtual
from airflow_maxcompute.tasks.loading.flows.nodes import ParsedFile, nodes_of, views_and_streams
from airflow_maxcompute.tasks.loading.flows.order import Node, Order
from airflow_maxcompute.tasks.loading.flows.roots import (
    check_name,
    checked_graph,
    inherited_by_files,
    refuse_misplaced_settings,
    root_of,
)
from airflow_maxcompute.tasks.loading.flows.settings import Section, Settings
from airflow_maxcompute.tasks.loading.flows.table_access import Footprint
from airflow_maxcompute.tasks.loading.given_parameters import as_properties
from airflow_maxcompute.tasks.loading.sql_files import read_sql_file, salvage_text
from airflow_maxcompute.tasks.model.declarations import Declaration, parse_declaration
from airflow_maxcompute.tasks.model.definition import Fragment, TaskDefinition, alter
from airflow_maxcompute.tasks.model.graph import TaskGraph
from airflow_maxcompute.tasks.model.masked_tasks import secret_parameters
from airflow_maxcompute.tasks.model.schedules import parse_schedule
from airflow_maxcompute.tasks.model.table_names import Resolver


class FlowFile(NamedTuple):
    """What other graphs need to know of a file, even of one that cannot run."""

    graph: str
    keeps_ledger: bool
    footprint: Footprint
    parameters: Mapping[str, str]
    """The expression of each parameter that it uses."""
    after: Collection[str]
    """The files of other cycles that its `after` names."""


@dataclass
class LoadedFlow:
    tasks: list[TaskDefinition] = field(default_factory=list)
    held: dict[str, list[TaskDefinition]] = field(default_factory=dict)
    """The valid tasks that cannot run, by the file that must be mended first."""
    tables: list[Declaration] = field(default_factory=list)
    errors: list[Error] = field(default_factory=list)
    virtual: set[str] = field(default_factory=set)
    roots: set[str] = field(default_factory=set)
    """The name of each cycle's graph, whether it can run or not."""
    files: dict[str, FlowFile] = field(default_factory=dict)
    derived: dict[str, list[str]] = field(default_factory=dict)
    """The sources of each view and stream that the flow knows."""


@dataclass
class _Member:
    text: ParsedFile
    task: TaskDefinition | Error
    cycle: Cycle


def load_flow(
    flow: Flow, timezone: str | None, declared: Sequence[Declaration], given: Mapping[str, str]
) -> LoadedFlow:
    """:param declared: The views and streams of the task files beside it, which its files may read."""
    if isinstance(settings := flow.settings, Error):
        return LoadedFlow(errors=[settings])
    settings = replace(settings, top=replace(settings.top, given=as_properties(given, settings.top.location)))
    sections, errors = _sections(flow, settings)
    own = Cycle(flow.name, settings.schedule)
    members = {
        name: _read_member(flow, name, settings.top, sections.get(name), own, timezone) for name in flow.files
    }
    texts = {name: member.text for name, member in members.items()}
    loaded = LoadedFlow(errors=errors, virtual={name for name, text in texts.items() if is_virtual(text)})
    is_sound = not errors
    graphs = _graphs(own, settings.top, members, timezone, errors)
    roots = {name: graph.root for name, graph in graphs.items() if is_sound}
    loaded.tasks += roots.values()
    loaded.roots = {own.name, *(member.cycle.name for member in members.values())}
    loaded.derived = derived = views_and_streams(texts, declared)
    nodes = nodes_of(texts, derived, {name: member.cycle.name for name, member in members.items()})
    loaded.files = _outlines(members, nodes, graphs)
    order = Order(nodes)
    missing = MissingWriters(texts, nodes, order, derived)
    faults = dict(_futile_waits(members, loaded.files)) | missing.errors | order.cycles
    causes = dict.fromkeys(loaded.roots - roots.keys(), flow.settings_file.shown)
    for name, (after, needs) in _parents(order, members, settings.top.location).items():
        task, root = members[name].task, members[name].cycle.name
        if isinstance(task, Error) or name in faults:
            errors.append(task if isinstance(task, Error) else faults[name])
            causes[name] = flow.files[name].shown
            continue
        lineage = lineage_of(texts[name], nodes[name].footprint, derived)
        task = replace(task, after=after, needs=needs, lineage=lineage)
        loaded.tables += _lasting_tables(members[name].text, task)
        lost = flow.files[missing.waiting[name]].shown if name in missing.waiting else None
        if cause := next((causes[parent] for parent in (root, *after) if parent in causes), lost):
            causes[name] = cause
            loaded.held.setdefault(cause, []).append(task)
        else:
            loaded.tasks.append(task)
    if len(loaded.roots) > 1:
        secret = secret_parameters(_valid(members).values())
        loaded.tasks = [*aware_of_other_cycles(loaded.tasks, texts, nodes, secret)]
    return loaded


def _valid(members: Mapping[str, _Member]) -> dict[str, TaskDefinition]:
    return {name: member.task for name, member in members.items() if not isinstance(member.task, Error)}


def _graphs(
    own: Cycle, top: Section, members: Mapping[str, _Member], timezone: str | None, errors: list[Error]
) -> dict[str, TaskGraph]:
    """Return the graph of each cycle that can run, and add to `errors` why the others cannot."""
    valid, cycles, graphs = _valid(members), {own.name: own}, {}
    for member in members.values():
        cycles.setdefault(member.cycle.name, member.cycle)
    for name, cycle in cycles.items():
        try:
            root = root_of(cycle, top, top.location if cycle is own else cycle.schedule.location)
            files = {file: task for file, task in valid.items() if task.flow == name}
            graph = checked_graph(root, files, timezone)
            if cycle is own:
                refuse_misplaced_settings(top, [root, *valid.values()])
            graphs[name] = graph
        except Error as error:
            errors.append(error)
            if cycle is own:
                break  # The others share its settings, and would repeat the error.
    return graphs


def _outlines(
    members: Mapping[str, _Member], nodes: Mapping[str, Node], graphs: Mapping[str, TaskGraph]
) -> dict[str, FlowFile]:
    # If a cycle's settings are bad, other graphs had better wait until they are mended.
    ledgerless = {name for name, graph in graphs.items() if not graph.timing.keeps_ledger}
    return {
        name: FlowFile(
            member.cycle.name,
            member.cycle.name not in ledgerless,
            nodes[name].footprint,
            {} if isinstance(member.task, Error) else member.task.parameters,
            [each for each in member.text.section.after or () if nodes[each].graph != member.cycle.name],
        )
        for name, member in members.items()
    }


def _futile_waits(
    members: Mapping[str, _Member], files: Mapping[str, FlowFile]
) -> Iterator[tuple[str, Error]]:
    for name, member in members.items():
        for parent, place in (member.text.section.after or {}).items():
            if parent in files[name].after and not files[parent].keeps_ledger:
                detail = (
                    f"task {name} cannot wait for {parent}, whose schedule keeps no record of its ticks; "
                    "give both one schedule, or remove it from 'after'"
                )
                yield name, semantic_error(detail, place)


class _Parents(NamedTuple):
    after: dict[str, Location]
    needs: tuple[str, ...]


def _parents(order: Order, members: Mapping[str, _Member], top: Location) -> dict[str, _Parents]:
    """Return each file's parents, so that a skip spreads only to files that need the skipped work."""
    parents, skippable = {}, set[str]()
    for name in order.sorted():
        after, needs = order.parents(name), order.needs(name)
        if not needs and after.keys() <= skippable:
            after = {members[name].cycle.name: top} | after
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


def _read_member(
    flow: Flow, name: str, top: Section, own: Section | None, cycle: Cycle, timezone: str | None
) -> _Member:
    file = flow.files[name]
    own = own or Section(top.location)
    section = replace(own, properties={**inherited_by_files(top), **own.properties, **top.given})
    task: TaskDefinition | Error
    try:
        if own.clauses.schedule:
            cycle = _cycle(own.clauses.schedule, cycle, top, timezone)
        source = Source(read_sql_file(file.path, file.shown), file.shown)
        statements = split_tokens(source, tokenize(source))
        task = _define(file, name, statements, section, cycle)
    except Error as error:
        task = error
        source, statements = _salvage(file)
    uses = list(table_uses(statements))
    return _Member(
        ParsedFile(source, statements, uses, section, is_salvaged=isinstance(task, Error)), task, cycle
    )


def _cycle(schedule: Property, own: Cycle, top: Section, timezone: str | None) -> Cycle:
    parse_schedule(*schedule)
    named = top.properties.get("timezone")
    # A fault in the flow's own schedule is reported once, for its root.
    with suppress(Error):
        zone = zone_of_schedule(own.schedule.value) or (named and named.value) or timezone
        return cycle_of(schedule, own, zone)
    return own


def _define(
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
    flags = {SUBMIT_MODE: "script"} if needs_script_mode(inner) else {}
    blank = TaskDefinition(name, start, body, flags=flags, flow=cycle.name)
    return alter(blank, replace(section.clauses, schedule=None, properties=section.properties))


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
    parameters = task.properties.parameters
    resolve = Resolver(parameters)
    dropped = {resolve(use.table) for use in text.uses if use.action is Action.DROP}
    for index, statement in enumerate(text.statements):
        if statement.starts_with("CREATE", "TABLE", "IF", "NOT", "EXISTS"):
            with suppress(Error):
                table = parse_declaration(
                    statement, task.hints | assignments(text.statements[:index]), parameters
                )
                if table and ".".join(table.name) not in dropped:
                    yield table
