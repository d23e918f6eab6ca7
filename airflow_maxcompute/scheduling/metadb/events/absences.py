"""Records which tasks a parse has left out because a file is broken, and which are gone for good."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping

from airflow.models.dag import DagModel, DagTag
from airflow.models.serialized_dag import SerializedDagModel
from airflow.serialization.serialized_objects import LazyDeserializedDAG
from airflow.utils.session import create_session
from sqlalchemy import func, select, tuple_
from sqlalchemy.orm import Session

from airflow_maxcompute.scheduling.metadb.events.handovers import stop_scheduling
from airflow_maxcompute.scheduling.metadb.known_tasks import (
    problems_in,
    read_absences,
    registrations_in,
    serialized_tasks,
)
from airflow_maxcompute.scheduling.metadb.state_stores import replace_records
from airflow_maxcompute.scheduling.names import PROBLEMS_DAG_PREFIX, TAG, is_of_graph
from airflow_maxcompute.tasks.loading.breakages import Breakages
from airflow_maxcompute.tasks.model.registration import Registration
from airflow_maxcompute.tasks.state.absences import ABSENCES_SUFFIX, Absences

_Tasks = dict[str, Registration]


def follow_absences(
    parsed: Mapping[str, LazyDeserializedDAG], present: Collection[str], session: Session
) -> None:
    """Update the record of each graph that the parsed file makes, or once made.

    Call this before committing the parse, while another session still sees the versions that it replaces.

    :param parsed: The DAGs that are being stored. Airflow takes no new version of one within
        `min_serialized_dag_update_interval` of the last, so what it has may differ.
    :param present: All that the file makes. The others have the tasks that they had.
    """
    made = {dag_id: serialized_tasks(dag) for dag_id, dag in parsed.items()}
    if not (dag_ids := _dags_of_same_files(parsed, session)):
        return
    reports = {dag_id for dag_id in dag_ids if dag_id.startswith(f"{PROBLEMS_DAG_PREFIX}.")}
    breakages = Breakages({dag_id: problems_in(made[dag_id]) for dag_id in reports & made.keys()})
    roots = set(filter(is_of_graph, dag_ids))
    records, gone = read_absences(roots, session), roots.difference(present)
    just_gone = {root for root in gone if not records.get(root, Absences()).is_gone}
    last = _last_loaded(roots & parsed.keys(), just_gone, session) if breakages else {}
    stored = _tasks_in({*last, *records} - gone, session)
    stopped, awaits_version = [], False
    for root in {*just_gone, *records, *last}:
        earlier, loaded = records.get(root, Absences()), stored.get(root, {})
        names = {task["task_id"] for task in made[root]} if root in made else loaded.keys()
        # The last version of a graph that was gone already may hold tasks that are known to be removed.
        broken = breakages.broken(earlier.broken, {} if earlier.is_gone else last.get(root, {}))
        # A mended task stays on record until Airflow has stored the version that has it.
        broken |= (mended := {name: task for name, task in earlier.broken.items() if name in names})
        awaits_version |= not mended.keys() <= loaded.keys()
        record = Absences(root in gone, {name: broken[name] for name in sorted(broken.keys() - loaded)})
        if record != earlier:
            kept = {root + ABSENCES_SUFFIX: record} if record != Absences() else {}
            replace_records(root, [ABSENCES_SUFFIX], kept, session)
            stopped += [root] if record.is_gone and record.broken else []
    # Or for a minute Airflow would start runs that no worker can load, and report what has been mended.
    stop_scheduling([*stopped, *(() if awaits_version else reports - made.keys())], session)


def _dags_of_same_files(parsed: Collection[str], session: Session) -> set[str]:
    file = (DagModel.bundle_name, DagModel.relative_fileloc)
    files = select(*file).where(DagModel.dag_id.in_(parsed))
    query = select(DagModel.dag_id).join(DagTag).where(DagTag.name == TAG, tuple_(*file).in_(files))
    return set(session.scalars(query))


def _last_loaded(parsed: Collection[str], just_gone: set[str], session: Session) -> dict[str, _Tasks]:
    """Return the tasks, as they were before this parse, of the graphs that it has changed or left out."""
    with create_session(scoped=False) as before:
        old, new = _versions(parsed, before), _versions(parsed, session)
        return _tasks_in(just_gone | {root for root in old if old[root] != new[root]}, before)


def _versions(dag_ids: Collection[str], session: Session) -> dict[str, object]:
    stored = SerializedDagModel
    query = select(stored.dag_id, func.max(stored.last_updated)).where(stored.dag_id.in_(dag_ids))
    return {row[0]: row[1] for row in session.execute(query.group_by(stored.dag_id))}


def _tasks_in(dag_ids: Iterable[str], session: Session) -> dict[str, _Tasks]:
    return {
        version.dag_id: {task.definition.name: task for task in registrations_in(version)}
        for version in SerializedDagModel.get_latest_serialized_dags(dag_ids=list(dag_ids), session=session)
    }
