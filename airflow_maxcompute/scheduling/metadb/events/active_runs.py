"""Keeps `exceeds_max_non_backfill` from staying set on a task's DAG that has no active run.

That flag says that the DAG has as many active runs as it may, and the scheduler creates no run while it is
set. The scheduler clears it as a run ends, but only if it was set when the scheduler read the DAG's row. A
flag that a parse sets at about that moment would stay, and stall the task until the next parse. The limit
holds without the flag, since the scheduler counts active runs before it starts one.
"""

from __future__ import annotations

from airflow.models.dag import DagModel
from sqlalchemy import update
from sqlalchemy.orm import Session

from airflow_maxcompute import timetables


def note_after_parse(dag: DagModel, is_full: bool, was_full: object) -> bool:
    """Return what a parse may store as `exceeds_max_non_backfill`. Other DAGs get Airflow's value."""
    is_ours = dag.timetable_type.startswith(timetables.__name__)
    return is_full and (was_full is True or not is_ours)


def clear_flag_if_paused(dag_id: str, session: Session) -> None:
    """Call this as a run ends. Airflow ends the run of a paused DAG without clearing the flag."""
    paused = update(DagModel).where(DagModel.dag_id == dag_id, DagModel.is_paused)
    session.execute(
        paused.values(exceeds_max_non_backfill=False).execution_options(synchronize_session=False)
    )
