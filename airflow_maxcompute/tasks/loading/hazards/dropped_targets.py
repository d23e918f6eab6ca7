"""Warns when a run drops a table and then writes one partition, which loses all the earlier ones."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from airflow_maxcompute.sql.analysis.lineage import may_be_same_table, short_name
from airflow_maxcompute.sql.analysis.table_uses import WRITES, Action, Use
from airflow_maxcompute.tasks.loading.hazards.survey import Hazard, Survey


def dropped_targets(survey: Survey) -> Iterator[Hazard]:
    histories: dict[tuple[str, str], list[Use]] = defaultdict(list)
    for work in survey.works:
        for use in (use for submission in work.body for use in submission.uses):
            # If the SQL as written lacks the name, it has a parameter, so each run has a table of its own.
            if (name := short_name(use.table)) in work.task.body.text.lower():
                histories[work.graph, name].append(use)
    for uses in histories.values():
        for drop in _losses(uses):
            message = (
                f"this removes every partition of {drop.table} at each run, so all earlier dates are lost; "
                "keep the table with CREATE TABLE IF NOT EXISTS, and INSERT OVERWRITE the run's partition"
            )
            yield Hazard(drop.location, message)


def _losses(uses: list[Use]) -> Iterator[Use]:
    """Yield what empties a table before the write of a partition, unless it is scratch and dropped again."""
    for index, write in enumerate(uses):
        if write.action in WRITES and write.partition:
            before, after = (
                [use for use in part if may_be_same_table(use.table, write.table)]
                for part in (uses[:index], uses[index:])
            )
            if all(use.action is not Action.DROP for use in after):
                yield from _emptying(before)[:1]


def _emptying(uses: list[Use]) -> list[Use]:
    # A plain CREATE fails rather than replace a table.
    claimed = {use.location for use in uses if use.action is Action.CLAIM}
    return [use for use in uses if use.action in (Action.DROP, Action.RESET) and use.location not in claimed]
