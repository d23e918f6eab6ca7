"""Corrects Airflow's note that a DAG has as many active runs as it may.

A parse counts the runs, and stores the note seconds later. If the run has ended in between, the scheduler
starts no other, and so nothing clears the note until the next parse.
"""

from __future__ import annotations

from collections.abc import Collection

from airflow.models.dag import DagModel
from airflow.models.dagrun import DagRun
from sqlalchemy import select, update
from sqlalchemy.orm import Session

from airflow_maxcompute import timetables


def recount_active_runs(dag_ids: Collection[str], session: Session) -> None:
    """Call it once the parse has been flushed, when the scheduler can no longer change these DAGs' rows."""
    noted = select(DagModel.dag_id, DagModel.max_active_runs).where(
        DagModel.exceeds_max_non_backfill, DagModel.timetable_type.startswith(timetables.__name__)
    )
    if limits := {dag_id: most for dag_id, most in session.execute(noted) if dag_id in dag_ids}:
        active = DagRun.active_runs_of_dags(dag_ids=limits, exclude_backfill=True, session=session)
        free = [dag_id for dag_id, most in limits.items() if active.get(dag_id, 0) < (most or 0)]
        session.execute(
            update(DagModel).where(DagModel.dag_id.in_(free)).values(exceeds_max_non_backfill=False)
        )
