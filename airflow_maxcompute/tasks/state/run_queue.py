"""The queue that keeps a graph to one run at a time. Airflow would let a backfill overlap other runs."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field

from airflow_maxcompute.tasks.state.journal import Journal, Store

# Part of the stored format.
_KEY = "graph.turns"


@dataclass
class RunQueue:
    runs: list[str] = field(default_factory=list)
    """The run that may go on, then those that wait, in order of arrival."""


def runs_ahead(graph_store: Store, run_id: str, is_running: Callable[[str], bool]) -> list[str]:
    """Join the queue, and return the runs that come first. A run leaves it when it ends.

    The store has no compare-and-set. Roots, of which only one runs at a time, cannot race here; a child
    that is run alone can, if it starts within the same few milliseconds.
    """
    journal = Journal(graph_store, _KEY, RunQueue)
    runs = journal.record.runs
    if run_id not in runs:
        runs.append(run_id)
    while runs[0] != run_id and not is_running(runs[0]):
        del runs[0]
    journal.save()
    return runs[: runs.index(run_id)]
