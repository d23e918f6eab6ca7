"""One-time work that a tick needs, done before the workers fork rather than in every task instance."""

from __future__ import annotations

from datetime import UTC, datetime
from importlib import import_module

import msgspec

from airflow_maxcompute.provider_info import DEFAULT_CONN_ID
from airflow_maxcompute.remote.transport import warm_up
from airflow_maxcompute.scheduling.task_dag import task_dag
from airflow_maxcompute.sql.split import split
from airflow_maxcompute.sql.statements.tasks import parse_task_statement
from airflow_maxcompute.tasks.loading.single_graph import Sources
from airflow_maxcompute.tasks.model.definition import define
from airflow_maxcompute.tasks.model.registration import Registration, registered_graphs
from airflow_maxcompute.tasks.model.run_requests import Admission
from airflow_maxcompute.tasks.running.answers import Answer, takes_answers
from airflow_maxcompute.tasks.running.plan import Plan
from airflow_maxcompute.tasks.state.journal import TaskState
from airflow_maxcompute.tasks.state.ledger import Ledger
from airflow_maxcompute.tasks.state.status import StatusRecord
from airflow_maxcompute.tasks.state.stream_runs import StreamRun

# Our loader, and what Airflow, requests and the standard library import only at first use.
_MODULES = (
    "airflow_maxcompute.remote.backend",
    "airflow_maxcompute.scheduling.loader",
    "airflow.dag_processing.bundles.local",
    "airflow.dag_processing.dagbag",
    "airflow.sdk.definitions.connection",
    "encodings.ascii",
    "encodings.idna",
    "encodings.utf_8_sig",
    "jinja2.ext",
    "netrc",
)
_RECORDS = (Admission, Answer, Ledger, Sources, StatusRecord, StreamRun, TaskState)
_SAMPLE = """CREATE TASK t SCHEDULE='10 seconds' TASKPROPERTIES ('timezone'='UTC') WHEN stream_has_data('s')
AS INSERT INTO t SELECT id, '${cyctime}' FROM s"""


def preload() -> None:
    for module in _MODULES:
        import_module(module)
    for kind in _RECORDS:
        msgspec.json.Decoder(kind)  # It leaves what it has learnt of the class on the class.
    warm_up()
    _plan_sample()


def _plan_sample() -> None:
    """Fill the caches of regular expressions, zones, Airflow's operators and its asset handlers."""
    definition = define(parse_task_statement(*split(_SAMPLE)))  # type: ignore[arg-type]
    (registered,), _ = registered_graphs([Registration(definition, DEFAULT_CONN_ID)])
    task_dag(registered, "", (), {"auto_register": False}, {}, is_for_worker=True)
    plan = Plan(registered.graph, definition.name, datetime.now(UTC))
    plan.condition()
    plan.steps()
    takes_answers(registered.graph)
