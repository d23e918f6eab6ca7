"""The import's report, in Markdown that also reads well on a terminal."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from airflow_maxcompute.migration.exports.workspace import Topic
from airflow_maxcompute.migration.importing.plan import Plan, Task
from airflow_maxcompute.migration.importing.secrets import files_with_secrets
from airflow_maxcompute.sql.tokens import printable
from airflow_maxcompute.tasks.loading.problems import Problem
from airflow_maxcompute.tasks.model.definition import PYODPS

REPORT_FILE = "import-report.md"

_NEVER_CARRIED = "Owners, resource groups, alerts, baselines' committed times, and the history of runs."
_INTRODUCTIONS = {
    Topic.TO_BIND: "Until the loader binds a step by its name, it and its descendants do not run.",
    Topic.EDGES: "Every drawn edge holds, unless it is listed above. The other task is in brackets.",
}


def report_of(plan: Plan, problems: Sequence[Problem]) -> str:
    cycles = {(flow, task.cron) for flow in plan.flows for task in flow.tasks}
    counts = (
        f"Nodes: {plan.node_count}, flows: {len(plan.flows)}, DAGs: {len(cycles)}, tables: {len(plan.tables)}"
    )
    lines = ["# Import from DataWorks", "", counts]
    if problems:
        lines += ["", "## To mend", "", *(f"- {problem}" for problem in problems)]
    found = _by_topic(plan)
    for topic in Topic:
        entries = [f"- {text}: {_listed(names)}" for text, names in found[topic].items()]
        entries += [f"- {_NEVER_CARRIED}"] if topic is Topic.LEFT_OUT else []
        introduction = [_INTRODUCTIONS[topic], ""] if topic in _INTRODUCTIONS else []
        lines += ["", f"## {topic.value}", "", *introduction, *entries] if entries else []
    lines += ["", "Next, run `airflow-maxcompute check` on this folder."]
    return "".join(f"{printable(line)}\n" for line in lines)


def _by_topic(plan: Plan) -> dict[Topic, dict[str, list[str]]]:
    found: dict[Topic, dict[str, list[str]]] = {topic: defaultdict(list) for topic in Topic}
    for task in (*plan.tasks, *plan.folded):
        for topic, text, subject in _entries(task):
            found[topic][text].append(subject)
    for kind, name in plan.left_out:
        found[Topic.LEFT_OUT][kind].append(name)
    for path in files_with_secrets(plan):
        text = "These files seem to hold a password or a key; take it out before you commit the folder"
        found[Topic.TO_DECIDE][text].append(path)
    for flow in plan.flows:
        if flow.name != flow.title.lower():
            found[Topic.CHANGED]["These flows have new names"].append(f"{flow.name} ({flow.title})")
        if flow.end:
            found[Topic.TO_DECIDE]["These flows stop after their `end_date`"].append(
                f"{flow.name} ({flow.end})"
            )
    return found


def _entries(task: Task) -> Iterator[tuple[Topic, str, str]]:
    if task.keys.get("step", PYODPS) != PYODPS:
        idle = " (once it is live)" if task.is_frozen or task.keys.get("dry_run") else ""
        yield Topic.TO_BIND, task.keys["step"], task.name + idle
    details = defaultdict(list)
    for topic, text, detail in task.notes:
        details[topic, text].append(detail if isinstance(detail, str) else detail.name or detail.node.name)
    for (topic, text), each in details.items():
        yield topic, text, f"{task.name} ({_listed(each)})" if any(each) else task.name


def _listed(names: Iterable[str]) -> str:
    return ", ".join(filter(None, dict.fromkeys(names)))
