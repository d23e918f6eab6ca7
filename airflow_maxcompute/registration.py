"""Where a task lives in Airflow. The DAG factory writes by these names, and `control` reads by them."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from airflow_maxcompute.errors import Error, InterfaceError
from airflow_maxcompute.tasks.definition import TaskDefinition
from airflow_maxcompute.tasks.graph import TaskGraph, build_graphs
from airflow_maxcompute.tasks.stored import from_stored, to_stored

TAG = "maxcompute"
PROBLEMS_DAG_PREFIX = "maxcompute_problems"
LOADER_DAG_PREFIX = "maxcompute_loader"
VARIABLE_PREFIX = "maxcompute.task."
STATE_ASSET_PREFIX = "maxcompute.state."
GRAPH_POOL_PREFIX = "maxcompute.graph."


@dataclass(frozen=True)
class Origin:
    """Who made a task by SQL, when, and for which project."""

    project: str
    owner: str
    created: datetime
    modified: datetime


@dataclass(frozen=True)
class Registration:
    """A task and its connection: the `doc_json` of its operator and, if made by SQL, a Variable's value."""

    definition: TaskDefinition
    conn_id: str
    origin: Origin | None = None
    timezone: str | None = None
    """The loader's zone."""

    def to_json(self) -> str:
        return json.dumps(to_stored(self), ensure_ascii=False, indent=1)

    @classmethod
    def from_json(cls, text: str) -> Registration:
        try:
            return from_stored(cls, json.loads(text))
        except json.JSONDecodeError as error:
            raise InterfaceError(f"a stored task is not JSON: {error}") from error


class RegisteredGraph(NamedTuple):
    graph: TaskGraph
    tasks: Mapping[str, Registration]


def registered_graphs(registrations: Iterable[Registration]) -> tuple[list[RegisteredGraph], list[Error]]:
    """Join the tasks of one loader, or of one DAG, into their graphs."""
    by_name = {task.definition.name: task for task in registrations}
    timezone = next((task.timezone for task in by_name.values()), None)
    graphs, errors = build_graphs((task.definition for task in by_name.values()), timezone)
    return [RegisteredGraph(graph, {name: by_name[name] for name in graph.tasks}) for graph in graphs], errors


def variable_key(root: str, name: str) -> str:
    """A child's key starts with its root's, so that a worker can fetch just its own graph."""
    return VARIABLE_PREFIX + ".".join(map(_ascii, dict.fromkeys([root, name])))


def is_key_of_graph(key: str, root: str) -> bool:
    return f"{key}.".startswith(f"{variable_key(root, root)}.")


def task_of_key(key: str) -> str:
    name = key.rpartition(".")[2]
    return (
        name.removeprefix("xn--").encode().decode("punycode", "ignore") if name.startswith("xn--") else name
    )


def state_asset_name(dag_id: str) -> str:
    """Name the asset whose state store outlives the runs of a DAG."""
    return STATE_ASSET_PREFIX + _ascii(dag_id)


def graph_pool_name(dag_id: str) -> str:
    """Name the pool that bounds how many statements a wide graph has in flight."""
    return GRAPH_POOL_PREFIX + _ascii(dag_id)


def _ascii(name: str) -> str:
    """Airflow's API cannot fetch a Variable whose key is not ASCII. No task's name has a hyphen."""
    return name if name.isascii() else f"xn--{name.encode('punycode').decode()}"
