"""Checks WHEN in Airflow's triggerer, for many tasks a query, so that an idle tick costs no DAG run."""

from airflow_maxcompute.watcher.trigger import WhenWatcher

__all__ = ["WhenWatcher"]
