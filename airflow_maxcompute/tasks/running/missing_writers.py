"""Remembers which file of a flow wrote each table, so that its readers fail if that file goes missing.

A flow's order is inferred from the files that are there, so it cannot show that one was deleted.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from airflow_maxcompute.errors import ProgrammingError
from airflow_maxcompute.sql.analysis.lineage import may_be_among, may_be_same_table, short_name
from airflow_maxcompute.sql.analysis.table_uses import Action, table_uses
from airflow_maxcompute.sql.analysis.written_partitions import may_overlap
from airflow_maxcompute.tasks.model.definition import Lineage, Output, TaskDefinition
from airflow_maxcompute.tasks.model.graph import TaskGraph
from airflow_maxcompute.tasks.model.masking import is_secret_name
from airflow_maxcompute.tasks.model.table_names import Resolver
from airflow_maxcompute.tasks.state.excerpts import ExcerptedGraph
from airflow_maxcompute.tasks.state.journal import Journal, Store
from airflow_maxcompute.tasks.state.shared_records import shared_record

WRITERS_SUFFIX = ".writers"


@dataclass
class Writers:
    outputs: dict[str, list[Output]] = field(default_factory=dict)
    """What each file of the latest version writes."""
    unfilled: dict[str, list[Output]] = field(default_factory=dict)
    """What each missing or empty file wrote, until another file writes that or someone waives it."""
    views: dict[str, list[str]] = field(default_factory=dict)
    """The sources of each view or stream, which stays in the project when the file that created it goes."""

    def follow(self, flow: TaskGraph) -> None:
        now = {name: outputs for name, task in flow.tasks.items() if (outputs := _outputs(task))}
        # A file that moves to another cycle has not gone missing, and one that is deleted there has.
        now |= {name: [*outputs] for name, outputs in flow.root.other_cycles.items()}
        before = self.unfilled | self.outputs
        left = {name: outputs for name, outputs in self.outputs.items() if name not in now}
        self.unfilled = {name: outputs for name, outputs in (self.unfilled | left).items() if name not in now}
        taken = {
            each
            for name, outputs in now.items()
            for output in Counter(outputs) - Counter(before.get(name, []))
            for each in self._taken_over(output, before.get(name, []), left)
        }
        self.forget(taken)
        self.outputs = now
        for task in flow.tasks.values():
            for view, sources in task.lineage.views.items() if task.lineage else ():
                resolve = _resolver(task)
                self.views[resolve(view)] = [*map(resolve, sources)]
        self.views = {view: sources for view, sources in self.views.items() if not self.is_written(view)}

    def forget(self, gone: set[tuple[str, Output]]) -> None:
        self.unfilled = {
            writer: kept
            for writer, outputs in self.unfilled.items()
            if (kept := [output for output in outputs if (writer, output) not in gone])
        }

    def is_written(self, table: str) -> bool:
        return may_be_among(table, (output.table for outputs in self.outputs.values() for output in outputs))

    def _taken_over(
        self, new: Output, earlier: list[Output], just_left: Iterable[str]
    ) -> list[tuple[str, Output]]:
        """Return the unfilled outputs that a file takes over when it adds `new` to its `earlier` ones."""
        gone = [
            (writer, output)
            for writer, outputs in self.unfilled.items()
            for output in outputs
            if may_be_same_table(output.table, new.table)
        ]
        # Prefer a writer that has just left: a renamed file replaces itself, not the table's other writers.
        if same := [(writer, output) for writer, output in gone if output.partition == new.partition]:
            return [(writer, output) for writer, output in same if writer in just_left] or same
        if may_be_among(new.table, (output.table for output in earlier)):
            return [
                (writer, output) for writer, output in gone if may_overlap(output.partition, new.partition)
            ]
        return gone


def writers_journal(graph_store: Store, flow: TaskGraph) -> Journal[Writers]:
    return Journal(graph_store, flow.name + WRITERS_SUFFIX, Writers)


def follow_writers(graph_store: Store, flow: TaskGraph) -> None:
    if flow.root.flow:
        with writers_journal(graph_store, flow) as writers:
            writers.follow(flow)


def require_writers(graph_store: Store, flow: TaskGraph, name: str) -> None:
    """Raise if a task reads a table whose writer is missing or empty, so that it cannot succeed unnoticed."""
    if isinstance(flow, ExcerptedGraph):
        return  # A task that lacks a writer has no excerpt.
    stored = shared_record(graph_store, flow.name + WRITERS_SUFFIX, Writers)
    if not stored.unfilled and stored.outputs.keys() <= flow.writing_files:
        return
    writers = writers_journal(graph_store, flow).record
    # A worker may have read the files before the scheduler has.
    writers.follow(flow)
    for writer, output in _unfilled(writers, flow.tasks[name]):
        raise ProgrammingError(
            f"task {name} reads {output.table}, but task {writer}, which wrote it, is missing or empty; "
            f"restore its file or, if the table is now filled elsewhere, run ALTER TASK {name} WAIVE"
        )


def lacks_writer(writers: Writers, task: TaskDefinition) -> bool:
    return any(_unfilled(writers, task))


def waive_writers(graph_store: Store, flow: TaskGraph, names: Iterable[str]) -> bool:
    """Let these tasks read their tables without a writer, and tell whether any lacked one."""
    with writers_journal(graph_store, flow) as writers:
        writers.follow(flow)
        unfilled = {each for name in names for each in _unfilled(writers, flow.tasks[name])}
        writers.forget(unfilled)
    return bool(unfilled)


def _unfilled(writers: Writers, task: TaskDefinition) -> Iterator[tuple[str, Output]]:
    """Yield the missing writer's name and the output, for each unfilled output that a task reads."""
    if not (writers.unfilled and task.lineage):
        return
    resolve = _resolver(task)
    read, known = [*map(resolve, task.lineage.inputs)], {*map(resolve, task.lineage.views)}
    for table in read:
        read += [each for each in writers.views.get(table, ()) if table not in known and each not in read]
    named = {short_name(table) for table in task.lineage.named if not writers.is_written(resolve(table))}
    rebuilt = _partitions_rebuilt(task)
    for writer, outputs in writers.unfilled.items():
        for output in outputs:
            if writer in named or (may_be_among(output.table, read) and output not in rebuilt):
                yield writer, output


def _partitions_rebuilt(task: TaskDefinition) -> set[Output]:
    """Return the partitions that a task empties before it reads their table."""
    resolve, read, rebuilt = _resolver(task), set[str](), set[Output]()
    for use in table_uses(task.statements):
        is_fixed = use.partition and all("=" in part for part in use.partition)
        if use.action is Action.READ:
            read.add(use.table)
        elif use.action is Action.CLEAR and is_fixed and use.table not in read:
            rebuilt.add(_resolved(use.table, use.partition, resolve))
    return rebuilt


def _outputs(task: TaskDefinition) -> list[Output]:
    resolve = _resolver(task)
    return [_resolved(each.table, each.partition, resolve) for each in (task.lineage or Lineage()).outputs]


def _resolved(table: str, partition: Iterable[str], resolve: Resolver) -> Output:
    return Output(resolve(table), tuple(sorted(map(resolve, partition))))


def _resolver(task: TaskDefinition) -> Resolver:
    parameters = task.properties.parameters
    return Resolver({name: text for name, text in parameters.items() if not is_secret_name(name)})
