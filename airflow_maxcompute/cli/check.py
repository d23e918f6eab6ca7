"""`check`: what a folder defines and what is wrong with it, without Airflow or a project."""

from __future__ import annotations

import json
import textwrap
from argparse import Namespace
from collections.abc import Iterable
from datetime import UTC, datetime
from itertools import islice
from typing import Any

from tabulate import tabulate

from airflow_maxcompute.errors import Location
from airflow_maxcompute.sql.tokens import printable
from airflow_maxcompute.tasks.dependencies.warehouse import Node, Warehouse
from airflow_maxcompute.tasks.loading.folder import Problem, TaskFolder, read_folder
from airflow_maxcompute.tasks.loading.hazards import find_hazards
from airflow_maxcompute.tasks.model.definition import TaskDefinition
from airflow_maxcompute.tasks.model.graph import TaskGraph, own_priority
from airflow_maxcompute.tasks.model.masked_tasks import masked_tasks
from airflow_maxcompute.tasks.model.priority import weight_of_priority

_SCHEDULE_WIDTH = 50
_PLACES_SHOWN = 3


def check(arguments: Namespace) -> int:
    params = dict(arguments.params)
    folder = read_folder(arguments.folder, timezone=arguments.timezone, params=params)
    moment = arguments.at or datetime.now(UTC)
    warehouse = Warehouse(folder.graphs)
    tasks = [
        _task_entry(task, graph, moment) | _waits_entry(warehouse, graph, task)
        for graph in folder.graphs
        for task in graph.tasks.values()
        if task.name != task.flow
    ]
    tasks += [_task_entry(task, None, moment) for task in folder.held]
    warnings, not_compiled = find_hazards(folder, arguments.project)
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


def _task_entry(task: TaskDefinition, graph: TaskGraph | None, moment: datetime) -> dict[str, Any]:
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
        "priority": priority,
        "priority_weight": weight_of_priority(priority),
        "next_runs": [tick.isoformat() for tick in islice(graph.ticks_after(moment), 5)] if graph else [],
    }


def _waits_entry(warehouse: Warehouse, graph: TaskGraph, task: TaskDefinition) -> dict[str, list[str]]:
    # A flow's root has no entry, so each file that follows it directly shows its `wait_until`.
    nodes = [
        Node(graph.name, name) for name in (task.name, *filter(task.after.__contains__, [task.flow or ""]))
    ]
    shown = masked_tasks(graph.tasks) if graph.timing.needs_ledger else graph.tasks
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
    for flow in dict.fromkeys(task["flow"] for task in tasks if "flow" in task):
        print(f"EXECUTE TASK {flow} runs the flow, and ALTER TASK {flow} SUSPEND pauses it.")
    if not_compiled:
        print(f"Not compiled, for lack of a table or of emulator support: {_first_places(not_compiled)}")
    for problem in problems:
        print(problem)
    errors = sum(problem.severity == "error" for problem in problems)
    print(f"Tasks: {len(rows)}, errors: {errors}, warnings: {len(problems) - errors}")


def _first_places(places: list[Location]) -> str:
    shown = ", ".join(f"{place.file}:{place.line}" for place in places[:_PLACES_SHOWN])
    return f"{shown} and {more} more" if (more := len(places) - _PLACES_SHOWN) > 0 else shown
