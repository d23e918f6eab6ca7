"""`render`: the SQL of one tick, with the flags that go with it."""

from __future__ import annotations

import sys
from argparse import Namespace
from collections.abc import Iterator
from datetime import UTC, datetime
from difflib import get_close_matches

from airflow_maxcompute.errors import InterfaceError
from airflow_maxcompute.sql.flags import format_assignment
from airflow_maxcompute.tasks.loading.folder import read_folder
from airflow_maxcompute.tasks.model.schedules import Manual
from airflow_maxcompute.tasks.running.plan import Plan


def render(arguments: Namespace) -> int:
    folder = read_folder(arguments.folder, timezone=arguments.timezone, params=dict(arguments.params))
    graphs = {name: graph for graph in folder.graphs for name in graph.tasks}
    name = arguments.task.lower()
    if name not in graphs:
        for problem in folder.problems:
            print(problem, file=sys.stderr)
        if any(task.name == name for task in folder.held):
            raise InterfaceError(f"task {name} has no ticks until a file that it depends on is mended")
        nearest = get_close_matches(name, graphs, n=1)
        fix = f"did you mean {nearest[0]}?" if nearest else "`check` lists the tasks that it has"
        raise InterfaceError(f"{arguments.folder} has no sound task {name}; {fix}")
    graph, moment = graphs[name], arguments.at or datetime.now(UTC)
    plan = Plan(graph, name, moment)
    if plan.definition.flow == name:
        print(f"Note: {name} only starts its flow; name one of its files instead.", file=sys.stderr)
    if plan.is_inert:
        kind = "frozen" if plan.definition.properties.frozen else "a dry run"
        print(f"Note: {name} is {kind}, so it sends nothing.", file=sys.stderr)
    if (
        arguments.at
        and not isinstance(graph.schedule, Manual)
        and graph.schedule.latest_tick(moment) != moment
    ):
        print(
            f"Note: {plan.local_tick} is no tick of {graph.schedule.summary}; this is a manual run.",
            file=sys.stderr,
        )
    print("\n".join(_lines(plan)))
    return 0


def _lines(plan: Plan) -> Iterator[str]:
    if when := plan.condition():
        yield from (f"-- {line}" for line in f"WHEN {when.job.sql[when.prefix :]}".splitlines())
    if (call := plan.step_call()) and (program := plan.definition.program):
        yield f"-- A step of the kind {program.kind}, from {call.file}, with the parameters:"
        yield from (f"--   {name} = {text!r}" for name, text in call.args.items())
    shown: dict[str, str] = {}
    for step in plan.steps():
        yield from (format_assignment(*hint) for hint in step.job.hints.items() if hint not in shown.items())
        shown |= step.job.hints
        yield f"{step.job.sql};"
    for key, step in plan.assertions().items():
        yield from (f"-- {key} must give no rows:", f"{step.job.sql};")
