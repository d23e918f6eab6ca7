"""Flows: a folder with a `flow.toml` is one graph, and each plain `.sql` file below it is one task."""

from airflow_maxcompute.tasks.loading.flows.flow_tasks import FlowFile, load_flow
from airflow_maxcompute.tasks.loading.flows.layout import Flow, find_flows

__all__ = ["Flow", "FlowFile", "find_flows", "load_flow"]
