"""The one place that asks which version of Airflow this is."""

from __future__ import annotations

from inspect import signature
from typing import Any

from airflow.models.dag import DagModel
from airflow.models.dagrun import DagRun
from sqlalchemy.orm import Session


def pause_columns(is_paused: bool) -> dict[str, bool]:
    """Return the column values that pause or unpause a DAG."""
    # From 3.4 on a DAG may be draining. Pausing or resuming ends that, and the database refuses both at once.
    draining = {"is_draining": False} if "is_draining" in DagModel.__table__.columns else {}
    return {"is_paused": is_paused, **draining}


def callback_arguments(session: Session) -> dict[str, Any]:
    """Return the further arguments of `DagRun.produce_dag_callback`. From 3.4 on it needs the session."""
    return {"session": session} if "session" in signature(DagRun.produce_dag_callback).parameters else {}
