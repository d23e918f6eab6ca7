"""Checks WHEN in Airflow's triggerer, so that an idle tick costs no DAG run. Many tasks share a query."""

from airflow_maxcompute.watcher.trigger import WhenWatcher

__all__ = ["WhenWatcher"]
