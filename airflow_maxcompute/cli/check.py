"""`check`: what a folder defines and what is wrong with it, without Airflow or a project."""

from __future__ import annotations

import gc
import json
import textwrap
from argparse import Namespace
from collections.abc import Iterable, Iterator, Mapping
from datetime import UTC, datetime
from itertools import islice
from typing import Any

from tabulate import tabulate

from airflow_maxcompute.errors import Error, Location
from airflow_maxcompute.sql.tokens import printable
from airflow_maxcompute.tasks.dependencies.warehouse import Node, Warehouse
from airflow_maxcompute.tasks.loading.folder import TaskFolder, read_folder
from airflow_maxcompute.tasks.loading.hazards import find_hazards
from airflow_maxcompute.tasks.loading.hazards.verdicts import Verdicts
from airflow_maxcompute.tasks.loading.problems import Problem
from airflow_maxcompute.tasks.loading.pulled import NOTHING_PULLED, read_pulled
from airflow_maxcompute.tasks.model.definition import PYODPS, TaskDefinition
from airflow_maxcompute.tasks.model.graph import TaskGraph, own_priority
from airflow_maxcompute.tasks.model.masked_tasks import masked_tasks
from airflow_maxcompute.tasks.model.priority import weight_of_priority

_SCHEDULE_WIDTH = 50
_PLACES_SHOWN = 3


def check(arguments: Namespace) -> int:
    # Nearly all that a large folder allocates stays in use, so frequent collections only cost time.
    gc.set_threshold(100_000)
    params = dict(arguments.params)
    folder = read_folder(arguments.folder, timezone=arguments.timezone, params=params)
    try:
        pulled = read_pulled(arguments.folder)
    except Error as error:
        pulled = NOTHING_PULLED
        folder.problems.append(Problem.of(error, str(arguments.folder)))
    moment = arguments.at or datetime.now(UTC)
    warehouse = Warehouse(folder.graphs)
    tasks = [entry for graph in folder.graphs for entry in _graph_entries(warehouse, graph, moment)]
    tasks += [_task_entry(task, None, []) for task in folder.held]
    with Verdicts.of(arguments.folder) as verdicts:
        warnings, not_compiled = find_hazards(folder, arguments.project, verdicts, pulled)
    warnings += _unused_parameters(params, folder, Location(1, 1, str(arguments.folder)))
    problems = sorted([*folder.problems, *warnings], key=Problem.sort_key)
    if arguments.format == "json":
        print(json.dumps({"tasks": tasks, "problems": [*map(_problem_entry, problems)]}, indent=2))
    else:
        _print_text(problems, tasks, not_compiled)
    return 1 if folder.errors or (arguments.strict and problems) else 0


def _unused_parameters(given: Iterable[str], folder: TaskFolder, place: Location) -> list[Problem]:
    """Warn of a misspelt name, which would leave the files' own value in force."""
    if folder.errors:
        return []  # A bad file may be the one that uses it.
    used = {name for task in folder.tasks for name in task.properties.parameters}
    used.update(name for declaration in folder.declarations for name in declaration.parameters)
    return [
        Problem(place, f"no file uses the parameter {name}", "warning") for name in given if name not in used
    ]


def _graph_entries(warehouse: Warehouse, graph: TaskGraph, moment: datetime) -> Iterator[dict[str, Any]]:
    next_runs = [tick.isoformat() for tick in islice(graph.ticks_after(moment), 5)]
    shown = masked_tasks(graph.tasks) if graph.timing.needs_ledger else graph.tasks
    for task in graph.tasks.values():
        if task.name != task.flow:
            yield _task_entry(task, graph, next_runs) | _waits_entry(warehouse, graph.name, task, shown)


def _task_entry(task: TaskDefinition, graph: TaskGraph | None, next_runs: list[str]) -> dict[str, Any]:
    """Describe a task for the report. `graph` is None for a flow's task that another bad file holds up."""
    priority = graph.priority(task.name) if graph else own_priority(task)
    after = [parent for parent in task.after if parent != task.flow]
    verb, assertions = "finalizes" if task.is_finalizer else "after", [*task.properties.assertions]
    return {
        "name": task.name,
        "file": task.location.file,
        **({"flow": task.flow} if task.flow else {}),
        "schedule": f"{verb} {', '.join(after or task.after)}"
        if after or not graph
        else graph.schedule.summary,
        "after": after,
        **({"assertions": assertions} if assertions else {}),
        **({"step": task.program.kind} if task.program else {}),
        **{key: True for key in ("frozen", "dry_run") if getattr(task.properties, key)},
        "priority": priority,
        "priority_weight": weight_of_priority(priority),
        "next_runs": [] if task.properties.frozen else next_runs,
    }


def _waits_entry(
    warehouse: Warehouse, root: str, task: TaskDefinition, shown: Mapping[str, TaskDefinition]
) -> dict[str, list[str]]:
    # A flow's root has no entry, so each file that follows it directly shows its `wait_until`.
    nodes = [Node(root, name) for name in (task.name, *filter(task.after.__contains__, [task.flow or ""]))]
    waits = [
        *(str(wait) for node in nodes if node in warehouse for wait in warehouse.waits(node)),
        *filter(None, (shown[node.name].properties.wait_until for node in nodes)),
    ]
    left_out = warehouse.writers_left_out(nodes[0]) if nodes[0] in warehouse else []
    entry = {
        "waits_for": waits,
        "does_not_wait_for": [f"{each.task} (writes {each.table})" for each in left_out],
    }
    return {key: texts for key, texts in entry.items() if texts}


def _problem_entry(problem: Problem) -> dict[str, Any]:
    place = problem.location
    return {
        "file": place.file,
        "line": place.line,
        "column": place.column,
        "severity": problem.severity,
        "message": problem.message,
    }


def _print_text(problems: list[Problem], tasks: list[dict[str, Any]], not_compiled: list[Location]) -> None:
    rows = [
        (
            task["name"],
            textwrap.fill(task["schedule"], _SCHEDULE_WIDTH, break_long_words=False),
            next(iter(task["next_runs"]), "none"),
            task["priority"],
            task["file"],
        )
        for task in tasks
    ]
    if rows:
        print(
            tabulate(rows, ["Task", "Schedule", "Next run", "Priority", "File"], disable_numparse=True),
            end="\n\n",
        )
    for task in tasks:
        for wait in task.get("waits_for", ()):
            print(f"{task['name']} waits for {printable(wait)}.")
        for writer in task.get("does_not_wait_for", ()):
            print(f"{task['name']} does not wait for {printable(writer)}, which its wait_for leaves out.")
    for line in filter(None, map(_remark, tasks)):
        print(line)
    for flow in dict.fromkeys(task["flow"] for task in tasks if "flow" in task):
        print(f"EXECUTE TASK {flow} runs the flow, and ALTER TASK {flow} SUSPEND pauses it.")
    if not_compiled:
        print(f"Not compiled, for lack of a table or of emulator support: {_first_places(not_compiled)}")
    for problem in problems:
        print(problem)
    errors = sum(problem.severity == "error" for problem in problems)
    print(f"Tasks: {len(rows)}, errors: {errors}, warnings: {len(problems) - errors}")


def _remark(task: Mapping[str, Any]) -> str | None:
    if "frozen" in task:
        return f"{task['name']} is frozen: it fails at each tick, and the tasks after it do not run."
    if "dry_run" in task:
        return f"{task['name']} is a dry run: it sends nothing, and succeeds."
    if task.get("step", PYODPS) != PYODPS:
        return f"{task['name']} is a step ({printable(task['step'])}): bind it with the loader's steps."
    return None


def _first_places(places: list[Location]) -> str:
    shown = ", ".join(f"{place.file}:{place.line}" for place in places[:_PLACES_SHOWN])
    return f"{shown} and {more} more" if (more := len(places) - _PLACES_SHOWN) > 0 else shown
