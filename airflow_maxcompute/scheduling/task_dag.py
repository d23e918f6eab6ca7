"""Builds the Airflow DAG of one task graph."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from textwrap import indent
from typing import Any

from airflow.sdk import DAG, Asset, AssetWatcher, Param

from airflow_maxcompute.scheduling.graph_pools import default_pool
from airflow_maxcompute.scheduling.names import TAG, state_asset_name
from airflow_maxcompute.scheduling.notifications import Notifier
from airflow_maxcompute.scheduling.steps.bound_steps import StepCode
from airflow_maxcompute.scheduling.steps.step_operator import StepOperator
from airflow_maxcompute.scheduling.task_operator import TaskOperator
from airflow_maxcompute.tasks.loading.single_graph import sources_of
from airflow_maxcompute.tasks.model.definition import TaskDefinition
from airflow_maxcompute.tasks.model.graph import TaskGraph
from airflow_maxcompute.tasks.model.masked_tasks import masked_tasks
from airflow_maxcompute.tasks.model.overrides import overridable
from airflow_maxcompute.tasks.model.registration import RegisteredGraph, Registration
from airflow_maxcompute.tasks.model.stored import to_stored
from airflow_maxcompute.timetables import GraphTimetable, WatchedTimetable
from airflow_maxcompute.watcher import WhenWatcher


def task_dag(
    registered: RegisteredGraph,
    loader: str,
    notifiers: Sequence[Notifier],
    common: Mapping[str, Any],
    steps: Mapping[str, StepCode],
    *,
    is_for_worker: bool = False,
) -> DAG:
    """:param is_for_worker: Leave out the watcher and the trigger form, which would double its load."""
    graph, root = registered.graph, registered.graph.root
    # Airflow stores and shows the definitions, so it gets them with secrets masked. A worker parses the tasks
    # again, and so has the real values.
    shown = masked_tasks(graph.tasks)
    watchers = (
        [AssetWatcher("when", WhenWatcher.of(graph, registered.tasks[root.name].conn_id))]
        if graph.is_watched and not is_for_worker
        else []
    )
    extra = to_stored(sources) if (sources := sources_of(shown, loader)) else {}
    state_asset = Asset(state_asset_name(graph.name), group=TAG, extra=extra, watchers=watchers)
    with DAG(
        graph.name,
        description=shown[root.name].comment or None,
        schedule=_timetable(graph, state_asset),
        start_date=graph.start,
        end_date=graph.end,
        catchup=bool(root.properties.catchup),
        max_active_runs=1,
        is_paused_upon_creation=False,
        params=None if is_for_worker else _trigger_form(TaskGraph(shown, graph.default_timezone)),
        doc_md=as_code("\n\n".join(map(_description, shown.values()))),
        **common,
    ) as dag:
        pool = dag.default_args.get("pool") or default_pool(graph)
        for name, registration in registered.tasks.items():
            operator = _operator(graph, registration, state_asset, notifiers, steps, pool=pool)
            operator.doc_json = replace(registration, definition=shown[name], loader=loader).to_json()
            if name == graph.finalizer:
                # Airflow takes a run's state from its leaves. With `on_failure_fail_dagrun` this would be the
                # only one, and hide the others' failures. So the scheduler's listener fails the run instead.
                operator.as_teardown(on_failure_fail_dagrun=False)
            # A finalizer follows every task, since a leaf can be upstream_failed while another branch runs.
            parents = graph.main_tasks if name == graph.finalizer else registration.definition.after
            operator.set_upstream([dag.get_task(parent) for parent in parents])
    return dag


def single_task_dag(
    graph: TaskGraph,
    registration: Registration,
    notifiers: Sequence[Notifier],
    common: Mapping[str, Any],
    steps: Mapping[str, StepCode],
) -> DAG:
    """Build a DAG of just the task that a worker is to run. The scheduler has its own, of the whole graph."""
    state_asset = Asset(state_asset_name(graph.name), group=TAG)
    with DAG(graph.name, schedule=None, start_date=graph.start, **common) as dag:
        _operator(graph, registration, state_asset, notifiers, steps)
    return dag


def _operator(
    graph: TaskGraph,
    registration: Registration,
    state_asset: Asset,
    notifiers: Sequence[Notifier],
    steps: Mapping[str, StepCode],
    **kwargs: Any,
) -> TaskOperator:
    task = registration.definition
    make = partial(StepOperator, code=steps.get(task.name)) if task.program else TaskOperator
    return make(
        graph=graph, registration=registration, state_asset=state_asset, notifiers=notifiers, **kwargs
    )


def _timetable(graph: TaskGraph, state_asset: Asset) -> GraphTimetable | WatchedTimetable:
    if graph.is_watched:
        return WatchedTimetable(state_asset, f"{graph.schedule.summary}, if WHEN holds")
    return GraphTimetable(graph.name, graph.timing)


def _trigger_form(graph: TaskGraph) -> dict[str, Param]:
    return {
        name: Param(None, type=["null", "string", "number"], description=f"Leave empty for {expression}")
        for name, expression in overridable(graph).items()
    }


def _description(task: TaskDefinition) -> str:
    place = task.location
    if task.flow:
        # Leave out the SQL of a flow's file: a hundred whole files would swell every version of the DAG.
        return f"-- {task.name}, defined in {place.file}"
    source = f"defined at {place.file}:{place.line}" if place.file else "made by SQL"
    condition = f"WHEN {task.condition.text}\n" if task.condition else ""
    return f"-- {task.name}, {source}\n{condition}AS {task.body.text}"


def as_code(text: str) -> str:
    """Indent text, so that Markdown shows it as it is whatever it holds."""
    return indent("\n".join(text.splitlines()), "    ")
