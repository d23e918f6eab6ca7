"""Warns when two graphs rebuild the same table, since nothing keeps them from running at once."""

from __future__ import annotations

from collections.abc import Iterator

from airflow_maxcompute.errors import Location
from airflow_maxcompute.sql.analysis.table_uses import Action
from airflow_maxcompute.tasks.loading.hazards.survey import Hazard, Survey


def shared_scratch_tables(survey: Survey) -> Iterator[Hazard]:
    owners: dict[str, tuple[str, Location]] = {}
    for work in survey.works:
        for action, table, place, _ in (use for submission in work.body for use in submission.uses):
            if action in (Action.RESET, Action.DROP):
                owner, there = owners.setdefault(table, (work.graph, place))
                if owner != work.graph:
                    message = (
                        f"table {table} is also rebuilt at {there.file}:{there.line}, which may run at the "
                        "same time; give each its own table, or put both in one flow"
                    )
                    yield Hazard(place, message)
