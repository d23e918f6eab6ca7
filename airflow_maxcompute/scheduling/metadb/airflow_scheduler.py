"""The `Scheduler` whose tasks are DAGs of the Airflow that this process is configured for."""

from __future__ import annotations

import getpass
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, datetime
from itertools import islice

from airflow.configuration import conf
from airflow.models.dag import DagModel
from airflow.models.serialized_dag import SerializedDagModel
from airflow.utils.session import create_session
from sqlalchemy import update
from sqlalchemy.orm import Session

from airflow_maxcompute.errors import OperationalError, semantic_error
from airflow_maxcompute.provider_info import DEFAULT_CONN_ID
from airflow_maxcompute.scheduling.metadb.health import is_alive, require_alive
from airflow_maxcompute.scheduling.metadb.known_tasks import read_tasks, registrations_in
from airflow_maxcompute.scheduling.metadb.new_runs import start_owed_run
from airflow_maxcompute.scheduling.metadb.parsing import request_parse
from airflow_maxcompute.scheduling.metadb.pools import pool_fault
from airflow_maxcompute.scheduling.metadb.reused_names import forget_graph
from airflow_maxcompute.scheduling.metadb.runs import await_run, read_activity, start_run
from airflow_maxcompute.scheduling.metadb.snapshots import read_snapshot
from airflow_maxcompute.scheduling.metadb.state_stores import (
    forget_state,
    graph_store,
    lock_stored_backfills,
    recorded_runs,
)
from airflow_maxcompute.scheduling.metadb.task_variables import (
    read_registrations,
    read_version,
    replacing_registration,
    write_registration,
)
from airflow_maxcompute.scheduling.metadb.version_compat import pause_columns
from airflow_maxcompute.scheduling.metadb.watchers import awaiting_parse, missing_triggerer
from airflow_maxcompute.tasks.admin.protocol import Activity, Entry, Task, instances_of
from airflow_maxcompute.tasks.dispatch.snapshot import Snapshot
from airflow_maxcompute.tasks.model.definition import TaskDefinition
from airflow_maxcompute.tasks.model.registration import ChangedMeanwhileError, Origin, Registration
from airflow_maxcompute.tasks.state.journal import Store
from airflow_maxcompute.tasks.state.status import Status, status_journal


class AirflowScheduler:
    """Manages tasks through Airflow's database, and holds no state of its own.

    It sees the tasks of the connection `conn_id`. If that is None, it reads those of all connections.
    """

    def __init__(self, conn_id: str | None = None, project: str = "", user: str | None = None) -> None:
        self._conn_id = conn_id
        self._project = project
        self.user = user or getpass.getuser()

    def tasks(self) -> Sequence[Task]:
        return read_tasks(self._conn_id)

    def find(self, name: str) -> Task | None:
        return next(iter(read_tasks(self._conn_id, name)), None)

    def save(self, definition: TaskDefinition, replacing: TaskDefinition | None) -> None:
        name, now = definition.name, datetime.now(UTC)
        # The version is read first, so that the write notices any change that the comparison misses.
        version = read_version(name)
        before, stored = self.find(name), read_registrations().get(name)
        if replacing != (before and before.definition):
            raise ChangedMeanwhileError.of(name)
        self._require_name_and_pool(definition, before)
        origin = (
            replace(stored.origin, modified=now)
            if stored and stored.origin
            else Origin(self._project, self.user, now, now)
        )
        registration = Registration(definition, self._conn_id or DEFAULT_CONN_ID, origin)
        with replacing_registration(registration, version) as session:
            if not definition.after and (before is None or before.definition.after):
                forget_graph(name, session)
        after = self.find(name)
        if after is None:
            request_parse()
            return
        keeps_its_dag = before is not None and before.graph.name == after.graph.name
        try:
            if after.graph.is_watched and not (before and before.graph.is_watched):
                _require_triggerer(name)
            if not keeps_its_dag:
                require_dag(after, now)
        except BaseException:
            write_registration(name, stored)
            raise
        if keeps_its_dag:
            # A worker reads the task's Variable itself, so most edits apply without a parse. Wait for the
            # parse only if it must update a watcher, set a new next tick, or show the scheduler a wait.
            request_parse()
            is_retimed = before is not None and before.graph.timing != after.graph.timing
            if (after.graph.is_watched or is_retimed or after.graph.timing.needs_ledger) and is_alive(
                "dag-processor"
            ):
                _await_dag(after.graph.name, set(after.graph.tasks), now)
            return
        (self.resume if before is None or before.status is Status.ACTIVE else self.suspend)(after)
        if before and before.graph.name == name:
            _deactivate_dag(name)

    def drop(self, task: Task) -> None:
        graph, now = task.graph, datetime.now(UTC)
        write_registration(task.name, None)
        with create_session() as session:
            forget_state(graph.name, session, only=task.name)
        if task.name == graph.name:
            _deactivate_dag(task.name)
        else:
            _await_dag(graph.name, set(graph.tasks) - {task.name}, now)

    def suspend(self, task: Task) -> None:
        with create_session() as session:
            if task.definition.after:
                with status_journal(graph_store(task.graph.name, session), task.name) as record:
                    record.suspend()
            else:
                _update_dag(task.name, session, **pause_columns(True))
        if task.graph.is_watched and not task.definition.after:
            request_parse()

    def resume(self, task: Task) -> None:
        with create_session() as session:
            with status_journal(graph_store(task.graph.name, session), task.name) as record:
                record.resume()
            if not task.definition.after:
                _update_dag(task.name, session, **pause_columns(False))
            start_owed_run(task.graph, session)
        if task.graph.is_watched and not task.definition.after:
            # Ask for a parse even if the watcher exists: a parse that began during the pause may be about to
            # remove it.
            request_parse()

    def execute(self, task: Task) -> None:
        await_run(task, start_run(task, self.user))

    @contextmanager
    def waiving(self, task: Task) -> Iterator[Store]:
        with create_session() as session:
            lock_stored_backfills(task.graph.name, session)
            yield graph_store(task.graph.name, session)
            start_owed_run(task.graph, session)

    @contextmanager
    def snapshot(self) -> Iterator[Snapshot]:
        with create_session() as session:
            yield read_snapshot(session)

    def history(
        self, task: Task, limit: int | None, offset: int, until: datetime | None = None
    ) -> Sequence[Entry]:
        """Return a page of the task's instances, newest first.

        With `until`, `offset` counts from the runs recorded by then, so that an old page is as cheap as the
        first.
        """
        with create_session() as session:
            runs = recorded_runs(task.graph.name, task.name, task.history_starts, until, session)
            return list(islice(instances_of(runs), offset, limit and offset + limit))

    def activity(self, task: Task) -> Activity:
        return read_activity(task)

    def _require_name_and_pool(self, definition: TaskDefinition, existing: Task | None) -> None:
        """Refuse to save a task whose name is taken or whose pool is missing.

        A new task also needs a running DAG processor.
        """
        name = definition.name
        if existing is None:
            require_alive("dag-processor")
            if any(task.conn_id != (self._conn_id or DEFAULT_CONN_ID) for task in read_tasks(None, name)):
                raise semantic_error(
                    f"another connection has a task {name}; choose another name", definition.location
                )
        with create_session() as session:
            if fault := pool_fault(name, definition.properties.pool, session):
                raise semantic_error(fault, definition.location)
        if not definition.after and is_foreign_dag(name):
            raise semantic_error(
                f"Airflow already has a DAG named {name}; choose another name", definition.location
            )


def is_foreign_dag(dag_id: str) -> bool:
    """Tell whether a DAG of this id is in the way of a task made by SQL."""
    with create_session() as session:
        dag = session.get(DagModel, dag_id)
        # A DAG of tasks made by SQL is no clash. It is this task's own, or that of a dropped task of the
        # same name, which a parse that raced with the drop has revived for a while.
        ours = any(task.origin for task in registrations_in(SerializedDagModel.get(dag_id, session=session)))
    return dag is not None and not dag.is_stale and not ours


def _require_triggerer(name: str) -> None:
    if fault := missing_triggerer():
        raise OperationalError(f"task {name} was not saved, because nothing would check its WHEN: {fault}")


def require_dag(task: Task, since: datetime) -> None:
    """Wait until Airflow has parsed the DAG of a task that was saved at `since`."""
    if not _await_dag(task.graph.name, set(task.graph.tasks), since):
        raise OperationalError(
            f"task {task.name} was not saved, because Airflow made no DAG of it; "
            "add a DAG file that calls load_task_dags() with no folder"
        )


def _update_dag(dag_id: str, session: Session, **values: bool) -> None:
    session.execute(update(DagModel).where(DagModel.dag_id == dag_id).values(**values))


def _deactivate_dag(dag_id: str) -> None:
    # Stale, not paused, so that a later task of this name starts active. The runs stay in Airflow.
    with create_session() as session:
        _update_dag(dag_id, session, is_stale=True, **pause_columns(False))
    request_parse()


def _await_dag(dag_id: str, names: set[str], since: datetime) -> bool:
    """Wait until Airflow has the DAG with just these tasks and its watcher, and tell whether it has."""
    patience = 60 + min(conf.getint("dag_processor", "min_file_process_interval"), 60)
    for tenth in range(patience * 10):
        # Ask again every two seconds, since a parse may fail.
        if tenth % 20 == 0:
            request_parse()
        with create_session() as session:
            dag = session.get(DagModel, dag_id)
            if dag and not dag.is_stale and dag.last_parsed_time and dag.last_parsed_time >= since:
                latest = SerializedDagModel.get(dag_id, session=session)
                if {
                    task.definition.name for task in registrations_in(latest)
                } == names and not awaiting_parse([dag_id]):
                    return True
        time.sleep(0.1)
    return False
