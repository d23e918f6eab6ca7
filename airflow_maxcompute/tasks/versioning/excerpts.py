"""Works out, for a new version of a flow, what each file's worker must know of the rest."""

from __future__ import annotations

from dataclasses import replace

from airflow_maxcompute.tasks.model.definition import TaskDefinition
from airflow_maxcompute.tasks.model.graph import TaskGraph
from airflow_maxcompute.tasks.model.masking import MASK
from airflow_maxcompute.tasks.model.properties import PARAMETER_PREFIX
from airflow_maxcompute.tasks.running.missing_writers import lacks_writer, writers_journal
from airflow_maxcompute.tasks.state.excerpts import (
    EXCERPT_SUFFIX,
    OUTLINE_SUFFIX,
    Excerpt,
    Outline,
    content_digest,
    without_content,
)
from airflow_maxcompute.tasks.state.journal import Store
from airflow_maxcompute.tasks.state.roster import roster_journal


def excerpts_of(graph_store: Store, masked: TaskGraph) -> dict[str, Outline | Excerpt]:
    """Return the records by their keys. Call it once the roster and the writers follow this version."""
    if not masked.root.flow:
        return {}
    roster, writers = (
        roster_journal(graph_store, masked.name).record,
        writers_journal(graph_store, masked).record,
    )
    secret = masked.secret_parameters | {name for name, text in masked.parameters if text == MASK}
    root = replace(masked.root, other_cycles={})
    outline = Outline(
        root, masked.timing, roster.periods, masked.finalizer, masked.parameters, sorted(secret)
    )
    return {masked.name + OUTLINE_SUFFIX: outline} | {
        name + EXCERPT_SUFFIX: Excerpt(
            without_content(task),
            content_digest(task, secret),
            _has_secret_setting(task, secret),
            masked.priority(name),
            masked.follows_condition(name),
            roster.members[name].since,
        )
        for name, task in masked.main_tasks.items()
        # Whether a missing writer has since been waived is for the whole flow to say.
        if task.lineage and not lacks_writer(writers, task)
    }


def _has_secret_setting(masked: TaskDefinition, secret_parameters: set[str]) -> bool:
    texts = masked.property_texts
    others = (texts[key] for key in texts if not key.startswith(PARAMETER_PREFIX))
    return not secret_parameters.isdisjoint(masked.parameters) or any(MASK in text for text in others)
