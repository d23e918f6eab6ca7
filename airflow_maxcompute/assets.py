"""Tables as Airflow assets, so that any DAG can be scheduled on what a task writes."""

from __future__ import annotations

from urllib.parse import quote

from airflow.sdk import Asset

from airflow_maxcompute.provider_info import CONNECTION_TYPE, DEFAULT_CONN_ID


def table_asset(table: str, conn_id: str = DEFAULT_CONN_ID) -> Asset:
    """Return the asset that a task emits when it has written `table`, named as in the task's SQL.

    Its URI names the connection and not the project, since parsing a DAG must not look the project up.

    :param table: The table's name, spelled as in the task's SQL. Case is ignored.
    :param conn_id: The connection of the task that writes it.
    """
    return Asset(
        f"{CONNECTION_TYPE}://{quote(conn_id, safe='')}/{quote(table.lower(), safe='')}", group="table"
    )
