"""The base of the operators that look after all of a loader's tasks at once."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta
from typing import TYPE_CHECKING, Any

from airflow.sdk import DAG, Asset, BaseOperator
from airflow.sdk.exceptions import AirflowRuntimeError
from airflow.sdk.execution_time.context import AssetStateStoreAccessor

from airflow_maxcompute.errors import Error
from airflow_maxcompute.scheduling.names import TAG, state_asset_name
from airflow_maxcompute.scheduling.notifications import AlertSender, Notifier
from airflow_maxcompute.tasks.model.priority import weight_of_priority
from airflow_maxcompute.tasks.model.registration import RegisteredGraph
from airflow_maxcompute.tasks.state.alerts import Alert, raise_alert
from airflow_maxcompute.tasks.state.journal import Store
from airflow_maxcompute.tasks.state.status import status_journal

if TYPE_CHECKING:
    from airflow.sdk import Context

_TIMEOUT = timedelta(minutes=30)


class LoaderOperator(BaseOperator):
    def __init__(
        self, *, dag: DAG, graphs: Sequence[RegisteredGraph], notifiers: Sequence[Notifier], **kwargs: Any
    ) -> None:
        super().__init__(
            dag=dag,
            # This asset holds the DAG's state. It also tells `clean` that the DAG is ours.
            inlets=[Asset(state_asset_name(dag.dag_id), group=TAG)],
            depends_on_past=False,
            execution_timeout=_TIMEOUT,
            # Tasks fall behind when Airflow's slots are full, so this must outrank them all.
            priority_weight=weight_of_priority(0) + 1,
            weight_rule="absolute",
            **kwargs,
        )
        self.notifiers = notifiers
        self.graph_of = {name: graph for graph in graphs for name in graph.tasks}

    def store_of(self, name: str) -> Store:
        # By name. Declaring a thousand graphs' assets as inlets would slow every parse and every run.
        return AssetStateStoreAccessor(name=state_asset_name(self.graph_of[name].graph.name))

    def sender_of(self, name: str, context: Context) -> AlertSender:
        properties = self.graph_of[name].tasks[name].definition.properties
        return AlertSender(properties, self.notifiers, context, self.store_of(name))

    def notify(self, context: Context, alert: Alert) -> bool:
        graph = self.graph_of[alert.task].graph
        alert = replace(alert, tick=alert.tick.astimezone(graph.zone(alert.task)))
        self.log.warning("%s", alert.text)
        store, send = self.store_of(alert.task), self.sender_of(alert.task, context)
        try:
            return raise_alert(alert, status_journal(store, alert.task).record.subscribers, store, send)
        except (AirflowRuntimeError, Error):
            self.log.exception("The subscribers of task %s cannot be told", alert.task)
            return send(alert)
