"""What an import is going to write. Each stage fills in its part."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from datetime import date
from graphlib import TopologicalSorter
from typing import Any, NamedTuple

from airflow_maxcompute.migration.exports.workspace import Node, Topic
from airflow_maxcompute.migration.importing.schedules import Cron


class Note(NamedTuple):
    topic: Topic
    text: str
    """Tasks with the same note share a line of the report, which ends with their names."""
    detail: str | Task = ""


@dataclass(eq=False)
class Task:
    node: Node
    cron: Cron | None
    """None if it runs only by hand."""
    name: str = ""
    schedule: str = ""
    parents: list[Task] = field(default_factory=list)
    """This and `previous` are the edges that were drawn in DataWorks."""
    previous: list[Task] = field(default_factory=list)
    parameters: dict[str, str] = field(default_factory=dict)
    keys: dict[str, Any] = field(default_factory=dict)
    """Its section of flow.toml, apart from its schedule, parameters and edges."""
    edges: dict[str, Any] = field(default_factory=dict)
    files: dict[str, bytes] = field(default_factory=dict)
    notes: list[Note] = field(default_factory=list)

    def note(self, topic: Topic, text: str, detail: str | Task = "") -> None:
        self.notes.append(Note(topic, text, detail))

    def freeze(self, reason: str, detail: str | Task = "") -> None:
        self.keys["frozen"] = True
        self.note(Topic.TO_DECIDE, reason, detail)

    @property
    def is_frozen(self) -> bool:
        """Whether it was frozen in DataWorks, or by the import."""
        return "frozen" in self.keys

    @property
    def is_step(self) -> bool:
        return "step" in self.keys

    @property
    def text(self) -> str:
        """Its code, and any conditions, as far as a search for ASCII words needs them."""
        conditions = (self.keys.get(key, "") for key in ("when", "wait_until"))
        codes = (node.text for node in (self.node, *self.node.body))
        return "\n".join([*codes, *conditions])


@dataclass(eq=False)
class Flow:
    title: str
    """The workflow's name in DataWorks."""
    zone: str
    tasks: list[Task]
    name: str = ""
    start: date | None = None
    end: date | None = None


@dataclass
class Plan:
    flows: list[Flow]
    node_count: int
    tables: dict[str, bytes]
    """The files of DDL, by their paths."""
    left_out: list[tuple[str, str]]
    folded: list[Task] = field(default_factory=list)
    """The virtual nodes whose place a flow's root has taken."""

    @property
    def tasks(self) -> list[Task]:
        return [task for flow in self.flows for task in flow.tasks]


def in_order(tasks: Iterable[Task]) -> list[Task]:
    return list(TopologicalSorter({task: task.parents for task in tasks}).static_order())


def reachable(start: Iterable[Task], onward: Callable[[Task], Iterable[Task]]) -> set[Task]:
    """Return these tasks, and all that `onward` leads to from them."""
    found, waiting = set[Task](), list(start)
    while waiting:
        if (task := waiting.pop()) not in found:
            found.add(task)
            waiting += onward(task)
    return found
