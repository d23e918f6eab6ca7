"""Asks Airflow to parse the task loaders now, rather than when they are next due."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from airflow.configuration import conf
from airflow.dag_processing.bundles.local import LocalDagBundle
from airflow.dag_processing.bundles.manager import DagBundlesManager
from airflow.models.dag import DagModel, DagTag
from airflow.models.dagbag import DagPriorityParsingRequest
from airflow.utils.session import create_session
from sqlalchemy import select
from sqlalchemy.exc import IntegrityError

from airflow_maxcompute.scheduling.names import TAG


def request_parse() -> None:
    # A loader whose last task was dropped has only stale DAGs until its next parse.
    interval = timedelta(seconds=conf.getint("dag_processor", "min_file_process_interval"))
    is_current = ~DagModel.is_stale | (DagModel.last_parsed_time > datetime.now(UTC) - 2 * interval)
    with create_session() as session:
        known = select(DagModel.bundle_name, DagModel.relative_fileloc).join(DagTag).distinct()
        rows = session.execute(known.where(DagTag.name == TAG, is_current))
        loaders = {(bundle, file) for bundle, file in rows if bundle and file}
    for bundle, file in {*loaders, *_local_loaders()}:
        request_parse_of(bundle, file)


def request_parse_of(bundle: str, file: str) -> None:
    # An IntegrityError means that a request for this file is already waiting, which is enough.
    with suppress(IntegrityError), create_session(scoped=False) as session:
        session.add(DagPriorityParsingRequest(bundle_name=bundle, relative_fileloc=file))


def active_dags() -> set[str]:
    with create_session(scoped=False) as session:
        return set(session.scalars(select(DagModel.dag_id).where(~DagModel.is_stale)))


def _local_loaders() -> Iterator[tuple[str, str]]:
    """Find loaders by their text, because Airflow has no record of one that it has yet to parse."""
    for bundle in DagBundlesManager().get_all_dag_bundles():
        if isinstance(bundle, LocalDagBundle):
            for file in bundle.path.rglob("*.py"):
                with suppress(OSError):
                    if b"load_task_dags(" in file.read_bytes():
                        yield bundle.name, file.relative_to(bundle.path).as_posix()
