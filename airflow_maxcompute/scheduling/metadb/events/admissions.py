"""Holds back the tasks of a starting DAG run that have to wait, and tells its workers the rest."""

from __future__ import annotations

import logging
from collections.abc import Collection
from datetime import UTC, datetime

from airflow.models.dagrun import DagRun
from airflow.utils.state import TaskInstanceState
from sqlalchemy.orm import Session

from airflow_maxcompute.scheduling.metadb.snapshots import read_snapshot
from airflow_maxcompute.scheduling.metadb.state_stores import graph_store
from airflow_maxcompute.scheduling.run_confs import admission_of, request_of, with_admission
from airflow_maxcompute.tasks.dispatch.admission import admit
from airflow_maxcompute.tasks.model.graph import TaskGraph
from airflow_maxcompute.tasks.model.priority import weight_of_priority
from airflow_maxcompute.tasks.model.run_requests import Admission
from airflow_maxcompute.tasks.state.routine_runs import is_routine

log = logging.getLogger(__name__)


def admit_tasks(graph: TaskGraph, run: DagRun, session: Session, only: Collection[str] | None = None) -> None:
    """Decide on the run's tasks that have yet to start.

    :param only: Just these, which have been cleared while the others go on.
    """
    request = request_of(run)
    if not graph.timing.keeps_ledger:
        admission = Admission(is_routine=is_routine(graph_store(graph.name, session), graph, request))
        run.conf = with_admission(run.conf, admission)
        return
    instances = {
        each.task_id: each
        for each in run.get_task_instances(session=session)
        if each.state is None and request.includes(each.task_id) and (only is None or each.task_id in only)
    }
    try:
        snapshot = read_snapshot(session)
        admission = admit(snapshot, snapshot.warehouse.graphs[graph.name], request, instances)
    except Exception as error:
        # Airflow only logs what a listener raises, and would then run the tasks unchecked.
        log.exception("The waits of run %s of %s could not be checked", run.run_id, run.dag_id)
        admission = Admission(
            faults=dict.fromkeys(instances, f"its waits could not be checked: {error!r:.300}")
        )
    for name, instance in instances.items():
        if name in admission.waiting:
            instance.state, instance.end_date = TaskInstanceState.SKIPPED, datetime.now(UTC)
        elif name in admission.priorities:
            instance.priority_weight = weight_of_priority(admission.priorities[name])
    run.conf = with_admission(
        run.conf, admission if only is None else admission_of(run).updated(admission, only)
    )
    session.flush()
