"""What the real loader makes of a plan's files."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime
from functools import cached_property
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from zoneinfo import ZoneInfo

from airflow_maxcompute.migration.importing.destination import write_files
from airflow_maxcompute.migration.importing.folder_files import files_of
from airflow_maxcompute.migration.importing.plan import Plan, Task
from airflow_maxcompute.sql.analysis.lineage import may_be_same_table, short_name
from airflow_maxcompute.tasks.dependencies.pairing import Window, ticks_on
from airflow_maxcompute.tasks.dependencies.warehouse import Node, Rule, Wait, Warehouse
from airflow_maxcompute.tasks.loading.folder import read_folder
from airflow_maxcompute.tasks.model.schedules import ticks_after
from airflow_maxcompute.tasks.model.table_names import Resolver

# A fixed moment, so that an export always gives the same files.
_SAMPLE_START = datetime(2026, 1, 5, tzinfo=UTC)
_SAMPLE_TICKS = 4


class Loaded:
    def __init__(self, plan: Plan) -> None:
        with TemporaryDirectory() as scratch:
            write_files(Path(scratch), files_of(plan))
            folder = read_folder(Path(scratch), shown_as=Path())
        self.problems = folder.problems
        self._named = {task.name: task for task in plan.tasks}
        self._all = {each.name: each for each in (*folder.tasks, *folder.held)}
        self._definitions = {task: self._all[name] for name, task in self._named.items() if name in self._all}
        self._warehouse = Warehouse(folder.graphs)

    def __contains__(self, task: Task) -> bool:
        """Tell whether a task's own file is free of errors."""
        return task in self._definitions

    def parents(self, task: Task) -> list[Task]:
        """Return a task's parents in its cycle, seen through the tasks that the loader puts between them."""
        names = [*self._definitions[task].after] if task in self else []
        for name in names:
            names += self._all[name].after if name in self._all and name not in self._named else ()
        return [self._named[name] for name in names if name in self._named]

    def writers(self, task: Task) -> list[Task]:
        """Return the tasks of other cycles that write what a task reads."""
        lineage = self._definitions[task].lineage if task in self and task.cron else None
        names = {each.task: None for each in (lineage.writers if lineage else ()) if each.table}
        return [self._named[name] for name in names if name in self._named]

    def tables_read(self, task: Task) -> dict[Task, str]:
        """Return the tasks that write a table which this one only reads, each with that table."""
        found, own = dict[Task, str](), {*map(short_name, self._tables(task, "outputs"))}
        for table in (each for each in self._tables(task, "inputs") if short_name(each) not in own):
            writes = self._writes.get(short_name(table), ())
            found |= {writer: table for writer, written in writes if may_be_same_table(table, written)}
        return found

    def lacks_ledger(self, task: Task) -> bool:
        node = self._node(task)
        return node is not None and not self._warehouse.graphs[node.root].timing.keeps_ledger

    def inferred_previous(self, task: Task) -> list[Task]:
        waits = self._warehouse.waits(node) if (node := self._node(task)) else ()
        return [self._named[each.name] for each in waits if each.rule is Rule.PREVIOUS and each.is_inferred]

    def infers_as_much(self, task: Task, writer: Task) -> bool:
        """Tell whether the inferred wait for a writer covers each tick that DataWorks would wait for."""
        windows = list(self._windows(task, writer))
        return bool(windows) and all(
            not paired or (inferred and inferred.first <= paired.first and inferred.last >= paired.last)
            for _, inferred, paired in windows
        )

    def naming_waits_longer(self, task: Task, writer: Task) -> bool:
        """Tell whether `wait_for` would wait for a later tick of a writer than the inferred wait does."""
        windows = self._windows(task, writer)
        return any(paired and inferred and paired.last > inferred.last for _, inferred, paired in windows)

    def held_until(self, task: Task, writer: Task) -> str:
        """Return the time of day of a writer's tick that the inferred wait is for, if it is the later one."""
        if not (task in self and (upstream := self._node(writer))):
            return ""
        schedule = self._warehouse.graphs[upstream.root].timing.grid.schedule
        for tick, inferred, _ in self._windows(task, writer):
            if inferred and (last := schedule.latest_tick(inferred.last)) and last > tick:
                return f"{last.astimezone(ZoneInfo(task.node.trigger.zone)):%H:%M}"
        return ""

    def _windows(self, task: Task, writer: Task) -> Iterator[tuple[datetime, Window | None, Window | None]]:
        node, upstream, lineage = self._node(task), self._node(writer), self._definitions[task].lineage
        writes = [
            each for each in (lineage.writers if lineage else ()) if each.task == writer.name and each.table
        ]
        if not (node and upstream and writes):
            return
        inferred = Wait(
            writer.name, upstream, Rule.READ, max(writes, key=lambda each: each.addresses_bizdate)
        )
        paired = Wait(writer.name, upstream, Rule.PAIRED)
        own, theirs = (self._warehouse.graphs[each.root].timing.grid for each in (node, upstream))
        ticks = [*islice(ticks_after(own.schedule, _SAMPLE_START), _SAMPLE_TICKS)]
        # The writer may have no tick on those days.
        that_day = ticks_on(own, own.day(theirs.schedule.next_tick(_SAMPLE_START)))
        for tick in (*ticks, *that_day[:1], *that_day[-1:]):
            yield (
                tick,
                self._warehouse.window(node, inferred, tick),
                self._warehouse.window(node, paired, tick),
            )

    def _node(self, task: Task) -> Node | None:
        return self._warehouse.find(task.name, "")

    def _tables(self, task: Task, side: str) -> list[str]:
        if not ((definition := self._definitions.get(task)) and (lineage := definition.lineage)):
            return []
        tables = lineage.inputs if side == "inputs" else [each.table for each in lineage.outputs]
        return [*map(Resolver(definition.properties.parameters), tables)]

    @cached_property
    def _writes(self) -> dict[str, list[tuple[Task, str]]]:
        writes = defaultdict(list)
        for task in self._definitions:
            for table in self._tables(task, "outputs"):
                writes[short_name(table)].append((task, table))
        return writes
