"""The tick that Airflow has down as a DAG's next."""

from __future__ import annotations

from datetime import datetime
from typing import NamedTuple

from airflow.models.dag import DagModel
from airflow.utils.session import create_session
from sqlalchemy import select, update
from sqlalchemy.orm import Session


class NextRun(NamedTuple):
    tick: datetime | None


def read_next_run(dag_id: str, timetable_type: str) -> NextRun | None:
    """Return None if no timetable of this type has set one."""
    query = select(DagModel.next_dagrun).where(
        DagModel.dag_id == dag_id, DagModel.timetable_type == timetable_type
    )
    # A session of its own sees what was there before the transaction in which Airflow asks a timetable.
    with create_session(scoped=False) as session:
        row = session.execute(query).first()
    return NextRun(*row) if row else None


def set_next_run(dag_id: str, tick: datetime | None, session: Session) -> None:
    """Given None, the next parse treats the DAG as new."""
    columns = (
        "next_dagrun",
        "next_dagrun_create_after",
        "next_dagrun_data_interval_start",
        "next_dagrun_data_interval_end",
    )
    values = dict.fromkeys(columns, tick) | ({} if tick else {"timetable_type": ""})
    session.execute(update(DagModel).where(DagModel.dag_id == dag_id).values(values))
