"""Hands a stream run to the graph that has its tasks once its own is gone, as when a root is renamed.

The handover waits until the old graph has stopped working on the run, or both would send its next statement.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping

from airflow_maxcompute.tasks.model.graph import TaskGraph
from airflow_maxcompute.tasks.model.signatures import recognise, signatures
from airflow_maxcompute.tasks.state.journal import Store, TaskJournal
from airflow_maxcompute.tasks.state.progress import ENDED, Phase, Progress
from airflow_maxcompute.tasks.state.stream_runs import StreamRun, StreamRunJournal


class Handovers:
    def __init__(
        self, left: Mapping[str, StreamRun], just_gone: Collection[str], store_of: Callable[[str], Store]
    ) -> None:
        """Take the runs of the graphs that are gone, by root, and the roots that this load has dropped."""
        self._left, self._just_gone, self._store_of = left, just_gone, store_of
        self._roots = {
            task.first_copy: root
            for root, run in left.items()
            for task in run.tasks.values()
            if task.first_copy
        }

    def arrange(self, graph: TaskGraph) -> list[str]:
        """Make a graph wait for the runs of the tasks that have come to it, and return their old roots."""
        if not self._roots:
            return []
        with StreamRunJournal(self._store_of(graph.name), graph) as run:
            newcomers = {name: task for name, task in signatures(graph).items() if name not in run.tasks}
            roots = {self._roots.get(task.first_copy or "") for task in newcomers.values()}
            for root in sorted(root for root in roots if root and root not in run.awaited):
                names = recognise(self._left[root].tasks, newcomers)
                # A renamed root takes over even a finished run, which lists the children that it must have.
                if (root in names and root in self._just_gone) or self._may_be_unfinished(root):
                    run.awaited.append(root)
                    # The tasks that came have no part in this graph's own run, should that be unfinished too.
                    run.excused += names.values()
        return run.awaited

    def _may_be_unfinished(self, root: str) -> bool:
        run, store = self._left[root], self._store_of(root)
        stored = (TaskJournal(store, name).record.progress for name in run.tasks if name not in run.excused)
        parts = [part if part and part.stream_run == run.id else Progress() for part in stored]
        phases = {part.phase for part in parts}
        # A graph that was removed in mid-run never set `is_unfinished`, so look at its tasks' phases. Tasks
        # below a skipped one store nothing, so after a skip UNCHECKED counts as ended.
        has_open_part = bool(phases - {*ENDED, *([Phase.UNCHECKED] if Phase.SKIPPED in phases else [])})
        return run.is_unfinished or (has_open_part and any(part.may_have_written for part in parts))


def complete_handovers(
    graph_store: Store, graph: TaskGraph, released_store: Callable[[str], Store | None]
) -> None:
    """Take over the stream runs that the graph awaits. Call this while none of its own runs is under way.

    :param released_store: Gives the store of a graph that is gone, or None while one of its tasks still runs.
    """
    journal = StreamRunJournal(graph_store, graph)
    while (awaited := journal.record.awaited) and not journal.unfinished():
        if (store := released_store(awaited[0])) is None:
            return
        journal.inherit(store, awaited.pop(0))
