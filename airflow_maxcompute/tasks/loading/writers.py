"""Finds, for each file of a flow, the tasks of other graphs that write what it reads."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import timedelta
from enum import IntEnum
from typing import NamedTuple

from airflow_maxcompute.errors import Error, semantic_error
from airflow_maxcompute.sql.analysis.lineage import (
    may_be_among,
    may_be_same_table,
    short_name,
    through_views,
)
from airflow_maxcompute.sql.analysis.table_uses import Action, Use, table_uses
from airflow_maxcompute.sql.exports import directives
from airflow_maxcompute.sql.tokens import Source
from airflow_maxcompute.tasks.loading.flows import FlowFile
from airflow_maxcompute.tasks.loading.flows.table_access import (
    Footprint,
    footprint_of,
    lasting_writes,
    without_frozen_work,
)
from airflow_maxcompute.tasks.model.date_expressions import BUILT_INS
from airflow_maxcompute.tasks.model.date_fields import DATE, Moment, fields_shown
from airflow_maxcompute.tasks.model.definition import TaskDefinition, Writer
from airflow_maxcompute.tasks.model.graph import TaskGraph
from airflow_maxcompute.tasks.model.table_names import Resolver

_REFERENCE = re.compile(r"\$\{([^{}]*)\}")
_DAY = timedelta(days=1)
_BUSINESS_DATE = Moment(0, -_DAY)


class _Manner(IntEnum):
    """How a task writes a table. One that writes it too waits only for a lower manner, so never mutually."""

    FILLS = 0
    REFILLS = 1
    """Overwrites the table or a partition, and reads the table too."""
    APPENDS = 2
    AMENDS = 3


class _Kind(NamedTuple):
    """What decides whether a write is waited for. Writes that agree in it are judged together."""

    table: str
    graph: str
    manner: _Manner


class WriterIndex:
    """The writes of a folder's tasks, by table.

    :param files: Every file of the flows, whether it can run or not.
    :param derived: The sources of the folder's views and streams.
    """

    def __init__(
        self, graphs: Sequence[TaskGraph], files: Mapping[str, FlowFile], derived: Mapping[str, Sequence[str]]
    ) -> None:
        self._files, self._derived = files, derived
        self._writes: dict[str, dict[_Kind, list[tuple[str, bool]]]] = defaultdict(lambda: defaultdict(list))
        self._tasks: dict[str, tuple[str, bool]] = {}
        """The graph of each task that can be waited for, and whether it works on the business date."""
        footprints = {name: file.footprint for name, file in files.items()}
        self._footprints = without_frozen_work(footprints)
        self._definitions = {name: task for graph in graphs for name, task in graph.tasks.items()}
        self.guesses: list[Error] = []
        """The rings that could have been broken at another wait just as well."""
        self._found: dict[str, dict[Writer, bool]] = {}
        for name, file in files.items():
            if file.keeps_ledger:
                self._add(name, file.graph, self._footprints[name], file.parameters)
        for graph in graphs:
            for task in graph.tasks.values() if graph.timing.keeps_ledger else ():
                if not task.flow:
                    self._add(task.name, graph.name, _footprint(task), task.parameters)

    def completed(self, task: TaskDefinition) -> TaskDefinition:
        """Return a flow's file with its writers, and any other task as it is."""
        if task.lineage is None:
            return task
        found = self._writers(task)
        for writer in [writer for writer, is_excluded in found.items() if is_excluded]:
            if task.name in self._upstream(writer.task):
                if task.name not in self._upstream(writer.task, follows_excluded=False):
                    self.guesses.append(_guess(task, writer))
                del found[writer]
        return replace(task, lineage=replace(task.lineage, writers=tuple(sorted(found))))

    def _upstream(self, name: str, follows_excluded: bool = True) -> Iterator[str]:
        """Yield all that a task waits for, in any graph."""
        seen, waiting = {name}, [name]
        while waiting:
            if task := self._definitions.get(waiting.pop()):
                named = task.properties.wait_for
                writers = self._writers(task)
                inferred = (each.task for each in writers if follows_excluded or not writers[each])
                others = inferred if named is None else map(short_name, named)
                parents = {*task.after, *others} - seen
                yield from parents
                seen |= parents
                waiting += parents

    def _writers(self, task: TaskDefinition) -> dict[Writer, bool]:
        """Return a file's writers, each with whether a directive excludes its table."""
        if task.name in self._found or task.lineage is None:
            return self._found.get(task.name, {})
        found: dict[tuple[str, str], bool] = {}
        file, resolve = self._files[task.name], Resolver(task.properties.parameters)
        for name, table, is_dated in self._writers_of_inputs(task, task.lineage.inputs):
            if name not in file.not_after:
                found[name, table] = is_dated or found.get((name, table), False)
        by_table = {name for name, _ in found}
        for name in ({*map(short_name, task.lineage.named)} - by_table).union(file.after):
            if name in self._tasks and self._tasks[name][0] != file.graph:
                found[name, ""] = self._tasks[name][1]
        self._found[task.name] = {
            Writer(name, table, is_dated): may_be_among(
                resolve(table), [*file.footprint.excluded_inputs, *self._footprints[name].excluded_outputs]
            )
            for (name, table), is_dated in found.items()
        }
        return self._found[task.name]

    def _add(self, name: str, graph: str, footprint: Footprint, used: Mapping[str, str]) -> None:
        expressions = {key.lower(): text for key, text in (BUILT_INS | dict(used)).items()}
        in_general = _works_on_bizdate(used.values())
        self._tasks[name], self._footprints[name] = (graph, in_general), footprint
        manners = _manners(footprint)
        for write in lasting_writes(footprint):
            target = " ".join([footprint.spellings[write.table], *write.partition])
            shown = _dates(expressions.get(key, "") for key in _REFERENCE.findall(target))
            kind = _Kind(write.table, graph, manners[write.table])
            is_dated = _BUSINESS_DATE in shown if shown else in_general
            self._writes[short_name(write.table)][kind].append((name, is_dated))

    def _writers_of_inputs(
        self, task: TaskDefinition, inputs: Iterable[str]
    ) -> Iterator[tuple[str, str, bool]]:
        file, resolve = self._files[task.name], Resolver(task.properties.parameters)
        manners = _manners(file.footprint)
        known = {use.table for use in file.footprint.uses}
        direct = {spelt: Use(Action.READ, spelt, task.location) for spelt in inputs}
        # The file's own flow knows nothing of the views that other flows create.
        for spelt in {use.table for use in through_views(direct.values(), self._derived)}:
            table = resolve(spelt)
            is_ruled_out = table in known or may_be_among(table, file.footprint.ignored_inputs)
            if spelt not in direct and is_ruled_out:
                continue
            own = [manner for written, manner in manners.items() if may_be_same_table(written, table)]
            for kind, writes in self._writes.get(short_name(table), {}).items():
                if kind.graph == file.graph or not may_be_same_table(kind.table, table):
                    continue
                only_shares_it = kind.manner is _Manner.APPENDS and len(own) == len(manners)
                if not own or (kind.manner < min(own) and not only_shares_it):
                    yield from ((name, spelt, is_dated) for name, is_dated in writes)


def _guess(task: TaskDefinition, writer: Writer) -> Error:
    detail = (
        f"tasks {task.name} and {writer.task} wait for each other's tables, and several files exclude "
        f'one. This one was chosen to run first; if that is right, add not_after = ["{writer.task}"] for it '
        "in flow.toml, and otherwise give that key to another"
    )
    return semantic_error(detail, task.location)


def _footprint(task: TaskDefinition) -> Footprint:
    given = directives(Source(task.body.text))
    uses = [
        *table_uses(task.statements),
        *(Use(Action.WRITE, table, place) for table, place in given["extra_output"].items()),
    ]
    if output := task.properties.output_table:
        uses.append(Use(Action.APPEND, output.lower(), task.location))
    return footprint_of(uses, given, Resolver(task.properties.parameters))


def _manners(footprint: Footprint) -> dict[str, _Manner]:
    """Return how a task writes each table that it leaves rows in."""
    read, rebuilt, overwritten, changed = set[str](), set[str](), set[str](), set[str]()
    for use in footprint.uses:
        if use.action is Action.READ and use.table not in rebuilt:
            read.add(short_name(use.table))
        elif use.action in (Action.RESET, Action.DROP):
            rebuilt.add(use.table)
        elif use.action is Action.CLEAR and use.partition:
            overwritten.add(use.table)
        elif use.action is Action.WRITE:
            changed.add(use.table)

    def manner(table: str) -> _Manner:
        replaces = table in rebuilt or table in overwritten
        if short_name(table) in read:
            return _Manner.REFILLS if replaces else _Manner.AMENDS
        return _Manner.FILLS if replaces or table in changed else _Manner.APPENDS

    return {use.table: manner(use.table) for use in lasting_writes(footprint)}


def _dates(expressions: Iterable[str]) -> set[Moment]:
    """Return the moments whose date these parameters show. One that shows only an hour is left out."""
    return {moment for text in expressions for moment, fields in fields_shown(text).items() if fields & DATE}


def _works_on_bizdate(expressions: Iterable[str]) -> bool:
    shown = _dates(expressions)
    shows_today = any(not moment.months and abs(moment.shift) < _DAY for moment in shown)
    return _BUSINESS_DATE in shown and not shows_today
