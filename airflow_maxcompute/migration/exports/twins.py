"""Joins two descriptions of one node, so that nothing which only one of them says is lost."""

from __future__ import annotations

from dataclasses import fields

from airflow_maxcompute.migration.exports import node_types
from airflow_maxcompute.migration.exports.workspace import Node, Topic, Trigger


def merge_twin(node: Node, twin: Node) -> None:
    """Add to a node what its twin says. Raise ValueError if they disagree on what runs."""
    differences = [
        f"another value of {name[:40]}"
        for name, value in twin.parameters.items()
        if node.parameters.get(name, value) != value
    ]
    if twin.code is not None and node.code not in (None, twin.code):
        differences.append("other code")
    if twin.data_source and node.data_source not in ("", twin.data_source):
        differences.append("another data source")
    if differences:
        raise ValueError(f"{twin.source} describes this node too, with {differences[-1]}; remove one")
    if node.kind in (node_types.VIRTUAL, node_types.UNKNOWN) and node.code is None:
        node.kind = twin.kind
    if bool(node.trigger.cron) != bool(twin.trigger.cron):
        # What was assumed for lack of a schedule no longer holds.
        lacking = twin if node.trigger.cron else node
        lacking.remarks = [
            each for each in lacking.remarks if lacking.is_manual or each.topic is not Topic.CHANGED
        ]
    node.parameters = twin.parameters | node.parameters
    # In place, since a loop's folder may yet add to it.
    node.inner += [] if node.inner else twin.inner
    for key in ("passed_in", "outputs", "dependencies", "reads", "writes", "remarks"):
        setattr(node, key, [*dict.fromkeys([*getattr(node, key), *getattr(twin, key)])])
    unset = Node(node.name, node.source, node.workflow, node.kind)
    for key in (each.name for each in fields(Node) if each.name not in ("source", "kind", "inner")):
        if getattr(node, key) == getattr(unset, key):
            setattr(node, key, getattr(twin, key))
    if node.is_manual:
        node.trigger = Trigger()
