"""Keeps a parse from noting that a task's DAG has as many active runs as it may.

While that note stands, the scheduler creates no run. It clears the note as a run ends, but only if the note
was there when it read the DAG's row. A note that a parse stores at about that moment would stay, and stall
the task until the next parse. The limit holds without it, since the scheduler counts before it starts a run.
"""

from __future__ import annotations

from airflow.models.dag import DagModel

from airflow_maxcompute import timetables


def note_after_parse(dag: DagModel, is_full: bool, was_full: object) -> bool:
    """Return what a parse may store as `exceeds_max_non_backfill`. Other DAGs get Airflow's value."""
    is_ours = dag.timetable_type.startswith(timetables.__name__)
    return is_full and (was_full is True or not is_ours)
