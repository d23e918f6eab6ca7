"""Writes a made-up workspace in each of DataWorks' export formats.

The fields follow the Java models in aliyun/dataworks-spec. No real export was at hand.
"""

import json
import zipfile
from dataclasses import dataclass, field
from datetime import datetime
from xml.sax.saxutils import escape, quoteattr
from zoneinfo import ZoneInfo

import yaml

ROOT = "shop_root"
SUFFIXES = {"ODPS_SQL": ".sql", "ODPS_SCRIPT": ".ms", "DI": ".json", "DIDE_SHELL": ".sh", "PYODPS3": ".py"}
RERUN_MODES = {"Allowed": "ALL_ALLOWED", "FailureAllowed": "FAILURE_ALLOWED", "Denied": "ALL_DENIED"}


@dataclass
class Node:
    name: str
    code: str | None = "SELECT 1;"
    after: list[str] = field(default_factory=list)
    """Nodes' names, or outputs if they have a dot."""
    cron: str = "00 00 02 * * ?"
    kind: str = "ODPS_SQL"
    workflow: str = "shop"
    previous: list[str] = field(default_factory=list)
    """Also "self" and "children"."""
    parameters: str = ""
    state: str = "Normal"
    is_manual: bool = False
    start: str = "1970-01-01"
    end: str = "9999-01-01"
    rerun_mode: str = "Allowed"
    retries: int = 0
    retry_minutes: int = 3
    priority: int = 1
    source: str = "odps_first"
    inner: list["Node"] = field(default_factory=list)
    more: dict = field(default_factory=dict)
    """Further fields, for FlowSpec alone."""

    @property
    def id(self):
        return f"{self.workflow}/{self.name}".encode().hex()


def sync(reader, writer, partition=None):
    ends = [("reader", *reader), ("writer", *writer)]
    steps = [
        {"category": side, "stepType": kind, "parameter": {"table": table}} for side, kind, table in ends
    ]
    steps[1]["parameter"]["partition"] = partition
    return json.dumps({"type": "job", "steps": steps})


def check_rule(table, **more):
    # The guide shows all these names but `loops`, which is a guess.
    rule = {
        "dataSourceType": "MaxCompute",
        "table": table,
        "partitions": [{"name": "ds", "value": "${bizdate}"}],
        "condition": {"kind": "PARTITION_EXISTS"},
        "stopStrategy": {"kind": "END_AT_LOOPS", "config": {"intervalInMinute": 5, "loops": 24}},
    }
    return json.dumps(rule | more)


def output(name):
    return name if "." in name else f"shop.{name}"


def by_workflow(nodes):
    return {
        name: [each for each in nodes if each.workflow == name] for name in {n.workflow: 0 for n in nodes}
    }


def spec_node(node, *, has_code=True):
    pairs = [word.partition("=") for word in node.parameters.split()]
    parameters = [{"name": name, "value": value, "scope": "NodeParameter"} for name, _, value in pairs]
    if not all(sign for _, sign, _ in pairs) or '"' in node.parameters:
        parameters = [{"name": "-", "type": "NoKvVariableExpression", "value": node.parameters}]
    times = {"startTime": f"{node.start} 00:00:00", "endTime": f"{node.end} 00:00:00"}
    trigger = {"type": "Scheduler", "cron": node.cron, "timezone": "GMT+08:00", **times}
    script = {"path": f"业务流程/{node.workflow}/MaxCompute/{node.name}", "runtime": {"command": node.kind}}
    return {
        "id": node.id,
        "name": node.name,
        "recurrence": node.state,
        "priority": node.priority,
        "timeout": 0,
        "rerunMode": node.rerun_mode,
        "rerunTimes": node.retries,
        "rerunInterval": node.retry_minutes * 60_000,
        "datasource": {"name": node.source, "type": "odps"},
        "script": {**script, "parameters": parameters, **({"content": node.code} if has_code else {})},
        "trigger": {"type": "Manual"} if node.is_manual else trigger,
        "outputs": {"nodeOutputs": [{"data": node.id}, {"data": output(node.name)}]},
        **({"for-each": {"nodes": [*map(spec_node, node.inner)]}} if node.inner and has_code else {}),
        **node.more,
    }


def spec_dependencies(node):
    special = {"self": "CrossCycleDependsOnSelf", "children": "CrossCycleDependsOnChildren"}
    depends = [{"type": "Normal", "output": name} for name in [*map(output, node.after)] or [ROOT]]
    for name in node.previous:
        other = {"type": "CrossCycleDependsOnOtherNode", "output": output(name)}
        depends.append({"type": special[name]} if name in special else other)
    return {"nodeId": node.id, "depends": depends}


def document(nodes, *, has_code=True, kind="CycleWorkflow", **more):
    spec = {"nodes": [spec_node(each, has_code=has_code) for each in nodes]}
    return {
        "version": "1.1.0",
        "kind": kind,
        "spec": spec | {"flow": [*map(spec_dependencies, nodes)]} | more,
    }


def workflow_document(name, nodes, **more):
    spec = document(nodes)["spec"]
    script = {"path": name, "runtime": {"command": "WORKFLOW"}}
    workflow = {"id": f"id_of_{name}", "name": name, "script": script, "nodes": spec["nodes"]}
    workflow |= {"dependencies": spec["flow"], **more}
    return {"version": "1.1.0", "kind": "CycleWorkflow", "spec": {"workflows": [workflow]}}


def as_json(value):
    return json.dumps(value, ensure_ascii=False, indent=1)


def _beside(node, stem, suffix, is_package=False):
    files = {stem + suffix: as_json(document([node], has_code=False))}
    if node.code is not None:
        files[stem + SUFFIXES.get(node.kind, ".sql")] = node.code
    folder = stem.rpartition("/")[0]
    if is_package:
        files |= {f"{folder}/.dataworks/metadata.json": "{}", f"{folder}/.dataworks/{node.kind}.type": ""}
    for each in node.inner:
        files |= _beside(each, f"{folder}/{each.name}/{each.name}", suffix, is_package)
    return files


def folder_per_node(nodes):
    files = {}
    for name, members in by_workflow(nodes).items():
        files |= {f"{name}/{name}.spec.json": as_json(workflow_document(name, [])), f"{name}/{name}": ""}
        for node in members:
            files |= _beside(node, f"{name}/{node.name}/{node.name}", ".spec.json", is_package=True)
    return files


def marked_folder(nodes):
    files = {"export/SPEC.FORMAT": ""}
    for node in nodes:
        stem = f"export/DataStudio/业务流程/{node.workflow}/MaxCompute/{node.name}/{node.name}"
        files |= _beside(node, stem, ".schedule.json")
    return files


def flow_files(nodes):
    files = {}
    for node in nodes:
        files |= _beside(node, f"Business Flow/{node.workflow}/MaxCompute/{node.name}", ".flow")
    return files


def json_documents(nodes):
    return {
        f"{name}.json": as_json(workflow_document(name, each)) for name, each in by_workflow(nodes).items()
    }


def yaml_documents(nodes):
    groups = by_workflow(nodes).items()
    return {f"{name}.yaml": yaml.safe_dump(document(each), allow_unicode=True) for name, each in groups}


def escaped(text):
    """Escape as the package's writer does: for Java, and then for XML."""
    return f"<![CDATA[{escape(json.dumps(text)[1:-1], {chr(34): '&quot;', chr(39): '&apos;'})}]]>"


def xml_node(node):
    named = [output(name) for name in node.previous if name not in ("self", "children")]
    kinds = "1" * bool(named) + "2" * ("children" in node.previous) + "3" * ("self" in node.previous)
    start, end = (
        int(datetime.fromisoformat(day).replace(tzinfo=ZoneInfo("Asia/Shanghai")).timestamp() * 1000)
        for day in (node.start, node.end)
    )
    attributes = {
        "name": node.name,
        "type": node.kind,
        "cronExpress": node.cron,
        "startEffectDate": start,
        "endEffectDate": end,
        "pauseSchedule": str(node.state == "Pause").lower(),
        "useType": "MANUAL_WORKFLOW" if node.is_manual else "SKIP" if node.state == "Skip" else "SCHEDULED",
        "rerunMode": RERUN_MODES[node.rerun_mode],
        "taskRerunTime": node.retries,
        "taskRerunInterval": node.retry_minutes * 60_000,
        "priority": node.priority,
        "connection": node.source,
        "dependentType": kinds or 0,
        "dependentDataNode": ",".join(named),
    }
    inputs = "".join(f"<Input data={quoteattr(name)}/>" for name in [*map(output, node.after)] or [ROOT])
    return f"""
    <Node {" ".join(f"{key}={quoteattr(str(value))}" for key, value in attributes.items())}>
      {"" if node.code is None else f"<Code>{escaped(node.code)}</Code>"}
      <Parameter>{escaped(node.parameters)}</Parameter>
      <Inputs>{inputs}</Inputs>
      <Outputs><Output data={quoteattr(output(node.name))}/></Outputs>
      <InnerNodes>{"".join(map(xml_node, node.inner))}</InnerNodes>
    </Node>"""


def assistant_package(nodes):
    files = {"project.xml": '<Project name="shop"/>'}
    for name, members in by_workflow(nodes).items():
        kind = "MANUAL_BUSINESS" if all(node.is_manual for node in members) else "BUSINESS"
        body = f"<Nodes>{''.join(map(xml_node, members))}</Nodes>"
        text = f'<Workflow name={quoteattr(name)} type="{kind}">{body}</Workflow>'
        files[f"src/workflows/{kind}_{name}/workflow.xml"] = text
    return files


FORMATS = [folder_per_node, marked_folder, flow_files, json_documents, yaml_documents, assistant_package]


def saved(files, folder):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder


def zipped(files, path):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return path
