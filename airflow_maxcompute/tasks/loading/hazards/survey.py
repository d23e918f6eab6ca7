"""What each task of a folder would send, gathered once for all the kinds of hazard."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from typing import NamedTuple

from airflow_maxcompute.errors import Error, Location
from airflow_maxcompute.sql.analysis.lineage import derived_objects, short_name, through_views
from airflow_maxcompute.sql.analysis.table_uses import WRITES, Action, Use, table_uses
from airflow_maxcompute.sql.jobs import Step
from airflow_maxcompute.sql.split import Statement, split
from airflow_maxcompute.tasks.loading.folder import TaskFolder
from airflow_maxcompute.tasks.loading.pulled import NOTHING_PULLED, Pulled
from airflow_maxcompute.tasks.model.calendars import Calendar
from airflow_maxcompute.tasks.model.date_expressions import holds_date
from airflow_maxcompute.tasks.model.declarations import in_creation_order
from airflow_maxcompute.tasks.model.definition import TaskDefinition
from airflow_maxcompute.tasks.model.graph import TaskGraph, graph_of_held
from airflow_maxcompute.tasks.model.masking import Secrets
from airflow_maxcompute.tasks.running.plan import Plan
from airflow_maxcompute.tasks.running.streams import streams_asked_about

# Any tick will do, and a fixed one makes the warnings the same on every day.
TICK = datetime(2026, 3, 15, 12, tzinfo=UTC)


class Hazard(NamedTuple):
    location: Location
    message: str


@dataclass(frozen=True)
class Submission:
    step: Step

    @cached_property
    def statements(self) -> list[Statement]:
        return split(self.step.job.sql)

    @cached_property
    def uses(self) -> list[Use]:
        return [use._replace(location=self.place(use.location)) for use in table_uses(self.statements)]

    def place(self, location: Location) -> Location:
        return location.within(self.step.location)


class TaskSql(NamedTuple):
    task: TaskDefinition
    graph: str
    condition: Submission | None
    body: list[Submission]
    may_be_backfilled: bool
    dates: set[str]
    """The values that its date parameters have in these submissions."""
    secrets: Secrets
    """The secret values among the task's parameters."""
    assertions: dict[str, Submission]


class Survey:
    def __init__(
        self, folder: TaskFolder, project: str | None = None, pulled: Pulled = NOTHING_PULLED
    ) -> None:
        self.pulled = pulled
        self.project = project
        """The project that the folder is meant for, if that is known."""
        self.works = [work for graph in folder.graphs for name in graph.tasks for work in _work(graph, name)]
        """One for each task, with each task after its parents."""
        self.works += [work for task in folder.held for work in _work(graph_of_held(task, "UTC"), task.name)]
        self.declarations = folder.declarations
        self.virtual = folder.virtual
        self.definitions = [Submission(each.step) for each in in_creation_order(folder.declarations)]
        self.submissions = [*self.definitions, *(each for work in self.works for each in work.body)]

    @cached_property
    def secrets(self) -> Secrets:
        conditions = filter(
            None, (each for work in self.works for each in (work.condition, *work.assertions.values()))
        )
        parts = [*(work.secrets for work in self.works), *(each.secrets for each in self.declarations)]
        filled = Secrets().including(value for part in parts for value in part.values)
        written = Secrets.of(each.step.job for each in (*self.submissions, *conditions))
        return written.including(filled.with_words().values)

    @cached_property
    def creates_schemas(self) -> bool:
        statements = (statement for each in self.submissions for statement in each.statements)
        return any(statement.starts_with("CREATE", "SCHEMA") for statement in statements)

    def created(self, kind: str, holding: str | None = None) -> set[str]:
        """Return the short names of the objects whose CREATE statements have this kind and this word."""
        return {
            short_name(use.table)
            for submission in self.submissions
            for statement in submission.statements
            if statement.starts_with("CREATE", kind)
            and (holding is None or any(token.key == holding for token in statement.tokens))
            for use in table_uses([statement])
            if use.action is Action.DEFINE
        }

    @cached_property
    def _views(self) -> dict[str, list[str]]:
        statements = (statement for each in self.submissions for statement in each.statements)
        derived = derived_objects(statements)
        return {name: sources for name, sources in derived.items() if short_name(name) not in self.streams}

    def streams_read(self, submission: Submission) -> dict[str, Location]:
        """Return each stream that is read, itself or through a view, with its first place."""
        return {
            use.table: use.location
            for use in reversed([*through_views(submission.uses, self._views)] if self.streams else [])
            if use.action is Action.READ and short_name(use.table) in self.streams
        }

    def streams_consumed(self, submission: Submission) -> dict[str, Location]:
        """Return the streams that a submission consumes: all it reads, if any of its statements writes."""
        return self.streams_read(submission) if any(use.action in WRITES for use in submission.uses) else {}

    def views_between(self, submission: Submission, stream: str) -> dict[str, Submission]:
        """Return the definitions of the views through which a stream is read, by their short names."""
        reads = (use for use in through_views(submission.uses, self._views) if use.action is Action.READ)
        return {
            name: self._creators[name]
            for use in reads
            if (name := short_name(use.table)) in self._views
            and any(source.table == stream for source in through_views([use], self._views))
        }

    def words_of_table(self, stream: str) -> set[str]:
        """Return the words that define a stream's table, and so its columns, if the folder has them."""
        creator = self._creators.get(short_name(stream))
        tables = derived_objects(creator.statements).get(short_name(stream), []) if creator else []
        definitions = filter(None, (self._creators.get(short_name(table)) for table in tables))
        statements = (statement for each in definitions for statement in each.statements)
        return {token.text.strip("`").lower() for statement in statements for token in statement.tokens}

    @cached_property
    def _creators(self) -> dict[str, Submission]:
        return {
            short_name(use.table): submission
            for submission in reversed(self.submissions)
            for use in submission.uses
            if use.action is Action.DEFINE
        }

    @cached_property
    def streams(self) -> set[str]:
        asked = (streams_asked_about(work.task) for work in self.works)
        return self.created("STREAM").union(map(short_name, (name for names in asked for name in names)))


def _work(graph: TaskGraph, name: str) -> Iterator[TaskSql]:
    task, plan = graph.tasks[name], Plan(graph, name, TICK)
    is_dated = isinstance(graph.schedule, Calendar) or any(map(holds_date, task.parameters.values()))
    # A parameter may have no value at this tick, and still have one at the real ticks.
    with suppress(Error):
        condition = plan.condition()
        yield TaskSql(
            task,
            task.flow or graph.name,
            Submission(condition) if condition else None,
            [*map(Submission, plan.steps())],
            bool(is_dated or graph.root.properties.catchup) and not graph.is_watched,
            {plan.texts[key] for key, expression in task.parameters.items() if holds_date(expression)},
            plan.filled_secrets,
            {key: Submission(step) for key, step in plan.assertions().items()},
        )
