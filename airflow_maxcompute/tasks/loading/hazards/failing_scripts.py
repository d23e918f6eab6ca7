"""Warns of what a script leaves behind if it fails: its writes are undone, but its DDL stays."""

from __future__ import annotations

from collections.abc import Iterator

from airflow_maxcompute.errors import Location
from airflow_maxcompute.sql.analysis.failed_scripts import (
    first_unrepeatable,
    kept_after_failure,
    uses_for_rerun,
)
from airflow_maxcompute.sql.analysis.lineage import short_name
from airflow_maxcompute.sql.analysis.table_uses import WRITES, Action, table_uses
from airflow_maxcompute.tasks.loading.hazards.survey import Hazard, Submission, Survey
from airflow_maxcompute.tasks.loading.hazards.taken_names import taken_names


def failing_scripts(survey: Survey) -> Iterator[Hazard]:
    fail_anyway = {hazard.location for hazard in taken_names(survey)}
    for submission in (submission for work in survey.works for submission in work.body):
        for place, message in _consequences(submission):
            if (location := submission.place(place)) not in fail_anyway:
                yield Hazard(location, f"if the script fails, {message}")


def _consequences(submission: Submission) -> Iterator[tuple[Location, str]]:
    statements = kept_after_failure(submission.step.job, submission.statements)
    kept = [*uses_for_rerun(statements)]
    if change := first_unrepeatable(kept):
        yield (
            change.location,
            f"this change to {change.table} may stay, and a retry could lose or double rows, so the task "
            "stops until someone looks; give the statements their own jobs, outside script mode",
        )
        return
    undone = table_uses(submission.statements[len(statements) :]) if kept else ()
    refilled = {short_name(use.table) for use in undone if use.action in WRITES}
    seen = set()
    for use in kept:
        if (name := short_name(use.table)) in seen or use.action in (Action.REFER, Action.DEFINE):
            continue
        seen.add(name)
        if use.action is Action.CLAIM:
            yield use.location, f"{use.table} stays, and so a retry fails; use CREATE … IF NOT EXISTS"
        elif use.action in (Action.DROP, Action.RESET, Action.CLEAR) and name in refilled:
            yield (
                use.location,
                f"this stays, and readers find {use.table} without its rows; "
                "replace them with INSERT OVERWRITE alone, which is undone",
            )
