"""A stream run follows its tasks when their graph goes, as after a rename of its root.

It changes hands only once the old graph has stopped working on it, or both would send its next statement.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping

from airflow_maxcompute.tasks.graph import TaskGraph
from airflow_maxcompute.tasks.journal import Store, TaskJournal
from airflow_maxcompute.tasks.progress import ENDED
from airflow_maxcompute.tasks.signatures import recognise, signatures
from airflow_maxcompute.tasks.stream_runs import StreamRun, StreamRunJournal


class Handovers:
    def __init__(self, left: Mapping[str, StreamRun], store_of: Callable[[str], Store]) -> None:
        """:param left: The runs of the graphs that are gone, by root."""
        self._left, self._store_of = left, store_of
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
                if root in names or self._may_be_unfinished(root):
                    run.awaited.append(root)
                    # They have no part in the graph's own run, should that be unfinished too.
                    run.excused += names.values()
        return run.awaited

    def _may_be_unfinished(self, root: str) -> bool:
        run, store = self._left[root], self._store_of(root)
        parts = (TaskJournal(store, name).record.progress for name in run.tasks if name not in run.excused)
        return not all(part and part.stream_run == run.id and part.phase in ENDED for part in parts)


def complete_handovers(
    graph_store: Store, graph: TaskGraph, released_store: Callable[[str], Store | None]
) -> None:
    """Take over what the graph waits for. Call this while none of its own runs is under way.

    :param released_store: Gives the store of a graph that is gone, or None while one of its tasks still runs.
    """
    journal = StreamRunJournal(graph_store, graph)
    while (awaited := journal.record.awaited) and not journal.unfinished():
        if (store := released_store(awaited[0])) is None:
            return
        journal.inherit(store, awaited.pop(0))
