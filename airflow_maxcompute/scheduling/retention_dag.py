"""The DAG that watches the retention of the streams that one loader's tasks read.

It is apart from the tasks' own DAGs, since a stream falls behind most surely while those are paused.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import TYPE_CHECKING, Any

from airflow.sdk import DAG, Asset, BaseOperator
from airflow.sdk.exceptions import AirflowFailException, AirflowRuntimeError
from airflow.sdk.execution_time.context import AssetStateStoreAccessor

from airflow_maxcompute.errors import Error
from airflow_maxcompute.hooks import MaxComputeHook
from airflow_maxcompute.scheduling.names import TAG, state_asset_name
from airflow_maxcompute.scheduling.notifications import AlertSender, Notifier
from airflow_maxcompute.scheduling.unsupported_settings import require_supported_worker
from airflow_maxcompute.tasks.model.priority import weight_of_priority
from airflow_maxcompute.tasks.model.registration import RegisteredGraph
from airflow_maxcompute.tasks.running.retention_alerts import RetentionCheck, Source, sources_at
from airflow_maxcompute.tasks.running.streams import may_read_stream
from airflow_maxcompute.tasks.state.alerts import Alert, raise_alert
from airflow_maxcompute.tasks.state.status import status_journal

if TYPE_CHECKING:
    from airflow.sdk import Context

RETENTION_DAG_PREFIX = "maxcompute_retention"

_INTERVAL = timedelta(minutes=5)
_TIMEOUT = timedelta(minutes=30)
_FAULTS_SHOWN = 20


def retention_dag(
    dag_id: str, graphs: Sequence[RegisteredGraph], notifiers: Sequence[Notifier], common: Mapping[str, Any]
) -> DAG:
    with DAG(
        dag_id,
        description="Alerts when a stream that a task reads nears its table's retention",
        schedule=_INTERVAL,
        catchup=False,
        max_active_runs=1,
        is_paused_upon_creation=False,
        **common,
    ) as dag:
        RetentionOperator(
            task_id="check",
            graphs=graphs,
            notifiers=notifiers,
            # This asset holds the DAG's state. As an inlet, it also tells `clean` that the DAG is ours.
            inlets=[Asset(state_asset_name(dag_id), group=TAG)],
            retries=0,
            depends_on_past=False,
            execution_timeout=_TIMEOUT,
            # Streams fall behind when Airflow's slots are full, so this must outrank every task that reads
            # one.
            priority_weight=weight_of_priority(0) + 1,
            weight_rule="absolute",
        )
    return dag


class RetentionOperator(BaseOperator):
    """Alerts on streams that near their retention, and fails if a stream cannot be read.

    A scheduled run looks only at the streams that are due. A run started by hand looks at all of them.
    """

    def __init__(
        self, *, graphs: Sequence[RegisteredGraph], notifiers: Sequence[Notifier], **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.notifiers = notifiers
        self.graph_of = {name: graph for graph in graphs for name in graph.tasks}

    def execute(self, context: Context) -> None:
        require_supported_worker()
        by_connection = defaultdict(list)
        for name, (_, tasks) in self.graph_of.items():
            if may_read_stream(tasks[name].definition):
                by_connection[tasks[name].conn_id].append(name)
        faults = []
        for conn_id, names in by_connection.items():
            try:
                faults += self._check(context, conn_id, names)
            except Error as error:
                faults.append(f"connection {conn_id}: {error}")
        if faults:
            heading = f"The retention of streams could not be checked in {len(faults)} places:"
            raise AirflowFailException("\n".join([heading, *faults[:_FAULTS_SHOWN]]))

    def _check(self, context: Context, conn_id: str, names: Sequence[str]) -> list[str]:
        hook, clock = MaxComputeHook(conn_id), partial(datetime.now, UTC)
        readers: dict[Source, list[str]] = defaultdict(list)
        faults, hints = [], hook.hints
        for name in names:
            graph = self.graph_of[name].graph
            try:
                for source in sources_at(graph.tasks[name], datetime.now(graph.zone(name)), hints):
                    readers[source].append(name)
            except Error as error:
                faults.append(f"task {name}: {error}")
        check = RetentionCheck(
            hook.fail_fast_backend(),
            context["asset_state_store"],
            conn_id,
            partial(self._notify, context),
            clock,
            everything=context["dag_run"].run_type == "manual",
        )
        check.run(readers)
        self.log.info("Read %d streams on connection %s", len(check.backlogs), conn_id)
        return faults + [f"{name} on connection {conn_id}: {error}" for name, error in check.faults.items()]

    def _notify(self, context: Context, alert: Alert) -> bool:
        graph, tasks = self.graph_of[alert.task]
        alert = replace(alert, tick=alert.tick.astimezone(graph.zone(alert.task)))
        self.log.warning("%s", alert.text)
        # Open the graph's store by name. Declaring a thousand graphs' assets as inlets would slow every parse
        # and every run.
        store = AssetStateStoreAccessor(name=state_asset_name(graph.name))
        send = AlertSender(tasks[alert.task].definition.properties, self.notifiers, context)
        try:
            return raise_alert(alert, status_journal(store, alert.task).record.subscribers, store, send)
        except (AirflowRuntimeError, Error):
            self.log.exception("The subscribers of task %s cannot be told", alert.task)
            return send(alert)
