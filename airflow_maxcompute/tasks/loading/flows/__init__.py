"""Flows: a folder with a `flow.toml` is one graph for each schedule, and each SQL file or step is a task."""

from airflow_maxcompute.tasks.loading.flows.flow_tasks import FlowFile, load_flow
from airflow_maxcompute.tasks.loading.flows.layout import Flow, find_flows

__all__ = ["Flow", "FlowFile", "find_flows", "load_flow"]
