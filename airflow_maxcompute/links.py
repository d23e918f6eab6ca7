"""The Logview button on a task instance's page."""

from __future__ import annotations

from typing import TYPE_CHECKING
from urllib.parse import quote, urlencode

from airflow.sdk import BaseOperatorLink, conf

if TYPE_CHECKING:
    from airflow.sdk import BaseOperator
    from airflow.sdk.types import TaskInstanceKey


class LogviewLink(BaseOperatorLink):
    """Opens the details of the last instance that the task ran.

    Airflow keeps the link in XCom, so it holds no token: it leads to a page that asks for a fresh one.
    """

    name = "Logview"

    def get_link(self, operator: BaseOperator, *, ti_key: TaskInstanceKey) -> str:
        # Airflow calls this on the worker, when a try ends or defers, and stores the result in XCom.
        if not (instance_id := getattr(operator, "last_instance_id", None)):
            return ""
        base = (conf.get("api", "base_url", fallback="") or "").rstrip("/")
        return base + logview_path(
            instance_id, getattr(operator, "conn_id", ""), ti_key.dag_id, ti_key.run_id
        )


def logview_path(instance_id: str, conn_id: str, dag_id: str, run_id: str) -> str:
    query = urlencode({"conn_id": conn_id, "dag_id": dag_id, "run_id": run_id})
    return f"/maxcompute/logview/{quote(instance_id, safe='')}?{query}"
