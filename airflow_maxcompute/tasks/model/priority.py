"""Converts between DataWorks' baseline, MaxCompute's priority and Airflow's weight."""

from __future__ import annotations

from airflow_maxcompute.sql.flags import LOWEST_PRIORITY

BASELINES = (1, 3, 5, 7, 8)
DEFAULT_BASELINE = 1


def priority_of_baseline(baseline: int) -> int:
    if baseline not in BASELINES:
        raise ValueError(f"baseline is {baseline!r}; give one of {', '.join(map(str, BASELINES))}")
    return LOWEST_PRIORITY - baseline


def weight_of_priority(priority: int) -> int:
    """MaxCompute runs the lowest priority number first, Airflow the highest weight."""
    return LOWEST_PRIORITY - priority
