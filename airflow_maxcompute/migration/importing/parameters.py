"""The parameters that a task gets from its node and its workflow."""

from __future__ import annotations

import re

from airflow_maxcompute.errors import Error
from airflow_maxcompute.migration.exports.workspace import Guess, Topic
from airflow_maxcompute.migration.importing.plan import Task
from airflow_maxcompute.migration.importing.secrets import is_secret
from airflow_maxcompute.tasks.model.date_expressions import BUILT_INS
from airflow_maxcompute.tasks.model.definition import fault_of_parameter
from airflow_maxcompute.tasks.model.properties import PARAMETER_PREFIX, parse_property

_REFERENCE = re.compile(r"\$\{\s*([^{}\s]+)\s*\}")
_PLACEHOLDER = re.compile(r"\$(?:\{[^}]{0,40}\}|\[[^\]]{0,40}\]|\w{1,20})")
_AS_BUILT_IN = {
    name: {value, f"${name}", *(["$[yyyymmdd-1]", "$bizdate"] if value == BUILT_INS["bizdate"] else [])}
    for name, value in BUILT_INS.items()
}


def names_used(task: Task) -> set[str]:
    return set(_REFERENCE.findall(task.text))


def carry_parameters(task: Task) -> None:
    used, lost = names_used(task), set(task.node.passed_in)
    for name in task.node.passed_in:
        text = "A parameter's value came from another node's run, which is not carried; give it a value"
        task.note(Topic.TO_DECIDE, text, name)
    defined = _defined(task, used)
    for name, value in defined.items():
        if isinstance(value, Guess) and (task.is_step or name in used):
            text = (
                "These are frozen, since it is unclear where a parameter's value ends, or which of two "
                "holds. Check it in flow.toml, and remove `frozen`"
            )
            task.freeze(text, name)
        if not _is_accepted(name, value, {*BUILT_INS, *defined}):
            lost.add(name)
            # Within a longer value, a dollar sign may be part of a password.
            shown = value if _PLACEHOLDER.fullmatch(value) and not is_secret(name, value) else ""
            text = "A parameter is left out, since its value is no date expression that is known here"
            task.note(Topic.TO_DECIDE, text, f"{name}={shown}" if shown else name)
        # A step has only `bizdate` without asking.
        elif value not in _AS_BUILT_IN.get(name, ()) or (task.is_step and name != "bizdate"):
            task.parameters[name] = str(value)
            if is_secret(name, value):
                text = "A parameter that looks like a secret is in flow.toml; move it to the loader's params"
                task.note(Topic.TO_DECIDE, text, name)
    for name in sorted(lost & BUILT_INS.keys() & (lost if task.is_step else used)):
        text = (
            "These are frozen until they get a value, or a built-in one would stand in for the lost parameter"
        )
        task.freeze(text, name)


def _defined(task: Task, used: set[str]) -> dict[str, str]:
    shared = task.node.workflow.parameters
    # Older workflows' parameters are used without `workflow.`, and a step may use any of them.
    bare = {name.partition(".")[2]: value for name, value in shared.items()}
    inherited = {name: value for name, value in bare.items() if task.is_step or name in used}
    inherited |= {name: value for name, value in shared.items() if name in used}
    own = {name.removeprefix("-D"): _filled(value, shared) for name, value in task.node.parameters.items()}
    # A node takes a manual workflow's parameter by naming it, with no value or with its own name.
    own |= {name: bare[name] for name in own.keys() & bare if own[name] in ("", f"${{{name}}}")}
    return inherited | own


def _filled(value: str, shared: dict[str, str]) -> str:
    filled = _REFERENCE.sub(lambda match: shared.get(match[1], match[0]), value)
    parts = (value, *map(shared.get, _REFERENCE.findall(value)))
    return Guess(filled) if any(isinstance(each, Guess) for each in parts) else filled


def _is_accepted(name: str, value: str, names: set[str]) -> bool:
    try:
        parse_property(PARAMETER_PREFIX + name, value)
    except Error:
        return False
    return fault_of_parameter(name, value, names) is None
