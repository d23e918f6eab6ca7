"""Finds the tasks that each node's dependencies mean."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from graphlib import CycleError

from airflow_maxcompute.migration.exports.workspace import Dependency, Link, Topic, Workflow, refusal
from airflow_maxcompute.migration.importing.plan import Task, in_order, reachable
from airflow_maxcompute.migration.importing.schedules import EVERY_DAY

# A workspace's root succeeds as each day begins, so nothing has to wait for it.
_WORKSPACE_ROOT = re.compile(r"(?:([^.]+)\.)?([^.]+)_root")

Outside = dict[Task, list[Dependency]]


def draw_edges(tasks: Sequence[Task]) -> Outside:
    """Set each task's `parents` and `previous`, and return its dependencies on what the export lacks."""
    edges = _Edges(tasks)
    for task in tasks:
        edges.add(task, [*task.node.dependencies, *edges.of_body(task)])
    for workflow, first in edges.first.items():
        for task in first:
            edges.add(task, workflow.dependencies, as_workflow=True)
    children = defaultdict(list)
    for task in tasks:
        for parent in task.parents:
            children[parent].append(task)
    for task, sources in edges.awaiting_children:
        task.previous += [child for source in sources for child in children[source]]
    for task in tasks:
        task.parents, task.previous = [*dict.fromkeys(task.parents)], [*dict.fromkeys(task.previous)]
    try:
        in_order(tasks)
    except CycleError as error:
        ring: list[Task] = error.args[1]
        names = ", ".join(task.node.name for task in ring[1:])
        raise refusal(
            ring[0].node.source, f"these nodes wait for each other: {names}; remove one edge"
        ) from None
    return edges.outside


def bridge_days_off(tasks: Sequence[Task], outside: Outside) -> None:
    """Give a weekly or monthly node's children its parents. On its days off it is a dry run that waits."""
    position = {task: index for index, task in enumerate(tasks)}
    for task in in_order(tasks):
        days = (EVERY_DAY, _days(task))

        def resting(child: Task, days: tuple[str, str] = days) -> list[Task]:
            return [each for each in child.parents if _days(each) not in days]

        for between in sorted(reachable(resting(task), resting), key=position.__getitem__):
            outside[task] += [each for each in outside.get(between, ()) if each.link is Link.NORMAL]
            for above in between.parents:
                if _days(above) != _days(between) and above not in task.parents:
                    task.parents.append(above)
                    text = "These also wait for the parents of a weekly or monthly parent, for its days off"
                    task.note(Topic.CHANGED, text, above)
        outside[task] = [*dict.fromkeys(outside[task])]


def _days(task: Task) -> str:
    return task.cron.days if task.cron else EVERY_DAY


class _Edges:
    def __init__(self, tasks: Sequence[Task]) -> None:
        self.outside: Outside = defaultdict(list)
        self.awaiting_children: list[tuple[Task, list[Task]]] = []
        self.members: dict[Workflow, list[Task]] = defaultdict(list)
        self._by_output: dict[str, list[Task]] = defaultdict(list)
        self._by_id: dict[str, list[Task]] = defaultdict(list)
        self._without_outputs: dict[str, list[Task]] = defaultdict(list)
        for task in tasks:
            node = task.node
            self.members[node.workflow].append(task)
            self._by_id[node.id.lower()].append(task)
            for output in {name.strip().lower() for each in (node, *node.body) for name in each.outputs}:
                self._by_output[output].append(task)
            self._without_outputs[node.name.lower()] += [] if node.outputs else [task]
        self._projects = Counter(output.partition(".")[0] for output in self._by_output if "." in output)
        """No export names its project, but outputs start with it."""
        self._most = max(self._projects.values(), default=0)
        for output, owners in self._by_output.items():
            for task in owners if len(owners) > 1 else ():
                text = "These have the same output, and all of them run. Delete any that is only a copy"
                task.note(Topic.TO_DECIDE, text, output)
        self.first: dict[Workflow, list[Task]] = {}
        self._last: dict[Workflow, list[Task]] = {}
        for workflow, members in self.members.items():
            inner = {task: self._parents_within(task) for task in members}
            followed = {parent for parents in inner.values() for parent in parents}
            self.first[workflow] = [task for task in members if not inner[task]]
            self._last[workflow] = [task for task in members if task not in followed]
        # A workflow has ended when its last nodes have.
        for workflow, last in self._last.items():
            for output in workflow.outputs:
                self._by_output.setdefault(output.lower(), last)

    def add(self, task: Task, dependencies: Iterable[Dependency], as_workflow: bool = False) -> None:
        itself = self._last[task.node.workflow] if as_workflow else [task]
        for dependency in dict.fromkeys(dependencies):
            if dependency.link is Link.SELF:
                task.previous += itself
            elif dependency.link is Link.CHILDREN:
                self.awaiting_children.append((task, itself))
            elif not (found := self._find(task, dependency.target)):
                self._add_missing(task, dependency)
            elif dependency.link is Link.OTHER:
                task.previous += found
            else:
                task.parents += [each for each in found if each is not task]
                if task in found:
                    task.note(Topic.LEFT_OUT, "An input that is the node's own output")

    def _add_missing(self, task: Task, dependency: Dependency) -> None:
        root = _WORKSPACE_ROOT.fullmatch(dependency.target.strip().lower())
        if not root or root[1] not in (None, root[2]):
            self.outside[task].append(dependency)
        elif not (root[1] or self._projects):
            task.note(
                Topic.CHANGED, f"The missing output {dependency.target} is taken for the workspace's root"
            )
        elif not (root[1] or root[2] in self._projects):
            self.outside[task].append(dependency)

    def of_body(self, task: Task) -> list[Dependency]:
        """Return what the nodes within a node wait for outside it."""
        inside = {node.id for node in task.node.body}
        found = (each for node in task.node.body for each in node.dependencies if each.target not in inside)
        return [each for each in found if each.target and set(self._find(task, each.target)) - {task}]

    def _parents_within(self, task: Task) -> list[Task]:
        targets = (each.target for each in task.node.dependencies if each.link is Link.NORMAL)
        found = (parent for target in targets for parent in self._find(task, target))
        return [each for each in found if each is not task and each.node.workflow is task.node.workflow]

    def _find(self, task: Task, target: str) -> list[Task]:
        key = target.strip().lower()
        project, _, name = key.rpartition(".")
        is_ours = not project or self._projects[project] == self._most
        # DataWorks gives a node that names no output the output PROJECT.NAME.
        found = (
            self._by_output.get(key)
            or self._by_id.get(key)
            or (self._without_outputs.get(name, []) if is_ours else [])
        )
        # Documents that are written by hand use the same ids in each workflow.
        return [each for each in found if each.node.workflow is task.node.workflow] or found
