"""Task definitions without their secrets, for Airflow's serialized DAGs, the pages and DESC."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from dataclasses import replace

from airflow_maxcompute.backend import Job
from airflow_maxcompute.sql.flags import PRIORITY, TIMEZONE
from airflow_maxcompute.tasks.model.definition import Fragment, Program, TaskDefinition
from airflow_maxcompute.tasks.model.masking import MASK, Secrets, is_secret_name
from airflow_maxcompute.tasks.model.properties import PARAMETER_PREFIX

_DATE = re.compile(r"\$\{[^{}]*\}|\$\[[^\[\]]*\]|\$(bizdate|cyctime|gmtdate|bizmonth)")


def masked_tasks(tasks: Mapping[str, TaskDefinition]) -> Mapping[str, TaskDefinition]:
    """Mask a graph's tasks together, since a flow shares its parameters. They still form the same graph."""
    secrets, names = _secrets_and_parameters(tasks.values())
    if not secrets:
        return {name: _without_code(task) for name, task in tasks.items()}
    return {name: _masked(_without_code(task), secrets, names) for name, task in tasks.items()}


def _without_code(task: TaskDefinition) -> TaskDefinition:
    """Leave out a step's code. It may be in any language, so the keys in it cannot be found."""
    return replace(task, program=Program(task.program.kind)) if task.program and task.program.code else task


def secrets_of_tasks(tasks: Collection[TaskDefinition]) -> Secrets:
    """Find the secrets as they are written, before any date or override is filled in."""
    return _secrets_and_parameters(tasks)[0]


def _secrets_and_parameters(tasks: Collection[TaskDefinition]) -> tuple[Secrets, set[str]]:
    written = _written_secrets(tasks)
    names = _secret_parameters(tasks, written)
    given = (task.properties.parameters[name] for task in tasks for name in _defined(task, names))
    return written.including(given), names


def secret_parameters(tasks: Collection[TaskDefinition]) -> set[str]:
    """Name the parameters that are called a secret, or that fill one in, as in `SET my.password=${p}`."""
    return _secret_parameters(tasks, _written_secrets(tasks))


def _secret_parameters(tasks: Collection[TaskDefinition], written: Secrets) -> set[str]:
    defined = {name for task in tasks for name in task.properties.parameters}
    return set(filter(is_secret_name, defined)) | (defined & written.parameters)


def _defined(task: TaskDefinition, names: set[str]) -> set[str]:
    return names & task.properties.parameters.keys()


def _queries(task: TaskDefinition) -> dict[str, str]:
    """Return the properties that hold SQL."""
    condition = task.properties.wait_until
    return {**task.properties.assertions, **({"wait_until": condition} if condition else {})}


def _written_secrets(tasks: Collection[TaskDefinition]) -> Secrets:
    jobs = []
    for task in tasks:
        queries = _queries(task)
        settings = {key: text for key, text in task.property_texts.items() if key not in queries}
        jobs += [
            *map(Job, queries.values()),
            Job(task.body.text, task.flags),
            Job(task.condition.text if task.condition else "", settings),
            Job(f"/* {task.comment} */"),
        ]
    return Secrets.of(jobs)


def _masked(task: TaskDefinition, secrets: Secrets, parameters: set[str]) -> TaskDefinition:
    def fragment(written: Fragment) -> Fragment:
        return replace(written, text=secrets.hide_in_template(written.text))

    def setting(key: str, text: str) -> str:
        if key in _queries(task):
            return secrets.hide_in_template(text)
        if key.startswith(PARAMETER_PREFIX) and key.removeprefix(PARAMETER_PREFIX) in parameters:
            # A date expression is no secret, and the scheduler must see that the task uses one.
            return text if _DATE.fullmatch(text) else MASK
        return secrets.hide_in_setting(key, text)

    # The graph is built from the other keys, which must stay valid.
    masked = {key for key in task.property_texts if "." in key or key in _queries(task)} - {
        PRIORITY,
        TIMEZONE,
    }
    return replace(
        task,
        body=fragment(task.body),
        condition=task.condition and fragment(task.condition),
        comment=secrets.hide(task.comment),
        flags={flag: secrets.hide_in_setting(flag, text) for flag, text in task.flags.items()},
        property_texts={
            key: setting(key, text) if key in masked else text for key, text in task.property_texts.items()
        },
    )
