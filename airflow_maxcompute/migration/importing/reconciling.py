"""Writes the fewest keys that keep every drawn edge, given the edges that the loader infers from the SQL."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from graphlib import TopologicalSorter

from airflow_maxcompute.migration.exports.workspace import Topic
from airflow_maxcompute.migration.importing.loaded import Loaded
from airflow_maxcompute.migration.importing.plan import Plan, Task, reachable
from airflow_maxcompute.tasks.loading.problems import Problem
from airflow_maxcompute.tasks.model.properties import SELF


def reconcile(plan: Plan) -> list[Problem]:
    """Set each task's `edges`, and return the problems that the loader then has with the folder."""
    edges = _Edges(plan)
    loaded = edges.load()
    # Both are evaluated, so that one more load serves for the two.
    if _set_aside_bad_ddl(plan, loaded) | _give_ledgers(plan, loaded):
        loaded = edges.load()
    edges.settle(loaded)
    edges.shorten(loaded)
    # Keys are only ever added from here on, so this ends.
    while edges.settle(final := edges.load()) | edges.restore(final, loaded):
        pass
    edges.describe(final)
    return final.problems


def _set_aside_bad_ddl(plan: Plan, loaded: Loaded) -> bool:
    bad = {each.location.file for each in loaded.problems if each.severity == "error"}
    for path in (paths := [path for path in plan.tables if path in bad]):
        plan.tables[kept := path.removesuffix(".sql") + ".txt"] = plan.tables.pop(path)
        plan.left_out.append(("DDL that is no plain CREATE TABLE of MaxCompute, and is kept as text", kept))
    return bool(paths)


def _give_ledgers(plan: Plan, loaded: Loaded) -> bool:
    """Spell as a cron each interval that another cycle waits for, if it would keep no record of its ticks."""
    cycles = {task: (flow, task.cron) for flow in plan.flows for task in flow.tasks}
    lacking = {
        cycles[each]
        for task in plan.tasks
        for each in (*task.parents, *task.previous)
        if cycles[each] != cycles[task] and loaded.lacks_ledger(each)
    }
    for task in plan.tasks:
        task.schedule = str(task.cron) if cycles[task] in lacking else task.schedule
    return bool(lacking)


def _ancestors(tasks: Sequence[Task], parents: Callable[[Task], Iterable[Task]]) -> dict[Task, set[Task]]:
    graph, found = {task: [*parents(task)] for task in tasks}, dict[Task, set[Task]]()
    for task in TopologicalSorter(graph).static_order():
        found[task] = set(graph[task]).union(*(found[parent] for parent in graph[task]))
    return found


class _Edges:
    def __init__(self, plan: Plan) -> None:
        self._plan, self._tasks = plan, plan.tasks
        self._flows = {task: flow for flow in plan.flows for task in flow.tasks}
        self._drawn = _ancestors(self._tasks, lambda task: task.parents)
        self._added: dict[Task, list[Task]] = defaultdict(list)
        """The inferred parents that nobody drew, and that are kept."""
        self._refused: dict[Task, dict[Task, str]] = defaultdict(dict)
        """Those that are not, each with the reason."""
        # At first every file has an `after`, so that no inferred cycle is an error.
        self._after = {task: self._in_cycle(task, task.parents) for task in self._tasks}
        self._across: dict[Task, list[Task]] = defaultdict(list)
        """The drawn parents in other cycles that have to be named."""
        self._writers: dict[Task, list[Task]] = defaultdict(list)
        """The inferred writers that a `wait_for` has to repeat, since it replaces them."""
        followers = defaultdict(list)
        for task in self._tasks:
            for each in (*task.parents, *task.previous):
                followers[each].append(task)
        self._frozen = reachable((each for each in self._tasks if each.is_frozen), followers.__getitem__)

    def load(self) -> Loaded:
        for task in self._tasks:
            task.edges = self._keys(task)
        return Loaded(self._plan)

    def settle(self, loaded: Loaded) -> bool:
        """Keep or refuse each inferred edge that nobody drew. Tell whether any was refused."""
        has_refused = False
        for task in self._tasks:
            inferred = [*loaded.parents(task), *loaded.writers(task)]
            # The loader has left out the edges that close a cycle, but only thanks to `after`.
            hidden = [each for each in self._in_cycle(task, loaded.tables_read(task)) if each not in inferred]
            settled = {task, *self._added[task], *self._refused[task]}
            for parent in dict.fromkeys((*inferred, *hidden)):
                if parent in self._drawn[task] or parent in settled:
                    continue
                reason = self._reason_against(task, parent)
                if reason and (parent in inferred or self._is_before(task, parent)):
                    self._refused[task][parent], has_refused = reason, True
                elif parent in inferred:
                    self._added[task].append(parent)
        return has_refused

    def shorten(self, loaded: Loaded) -> None:
        """Leave out what the SQL or the other edges imply."""
        above = _ancestors(self._tasks, lambda task: self._in_cycle(task, self._kept(task)))
        for task in (each for each in self._tasks if each in loaded):
            implied = set(loaded.tables_read(task)).union(
                *(above[each] for each in self._in_cycle(task, self._kept(task)))
            )
            # A skip spreads only along edges that are named or carry rows.
            implied -= {each for each in task.parents if "when" in each.keys} - loaded.tables_read(
                task
            ).keys()
            if not (after := [each for each in self._after.pop(task) if each not in implied]):
                continue
            self._after[task] = after
        self._after = {task: after for task, after in self._after.items() if after}
        self._name_other_cycles(loaded)

    def restore(self, loaded: Loaded, first: Loaded) -> bool:
        """Name each drawn edge that turns out not to hold. Tell whether there was any."""
        above, has_changed = _ancestors(self._tasks, loaded.parents), False
        for task in self._tasks:
            named = self._after.get(task)
            drawn = self._in_cycle(task, task.parents)
            lost = [each for each in drawn if each not in above[task] and each not in (named or ())]
            if lost or (named is None and task in first and task not in loaded):
                self._after[task], has_changed = [*(named or ()), *lost], True
        return self._name_other_cycles(loaded) or has_changed

    def describe(self, loaded: Loaded) -> None:
        for task in self._tasks:
            tables = loaded.tables_read(task)
            for parent, reason in self._refused[task].items():
                task.note(
                    Topic.EDGES,
                    f"These use a table of another task, but do not wait for it, {reason}",
                    parent,
                )
            self._describe_added(task, loaded, tables)
            for parent in task.parents:
                are_sql = all(
                    each in loaded and not (each.is_step or "virtual" in each.keys) for each in (task, parent)
                )
                if are_sql and parent not in tables and parent not in loaded.writers(task):
                    task.note(
                        Topic.EDGES,
                        "These wait as drawn, though they read nothing that the other writes",
                        parent,
                    )
            for each in loaded.inferred_previous(task):
                text = "These read earlier partitions, and so now also wait for their writer's previous cycle"
                task.note(Topic.EDGES, text, each)

    def _describe_added(self, task: Task, loaded: Loaded, tables: Mapping[Task, str]) -> None:
        parents, writers = loaded.parents(task), loaded.writers(task)
        for parent in (each for each in self._added[task] if each in parents or each in writers):
            if parent in writers and "wait_for" in task.edges and parent not in self._writers[task]:
                text = "These read what another task writes at a later time, and as drawn do not wait for it"
            elif time := loaded.held_until(task, parent):
                late = (
                    "These start later than before, as they wait for a task whose table they read, which "
                    "nobody drew. If they need none of that day's rows, name it in `not_after`"
                )
                task.note(Topic.TO_DECIDE, late, f"{parent.name} at {time}")
                text = "These now also wait for a task whose table they read, which nobody drew"
            elif parent in tables or parent in writers:
                text = "These now also wait for a task whose table they read, which nobody drew"
            else:
                text = "These now also run after a task that uses the same table, which nobody drew"
            task.note(Topic.EDGES, text, parent)

    def _name_other_cycles(self, loaded: Loaded) -> bool:
        """Name the drawn parents in other cycles, unless an inferred wait is as strict as DataWorks' rule."""
        has_changed = False
        for task in self._tasks:
            drawn = [each for each in task.parents if not self._in_cycle(task, [each])]
            # Naming a writer's previous cycle ends the inferred wait for it.
            writers = [each for each in loaded.writers(task) if each not in task.previous]
            named = [
                each
                for each in drawn
                if each in self._across[task] or each not in writers or not loaded.infers_as_much(task, each)
            ]
            if any(self._flows[each] is not self._flows[task] for each in named):
                named = drawn
                others = (each for each in writers if each not in (*drawn, *self._refused[task]))
                kept = [each for each in others if not loaded.naming_waits_longer(task, each)]
                has_changed |= not {*kept} <= {*self._writers[task]}
                self._writers[task] = [*dict.fromkeys([*self._writers[task], *kept])]
            has_changed |= named != self._across[task]
            self._across[task] = named
        return has_changed

    def _reason_against(self, task: Task, parent: Task) -> str | None:
        if self._is_before(task, parent):
            return "since the other edges put it later"
        if parent in task.previous:
            return "only for its previous cycle, as drawn"
        if parent in self._frozen and task not in self._frozen:
            return "since it is frozen, or follows a frozen node"
        if "dry_run" in parent.keys:
            return "since it is a dry run"
        if (end := parent.node.trigger.end) and end < (task.node.trigger.end or end.max):
            return "since its date range ends first"
        if (start := parent.node.trigger.start) and start > (task.node.trigger.start or start.min):
            return "since its date range starts later"
        return None

    def _is_before(self, task: Task, other: Task) -> bool:
        return task in self._drawn[other] or task in reachable([other], self._kept)

    def _kept(self, task: Task) -> list[Task]:
        return [*task.parents, *self._added[task]]

    def _in_cycle(self, task: Task, others: Iterable[Task]) -> list[Task]:
        return [each for each in others if self._flows[each] is self._flows[task] and each.cron == task.cron]

    def _keys(self, task: Task) -> dict[str, object]:
        near = [each for each in self._across[task] if self._flows[each] is self._flows[task]]
        far = [each for each in self._across[task] if each not in near]
        writers = [each for each in self._writers[task] if each not in self._refused[task]]
        previous = sorted(SELF if each is task else each.name for each in task.previous)
        keys: dict[str, object] = {}
        if task in self._after or near:
            keys["after"] = sorted(each.name for each in (*self._after.get(task, ()), *near))
        if self._refused[task]:
            keys["not_after"] = sorted(each.name for each in self._refused[task])
        if far:
            keys["wait_for"] = sorted(each.name for each in (*far, *writers))
        if previous:
            keys["wait_for_previous"] = previous == [SELF] or previous
        return keys
