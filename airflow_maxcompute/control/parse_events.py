"""Completes each parse that the DAG processor stores. Airflow has no listener for that, only ORM events."""

from __future__ import annotations

import logging
from functools import wraps
from typing import Any

from airflow.models.dag import DagModel
from sqlalchemy import event
from sqlalchemy.orm import Session, object_session

from airflow_maxcompute.control.namesakes import follow_return
from airflow_maxcompute.control.versions import follow_versions
from airflow_maxcompute.control.watchers import remove_unneeded_watchers

_PARSED = "maxcompute.parsed"

log = logging.getLogger(__name__)


def follow_parses() -> None:
    event.listen(DagModel.is_stale, "set", _note_parsed)
    event.listen(Session, "before_commit", _complete_parse)
    _remove_watchers_before_storing()


def _remove_watchers_before_storing() -> None:
    """No ORM event tells of a file that has stopped making any DAG, so this wraps the processor's method."""
    # Imported late: only the DAG processor has a use for it.
    from airflow.dag_processing.manager import DagFileProcessorManager

    persist = DagFileProcessorManager.persist_parsing_result

    @wraps(persist)
    def remove_and_persist(manager: DagFileProcessorManager, **parse: Any) -> None:
        try:
            parsed = {dag.dag_id for dag in parse["parsing_result"].serialized_dags}
            remove_unneeded_watchers(parse["bundle_name"], parse["relative_fileloc"], parsed)
        except Exception:
            log.exception("The MaxCompute provider could not complete a parse")
        persist(manager, **parse)

    DagFileProcessorManager.persist_parsing_result = remove_and_persist  # type: ignore[method-assign, assignment]


def _note_parsed(dag: DagModel, is_stale: object, was_stale: object, initiator: object) -> None:
    if is_stale is False and (session := object_session(dag)):
        has_returned = was_stale is True and not dag.has_import_errors
        session.info.setdefault(_PARSED, {})[dag.dag_id] = has_returned


def _complete_parse(session: Session) -> None:
    """In the parse's own transaction, so the scheduler never sees a DAG without what it needs."""
    if session.in_nested_transaction() or not (parsed := session.info.pop(_PARSED, None)):
        return
    session.flush()
    try:
        with session.begin_nested():
            for dag_id in (returned := set(filter(parsed.get, parsed))):
                follow_return(dag_id, session)
            follow_versions(parsed.keys(), returned, session)
    except Exception:
        # Airflow must still store the DAGs. What was left undone is done after the next parse.
        log.exception("The MaxCompute provider could not complete a parse")
