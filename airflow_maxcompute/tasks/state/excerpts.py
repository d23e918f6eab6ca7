"""What one file of a flow must know of the others to run, so that its worker need not read them.

Only a reading of the whole flow shows that. The DAG processor makes one anyway, so it stores these records
with each version of the graph.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property

from airflow_maxcompute.tasks.model.definition import Fragment, Program, TaskDefinition
from airflow_maxcompute.tasks.model.graph import TaskGraph
from airflow_maxcompute.tasks.model.properties import PARAMETER_PREFIX
from airflow_maxcompute.tasks.model.stored import digest_of, from_stored
from airflow_maxcompute.tasks.model.timing import Period, Timing
from airflow_maxcompute.tasks.state.journal import Store

EXCERPT_SUFFIX = ".excerpt"
OUTLINE_SUFFIX = ".outline"


@dataclass
class Outline:
    """What holds for a whole graph. Its size does not grow with the number of files."""

    root: TaskDefinition
    timing: Timing
    periods: list[Period]
    """The roster's."""
    finalizer: str | None
    parameters: list[tuple[str, str]]
    secret_parameters: list[str]


@dataclass
class Excerpt:
    """One file's place in its graph."""

    task: TaskDefinition
    """Without what the worker reads for itself: its SQL, code and properties."""
    digest: str
    """Of what is left out."""
    has_secret_setting: bool
    priority: int
    follows_condition: bool
    since: datetime | None
    """The roster's."""

    def completed(self, own: TaskDefinition) -> TaskDefinition:
        """Return the task, given what its own file and settings say."""
        stored = self.task
        condition = own.condition and stored.condition and replace(stored.condition, text=own.condition.text)
        return replace(
            own,
            location=stored.location,
            body=stored.body if own.program else own.body,
            after=stored.after,
            needs=stored.needs,
            lineage=stored.lineage,
            condition=condition,
            property_places=stored.property_places,
        )


def without_content(task: TaskDefinition) -> TaskDefinition:
    return replace(
        task,
        body=Fragment("", task.location),
        condition=task.condition and replace(task.condition, text=""),
        comment="",
        property_texts={},
        lineage=task.lineage and replace(task.lineage, writers=()),
        program=task.program and Program(task.program.kind),
    )


def content_digest(masked: TaskDefinition, secret_parameters: Collection[str]) -> str:
    settings = {
        key: text for key, text in masked.property_texts.items() if not key.startswith(PARAMETER_PREFIX)
    }
    parameters = {name: text for name, text in masked.parameters.items() if name not in secret_parameters}
    texts = [masked.flow, masked.body.text, masked.condition and masked.condition.text, masked.program]
    return digest_of(ascii([texts, *(sorted(each.items()) for each in (masked.flags, settings, parameters))]))


def read_outline(graph_store: Store, root: str) -> Outline | None:
    stored = graph_store.get(root + OUTLINE_SUFFIX)
    return None if stored is None else from_stored(Outline, stored)


def read_excerpt(graph_store: Store, name: str) -> Excerpt | None:
    stored = graph_store.get(name + EXCERPT_SUFFIX)
    return None if stored is None else from_stored(Excerpt, stored)


class TasksOnDemand(Mapping[str, TaskDefinition]):
    """Holds a few of a graph's tasks, and reads the others when one is asked for."""

    def __init__(self, known: Mapping[str, TaskDefinition], read_all: Callable[[], TaskGraph]) -> None:
        self._known, self._read_all = known, read_all

    def __getitem__(self, name: str) -> TaskDefinition:
        return self._known[name] if name in self._known else self._all[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._all)

    def __len__(self) -> int:
        return len(self._all)

    @cached_property
    def _all(self) -> Mapping[str, TaskDefinition]:
        return self._read_all().tasks


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class ExcerptedGraph(TaskGraph):
    """A graph as one task's worker sees it. It answers an ordinary try's questions from the records.

    Any other question makes its `TasksOnDemand` read the whole flow, which is slow and just as right.
    """

    outline: Outline = field(repr=False)
    excerpt: Excerpt = field(repr=False)

    @property
    def root(self) -> TaskDefinition:
        return self.outline.root

    @property
    def has_children(self) -> bool:
        return True

    @cached_property
    def finalizer(self) -> str | None:
        return self.outline.finalizer

    @cached_property
    def timing(self) -> Timing:
        return self.outline.timing

    @cached_property
    def parameters(self) -> list[tuple[str, str]]:
        return self.outline.parameters

    @cached_property
    def secret_parameters(self) -> set[str]:
        return set(self.outline.secret_parameters)

    def is_own(self, name: str) -> bool:
        return name == self.excerpt.task.name

    def priority(self, name: str) -> int:
        if self.is_own(name) and name not in self.assigned_priorities:
            return self.excerpt.priority
        return super().priority(name)

    def follows_condition(self, name: str) -> bool:
        return self.excerpt.follows_condition if self.is_own(name) else super().follows_condition(name)

    @cached_property
    def _needs_ledger(self) -> bool:
        return self.timing.needs_ledger
