"""The files of an imported folder. Each flow.toml has at its top what most of its tasks share."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

import tomlkit

from airflow_maxcompute.migration.importing.plan import Flow, Plan, Task
from airflow_maxcompute.tasks.loading.flows.roots import is_like_a_setting
from airflow_maxcompute.tasks.loading.sql_files import FLOW_FILE
from airflow_maxcompute.tasks.model.schedules import Manual

# Each key that may stand at the top, with the value that takes it away from one task.
_SHARED = {"schedule_strategy": 0, "retry_delay": "", "timeout": "", "baseline": 1}
_LONGEST_LINE = 100
# Without braces too, since the loader refuses `$name` once it is a parameter.
_MENTION = re.compile(r"\$\{\s*([^{}\s]+)|\$(\w+)")


def files_of(plan: Plan) -> dict[str, bytes]:
    files = dict(plan.tables)
    for flow in plan.flows:
        files[f"{flow.name}/{FLOW_FILE}"] = _settings(flow).encode(errors="replace")
        files |= {f"{flow.name}/{name}": code for task in flow.tasks for name, code in task.files.items()}
    return files


def _settings(flow: Flow) -> str:
    schedules = Counter(task.schedule for task in flow.tasks if task.cron)
    top: dict[str, Any] = {
        "schedule": schedules.most_common(1)[0][0] if schedules else Manual.text,
        "timezone": flow.zone,
        "comment": flow.tasks[-1].node.workflow.description,
        "start_date": flow.start and str(flow.start),
        "end_date": flow.end and str(flow.end),
    }
    working = [task for task in flow.tasks if not task.keys.get("virtual")]
    for key in _SHARED:
        for value, count in Counter(task.keys.get(key) for task in working).most_common(1):
            top[key] = value if count > 1 or len(working) == 1 else None
    top["ignore"] = [f"/{task.name}/" for task in flow.tasks if task.node.inner and task.is_step]
    top = {key: value for key, value in top.items() if value}
    parameters = _shared_parameters(flow)
    tables = [_lines(top), f"[params]\n{_lines(parameters)}" if parameters else ""]
    for task in flow.tasks:
        own = {name: value for name, value in task.parameters.items() if parameters.get(name) != value}
        if lines := _lines(dict(_own_keys(task, top))) + _lines(own, "params."):
            tables.append(f"[tasks.{tomlkit.key(task.name).as_string()}]\n{lines}")
    return "\n".join(filter(None, tables))


def _own_keys(task: Task, top: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    keys: dict[str, Any] = {key: task.keys[key] for key in ("step", "file") if key in task.keys}
    keys |= {"schedule": task.schedule, **task.keys, **task.edges}
    if not task.keys.get("virtual"):
        # Without retries, their delay does not matter.
        unset = top.keys() - keys.keys() - ({"retry_delay"} if "schedule_strategy" not in keys else set())
        keys |= {key: value for key, value in _SHARED.items() if key in unset}
    return (
        (key, value) for key, value in keys.items() if key == "comment" or key not in top or top[key] != value
    )


def _shared_parameters(flow: Flow) -> dict[str, str]:
    """Return the values that several tasks share, and that no other task would start to use."""
    counts = Counter(item for task in flow.tasks for item in task.parameters.items())
    needed_unset = {name for task in flow.tasks for name in _names_mentioned(task) - task.parameters.keys()}
    steps = [task for task in flow.tasks if task.is_step]
    shared: dict[str, str] = {}
    for (name, value), count in counts.most_common():
        # Every step is handed all the parameters at the top.
        if any(name not in step.parameters for step in steps):
            continue
        is_plain = not is_like_a_setting(name) and name.lower() != "schedule"
        if count > 1 and is_plain and name not in needed_unset:
            shared.setdefault(name, value)
    return dict(sorted(shared.items()))


def _names_mentioned(task: Task) -> set[str]:
    text = "\n".join([task.text, *task.parameters.values()])
    return {braced or bare for braced, bare in _MENTION.findall(text)}


def _lines(keys: Mapping[str, Any], prefix: str = "") -> str:
    lines = []
    for key, value in keys.items():
        item = tomlkit.item(value)
        if isinstance(item, tomlkit.items.Array):
            item.multiline(len(item.as_string()) > _LONGEST_LINE)
        # tomlkit writes ESC as TOML 1.1 does, which Python's own parser refuses.
        text = "\\\\".join(part.replace("\\e", "\\u001b") for part in item.as_string().split("\\\\"))
        lines.append(f"{prefix}{tomlkit.key(key).as_string()} = {text}\n")
    return "".join(lines)
