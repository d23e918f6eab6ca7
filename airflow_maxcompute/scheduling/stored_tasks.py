"""Reads what Airflow stores of tasks, wherever a DAG file is parsed: their Variables, or their excerpts."""

from __future__ import annotations

import sys
from collections.abc import Callable
from contextlib import suppress

from airflow.sdk import SecretCache, Variable, get_parsing_context
from airflow.sdk.exceptions import AirflowRuntimeError
from airflow.sdk.execution_time.context import AssetStateStoreAccessor

from airflow_maxcompute.errors import Error, Location, OperationalError
from airflow_maxcompute.scheduling.names import VARIABLE_PREFIX, is_key_of_graph, state_asset_name
from airflow_maxcompute.tasks.loading.problems import Problem
from airflow_maxcompute.tasks.model.registration import Registration
from airflow_maxcompute.tasks.state.excerpts import Excerpt, Outline, read_excerpt, read_outline


def _is_supervised() -> bool:
    """Tell whether this is a DAG processor or worker, which must use Airflow's API and not its database."""
    return hasattr(sys.modules.get("airflow.sdk.execution_time.task_runner"), "SUPERVISOR_COMMS")


def stored_keys() -> list[str]:
    """Return the keys of the tasks' Variables.

    Outside a running Airflow, return none, so that a folder can be loaded with no database.
    """
    return list(Variable.keys(prefix=VARIABLE_PREFIX)) if _is_supervised() else []


def stored_excerpts() -> tuple[Outline, Excerpt] | None:
    """On a worker, return what was stored about its task, if that is a file of a flow."""
    wanted = get_parsing_context()
    if not (wanted.dag_id and wanted.task_id and wanted.task_id != wanted.dag_id and _is_supervised()):
        return None
    store = AssetStateStoreAccessor(name=state_asset_name(wanted.dag_id))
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
