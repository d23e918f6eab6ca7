"""A stream run follows its tasks when their graph goes, as after a rename of its root.

It changes hands only once the old graph has stopped working on it, or both would send its next statement.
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
                # Even a finished run tells a renamed root which children it must not go on without.
                if (root in names and root in self._just_gone) or self._may_be_unfinished(root):
                    run.awaited.append(root)
                    # They have no part in the graph's own run, should that be unfinished too.
                    run.excused += names.values()
        return run.awaited

    def _may_be_unfinished(self, root: str) -> bool:
        run, store = self._left[root], self._store_of(root)
        stored = (TaskJournal(store, name).record.progress for name in run.tasks if name not in run.excused)
        parts = [part if part and part.stream_run == run.id else Progress() for part in stored]
        phases = {part.phase for part in parts}
        # A graph that went in the middle of a run never got to say so. The tasks below a skip store nothing.
        has_open_part = bool(phases - {*ENDED, *([Phase.UNCHECKED] if Phase.SKIPPED in phases else [])})
        return run.is_unfinished or (has_open_part and any(part.may_have_written for part in parts))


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
