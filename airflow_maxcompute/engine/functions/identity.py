"""The account that runs a job."""

from __future__ import annotations

from airflow_maxcompute.engine.functions.registry import scalar

USER_ID = "1000000000000000"

scalar("get_user_id", "-> STRING", f"'{USER_ID}'")
