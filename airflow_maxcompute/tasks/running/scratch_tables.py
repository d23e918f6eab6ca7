"""Tells when a later run has overwritten the tables that an earlier run's remaining work would read."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from functools import cached_property
from itertools import islice

from airflow_maxcompute.backend import Backend
from airflow_maxcompute.errors import Error
from airflow_maxcompute.sql.analysis.lineage import derived_objects, outside_reads, short_name, through_views
from airflow_maxcompute.sql.analysis.table_uses import Action, Use, table_uses
from airflow_maxcompute.sql.analysis.written_partitions import may_overlap, uses_with_partitions
from airflow_maxcompute.sql.jobs import Step
from airflow_maxcompute.sql.split import Statement, split
from airflow_maxcompute.tasks.model.date_expressions import holds_date
from airflow_maxcompute.tasks.model.definition import Lineage
from airflow_maxcompute.tasks.model.graph import TaskGraph
from airflow_maxcompute.tasks.running.plan import Plan
from airflow_maxcompute.tasks.running.streams import StreamFinders

_EMPTYING = (Action.RESET, Action.CLEAR, Action.DROP)
_OVERWRITING = (*_EMPTYING, Action.WRITE)
_CHANGING = (*_OVERWRITING, Action.APPEND)
_REFERENCE = re.compile(r"\$\{([^{}]*)\}")
_LATEST_PARTITION = re.compile(r"""\bmax_pt\s*\(\s*['"]([^'"]+)""", re.IGNORECASE)
# Which runs have come between is not recorded, so this many later ticks are compared. That is enough to reach
# a repeat of a partition that is named by the hour of the day or the day of the month.
_TICKS_COMPARED = 400


class _Script:
    """What a task does to tables. It is scanned once, and its parameters are filled in for each tick."""

    def __init__(self, graph: TaskGraph, name: str) -> None:
        self.task = graph.tasks[name]
        self.statements = self.task.statements
        self._graph = graph

    def values(self, tick: datetime) -> dict[str, str]:
        try:
            texts = Plan(self._graph, self.task.name, tick).texts
        except Error:
            return {}  # No run of this tick can have sent anything.
        return {name.lower(): text.lower() for name, text in texts.items()}

    @cached_property
    def dates(self) -> set[str]:
        return {name.lower() for name, text in self.task.parameters.items() if holds_date(text)}

    @cached_property
    def changes(self) -> list[Use]:
        if self.task.properties.dry_run:
            return []
        if self.task.program and self.task.lineage:
            # A step may replace all of a table, unless it says which partition it writes.
            declared, place = self.task.lineage.outputs, self.task.location
            return [Use(Action.WRITE, each.table, place, frozenset(each.partition)) for each in declared]
        # A view without a date in it is the same after each run that replaces it.
        same = derived_objects(
            statement
            for statement in self.statements
            if _creates_view(statement) and self.dates.isdisjoint(_REFERENCE.findall(statement.text.lower()))
        )
        uses = [use for use in _uses(self.statements) if use.action in _CHANGING and use.table not in same]
        written = {short_name(use.table) for use in uses}
        outputs = [output.table for output in self.task.lineage.outputs] if self.task.lineage else []
        unseen = set(outputs) - {self.task.properties.output_table}
        return uses + [
            Use(Action.WRITE, table, self.task.location)
            for table in unseen
            if short_name(table) not in written
        ]


class ScratchTables:
    """Tells which of a graph's past ticks have lost their input to later ones."""

    def __init__(self, graph: TaskGraph) -> None:
        self._graph = graph

    @cached_property
    def _scripts(self) -> dict[str, _Script]:
        return {name: _Script(self._graph, name) for name in self._graph.tasks}

    def is_overwritten(
        self, name: str, tick: datetime, later: Mapping[str, Iterable[datetime]], counts_max_pt: bool = True
    ) -> bool:
        """Tell whether a task, run now for this tick, might read what a later date has left.

        :param later: The ticks after this one that each of its ancestors has run.
        :param counts_max_pt: Whether a newer partition counts too, if the task takes the table's MAX_PT.
        """
        if not later or self._graph.tasks[name].properties.dry_run:
            return False
        reader, values = self._scripts[name], self._scripts[name].values(tick)
        own = {other: _filled(each.changes, each.values(tick)) for other, each in self._scripts.items()}
        left = [use for other in self._graph.ancestors(name) for use in own[other]]
        views = self._views(name, tick)
        read, rebuilt = _tables_read(reader, values, views)
        may_read_view = bool(read - views.keys() - _names(use for uses in own.values() for use in uses))
        latest = {
            short_name(_fill(table, values)) for table in _LATEST_PARTITION.findall(reader.task.body.text)
        }
        for other, ticks in later.items():
            is_hidden = may_read_view and _may_feed_unseen(self._scripts[other], reader, own[other], read)
            reached = _names(left) - rebuilt if is_hidden else read
            exposed = [use for use in left if short_name(use.table) in reached]
            if not exposed:
                continue
            for changes in _changes_of_other_dates(self._scripts[other], reader, tick, ticks):
                if _reaches(changes, _OVERWRITING, exposed) or (counts_max_pt and latest & _names(changes)):
                    return True
        return False

    def _views(self, name: str, tick: datetime) -> dict[str, list[str]]:
        """Return the views and streams that are known without asking the project, by their short names."""
        lineage = self._graph.tasks[name].lineage
        known: list[tuple[Mapping[str, Sequence[str]], _Script]] = [
            (derived_objects(script.statements), script) for script in self._scripts.values()
        ]
        known += [(lineage.views, self._scripts[name])] if lineage else []
        views: dict[str, list[str]] = {}
        for derived, script in known:
            values = script.values(tick) if derived else {}
            for view, sources in derived.items():
                shown = views.setdefault(short_name(_fill(view, values)), [])
                shown += (short_name(_fill(source, values)) for source in sources)
        return views


def _tables_read(
    reader: _Script, values: Mapping[str, str], views: Mapping[str, Sequence[str]]
) -> tuple[set[str], set[str]]:
    """Return the tables whose rows a task takes from others, and those that it first rebuilds."""
    task = reader.task
    statements = [*(split(task.condition.text) if task.condition else ()), *reader.statements]
    lineage = task.lineage or Lineage()
    declared = (*lineage.named, *(lineage.inputs if task.program else ()))
    given = [Use(Action.READ, table, task.location) for table in declared]
    filled = _filled([*given, *table_uses(statements)], values)
    uses = list(through_views((use._replace(table=short_name(use.table)) for use in filled), views))
    read = _names(outside_reads(uses))
    return read, _names(uses, [Action.READ]) - read


def _may_feed_unseen(writer: _Script, reader: _Script, changes: Iterable[Use], read: set[str]) -> bool:
    """Tell whether a name that the graph does not know may be a view of a writer's tables.

    A flow's order comes from what its files read. So in a flow this holds only for a parent that writes
    nothing that the reader is seen to read.
    """
    if reader.task.lineage is None:
        return True
    return writer.task.name in reader.task.after and read.isdisjoint(_names(changes))


def _changes_of_other_dates(
    writer: _Script, reader: _Script, tick: datetime, later: Iterable[datetime]
) -> Iterator[list[Use]]:
    own = writer.values(tick), reader.values(tick)
    for each in later:
        values = writer.values(each)
        is_same_date = (writer.dates or reader.dates) and (values, reader.values(each)) == own
        if not is_same_date:
            yield _filled(writer.changes, values)
            if not writer.dates:
                return


def place_after_other_runs(plan: Plan, backend: Backend, done: int) -> int:
    """Return where a run that stopped after `done` steps goes on, once another run has come between.

    That is where it stopped, unless the rest relies on what the earlier steps left in a table.
    """
    steps = plan.steps()
    statements = [split(step.job.sql) for step in steps]
    uses = [_uses(each) for each in statements]
    views = derived_objects(statement for each in statements for statement in each)
    by_others = _changes_of_other_runs(plan)
    place = done
    for index in reversed(range(min(done, len(steps)))):
        # `place` moves back as the loop goes, since the steps that are sent again need their inputs too.
        rest = [use for each in uses[place:] for use in through_views(each, views)]
        changes = [use for use in uses[index] if use.action in _CHANGING]
        # A run of the same date writes the same rows, but its later steps may have changed them.
        following = [use for each in uses[index + 1 :] for use in each]
        lost = [use for use in changes if _reaches([*by_others, *following], _undoing(use), [use])]
        emptied = _names(changes, _EMPTYING)
        is_built_on = emptied & _names(rest, _CHANGING) or _names(lost, _EMPTYING) & _names(rest)
        if is_built_on or (lost and _may_read(backend, steps[place:], views, _names(lost))):
            place = index
    return place


def _undoing(change: Use) -> Collection[Action]:
    """Return the actions that undo a change.

    Appended rows stay until the table is emptied, and appending them again would double them.
    """
    return _EMPTYING if change.action is Action.APPEND else _CHANGING


def _changes_of_other_runs(plan: Plan) -> list[Use]:
    ticks = list(islice(plan.graph.ticks_after(plan.dating_tick), _TICKS_COMPARED))
    changes: set[Use] = set()
    for name in plan.graph.tasks:
        script = _Script(plan.graph, name)
        if not ticks:
            # With no date to compare, any partition may be the same.
            own = _filled(script.changes, script.values(plan.tick))
            changes.update(use._replace(partition=frozenset()) for use in own)
        for tick in ticks if script.dates and script.changes else ticks[:1]:
            changes.update(_filled(script.changes, script.values(tick)))
    return list(changes)


def _may_read(
    backend: Backend, steps: Sequence[Step], views: Mapping[str, Sequence[str]], tables: set[str]
) -> bool:
    """Tell whether steps read one of these tables, also through a view that only the project knows."""
    reads = [
        (step, use.table)
        for step in steps
        for use in through_views(table_uses(split(step.job.sql)), views)
        if use.action is Action.READ
    ]
    if any(short_name(table) in tables for _, table in reads):
        return True
    finders = StreamFinders(backend)
    try:
        behind = (finders[step.job.hints].names_behind(table) for step, table in reads)
        return any(short_name(name) in tables for names in behind for name in names)
    except Error:
        return True


def _reaches(changes: Iterable[Use], actions: Collection[Action], earlier: Collection[Use]) -> bool:
    return any(
        short_name(use.table) == short_name(other.table) and may_overlap(use.partition, other.partition)
        for use in changes
        if use.action in actions
        for other in earlier
    )


def _uses(statements: Iterable[Statement]) -> list[Use]:
    return [use for statement in statements for use in uses_with_partitions(statement)]


def _creates_view(statement: Statement) -> bool:
    return statement.starts_with("CREATE", "VIEW") or statement.starts_with("CREATE", "OR", "REPLACE", "VIEW")


def _filled(uses: Iterable[Use], values: Mapping[str, str]) -> list[Use]:
    """Fill in the parameters of each use. One parameter may hold several parts of a PARTITION clause."""
    return [
        use._replace(
            table=_fill(use.table, values),
            partition=frozenset(each for part in use.partition for each in _fill(part, values).split(",")),
        )
        for use in uses
    ]


def _fill(text: str, values: Mapping[str, str]) -> str:
    filled = _REFERENCE.sub(lambda match: values.get(match[1], match[0]), text.lower())
    return re.sub(r"""[\s'"`]""", "", filled)


def _names(uses: Iterable[Use], actions: Collection[Action] = tuple(Action)) -> set[str]:
    return {short_name(use.table) for use in uses if use.action in actions}
