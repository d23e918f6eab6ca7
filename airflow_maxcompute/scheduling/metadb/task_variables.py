"""The Variables that hold the tasks made by SQL."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache

from airflow.models.variable import Variable
from airflow.utils.session import create_session
from sqlalchemy import select

from airflow_maxcompute.errors import Error
from airflow_maxcompute.scheduling.names import VARIABLE_PREFIX, task_of_key, variable_key
from airflow_maxcompute.tasks.model.registration import Registration, registered_graphs

CACHED_TASKS = 20_000


def read_variables() -> dict[str, str]:
    """Return the stored text of every task, by its Variable's key."""
    with create_session() as session:
        variables = session.scalars(select(Variable).where(Variable.key.startswith(VARIABLE_PREFIX)))
        return {variable.key: variable.val or "" for variable in variables}


def read_registrations() -> dict[str, Registration]:
    with create_session() as session:
        stored = select(Variable.key, Variable._val).where(Variable.key.startswith(VARIABLE_PREFIX))
        registrations = [_decode(key, encrypted) for key, encrypted in session.execute(stored).all()]
    return {task.definition.name: task for task in registrations if task}


@lru_cache(maxsize=CACHED_TASKS)
def _decode(key: str, encrypted: str | None) -> Registration | None:
    """Read the task in the Variable `key`. `encrypted` only keys the cache: it changes with every write."""
    with create_session(scoped=False) as session, suppress(Error):
        variable = session.scalar(select(Variable).where(Variable.key == key))
        return Registration.from_json(variable.val or "") if variable else None
    return None  # The loader's problems DAG reports a damaged one.


def write_registration(name: str, registration: Registration | None) -> None:
    """Store a task, or delete it if `registration` is None.

    A Variable's key includes the root's name, so descendants get new keys if the task joins another graph.
    """
    stored = read_variables()
    others: Iterable[Registration] = (task for other, task in read_registrations().items() if other != name)
    graphs, _ = registered_graphs([*others, *filter(None, [registration])])
    wanted = {
        variable_key(graph.name, member): task for graph, tasks in graphs for member, task in tasks.items()
    }
    rewritten = {name, *map(task_of_key, wanted)}
    with create_session() as session:
        for key in stored.keys() - wanted.keys():
            if task_of_key(key) in rewritten:
                Variable.delete(key, session=session)
        for key, task in wanted.items():
            if key not in stored or task is registration:
                description = f"The MaxCompute task {task.definition.name}. Change it with ALTER TASK."
                Variable.set(key, task.to_json(), description, session=session)
