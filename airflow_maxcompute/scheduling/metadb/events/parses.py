"""Has the DAG processor store just what a parse has changed, and updates the state of those task graphs.

Airflow has no listener for that, so this uses SQLAlchemy's events, and wraps some of the processor's methods.
"""

from __future__ import annotations

import logging
import math
import os
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial, wraps
from hashlib import sha256
from pathlib import Path
from typing import Any

from airflow.models.dag import DagModel
from airflow.serialization.serialized_objects import LazyDeserializedDAG
from airflow.settings import get_policy_plugin_manager
from cachetools import TTLCache
from sqlalchemy import event
from sqlalchemy.orm import Session, object_session

from airflow_maxcompute.scheduling.metadb.events.absences import follow_absences
from airflow_maxcompute.scheduling.metadb.events.active_runs import note_after_parse
from airflow_maxcompute.scheduling.metadb.events.changed_dags import (
    DagFile,
    Dags,
    FileMemory,
    StoredDags,
    hashes_of,
    is_graph,
    note_parsed,
)
from airflow_maxcompute.scheduling.metadb.events.dag_versions import follow_versions
from airflow_maxcompute.scheduling.metadb.events.watcher_removal import (
    remove_watchers_left_out,
    remove_watchers_of_deleted_files,
)
from airflow_maxcompute.scheduling.metadb.parsing import request_parse_of
from airflow_maxcompute.scheduling.metadb.reused_names import reset_if_name_reused
from airflow_maxcompute.scheduling.metadb.watchers import awaiting_parse
from airflow_maxcompute.scheduling.parse_memory import Parse, Report, remembering

_PARSED = "maxcompute.parsed"
_BATCH = "maxcompute.batch"
_REPORT = "maxcompute.report"
_REMEMBERED_FILES = 4096
_SECONDS_REMEMBERED = 24 * 3600

log = logging.getLogger(__name__)


@dataclass
class _Batch:
    """The DAGs of one transaction."""

    dags: Dags
    present: Collection[str]
    """All that their file makes."""
    is_first: bool
    has_failed: bool = False


class _Memories(TTLCache[DagFile, FileMemory]):
    will_last = True
    """False if the processor stops after some parses of each file, which must then put off no work."""


def follow_parses() -> None:
    event.listen(DagModel.is_stale, "set", _note_parsed)
    event.listen(DagModel.exceeds_max_non_backfill, "set", _filter_max_runs_flag, retval=True)
    event.listen(Session, "before_commit", _complete_parse)
    memories = _Memories(_REMEMBERED_FILES, _SECONDS_REMEMBERED)
    _wrap_parse(memories)
    _wrap_dag_processor(memories)


def _wrap_parse(memories: _Memories) -> None:
    """Give each parse the memory of its file, and send its report back in the guise of one more DAG."""
    # Imported late: only the DAG processor has a use for it.
    from airflow.dag_processing import processor

    parse_file = processor._parse_file

    @wraps(parse_file)
    def parse_with_memory(msg: Any, log: Any) -> Any:
        # A policy may change a DAG by anything at all, and a callback needs its DAG.
        policies = get_policy_plugin_manager().hook
        if (
            not memories.will_last
            or msg.callback_requests
            or policies.dag_policy.get_hookimpls()
            or policies.task_policy.get_hookimpls()
        ):
            return parse_file(msg, log)
        file = DagFile(msg.bundle_name, os.path.relpath(msg.file, msg.bundle_path))
        memory = memories.get(file) or FileMemory()
        with remembering(parse := Parse(memory.report, memory.waiting)):
            result = parse_file(msg, log)
        # A file that raises makes no DAG, whatever its loaders had done by then.
        if result and result.serialized_dags and (report := parse.report()):
            result.serialized_dags.append(LazyDeserializedDAG(data={_REPORT: vars(report)}))
        return result

    processor._parse_file = parse_with_memory


def _wrap_dag_processor(memories: _Memories) -> None:
    """No event gives a parse's own result, or tells of a file that is missing or has stopped making DAGs."""
    from airflow.dag_processing.manager import DagFileProcessorManager

    manager: Any = DagFileProcessorManager
    persist, prepare = manager.persist_parsing_result, manager.prepare_file_queue
    claim, requested = manager.claim_priority_files, list[Any]()

    @wraps(persist)
    def persist_parsing_result(self: Any, **parse: Any) -> None:
        file = DagFile(parse["bundle_name"], parse["relative_fileloc"])
        # Taken out meanwhile, so that after a failure the next parse does all its work.
        storing = _Storing(file, memories.pop(file, FileMemory()), partial(persist, self), parse)
        if memory := storing.store():
            memories[file] = memory
        if storing.gone:
            # Airflow's search for stale DAGs is too costly to run often, so bring the next one forward.
            self._last_deactivate_stale_dags_time = -math.inf

    @wraps(prepare)
    def prepare_file_queue(self: Any, known_files: Mapping[str, Any]) -> None:
        memories.will_last = self.max_runs == -1
        remove_watchers_of_deleted_files(known_files)
        prepare(self, known_files)

    @wraps(claim)
    def claim_priority_files(self: Any) -> list[Any]:
        """Airflow drops a request for a file that it is parsing, though that parse may predate the edit."""
        files = dict.fromkeys([*requested, *claim(self)])
        requested[:] = [file for file in files if file in self._processors]
        return [file for file in files if file not in self._processors]

    manager.persist_parsing_result, manager.prepare_file_queue = persist_parsing_result, prepare_file_queue
    manager.claim_priority_files = claim_priority_files


class _Storing:
    """The storing of one parse."""

    def __init__(
        self, file: DagFile, memory: FileMemory, persist: Callable[..., None], parse: Mapping[str, Any]
    ) -> None:
        """:param parse: The arguments of Airflow's `persist_parsing_result`."""
        self._file, self._memory, self._persist, self._parse = file, memory, persist, parse
        self._result, self._session = parse["parsing_result"], parse["session"]
        self._stored = StoredDags(file, parse["bundle_version"], self._session)
        self.gone: list[str] = []

    def store(self) -> FileMemory | None:
        """Return what to remember of the file, if it makes any graphs."""
        memory, dags = self._memory, [*self._result.serialized_dags]
        report = Report(**dags.pop().data[_REPORT]) if dags and _REPORT in dags[-1].data else Report()
        built = {dag_id: memory.waiting[dag_id] for dag_id in memory.waiting.keys() & report.unbuilt}
        built |= {dag.dag_id: dag for dag in dags}
        # Only a DAG that is built gets its warnings.
        warned = {warning["dag_id"] for warning in self._result.warnings or ()}
        if report.is_partial:
            log.info(
                "%d DAGs of %s are built. They are stored once the rest are", len(built), self._file.path
            )
            report.digests = {name: digest for name, digest in report.digests.items() if name not in warned}
            self._note_parsed()
            request_parse_of(*self._file)
            return FileMemory(report, built, memory.hashes, memory.source)
        unbuilt = set(report.unbuilt) - built.keys()
        parsed = {name: memory.hashes.get(name, "") for name in unbuilt} | hashes_of(built)
        source = self._read_source() if parsed else b""
        hashes = self._store_changes(built, unbuilt, parsed, is_source_new=source != memory.source)
        hashes = {name: each for name, each in hashes.items() if name not in warned}
        report.digests = {name: digest for name, digest in report.digests.items() if name in hashes}
        return FileMemory(report, {}, hashes, source) if hashes or report.files else None

    def _store_changes(
        self, built: Dags, unbuilt: set[str], parsed: Mapping[str, str], is_source_new: bool
    ) -> dict[str, str]:
        """Return those of the `parsed` hashes that Airflow now has, the longest ago first."""
        stored, known, present = self._stored, self._memory.hashes, unbuilt | built.keys()
        self.gone = sorted(stored.active - present)
        # The watchers are removed before the parse is stored, because storing thousands of DAGs takes long.
        remove_watchers_left_out(*self._file, present)
        before = stored.hashes() if parsed else {}
        same = {name for name, each in parsed.items() if before.get(name) == each}
        remembered = (name for name in known if name in same and known[name] == parsed[name])
        unchanged = set() if is_source_new else stored.unchanged(remembered)
        changed = stored.read((unbuilt & same) - unchanged)
        changed |= {name: dag for name, dag in built.items() if name not in unchanged}
        if parsed:
            self._note_parsed()
        if unbuilt - same:  # As when someone has deleted one of these DAGs.
            request_parse_of(*self._file)
        hashes = {name: each for name, each in known.items() if name in unchanged}
        for index, dags in enumerate(stored.batches(changed, same, present)):
            # Airflow takes a version late if the last is recent, and then it must be parsed again.
            if self._store_batch(_Batch(dags, present, index == 0)) and (ours := dags.keys() & parsed.keys()):
                hashes |= {name: each for name, each in stored.hashes(ours).items() if each == parsed[name]}
        return hashes

    def _store_batch(self, batch: _Batch) -> bool:
        self._commit(batch)
        # Airflow drops a watcher that has changed, and only makes the new one when it next stores the DAG.
        graphs = [dag_id for dag_id, dag in batch.dags.items() if is_graph(dag)]
        if graphs and (unwatched := awaiting_parse(graphs)):
            self._commit(_Batch({dag_id: batch.dags[dag_id] for dag_id in unwatched}, batch.present, False))
        return not batch.has_failed

    def _commit(self, batch: _Batch) -> None:
        warnings = [each for each in self._result.warnings or () if each["dag_id"] in batch.dags]
        part = self._result.model_copy(
            update={"serialized_dags": [*batch.dags.values()], "warnings": warnings}
        )
        self._session.info[_BATCH] = batch
        try:
            self._persist(**{**self._parse, "parsing_result": part})
            self._session.commit()
        except Exception:
            self._session.rollback()  # Airflow would commit the half that is done, without our part.
            raise
        finally:
            self._session.info.pop(_PARSED, None)
            del self._session.info[_BATCH]

    def _note_parsed(self) -> None:
        note_parsed(self._file, self.gone, self._parse["run_duration"], session=self._session)

    def _read_source(self) -> bytes:
        with suppress(OSError):
            return sha256(Path(self._result.fileloc).read_bytes()).digest()
        return b""


def _note_parsed(dag: DagModel, is_stale: object, was_stale: object, initiator: object) -> None:
    if is_stale is False and (session := object_session(dag)) and _BATCH in session.info:
        has_returned = was_stale is True and not dag.has_import_errors
        session.info.setdefault(_PARSED, {})[dag.dag_id] = has_returned


def _filter_max_runs_flag(dag: DagModel, is_full: bool, was_full: object, initiator: object) -> bool:
    is_parsed = (session := object_session(dag)) and dag.dag_id in session.info.get(_PARSED, ())
    return note_after_parse(dag, is_full, was_full) if is_parsed else is_full


def _complete_parse(session: Session) -> None:
    """Update the state of the parsed graphs, just before the parse commits.

    Both are in one transaction, so the scheduler never sees a new DAG without its pool and next tick.
    """
    if session.in_nested_transaction() or not (parsed := session.info.pop(_PARSED, None)):
        return
    batch: _Batch = session.info[_BATCH]
    session.flush()
    try:
        with session.begin_nested():
            for dag_id in (returned := set(filter(parsed.get, parsed))):
                reset_if_name_reused(dag_id, session)
            follow_versions(parsed.keys(), returned, batch.present, session)
            if batch.is_first:
                follow_absences(batch.dags, batch.present, session)
    except Exception:
        # Airflow must still store the DAGs. What was left undone is done after the next parse.
        batch.has_failed = True
        log.exception("The MaxCompute provider could not complete a parse")
