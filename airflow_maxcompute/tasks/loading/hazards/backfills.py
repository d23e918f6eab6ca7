"""Warns of SQL that goes wrong when a past tick is run, or run again."""

from __future__ import annotations

from collections.abc import Iterator

from airflow_maxcompute.sql.analysis.lineage import may_be_same_table, short_name
from airflow_maxcompute.sql.analysis.table_uses import Action, Use
from airflow_maxcompute.tasks.loading.hazards.survey import Hazard, Submission, Survey, TaskSql

_TODAY = "gives the time of the run, not of the tick, so a backfill sees today; use ${bizdate} or ${cyctime}"
_LATEST = "gives the newest partition, so a backfill of a past date reads today's data; use '${bizdate}'"
CLOCKS = ("CURRENT_DATE", "CURRENT_TIMESTAMP", "GETDATE", "NOW", "UNIX_TIMESTAMP")


def backfill_hazards(survey: Survey) -> Iterator[Hazard]:
    keyed = survey.created("TABLE", holding="PRIMARY")
    for work in survey.works:
        if work.may_be_backfilled:
            yield from _appends(work, keyed, survey)
            for submission in work.body:
                yield from _calls_that_ignore_the_tick(submission)


def _appends(work: TaskSql, keyed: set[str], survey: Survey) -> Iterator[Hazard]:
    # An INSERT INTO a table with a primary key replaces rows, and a stream gives each row once.
    safe = keyed | {short_name((work.task.properties.output_table or "").lower())}
    cleared: list[Use] = []
    for submission in work.body:
        for use in submission.uses:
            if use.action in (Action.RESET, Action.CLEAR, Action.DROP):
                cleared.append(use)
            elif use.action is Action.APPEND and short_name(use.table) not in safe:
                if survey.streams_read(submission) or any(_covers(each, use) for each in cleared):
                    continue
                message = (
                    f"INSERT INTO {use.table} adds its rows again on a backfill or a cleared run, which "
                    "doubles them; use INSERT OVERWRITE, or drop the partition first"
                )
                yield Hazard(use.location, message)


def _covers(clearing: Use, append: Use) -> bool:
    is_dynamic = any("=" not in part for part in append.partition)
    return may_be_same_table(clearing.table, append.table) and (
        is_dynamic or clearing.partition <= append.partition
    )


def _calls_that_ignore_the_tick(submission: Submission) -> Iterator[Hazard]:
    for statement in submission.statements:
        keys = [*(token.key for token in statement.tokens), "", ""]
        for index, token in enumerate(statement.tokens):
            if _ignores_the_tick(*keys[index : index + 3]):
                place = submission.place(statement.source.locate(token.start))
                yield Hazard(place, f"{token.key} {_TODAY if token.key in CLOCKS else _LATEST}")


def _ignores_the_tick(word: str, second: str, third: str) -> bool:
    if word in CLOCKS:
        return word.startswith("CURRENT_") or (second, third) == ("(", ")")
    return (word, second) == ("MAX_PT", "(")
