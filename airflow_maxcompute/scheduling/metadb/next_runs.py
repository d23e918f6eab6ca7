"""Reads and sets a DAG's next tick in Airflow's database."""

from __future__ import annotations

from datetime import datetime

from airflow.models.dag import DagModel
from airflow.utils.session import create_session
from sqlalchemy import select, update
from sqlalchemy.orm import Session


def read_next_run(dag_id: str, timetable_type: str) -> datetime | None:
    """Return the DAG's stored next tick, or None if it has none or another type of timetable set it."""
    query = select(DagModel.next_dagrun).where(
        DagModel.dag_id == dag_id, DagModel.timetable_type == timetable_type
    )
    # Airflow calls a timetable inside a transaction. A separate session sees the row as it was before that
    # transaction.
    with create_session(scoped=False) as session:
        return session.scalar(query)


def set_next_run(dag_id: str, tick: datetime | None, session: Session) -> None:
    columns = ("", "_create_after", "_data_interval_start", "_data_interval_end")
    values = {f"next_dagrun{column}": tick for column in columns}
    session.execute(update(DagModel).where(DagModel.dag_id == dag_id).values(values))
