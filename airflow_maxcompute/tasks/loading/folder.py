"""Reads a folder of task files. A bad file becomes a problem, never an exception."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from difflib import get_close_matches
from functools import partial
from pathlib import Path

from airflow_maxcompute.errors import Error, Location, semantic_error
from airflow_maxcompute.tasks.dependencies.faults import wait_faults
from airflow_maxcompute.tasks.dependencies.warehouse import Warehouse
from airflow_maxcompute.tasks.loading.breakages import naming_stopped, stopped_tasks
from airflow_maxcompute.tasks.loading.flows import Flow, find_flows, load_flow
from airflow_maxcompute.tasks.loading.flows.other_files import IMPORT_ADVICE, is_of_an_export
from airflow_maxcompute.tasks.loading.given_parameters import (
    checked_parameters,
    without_parameters,
)
from airflow_maxcompute.tasks.loading.problems import Problem, without_secrets
from airflow_maxcompute.tasks.loading.sql_files import (
    WordSearch,
    find_task_files,
    flow_file_above,
    is_sql_file,
)
from airflow_maxcompute.tasks.loading.task_files import Content, ParsedFiles, parse_file
from airflow_maxcompute.tasks.loading.writers import WriterIndex
from airflow_maxcompute.tasks.model.declarations import Declaration
from airflow_maxcompute.tasks.model.definition import TaskDefinition
from airflow_maxcompute.tasks.model.graph import TaskGraph, build_graphs

_SEARCH_ROUNDS = 10


@dataclass(frozen=True)
class TaskFolder:
    """What the good files define, and what is wrong with the others."""

    graphs: list[TaskGraph]
    declarations: list[Declaration]
    problems: list[Problem]
    held: list[TaskDefinition]
    """The valid files of flows that cannot run until another file is mended."""
    virtual: set[str]
    """The names of the flows' files that are meant to send nothing."""

    @property
    def tasks(self) -> list[TaskDefinition]:
        return [task for graph in self.graphs for task in graph.tasks.values()]

    @property
    def errors(self) -> list[Problem]:
        return [problem for problem in self.problems if problem.severity == "error"]


def read_folder(
    path: Path,
    shown_as: Path | None = None,
    timezone: str | None = None,
    only: str | None = None,
    params: Mapping[str, object] | None = None,
    elsewhere: Collection[str] = (),
    bound: Collection[str] | None = None,
    earlier: ParsedFiles | None = None,
) -> TaskFolder:
    """Read every task file and flow below `path`.

    :param shown_as: What locations call the folder.
    :param timezone: The zone of the graphs that name none.
    :param only: Read just the files that may bear on the graph of this name.
    :param params: Values that win over the files' own. A bad one raises ValueError.
    :param elsewhere: The tasks outside the folder that its tasks may wait for by their bare names.
    :param bound: The steps that the caller has code for. If None, no step counts as unbound.
    :param earlier: What the last reading has parsed. It is brought up to date.
    """
    given, earlier = checked_parameters(params), earlier or ParsedFiles()
    content, unread, inside = Content(), list[Path](), f"{path}{os.sep}"

    def name(file: str) -> str:
        inner = file[len(inside) :] if file.startswith(inside) else os.path.relpath(file, path)
        shown = ((shown_as or path) / inner).as_posix()
        # A name from another encoding is no valid text, and could not be stored.
        return os.fsencode(shown).decode(errors="backslashreplace")

    def unreadable(error: OSError) -> None:
        message = f"this is not a folder that can be read: {error.strerror}"
        folder = name(error.filename)
        content.unknown[folder] = problem = Problem(Location(1, 1, folder), message)
        content.problems.append(problem)
        unread.append(Path(error.filename))

    outer_flow = (above := flow_file_above(path)) and name(above)
    flows, outside = find_flows(path, list(find_task_files(path, unreadable)), name)
    files = [*filter(is_sql_file, outside)]
    if only is None and (export := next(filter(is_of_an_export, outside), None)):
        content.problems.append(Problem(Location(1, 1, name(export)), f"this file {IMPORT_ADVICE}"))
    if not (flows or files or content.problems):
        message = "this folder has no .sql file; add one with a CREATE TASK statement"
        content.problems.append(Problem(Location(1, 1, name(str(path))), message, "warning"))
    flows = _read_declaring_files(
        [flow for flow in flows if only is None or flow.may_hold(only)], content, name, given
    )
    search = WordSearch([] if only is None else files)
    # Flows come after the views and streams that their files may read through.
    first = files if only is None else search.find({"view", "stream"}) if flows else []
    parsed = {file: earlier.parse(file, name(file), outer_flow, given) for file in first}
    parts = (*parsed.values(), content)
    declared = [each for part in parts for each in part.declarations if each.kind in ("stream", "view")]
    for flow in flows:
        content.add(_parse_flow(flow.without(unread), timezone, declared, given, bound))
    for file in files if only is None else _files_of_graph(only, search, content):
        content.add(parsed.get(file) or earlier.parse(file, name(file), outer_flow, given))
    earlier.keep_only(files)
    _drop_duplicates(content)
    graphs, errors = build_graphs(content.tasks, timezone, content.broken)
    joined = {task for graph in graphs for task in graph.tasks}
    stopped = stopped_tasks(
        content.broken, [task for task in content.tasks if task.name not in joined], errors
    )
    if only is None and content.flow_files:
        writers = WriterIndex(graphs, content.flow_files, content.derived)
        graphs, content.held = _changed(graphs, writers.completed), [*map(writers.completed, content.held)]
        content.problems += [Problem.of(guess, str(path), "warning") for guess in writers.guesses]
    if only is None:
        warehouse = Warehouse(graphs)
        known = {*content.broken, *(task.name for task in content.tasks)}
        errors += wait_faults(warehouse, known.union(elsewhere))
        errors += _unknown_names(content, known, bound or (), Location(1, 1, name(str(path))))
        graphs = [warehouse.with_raised_priorities(graph.name) for graph in graphs]
    problems = [*content.problems, *(Problem.of(error, str(path)) for error in errors)]
    problems = [*naming_stopped(problems, stopped, content.unknown)]
    problems = (
        [*without_secrets(problems, (*content.tasks, *content.held), path, shown_as or path, given)]
        if problems
        else []
    )
    problems.sort(key=Problem.sort_key)
    wanted = [graph for graph in graphs if only in (None, graph.name)]
    if given:
        # A value may show as a secret only where it is used, so no other task may carry it.
        prune = partial(without_parameters, names=given)
        wanted, content.held = _changed(wanted, prune), [*map(prune, content.held)]
    return TaskFolder(wanted, content.declarations, problems, content.held, content.virtual)


def _unknown_names(
    content: Content, tasks: Collection[str], bound: Collection[str], start: Location
) -> Iterator[Error]:
    for name, place in content.strangers.items():
        if name not in tasks:
            detail = f"'not_after' names {name}, which is neither a task nor a table that the file uses"
            yield semantic_error(detail + _suggestion(name, tasks), place)
    for name in bound:
        if name not in content.steps and name not in content.broken:
            detail = f"code is bound to {name}, but no flow has a step of that name"
            yield semantic_error(detail + _suggestion(name, content.steps), start)


def _suggestion(name: str, known: Collection[str]) -> str:
    return "".join(f"; did you mean {each}?" for each in get_close_matches(name, known, n=1))


def _changed(graphs: list[TaskGraph], change: Callable[[TaskDefinition], TaskDefinition]) -> list[TaskGraph]:
    return [replace(each, tasks={name: change(task) for name, task in each.tasks.items()}) for each in graphs]


def _files_of_graph(root: str, search: WordSearch, content: Content) -> Iterator[str]:
    """Yield the files that may hold a graph's tasks, for the caller to parse into `content`.

    It searches for the names of the tasks found so far. A child's file names its parent, so none is missed.
    """
    sought = {root, *(task.name for task in content.tasks)}
    for _ in range(_SEARCH_ROUNDS):
        known = len(content.tasks)
        yield from search.take(sought)
        sought = {task.name for task in content.tasks[known:] if task.after}
        if not 0 < len(sought) <= _SEARCH_ROUNDS:
            break
    # For a deep or a wide graph, reading everything is cheaper than searching on.
    yield from search.remaining if sought else []


def _parse_flow(
    flow: Flow,
    timezone: str | None,
    declared: list[Declaration],
    given: Mapping[str, str],
    bound: Collection[str] | None,
) -> Content:
    loaded, settings = load_flow(flow, timezone, declared, given, bound), flow.settings_file.shown
    # Each file repeats the fault of a setting that it inherits.
    problems = [*dict.fromkeys(Problem.of(error, settings) for error in loaded.errors)]
    problems += [Problem.of(error, settings, "warning") for error in loaded.warnings]
    for file, advice in flow.passed_over.items():
        message = f"this file does not run, since {advice}, or add it to 'ignore'"
        problems.append(Problem(Location(1, 1, file), message, "warning"))
    for file, tasks in loaded.held.items():
        names = ", ".join(sorted(task.name for task in tasks))
        message = f"until this file is mended, these tasks do not run: {names}"
        problems.append(Problem(Location(1, 1, file), message, "warning"))
    causes = {name: Problem.of(error, settings) for name, error in loaded.stopped.items()}
    absent = {flow.name, *loaded.roots, *flow.files, *causes} - {task.name for task in loaded.tasks}
    broken = {name: causes.get(name) or problems[0] for name in absent}
    # Without its settings, not even the names of a flow's tasks are known.
    files = (flow.settings_file, *flow.files.values()) if flow.name in absent else ()
    held = [task for tasks in loaded.held.values() for task in tasks]
    return Content(
        tasks=loaded.tasks,
        problems=problems,
        broken=broken,
        unknown={file.shown: problems[0] for file in files},
        held=held,
        flow_tables=loaded.tables,
        virtual=loaded.virtual,
        flow_files=loaded.files,
        derived=loaded.derived,
        steps=loaded.steps,
        strangers=loaded.strangers,
    )


def _read_declaring_files(
    flows: list[Flow], content: Content, name: Callable[[str], str], given: Mapping[str, str]
) -> list[Flow]:
    """Read the files that flows list under 'declare', and return the flows without their resources."""
    for file in (file for flow in flows for file in flow.declaring_files):
        found = parse_file(file, name(file), None, given)
        detail = "a file under 'declare' can hold no task; move this one out of the flow's folder"
        content.problems += [*found.problems, *(Problem(task.location, detail) for task in found.tasks)]
        content.declarations += found.declarations
    resources = {name(str(each.file)) for each in content.declarations if each.file}
    return [flow.with_resources(resources) for flow in flows]


def _identity(declaration: Declaration) -> tuple[str, ...]:
    is_apart = declaration.is_udf_part
    return (f"{declaration.kind}:", *map(str.lower, declaration.name)) if is_apart else declaration.name


def _drop_duplicates(folder: Content) -> None:
    places = defaultdict(list)
    for task in folder.tasks:
        places[task.name].append(task.location)
    for name, (first, *others) in places.items():
        for place in others:
            message = f"task {name} is also defined at {first}; neither runs until one is renamed or removed"
            folder.broken[name] = problem = Problem(place, message)
            folder.problems.append(problem)
    declared: dict[tuple[str, ...], Declaration] = {}
    for declaration in folder.declarations:
        earlier = declared.setdefault(_identity(declaration), declaration)
        if earlier.words != declaration.words:
            message = f"{declaration} is declared differently at {earlier.step.location}; keep one"
            folder.problems.append(Problem(declaration.step.location, message))
    folder.declarations += [
        table for table in folder.flow_tables if declared.setdefault(table.name, table) is table
    ]
    folder.tasks = [task for task in folder.tasks if len(places[task.name]) == 1]
