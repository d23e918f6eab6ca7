"""The parameter values that a folder is loaded with, which make it serve one environment or another."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace

from airflow_maxcompute.tasks.model.definition import TaskDefinition
from airflow_maxcompute.tasks.model.properties import PARAMETER_PREFIX


def without_parameters(task: TaskDefinition, names: Collection[str]) -> TaskDefinition:
    """Return the task without those of these parameters that neither its SQL nor its lineage uses."""
    if not names:
        return task
    tables = repr(task.lineage) if task.lineage else ""
    unused = {
        PARAMETER_PREFIX + name
        for name in names
        if name not in task.parameters and f"${{{name.lower()}}}" not in tables
    }
    texts = {key: text for key, text in task.property_texts.items() if key not in unused}
    return replace(task, property_texts=texts) if texts != task.property_texts else task
