"""Warns when WHEN asks about a stream that no task consumes, so that `stream_has_data` stays true."""

from __future__ import annotations

from collections.abc import Iterator

from airflow_maxcompute.sql.analysis.lineage import short_name
from airflow_maxcompute.tasks.loading.hazards.survey import Hazard, Survey
from airflow_maxcompute.tasks.running.streams import streams_asked_about


def unconsumed_streams(survey: Survey) -> Iterator[Hazard]:
    submissions = (submission for work in survey.works for submission in work.body)
    consumed = {short_name(stream) for each in submissions for stream in survey.streams_consumed(each)}
    for work in survey.works:
        for stream in streams_asked_about(work.task):
            # A name with a parameter may be any of the consumed streams.
            if work.condition and "${" not in stream and short_name(stream) not in consumed:
                message = (
                    f"no task here consumes stream {stream}, so once it has a row this WHEN holds at every "
                    "tick; read the stream itself in an INSERT, UPDATE, DELETE or MERGE"
                )
                yield Hazard(work.condition.step.location, message)
