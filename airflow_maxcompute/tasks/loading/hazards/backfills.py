"""Warns of SQL that goes wrong when a past tick is run, or run again."""

from __future__ import annotations

from collections.abc import Iterator

from airflow_maxcompute.sql.analysis.appends import uncleared_appends
from airflow_maxcompute.sql.analysis.clock_calls import calls_that_ignore_the_tick
from airflow_maxcompute.sql.analysis.lineage import short_name
from airflow_maxcompute.tasks.loading.hazards.survey import Hazard, Survey, TaskSql


def backfill_hazards(survey: Survey) -> Iterator[Hazard]:
    keyed = survey.created("TABLE", holding="PRIMARY")
    for work in survey.works:
        if work.may_be_backfilled:
            yield from _appends(work, keyed, survey)
            for submission in work.body:
                for place, advice in calls_that_ignore_the_tick(submission.statements):
                    yield Hazard(submission.place(place), advice)


def _appends(work: TaskSql, keyed: set[str], survey: Survey) -> Iterator[Hazard]:
    # An INSERT INTO a table with a primary key replaces rows, and a stream gives each row once.
    safe = keyed | {short_name((work.task.properties.output_table or "").lower())}
    from_streams = {use for each in work.body if survey.streams_read(each) for use in each.uses}
    for use in uncleared_appends(use for each in work.body for use in each.uses):
        if short_name(use.table) not in safe and use not in from_streams:
            message = (
                f"INSERT INTO {use.table} adds its rows again on a backfill or a cleared run, which "
                "doubles them; use INSERT OVERWRITE, or drop the partition first"
            )
            yield Hazard(use.location, message)
