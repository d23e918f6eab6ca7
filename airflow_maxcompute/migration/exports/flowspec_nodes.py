"""One node of a FlowSpec document. A bad value raises ValueError."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator
from datetime import timedelta

from airflow_maxcompute.migration.exports import node_types
from airflow_maxcompute.migration.exports.documents import Part
from airflow_maxcompute.migration.exports.values import (
    day_of,
    one_of,
    set_timeout,
    split_parameters,
    whole_number,
    zone_of,
)
from airflow_maxcompute.migration.exports.workspace import (
    MAXCOMPUTE,
    Dependency,
    Link,
    Node,
    Remark,
    Topic,
    Trigger,
)

CONTAINERS = {
    "do-while": "CONTROLLER_CYCLE",
    "for-each": "CONTROLLER_TRAVERSE",
    "combined": "COMBINED_NODE",
    "subflow": "SUB_PROCESS",
    "paiflow": "PAI_FLOW",
}
_CONTROLS = {
    **CONTAINERS,
    "branch": node_types.BRANCH,
    "join": "CONTROLLER_JOIN",
    "param-hub": "PARAM_HUB",
    "paramHub": "PARAM_HUB",
}
_LINKS = {
    "": Link.NORMAL,
    "Normal": Link.NORMAL,
    "CrossCycleDependsOnSelf": Link.SELF,
    "CrossCycleDependsOnChildren": Link.CHILDREN,
    "CrossCycleDependsOnOtherNode": Link.OTHER,
}
_RECURRENCES = {"": "", "Normal": "", "Pause": "frozen", "Skip": "dry", "NoneAuto": "manual"}
_RERUNS = {
    "": (True, True),
    "Allowed": (True, True),
    "FailureAllowed": (True, False),
    "Denied": (False, False),
}
_KNOWN = """
    id name owner description metadata script trigger datasource runtimeResource inputs outputs strategy
    recurrence priority timeout timeoutUnit instanceMode rerunMode rerunTimes rerunInterval autoParse
"""
_KNOWN_IN_DEPENDENCY = frozenset({"type", "output", "nodeId", "refTableName", "sourceType", "metadata"})


def kind_of(part: Part, command_beside: str) -> str:
    script = part.part("script", "scripts")
    runtime = script.part("runtime")
    control = next((kind for key, kind in _CONTROLS.items() if part.fields.get(key)), "")
    command = control or runtime.text("command") or runtime.text("commandTypeId") or command_beside
    return node_types.kind_named(command) if command or script else node_types.VIRTUAL


def inline_code(part: Part) -> bytes | None:
    script = part.part("script", "scripts")
    if text := script.text("content") or script.text("code"):
        try:
            return text.encode()
        except UnicodeError:
            raise ValueError("its code holds half of a character; export it again") from None
    # Such a node keeps its rules in the document.
    rules = {key: part.fields[key] for key in _CONTROLS if part.fields.get(key)}
    text = json.dumps(rules, ensure_ascii=False, indent=2) + "\n"
    return text.encode(errors="backslashreplace") if rules else None


def fill_node(node: Node, part: Part, workflow: Part, is_manual: bool) -> None:
    """:param workflow: The workflow whose cycle and settings the node shares. It may be empty."""
    node.description = part.text("description")
    node.data_source = part.part("datasource", "datasources").text("name")
    variables = [*part.part("script", "scripts").parts("parameters", "variables")]
    node.parameters = parameters_in(each for each in variables if not _is_passed_in(each))
    passed_in = [*filter(_is_passed_in, variables), *part.part("inputs").parts("variables", "variables")]
    node.passed_in = [each.text("name") for each in passed_in if each.text("name") not in node.parameters]
    node.outputs = outputs_of(part)
    node.dependencies += inputs_of(part)
    node.reads, node.writes = _tables(part.part("inputs")), _tables(part.part("outputs"))
    states = {
        one_of("recurrence", each.text(key), _RECURRENCES)
        for owner in (part, workflow)
        for each in (owner, owner.part("strategy"), owner.part("trigger", "triggers"))
        for key in ("recurrence", "recurrenceType")
    }
    node.is_frozen, node.is_dry_run = "frozen" in states, "dry" in states
    own, shared = part.part("trigger", "triggers"), workflow.part("trigger", "triggers")
    node.is_manual = is_manual or "manual" in states or own.text("type").lower() == "manual"
    if not node.is_manual:
        node.trigger = _trigger(node, own, shared)
    elif shared.text("cron") and not is_manual:
        node.remark(Topic.CHANGED, "These run only by hand, though their workflow has a schedule")
    _fill_strategy(node, [part, part.part("strategy"), workflow.part("strategy"), workflow])
    node.remarks += [
        Remark(Topic.LEFT_OUT, f"The setting {key[:40]} is not carried")
        for key, value in part.fields.items()
        if value and value != "false" and key not in _CONTROLS and key not in _KNOWN.split()
    ]


def parameters_in(variables: Iterable[Part]) -> dict[str, str]:
    parameters: dict[str, str] = {}
    for variable in variables:
        if variable.text("type") == "NoKvVariableExpression" or variable.text("name").strip() in ("", "-"):
            parameters |= split_parameters(variable.text("value"))
        else:
            parameters[variable.text("name").strip()] = variable.text("value")
    return parameters


def outputs_of(part: Part) -> list[str]:
    branches = [each.name_in("output") for each in part.part("branch").parts("branches")]
    return [*filter(None, [*_output_names(part.part("outputs")), *branches])]


def inputs_of(part: Part) -> list[Dependency]:
    return [Dependency(Link.NORMAL, name) for name in _output_names(part.part("inputs")) if name]


def dependencies_in(part: Part) -> Iterator[tuple[str, list[Dependency], list[Remark]]]:
    """Yield each waiting node's id, what it waits for, and remarks on that."""
    for entry in (*part.parts("dependencies"), *part.parts("flow")):
        depends = entry.parts("depends")
        unknown = {key for each in depends for key in each.fields if each.fields[key]} - _KNOWN_IN_DEPENDENCY
        remarks = [
            Remark(Topic.LEFT_OUT, f"A dependency's setting {key[:40]} is not carried")
            for key in sorted(unknown)
        ]
        yield entry.name_in("nodeId"), [*map(_dependency, depends)], remarks


def _dependency(part: Part) -> Dependency:
    link = one_of("a dependency's type", part.text("type"), _LINKS)
    target = part.name_in("output") or part.name_in("nodeId")
    if not target and link in (Link.NORMAL, Link.OTHER):
        raise ValueError("a dependency names neither an output nor a nodeId")
    return Dependency(link, target)


def _output_names(side: Part) -> list[str]:
    return [each.text("data") for key in ("nodeOutputs", "outputs") for each in side.parts(key, "artifacts")]


def _tables(side: Part) -> list[str]:
    guids = [each.text("guid").partition(".") for each in side.parts("tables", "artifacts")]
    return [table for engine, _, table in guids if engine.lower() in MAXCOMPUTE]


def _is_passed_in(variable: Part) -> bool:
    refers = variable.fields.get("referenceVariable") or variable.fields.get("variable")
    return bool(refers) or variable.text("type") in ("NodeOutput", "PassThrough")


def _trigger(node: Node, own: Part, shared: Part) -> Trigger:
    trigger = shared if shared.text("cron") or shared.text("type").lower() not in ("", "scheduler") else own
    kind, cron = trigger.text("type").lower() or "scheduler", trigger.text("cron").strip()
    if kind != "scheduler" or not cron:
        if kind != "manual":
            cause = "The export gives no schedule" if kind == "scheduler" else f"The trigger is {kind[:40]}"
            node.remark(Topic.CHANGED, f"{cause}, so these run only by hand")
        return Trigger()
    if own.text("cron").split() not in ([], cron.split()):
        node.remark(
            Topic.CHANGED, "These follow their workflow's schedule, and not the cron that they carry too"
        )
    if trigger.text("calendarId"):
        node.remark(
            Topic.CHANGED, "The scheduling calendar is not in the export, so these run on its days off too"
        )
    zone = zone_of(trigger.text("timezone") or own.text("timezone"))
    start, end = (
        [day for each in (own, shared) if (day := day_of(key, each.text(key), zone))]
        for key in ("startTime", "endTime")
    )
    delay = timedelta(seconds=whole_number("delaySeconds", own.text("delaySeconds")))
    return Trigger(cron, zone, max(start, default=None), min(end, default=None), delay)


def _fill_strategy(node: Node, owners: list[Part]) -> None:
    def owner_of(key: str) -> Part:
        return next((owner for owner in owners if owner.text(key)), owners[0])

    def number(key: str) -> int:
        return whole_number(key, owner_of(key).text(key))

    if owner_of("failureStrategy").text("failureStrategy").lower() == "break":
        node.remark(Topic.LEFT_OUT, "A workflow's stop at the first failure in any branch is not carried")
    mode = owner_of("rerunMode").text("rerunMode")
    node.may_rerun_failed, node.may_rerun_succeeded = one_of("rerunMode", mode, _RERUNS)
    node.retries, node.priority = number("rerunTimes"), number("priority")
    node.retry_delay = timedelta(milliseconds=number("rerunInterval")) or None
    timed = next((owner for owner in owners if whole_number("timeout", owner.text("timeout"))), owners[0])
    set_timeout(node, timed.text("timeout"), timed.text("timeoutUnit"))
