"""A task together with its connection, as a scheduler stores it."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

import msgspec

from airflow_maxcompute.errors import Error, InterfaceError, OperationalError
from airflow_maxcompute.tasks.model.definition import TaskDefinition
from airflow_maxcompute.tasks.model.graph import TaskGraph, build_graphs
from airflow_maxcompute.tasks.model.stored import from_stored, to_stored


class ChangedMeanwhileError(OperationalError):
    """A task was not saved, because someone else had made, changed or deleted it since it was read."""

    @classmethod
    def of(cls, name: str) -> ChangedMeanwhileError:
        return cls(f"task {name} was changed by someone else at the same moment; try again")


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
    """The loader's time zone, for a graph that names none."""
    loader: str = ""
    """The name of the loader that made its DAG, which ends the ids of that loader's own DAGs."""

    def to_json(self) -> str:
        return msgspec.json.format(msgspec.json.encode(to_stored(self)), indent=1).decode()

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
