"""Tasks joined by AFTER. A graph has one root, whose schedule starts it and whose name it bears."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from datetime import UTC, date, datetime, time, timedelta
from difflib import get_close_matches
from functools import cached_property, reduce
from graphlib import CycleError, TopologicalSorter
from operator import or_
from zoneinfo import ZoneInfo

from airflow_maxcompute.errors import Error, semantic_error
from airflow_maxcompute.tasks.model.calendars import Calendar
from airflow_maxcompute.tasks.model.date_expressions import date_expressions_in, holds_date
from airflow_maxcompute.tasks.model.definition import TaskDefinition
from airflow_maxcompute.tasks.model.masked_tasks import secret_parameters
from airflow_maxcompute.tasks.model.priority import priority_of_baseline
from airflow_maxcompute.tasks.model.schedules import Interval, Schedule, parse_schedule, ticks_after
from airflow_maxcompute.tasks.model.timing import Grid, Timing

# A "did you mean" costs a pass over all names, so only this many errors get one.
_SUGGESTIONS = 20


@dataclass(frozen=True)
class TaskGraph:
    """A root and its descendants. It works out what depends on other tasks, such as zone and priority."""

    tasks: Mapping[str, TaskDefinition]
    """By name, with each task after its parents, and the finalizer last."""
    default_timezone: str | None = None
    assigned_priorities: Mapping[str, int] = field(default_factory=dict)
    """Those that come from outside the graph: from tasks that wait for it, or from a backfill."""

    @property
    def root(self) -> TaskDefinition:
        return next(iter(self.tasks.values()))

    @cached_property
    def name(self) -> str:
        return self.root.name

    @property
    def has_children(self) -> bool:
        return len(self.tasks) > 1

    @cached_property
    def parameters(self) -> list[tuple[str, str]]:
        """The name and expression of each parameter that is used. Two tasks may give one name two."""
        # The last of a name stays last, since a run's override goes by that one.
        used = [item for task in self.tasks.values() for item in task.parameters.items()]
        return [*dict.fromkeys(reversed(used))][::-1]

    @cached_property
    def secret_parameters(self) -> set[str]:
        return secret_parameters(self.tasks.values())

    @cached_property
    def finalizer(self) -> str | None:
        """The task that ends each run. It is nobody's child or descendant, and keeps no ledger."""
        return next((name for name, task in self.tasks.items() if task.is_finalizer), None)

    @cached_property
    def main_tasks(self) -> Mapping[str, TaskDefinition]:
        """The tasks without the finalizer: those that owe ticks, and have a part in an unfinished run."""
        return {name: task for name, task in self.tasks.items() if not task.is_finalizer}

    @cached_property
    def ordering_tasks(self) -> frozenset[str]:
        """Those that a flow has added just to order its files: its root, and its joins."""
        return frozenset(name for name, task in self.tasks.items() if task.is_join or task.flow == name)

    @cached_property
    def writing_files(self) -> frozenset[str]:
        """The files of a flow that write a table, those of its other cycles included."""
        own = (name for name, task in self.tasks.items() if task.lineage and task.lineage.outputs)
        return frozenset([*own, *self.root.other_cycles])

    def finalized(self, names: Collection[str]) -> tuple[str, ...]:
        """Return the `only` of a run for these main tasks and the finalizer. It is empty if that is all.

        A join between two of them is added, since nothing else would keep their order.
        """
        wanted = {*names}
        joins = {parent for name in names for parent in self.tasks[name].after if self.tasks[parent].is_join}
        names = self.in_order(
            wanted | {each for each in joins if not wanted.isdisjoint(self.tasks[each].after)}
        )
        return () if len(names) == len(self.main_tasks) else (*names, *filter(None, [self.finalizer]))

    @cached_property
    def schedule(self) -> Schedule:
        root, start = self.root, self.start
        zone = self.zone(root.name)
        return parse_schedule(
            root.schedule_text or "", root.location, zone, start and start.astimezone(zone).date()
        )

    @cached_property
    def timing(self) -> Timing:
        zone, start = self.zone(self.name), self.start
        expressions = {
            (self.zone(task.name).key, expression)
            for task in self.main_tasks.values()
            for text in task.parameters.values()
            for expression in date_expressions_in(text)
        }
        return Timing(
            Grid(self.schedule.text, zone.key, start and start.astimezone(zone).date()),
            start,
            self.end,
            tuple(sorted(expressions)),
            self.root.properties.catchup,
            has_condition=self.root.condition is not None,
            needs_ledger=self._needs_ledger,
        )

    @property
    def is_watched(self) -> bool:
        """Whether WHEN is checked outside the runs, so that only a tick with work to do makes one."""
        properties = self.root.properties
        wants_every_run = properties.idle_runs or properties.catchup or self._needs_ledger
        return self.root.condition is not None and isinstance(self.schedule, Interval) and not wants_every_run

    @property
    def start(self) -> datetime | None:
        return self._instant(self.root.properties.start_date, time.min)

    @property
    def end(self) -> datetime | None:
        return self._instant(self.root.properties.end_date, time(23, 59, 59))

    def ticks_after(self, moment: datetime) -> Iterator[datetime]:
        zone = self.zone(self.name)
        return (tick.astimezone(zone) for tick in ticks_after(self.schedule, moment, self.start, self.end))

    def named_timezone(self, name: str) -> str | None:
        inherited = self._root_timezone or self.default_timezone
        return self.tasks[name].properties.timezone or inherited

    def zone(self, name: str) -> ZoneInfo:
        return ZoneInfo(self.named_timezone(name) or "UTC")

    def priority(self, name: str) -> int:
        """Return the task's explicit priority, or else the most urgent of its own and its descendants'."""
        explicit = self.assigned_priorities.get(name, self.tasks[name].explicit_priority)
        return self._inherited_priorities[name] if explicit is None else explicit

    def retry_delay(self, name: str) -> timedelta:
        """Return the pause before a task's next try.

        A task with no retries is tried again only when a try was lost with its worker, so its default pause
        is short.
        """
        properties = self.tasks[name].properties
        is_brief = isinstance(self.schedule, Interval) or not properties.schedule_strategy
        return properties.retry_delay or timedelta(seconds=10 if is_brief else 60)

    def children(self, name: str) -> list[str]:
        return list(self._children.get(name, ()))

    def parents_past_joins(self, name: str) -> list[str]:
        parents = (self.tasks[parent] for parent in self.tasks[name].after)
        return [each for task in parents for each in (task.after if task.is_join else [task.name])]

    def ancestors(self, name: str) -> list[str]:
        return self._reached(name, self._parents)

    def precedes(self, name: str, other: str) -> bool:
        """Tell whether a task is an ancestor of another. After the first call, that needs no search."""
        return bool(self._ancestor_bits[other] >> self._positions[name] & 1)

    def follows_condition(self, name: str) -> bool:
        """Tell whether an ancestor of a task has a `wait_until`."""
        return any(self.precedes(each, name) for each in self._awaiting)

    def is_skipped_with(self, name: str, skipped: Collection[str]) -> bool:
        """Tell whether a child is skipped because these tasks were."""
        task = self.tasks[name]
        is_child = bool(task.after) and not task.is_finalizer
        return is_child and all(parent in skipped for parent in task.needs or task.after)

    def descendants(self, name: str) -> list[str]:
        return self._reached(name, self._children)

    def in_order(self, names: Iterable[str]) -> list[str]:
        return sorted(filter(self._positions.__contains__, names), key=self._positions.__getitem__)

    def _reached(self, name: str, edges: Mapping[str, Iterable[str]]) -> list[str]:
        found, waiting = set[str](), [name]
        while waiting:
            waiting += (new := {*edges.get(waiting.pop(), ())} - found)
            found |= new
        return self.in_order(found)

    @cached_property
    def _awaiting(self) -> list[str]:
        return [name for name, task in self.tasks.items() if task.properties.wait_until]

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {name: index for index, name in enumerate(self.tasks)}

    @cached_property
    def _parents(self) -> Mapping[str, Iterable[str]]:
        return {name: task.after for name, task in self.tasks.items()}

    @cached_property
    def _children(self) -> dict[str, list[str]]:
        children = defaultdict(list)
        for name, parents in self._parents.items():
            for parent in parents if name != self.finalizer else ():
                children[parent].append(name)
        return children

    @cached_property
    def _ancestor_bits(self) -> dict[str, int]:
        bits: dict[str, int] = {}
        for name, parents in self._parents.items():
            bits[name] = reduce(or_, (bits[each] | 1 << self._positions[each] for each in parents), 0)
        return bits

    @cached_property
    def _needs_ledger(self) -> bool:
        return any(task.properties.keys_needing_ledger for task in self.tasks.values())

    @cached_property
    def _root_timezone(self) -> str | None:
        named, schedule = self.root.properties.timezone, parse_schedule(self.root.schedule_text or "")
        if not (isinstance(schedule, Calendar) and schedule.names_zone):
            return named
        if named not in (None, schedule.zone.key):
            detail = f"the SCHEDULE names the zone {schedule.zone.key}, but 'timezone' is {named}; keep one"
            raise semantic_error(detail, self.root.location)
        return schedule.zone.key

    @cached_property
    def _inherited_priorities(self) -> dict[str, int]:
        priorities = {name: own_priority(task) for name, task in self.tasks.items()}
        for task in reversed(list(self.main_tasks.values())):
            for parent in task.after:
                priorities[parent] = min(priorities[parent], priorities[task.name])
        return priorities

    def _instant(self, moment: date | None, time_of_day: time) -> datetime | None:
        if moment is None:
            return None
        moment = moment if isinstance(moment, datetime) else datetime.combine(moment, time_of_day)
        return moment.replace(tzinfo=moment.tzinfo or self.zone(self.name)).astimezone(UTC)


def graph_of_held(task: TaskDefinition, timezone: str) -> TaskGraph:
    """Return a graph of just this task, for one whose real graph is held up by a bad file."""
    return TaskGraph({task.name: replace(task, after={}, schedule_text="daily at 00:00")}, timezone)


def own_priority(task: TaskDefinition) -> int:
    explicit = task.explicit_priority
    return priority_of_baseline(task.properties.baseline) if explicit is None else explicit


def build_graphs(
    definitions: Iterable[TaskDefinition], default_timezone: str | None = None, broken: Collection[str] = ()
) -> tuple[list[TaskGraph], list[Error]]:
    """Return the graphs of the tasks that can run, and why each other task cannot.

    :param broken: The names of tasks whose own definitions were refused.
    """
    tasks = {task.name: task for task in definitions}
    order, errors = _in_order(tasks)
    members: dict[str, dict[str, TaskDefinition]] = defaultdict(dict)
    root_of: dict[str, str] = {}
    for task in sorted(map(tasks.__getitem__, order), key=lambda task: task.is_finalizer):
        try:
            _check_finalizing(task, tasks, members)
            root = _root_for(task, root_of, known=tasks, broken=broken, suggest=len(errors) < _SUGGESTIONS)
            _check(TaskGraph({root: tasks[root], task.name: task}, default_timezone), task)
        except Error as error:
            errors.append(error)
        else:
            root_of[task.name] = root
            members[root][task.name] = task
    return [TaskGraph(members[name], default_timezone) for name in tasks if name in members], errors


def _in_order(tasks: Mapping[str, TaskDefinition]) -> tuple[list[str], list[Error]]:
    """Sort parents before children, leaving out the tasks that are on a cycle."""
    remaining, errors = dict(tasks), list[Error]()
    while True:
        parents = {
            name: [parent for parent in task.after if parent in remaining] for name, task in remaining.items()
        }
        try:
            return list(TopologicalSorter(parents).static_order()), errors
        except CycleError as error:
            cycle = error.args[1][::-1]
            detail = f"these tasks wait for each other: {' AFTER '.join(cycle)}; remove one AFTER"
            errors.append(semantic_error(detail, tasks[cycle[0]].after[cycle[1]]))
            remaining = {name: task for name, task in remaining.items() if name not in cycle}


def _check_finalizing(
    task: TaskDefinition, tasks: Mapping[str, TaskDefinition], members: Mapping[str, Collection[str]]
) -> None:
    """Raise if a task follows a finalizer, or is one that cannot join its graph."""
    for parent, location in task.after.items():
        if parent not in tasks:
            continue
        if tasks[parent].is_finalizer:
            detail = f"task {parent} is a finalizer, so {task.name} cannot run after it; name another task"
            raise semantic_error(detail, location)
        if not task.is_finalizer:
            continue
        if tasks[parent].after:
            detail = f"task {task.name} finalizes {parent}, which is no root; name the task with the SCHEDULE"
            raise semantic_error(detail, location)
        if other := next((name for name in members.get(parent, ()) if tasks[name].is_finalizer), None):
            detail = f"both {other} and {task.name} finalize {parent}; join them in one BEGIN … END block"
            raise semantic_error(detail, location)


def _root_for(
    task: TaskDefinition,
    root_of: Mapping[str, str],
    known: Collection[str],
    broken: Collection[str],
    suggest: bool,
) -> str:
    for parent, location in task.after.items():
        if parent in root_of:
            continue
        if parent in known or parent in broken:
            raise semantic_error(f"task {task.name} cannot run until its parent {parent} is mended", location)
        nearest = (
            get_close_matches(parent, [name for name in known if name != task.name], n=1) if suggest else []
        )
        verb, other = (
            ("finalizes", "name a root") if task.is_finalizer else ("runs AFTER", "remove it from AFTER")
        )
        fix = f"did you mean {nearest[0]}?" if nearest else f"define it, or {other}"
        raise semantic_error(f"task {task.name} {verb} {parent}, which is not a task; {fix}", location)
    roots = sorted({root_of[parent] for parent in task.after})
    if len(roots) > 1:
        detail = (
            f"the parents of task {task.name} follow different schedules, those of {' and '.join(roots)}; "
            "put one of these AFTER the other"
        )
        raise semantic_error(detail, task.location)
    return roots[0] if roots else task.name


def _check(graph: TaskGraph, task: TaskDefinition) -> None:
    """Raise if a task's schedule, dates or time zone are invalid. `graph` holds just it and its root."""
    if task is graph.root:
        _ = graph.schedule
        if graph.start and graph.end and graph.start > graph.end:
            raise semantic_error("'end_date' is before 'start_date'; swap them", task.location)
    if (keys := task.properties.keys_needing_ledger) and not graph.timing.keeps_ledger:
        kind = "a schedule of seconds" if isinstance(graph.schedule, Interval) else "a manual schedule"
        detail = (
            f"'{keys[0]}' needs a record of each tick, which {kind} does not keep; "
            f"give task {graph.name} a calendar, or an interval of minutes"
        )
        raise semantic_error(detail, task.property_places.get(keys[0], task.location))
    if task.properties.deadline is not None and graph.named_timezone(task.name) is None:
        detail = "'deadline' depends on the time zone, and none is named; add the property 'timezone'"
        raise semantic_error(detail, task.property_places.get("deadline", task.location))
    dated = [name for name, expression in task.parameters.items() if holds_date(expression)]
    if dated and graph.named_timezone(task.name) is None:
        detail = (
            f"${{{dated[0]}}} depends on the time zone, and none is named; "
            f"add TASKPROPERTIES ('timezone' = 'Asia/Shanghai') or the like to task {graph.name}"
        )
        raise semantic_error(detail, task.location)
