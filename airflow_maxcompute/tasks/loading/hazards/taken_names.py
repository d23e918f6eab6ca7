"""Warns of a plain CREATE whose object nothing drops, so that every run but the first fails."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from airflow_maxcompute.sql.analysis.lineage import short_name
from airflow_maxcompute.sql.analysis.table_uses import Action
from airflow_maxcompute.tasks.loading.hazards.survey import Hazard, Survey


def taken_names(survey: Survey) -> Iterator[Hazard]:
    run = [(work.task, use) for work in survey.works for submission in work.body for use in submission.uses]
    spellings: dict[str, set[str]] = defaultdict(set)
    for task, (action, table, place, _) in run * 2:
        existing = spellings[name := short_name(table)]
        if action is Action.DROP:
            existing.clear()
        elif action is Action.DEFINE:
            existing.add(table)
        # If the SQL as written lacks the name, it has a parameter, so the next run may create another.
        elif action is Action.CLAIM and table in existing and name in task.body.text.lower():
            message = (
                f"nothing drops {table} first, so this fails once it exists, as on the second run; "
                "DROP it IF EXISTS, or keep it with CREATE … IF NOT EXISTS"
            )
            yield Hazard(place, message)
