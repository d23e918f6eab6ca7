"""Gathers the nodes and workflows of a FlowSpec export's documents."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import NamedTuple

from airflow_maxcompute.errors import Error
from airflow_maxcompute.migration.exports import flowspec_layouts as layouts
from airflow_maxcompute.migration.exports import flowspec_nodes as fields
from airflow_maxcompute.migration.exports.documents import Part, objects_in, read_documents
from airflow_maxcompute.migration.exports.files import Files, Name
from airflow_maxcompute.migration.exports.twins import merge_twin
from airflow_maxcompute.migration.exports.workspace import (
    Dependency,
    Node,
    Remark,
    Table,
    Topic,
    Workflow,
    Workspace,
    refusal,
)

_LEFT_OUT = {
    "fileResources": "Resources",
    "functions": "Functions",
    "datasources": "Data sources",
    "dqcRules": "Data quality rules",
    "components": "SQL components",
}
_OF_NODES = ("", "node", "manualnode", "workflow", "cycleworkflow", "manualworkflow", "triggerworkflow")
_SHARED_SCOPES = {"workflow": "workflow", "workflowparameter": "workflow", "workspace": "workspace"}
_MAX_NESTING = 10


@dataclass(frozen=True)
class _Scope:
    """What holds a node: a workflow, or a loop within one."""

    workflow: Workflow
    settings: Part
    is_manual: bool
    members: list[Node]
    depth: int = 0


class _Waiting(NamedTuple):
    """An entry of `dependencies`, whose node may be in a document that is yet to be read."""

    source: str
    id: str
    dependencies: list[Dependency]
    remarks: list[Remark]
    neighbours: list[Node]
    lone: list[Node]
    """The document's only node, if it has just one."""


def read_flowspec(files: Files) -> Workspace:
    reader, faults = _Reader(files), dict[Name, Error]()
    files.use(*(name for name in files.names if layouts.METADATA in name.parts or name.name == "SPEC.FORMAT"))
    found: list[tuple[Name, Part]] = []
    for name in filter(layouts.may_be_spec, files.names):
        try:
            documents = read_documents(files, name)
        except Error as error:
            faults[name] = error
            continue
        if layouts.is_spec(name) and not documents:
            raise refusal(files.shown(name), "this is not FlowSpec, since it has neither 'kind' nor 'spec'")
        found += [(name, document) for document in documents]
    # Workflows and outer folders come first, since they hold the others.
    found.sort(key=lambda each: (not each[1].spec.get("workflows"), len(each[0].parts)))
    for name, document in found:
        files.use(name)
        with _blaming(files.shown(name)):
            reader.read(name, document)
    # A sync node's code is JSON too, but need not be valid until its parameters are filled in.
    for name in sorted(faults.keys() - reader.code_files):
        raise faults[name]
    return reader.finished()


@contextmanager
def _blaming(place: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise refusal(place, str(error)) from None


class _Reader:
    def __init__(self, files: Files) -> None:
        self._files, self._workspace = files, Workspace()
        self.code_files: set[Name] = set()
        self._scopes: list[_Scope] = []
        self._by_folder: dict[Name, _Scope] = {}
        self._by_name: dict[str, _Scope] = {}
        self._waiting: list[_Waiting] = []
        self._lone: set[Node] = set()
        """The nodes that have a document to themselves."""
        self._by_id: dict[str, _Scope] = {}
        """Each workflow, by its name, its outputs and its path in the console."""
        self._aliases: dict[tuple[str, str], str] = {}
        """The output that each `reference` node stands for, by its file and id."""

    def read(self, name: Name, document: Part) -> None:
        spec, kind = Part(document.spec, document.spec), document.text("kind").lower()
        self._note_other_objects(name, spec)
        if kind not in _OF_NODES:
            if not any(spec.fields.get(key) for key in (*_LEFT_OUT, "tables")):
                self._workspace.left_out.append((f"Documents of the kind {document.text('kind')}", str(name)))
            return
        is_manual, workflows, nodes = kind.startswith("manual"), spec.parts("workflows"), spec.parts("nodes")
        # In a folder of its own, a workflow may be written as a node, or as the document's whole body.
        if len(nodes) == 1 and fields.kind_of(nodes[0], "") in ("WORKFLOW", "MANUAL_WORKFLOW"):
            workflows, nodes = [*workflows, *nodes], []
        elif not (nodes or workflows) and kind.endswith("workflow") and spec.text("name"):
            workflows = [spec]
        scopes = [self._read_workflow(name, spec, part, is_manual) for part in workflows]
        if nodes:
            scope = self._scope_of_loose_nodes(name, spec, nodes)
            scope.workflow.parameters |= _shared_parameters(spec)
            settings = spec if spec.part("trigger", "triggers") else scope.settings
            scope = replace(scope, settings=settings, is_manual=is_manual or scope.is_manual)
            self._read_nodes(name, spec, nodes, scope)
        elif spec not in workflows:
            self._note_dependencies(name, spec, scopes[0].members if scopes else [], [])

    def finished(self) -> Workspace:
        self._workspace.nodes = [node for scope in self._scopes for node in scope.members]
        by_id = defaultdict(list)
        for node in self._workspace.nodes:
            by_id[node.id].append(node)
        for entry in self._waiting:
            self._attach(entry, by_id.get(entry.id, []))
        empty = [scope.workflow.name for scope in self._scopes if not scope.members]
        self._workspace.left_out += [("Workflows without nodes", name) for name in empty]
        return self._workspace

    def _attach(self, entry: _Waiting, anywhere: list[Node]) -> None:
        dependencies = [
            each._replace(target=self._aliases.get((entry.source, each.target), each.target))
            for each in entry.dependencies
        ]
        near = [node for node in entry.neighbours if node.id == entry.id]
        nodes = [node for node in near if node in entry.lone] or near or anywhere
        nodes = nodes or [node for node in entry.neighbours if node.name == entry.id]
        if not nodes and entry.id in self._by_id:
            self._by_id[entry.id].workflow.dependencies += dependencies
        elif not (nodes or entry.lone) and dependencies:
            detail = f"it lists what {entry.id[:200]!r} waits for, but no node has that id; mend its nodeId"
            raise refusal(entry.source, detail)
        else:
            for node in nodes or entry.lone:
                node.dependencies += dependencies
                node.remarks += entry.remarks

    def _note_other_objects(self, name: Name, spec: Part) -> None:
        for key, kind in _LEFT_OUT.items():
            for each in (Part(each, spec.spec) for each in objects_in(spec.fields.get(key))):
                self._workspace.left_out.append((kind, each.text("name") or each.text("id") or str(name)))
                if key == "fileResources" and (file := name.with_name(layouts.stem_of(name) or "-")) != name:
                    self.code_files.add(file)
                    self._files.use(file)
        artifacts = [each for each in objects_in(spec.fields.get("artifacts")) if each.get("ddl")]
        for item in (*artifacts, *objects_in(spec.fields.get("tables"))):
            self._workspace.add_table(_table(Part(item, spec.spec)))

    def _read_workflow(self, name: Name, spec: Part, part: Part, is_manual: bool) -> _Scope:
        script = part.part("script", "scripts")
        own = fields.parameters_in(script.parts("parameters", "variables"))
        workflow = Workflow(
            part.text("name") or spec.text("name") or layouts.stem_of(name),
            [*filter(None, [part.text("id")]), *fields.outputs_of(part)],
            fields.inputs_of(part),
            _shared_parameters(spec) | {f"workflow.{key}": value for key, value in own.items()},
            part.text("description").strip(),
        )
        command = script.part("runtime").text("command") or layouts.command_beside(self._files, name)
        is_manual |= "manual" in f"{command} {part.text('type')}".lower()
        scope = _Scope(workflow, part, is_manual, [])
        self._scopes.append(scope)
        self._by_id |= dict.fromkeys(
            filter(None, [workflow.name, script.text("path"), *workflow.outputs]), scope
        )
        self._by_folder[layouts.folder_of_members(self._files, name)] = scope
        self._files.use(name.with_name(layouts.stem_of(name) or "-"))
        self._read_nodes(name, part, part.parts("nodes"), scope)
        return scope

    def _scope_of_loose_nodes(self, name: Name, spec: Part, nodes: list[Part]) -> _Scope:
        path = nodes[0].part("script", "scripts").text("path")
        container = nodes[0].part("metadata").part("container").text("uuid")
        holders = [
            *map(self._by_folder.get, name.parents),
            *map(self._by_id.get, [container, path.rpartition("/")[0]]),
        ]
        if outer := next(filter(None, holders), None):
            return outer
        is_lone = len(nodes) == 1
        label = "" if is_lone and spec.text("name") == nodes[0].text("name") else spec.text("name")
        title = (
            layouts.workflow_in_path(name, path if is_lone else "")
            or label
            or (layouts.folder_of(name) or self._files.title if is_lone else layouts.stem_of(name))
        )
        if title not in self._by_name:
            self._by_name[title] = _Scope(Workflow(title), Part({}, {}), False, [])
            self._scopes.append(self._by_name[title])
        if label and not is_lone and spec.text("id"):
            self._by_name[title].workflow.outputs.append(spec.text("id"))
        return self._by_name[title]

    def _read_nodes(self, name: Name, holder: Part, parts: list[Part], scope: _Scope) -> None:
        is_lone, read = len(parts) == 1 and holder.fields is holder.spec, []
        for part in parts:
            title = part.text("name") or part.text("id") or layouts.stem_of(name)
            with _blaming(f"{self._files.shown(name)}: node {title[:200]}"):
                if output := part.part("reference").name_in("output"):
                    self._aliases[self._files.shown(name), part.text("id")] = output
                else:
                    read.append(self._read_node(name, part, title, scope, is_lone))
        self._note_dependencies(name, holder, scope.members, read if is_lone else [])

    def _note_dependencies(self, name: Name, holder: Part, neighbours: list[Node], lone: list[Node]) -> None:
        source = self._files.shown(name)
        self._waiting += [
            _Waiting(source, *entry, neighbours, lone) for entry in fields.dependencies_in(holder)
        ]

    def _read_node(self, name: Name, part: Part, title: str, scope: _Scope, is_lone: bool) -> Node:
        kind = fields.kind_of(part, layouts.command_beside(self._files, name) if is_lone else "")
        node = Node(title, self._files.shown(name), scope.workflow, kind, part.text("id") or title)
        fields.fill_node(node, part, scope.settings, scope.is_manual or bool(scope.depth))
        self._read_code(node, name, part, [layouts.stem_of(name), title] if is_lone else [title])
        if node.kind in fields.CONTAINERS.values():
            self._read_body(node, name, part, scope, is_lone)
        # A workflow or a loop may list a node that also has a folder, with the fuller description.
        for twin in [each for each in scope.members if (each.id, each.name) == (node.id, node.name)]:
            # Without an id, nodes in two subfolders may just have the same name.
            if part.text("id") or (is_lone and twin not in self._lone):
                merge_twin(node, twin)
                scope.members.remove(twin)
        self._lone.update([node] if is_lone else [])
        scope.members.append(node)
        return node

    def _read_code(self, node: Node, name: Name, part: Part, stems: list[str]) -> None:
        node.code, script = fields.inline_code(part), part.part("script", "scripts")
        # Beside a document that holds the code itself, a file of the node's name may be anything.
        if node.code is not None and not layouts.is_spec(name):
            return
        if file := layouts.code_file(self._files, name, stems, script.text("path")):
            self.code_files.add(file)
            self._files.use(file)
            code = self._files.read(file)
            if code.strip() and script.text("content") and code.split() != (node.code or b"").split():
                node.remark(
                    Topic.CHANGED, "The document holds other code than the file beside it, which was taken"
                )
            node.code = code if code.strip() or node.code is None else node.code

    def _read_body(self, node: Node, name: Name, part: Part, outer: _Scope, is_lone: bool) -> None:
        if outer.depth >= _MAX_NESTING:
            raise ValueError("its loops are nested too deeply")
        scope = replace(outer, members=node.inner, depth=outer.depth + 1)
        if is_lone:
            self._by_folder[layouts.folder_of_members(self._files, name)] = scope
        for body in map(part.part, fields.CONTAINERS):
            self._read_nodes(name, body, [*body.parts("nodes"), *filter(None, [body.part("while")])], scope)


def _table(part: Part) -> Table:
    guid = part.text("guid")
    engine = part.text("engineType") or part.text("calcEngine")
    return Table(
        part.text("name") or guid or part.text("id"),
        part.text("ddl") or part.part("script", "scripts").text("content"),
        engine or (guid.partition(".")[0] if guid.count(".") > 1 else ""),
    )


def _shared_parameters(spec: Part) -> dict[str, str]:
    return {
        f"{_SHARED_SCOPES[scope]}.{each.text('name')}": each.text("value")
        for each in spec.parts("variables")
        if (scope := each.text("scope").lower()) in _SHARED_SCOPES
    }
