"""Reads a Migration Assistant package: a `workflow.xml` for each workflow, and an XML file for each table."""

from __future__ import annotations

import json
import re
from datetime import timedelta
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from airflow_maxcompute.migration.exports.files import Files, Name
from airflow_maxcompute.migration.exports.node_types import kind_named
from airflow_maxcompute.migration.exports.values import (
    day_of,
    one_of,
    set_timeout,
    split_parameters,
    whole_number,
)
from airflow_maxcompute.migration.exports.workspace import (
    USUAL_ZONE,
    Dependency,
    Link,
    Node,
    Table,
    Topic,
    Trigger,
    Workflow,
    Workspace,
    refusal,
)

_LEFT_OUT = {"datasources": "Data sources", "queries": "Ad hoc queries", "components": "SQL components"}
_SWITCH = {"": False, "false": False, "true": True}
_RERUNS = {
    "": (True, True),
    "UNKNOWN": (True, True),
    "ALL_ALLOWED": (True, True),
    "FAILURE_ALLOWED": (True, False),
    "ALL_DENIED": (False, False),
}
_PREVIOUS_CYCLES: dict[str, tuple[Link, ...]] = {
    "": (),
    "0": (),
    "1": (Link.OTHER,),
    "2": (Link.CHILDREN,),
    "3": (Link.SELF,),
    "13": (Link.OTHER, Link.SELF),
    "23": (Link.CHILDREN, Link.SELF),
}
_ENTITY = re.compile(r"&(?:(amp|lt|gt|quot|apos)|#([0-9]{1,6})|#x([0-9a-fA-F]{1,5}));")
_ENTITIES = {"amp": "&", "lt": "<", "gt": ">", "quot": '"', "apos": "'"}
_JAVA_ESCAPE = re.compile(r"\\(?:u([0-9a-fA-F]{4})|(.))", re.DOTALL)
_CONTROLS = {"n": "\n", "r": "\r", "t": "\t", "b": "\b", "f": "\f"}
_ESCAPED = frozenset([*_CONTROLS, *"\\/'\""])
_MAX_NESTING = 10


class _Builder(ElementTree.TreeBuilder):
    def doctype(self, name: str, pubid: str | None, system: str | None) -> None:
        # Only a DOCTYPE can define entities, which may expand without limit.
        raise ValueError("it has a DOCTYPE, which no export does")


def is_package(files: Files) -> bool:
    names = [name.name.lower() for name in files.names]
    return "workflow.xml" in names or (len(names) == 1 and names[0].endswith(".xml"))


def read_package(files: Files) -> Workspace:
    workspace = Workspace()
    for name in files.names:
        if name.name.lower() == "workflow.xml" or len(files.names) == 1:
            _read_workflow(workspace, files, name)
        elif name.parent.name == "tables" and name.suffix == ".xml":
            _add_table(workspace, _parse(files, name), files.shown(name), name.stem)
        elif name.parent.name in _LEFT_OUT:
            workspace.left_out.append((_LEFT_OUT[name.parent.name], name.stem))
        elif name.name != "project.xml":
            continue
        files.use(name)
    if workspace.nodes:
        workspace.left_out.append(("The time zone, which a package lacks, and is taken to be", USUAL_ZONE))
    return workspace


def _parse(files: Files, name: Name) -> Element:
    try:
        return ElementTree.fromstring(files.read(name), ElementTree.XMLParser(target=_Builder()))
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        detail = f"this cannot be read as XML in UTF-8 ({error}); export it again"
        raise refusal(files.shown(name), detail) from None


def _read_workflow(workspace: Workspace, files: Files, name: Name) -> None:
    root, shown = _parse(files, name), files.shown(name)
    if root.tag != "Workflow":
        raise refusal(shown, f"this is not Migration Assistant's workflow: it holds {root.tag}, not Workflow")
    workflow = Workflow(root.get("name") or name.parent.name or files.title)
    given = root.findtext("Parameters", "").strip()
    try:
        shared = _json_object("Parameters", given) if given.startswith("{") else split_parameters(given)
    except ValueError as error:
        raise refusal(shown, str(error)) from None
    workflow.parameters = {f"workflow.{key}": value for key, value in shared.items()}
    is_manual = root.get("type") == "MANUAL_BUSINESS" or root.get("scheduled") == "false"
    nodes = [_read_node(each, shown, workflow, is_manual) for each in root.iterfind("Nodes/Node")]
    workspace.nodes += nodes
    workspace.left_out += [] if nodes else [("Workflows without nodes", workflow.name)]
    for kind in ("Resource", "Function"):
        workspace.left_out += [
            (f"{kind}s", each.get("name", "")) for each in root.iterfind(f"{kind}s/{kind}")
        ]
    files.use(*files.inside(name.parent / "resources"))
    for table in root.iterfind("Tables/Table"):
        _add_table(workspace, table, shown, "")


def _add_table(workspace: Workspace, table: Element, source: str, usual_name: str) -> None:
    name = table.get("name") or usual_name
    try:
        workspace.add_table(Table(name, _text(table, "ddl"), table.get("engineType", "")))
    except ValueError as error:
        raise refusal(source, str(error)) from None


def _read_node(element: Element, source: str, workflow: Workflow, is_manual: bool, depth: int = 0) -> Node:
    node = Node(element.get("name", ""), source, workflow, kind_named(element.get("type", "")))
    try:
        if depth > _MAX_NESTING:
            raise ValueError("its loops are nested too deeply")
        _fill_node(node, element)
        _fill_schedule(node, element, is_manual)
    except ValueError as error:
        raise refusal(f"{source}: node {node.name[:200]}", str(error)) from None
    inner = element.iterfind("InnerNodes/Node")
    node.inner = [_read_node(each, source, workflow, True, depth + 1) for each in inner]
    return node


def _fill_node(node: Node, element: Element) -> None:
    node.code = None if element.find("Code") is None else _text(element, "Code").encode()
    node.description = _text(element, "Description")
    node.data_source = element.get("connection", "")
    node.parameters = split_parameters(_text(element, "Parameter"))
    node.passed_in = [each.get("paramName", "") for each in element.iterfind("InputContexts/InputContext")]
    node.outputs = [data for each in element.iterfind("Outputs/Output") if (data := each.get("data"))]
    inputs = (each.get("data") for each in element.iterfind("Inputs/Input"))
    node.dependencies = [Dependency(Link.NORMAL, data) for data in inputs if data]
    for link in one_of("dependentType", element.get("dependentType", ""), _PREVIOUS_CYCLES):
        targets = re.findall(r"[^,\s]+", element.get("dependentDataNode", "")) if link is Link.OTHER else [""]
        node.dependencies += [Dependency(link, target) for target in targets]


def _fill_schedule(node: Node, element: Element, is_manual: bool) -> None:
    def number(key: str) -> int:
        return whole_number(key, element.get(key, ""))

    use, cron = element.get("useType", "SCHEDULED").upper(), element.get("cronExpress", "").strip()
    node.is_frozen = one_of("pauseSchedule", element.get("pauseSchedule", ""), _SWITCH)
    node.is_dry_run = use == "SKIP"
    node.may_rerun_failed, node.may_rerun_succeeded = one_of(
        "rerunMode", element.get("rerunMode", ""), _RERUNS
    )
    node.retries, node.priority = number("taskRerunTime"), number("priority")
    node.retry_delay = timedelta(milliseconds=number("taskRerunInterval")) or None
    extra = _json_object("extraConfig", element.get("extraConfig") or "{}")
    set_timeout(node, extra.pop("timeout", ""), extra.pop("timeoutUnit", ""))
    for key in (key for key in extra if extra[key] not in ("", "false")):
        node.remark(Topic.LEFT_OUT, f"The setting {key[:40]} is not carried")
    if is_manual or use.startswith("MANUAL"):
        return
    if use not in ("SCHEDULED", "SKIP") or not cron:
        cause = f"The useType is {use[:40]}" if cron else "The export gives no schedule"
        node.remark(Topic.CHANGED, f"{cause}, so these run only by hand")
        return
    start, end = (
        day_of(key, element.get(key, ""), USUAL_ZONE) for key in ("startEffectDate", "endEffectDate")
    )
    node.trigger = Trigger(cron, USUAL_ZONE, start, end)


def _json_object(key: str, text: str) -> dict[str, str]:
    try:
        fields = json.loads(text).items()
        return {
            name: each if isinstance(each, str) else json.dumps(each)
            for name, each in fields
            if each is not None
        }
    except (ValueError, AttributeError, RecursionError):
        raise ValueError(f"{key} is not a JSON object; export it again") from None


def _text(parent: Element, tag: str) -> str:
    """Return an element's text. The package escapes it as for Java and then for XML, even within CDATA."""
    text = parent.findtext(f"{tag}/{tag}") or parent.findtext(tag, "")
    text = _ENTITY.sub(
        lambda match: _ENTITIES.get(match[1]) or chr(int(match[2]) if match[2] else int(match[3], 16)), text
    )
    is_unknown = any(match[2] and match[2] not in _ESCAPED for match in _JAVA_ESCAPE.finditer(text))
    if is_unknown or ("\\" in text and "\n" in text.strip()):
        raise ValueError(
            f"its {tag} is not escaped as exported, so its backslashes are ambiguous; export it again"
        )
    text = _JAVA_ESCAPE.sub(
        lambda match: chr(int(match[1], 16)) if match[1] else _CONTROLS.get(match[2], match[2]), text
    )
    # Java writes a character beyond U+FFFF as two escapes.
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
