"""Warns when two statements consume one stream. A stream has one offset, so one of them misses the rows."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from airflow_maxcompute.errors import Location
from airflow_maxcompute.sql.analysis.lineage import may_be_same_table, short_name
from airflow_maxcompute.tasks.loading.hazards.survey import Hazard, Survey


def starving_consumers(survey: Survey) -> Iterator[Hazard]:
    earlier: dict[str, list[tuple[str, str, Location]]] = defaultdict(list)
    for work in survey.works:
        for submission in work.body:
            for stream, place in survey.streams_consumed(submission).items():
                rivals = earlier[short_name(stream)]
                rival = next((each for each in rivals if may_be_same_table(each[0], stream)), None)
                if rival is None:
                    rivals.append((stream, work.task.name, place))
                    continue
                _, task, there = rival
                fix = (
                    "add the hint 'odps.sql.submit.mode'='script', so that both see them"
                    if task == work.task.name
                    else "give each task a stream of its own"
                )
                message = (
                    f"stream {stream} is also consumed at {there.file}:{there.line}, by task {task}; "
                    f"whichever runs first takes the rows, and the other will starve: {fix}"
                )
                yield Hazard(place, message)
