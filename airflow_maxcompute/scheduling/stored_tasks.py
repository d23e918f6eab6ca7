"""Reads what Airflow stores of tasks, wherever a DAG file is parsed: their Variables, sources or excerpts."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from airflow.sdk import SecretCache, Variable, get_parsing_context
from airflow.sdk.exceptions import AirflowRuntimeError
from airflow.sdk.execution_time.comms import AssetResult, GetAssetByName, StartupDetails
from airflow.sdk.execution_time.context import AssetStateStoreAccessor

from airflow_maxcompute.errors import Error, Location, OperationalError
from airflow_maxcompute.scheduling.names import VARIABLE_PREFIX, is_key_of_graph, state_asset_name
from airflow_maxcompute.tasks.loading.problems import Problem
from airflow_maxcompute.tasks.loading.single_graph import Sources
from airflow_maxcompute.tasks.model.registration import Registration
from airflow_maxcompute.tasks.model.stored import from_stored
from airflow_maxcompute.tasks.state.excerpts import Excerpt, Outline, read_excerpt, read_outline

_TASK_RUNNER = "airflow.sdk.execution_time.task_runner"


def _is_supervised() -> bool:
    """Tell whether this is a DAG processor or worker, which must use Airflow's API and not its database."""
    return hasattr(sys.modules.get(_TASK_RUNNER), "SUPERVISOR_COMMS")


def stored_keys() -> list[str]:
    """Return the keys of the tasks' Variables.

    Outside a running Airflow, return none, so that a folder can be loaded with no database.
    """
    return list(Variable.keys(prefix=VARIABLE_PREFIX)) if _is_supervised() else []


def stored_sources() -> Sources | None:
    """On a worker, return where its graph was found. That is the `extra` of the graph's asset."""
    if not ((dag_id := get_parsing_context().dag_id) and _is_supervised()):
        return None
    name = state_asset_name(dag_id)
    # Without them the worker searches the folder.
    with suppress(AirflowRuntimeError, Error):
        if (extra := _extra_sent_with_run(name)) is None:
            asset = sys.modules[_TASK_RUNNER].SUPERVISOR_COMMS.send(GetAssetByName(name=name))
            extra = asset.extra if isinstance(asset, AssetResult) else None
        return from_stored(Sources, extra) if extra else None
    return None


def _extra_sent_with_run(asset: str) -> dict[str, Any] | None:
    """A run that a watcher has started comes with its asset, which saves a request on every busy tick.

    Airflow does not show a DAG file the run that it is parsed for, so this looks in the callers' frames.
    """
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        for value in frame.f_locals.values() if frame.f_globals.get("__name__") == _TASK_RUNNER else ():
            if isinstance(value, StartupDetails):
                events = value.ti_context.dag_run.consumed_asset_events
                return next((event.asset.extra for event in events if event.asset.name == asset), None)
    return None


def stored_excerpts() -> tuple[Outline, Excerpt] | None:
    """On a worker, return what was stored about its task, if that is a file of a flow."""
    wanted = get_parsing_context()
    if not (wanted.dag_id and wanted.task_id and wanted.task_id != wanted.dag_id and _is_supervised()):
        return None
    name = state_asset_name(wanted.dag_id)
    if _extra_sent_with_run(name):  # A flow's asset has none.
        return None
    store = AssetStateStoreAccessor(name=name)
    # Without them the worker reads the whole flow, and whatever is wrong with the store fails its try.
    with suppress(AirflowRuntimeError, Error):
        if (excerpt := read_excerpt(store, wanted.task_id)) and (
            outline := read_outline(store, wanted.dag_id)
        ):
            return outline, excerpt
    return None


def load_stored_tasks(
    only: str | None, keys: Callable[[], list[str]]
) -> tuple[list[Registration], list[Problem]]:
    """Return the stored tasks and their problems. With `only`, the tasks of other graphs may be left out."""
    registrations, problems = [], []
    try:
        texts = _read_variables(only, keys)
    except Exception as error:  # An import error would drop the DAGs of every loader in the file.
        place = Location(1, 1, f"{VARIABLE_PREFIX}*")
        return [], [Problem(place, f"Airflow's Variables cannot be read: {error!r:.300}")]
    for key, text in sorted(texts.items()):
        try:
            registrations.append(Registration.from_json(text))
        except Error as error:
            problems.append(Problem(Location(1, 1, key), error.message))
    return registrations, problems


def _read_variables(only: str | None, keys: Callable[[], list[str]]) -> dict[str, str]:
    if not _is_supervised():
        from airflow_maxcompute.scheduling.metadb.task_variables import read_variables

        return read_variables()
    texts = {key: _read_variable(key) for key in keys() if not only or is_key_of_graph(key, only)}
    # Airflow reports a failed request as a missing Variable, and a graph must not run without a child.
    missing = {key for key, text in texts.items() if text is None}
    if missing and (unread := missing.intersection(stored_keys())):
        raise OperationalError(f"{min(unread)} exists, but Airflow did not return it")
    return {key: text for key, text in texts.items() if text is not None}


def _read_variable(key: str) -> str | None:
    # With [secrets] use_cache, the DAG processor would not see ALTER TASK until its copy expires.
    SecretCache.invalidate_variable(key)
    text: str | None = Variable.get(key, None)
    return text
