"""Writes what users do on the pages to Airflow's audit log."""

from __future__ import annotations

import json
from collections.abc import Mapping

from airflow.models.log import Log
from airflow.utils.session import create_session


def record(action: str, user: str, dag_id: str, task: str, details: Mapping[str, object]) -> None:
    extra = json.dumps(details, ensure_ascii=False)
    with create_session() as session:
        session.add(
            Log(
                f"maxcompute.{action}",
                owner=user,
                owner_display_name=user,
                extra=extra,
                dag_id=dag_id,
                task_id=task,
            )
        )
