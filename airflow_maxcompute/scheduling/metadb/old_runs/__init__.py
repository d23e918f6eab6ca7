"""Removes what the old runs of our DAGs have stored, for `clean`, `up --keep` and a loader's `keep`."""

from airflow_maxcompute.scheduling.metadb.old_runs.removal import remove_runs

__all__ = ["remove_runs"]
