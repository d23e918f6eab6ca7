"""The SQL of one tick of one task: its parameters filled in, and its output table attached."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property

from airflow_maxcompute.backend import Backend, Job
from airflow_maxcompute.errors import Error
from airflow_maxcompute.sql.assertion_queries import limited
from airflow_maxcompute.sql.flags import PRIORITY, without_script_mode
from airflow_maxcompute.sql.jobs import Step, assignments, plan_steps
from airflow_maxcompute.sql.parameters import Value, substitute
from airflow_maxcompute.sql.split import Statement
from airflow_maxcompute.sql.tokens import quote_string, string_value
from airflow_maxcompute.tasks.model.definition import Fragment, TaskDefinition, statements_of
from airflow_maxcompute.tasks.model.graph import TaskGraph
from airflow_maxcompute.tasks.model.masked_tasks import secrets_of_tasks
from airflow_maxcompute.tasks.model.masking import Secrets
from airflow_maxcompute.tasks.model.output_tables import appending, creating
from airflow_maxcompute.tasks.model.overrides import checked_overrides, moved_tick
from airflow_maxcompute.tasks.running.assertions import ROWS_SHOWN
from airflow_maxcompute.tasks.running.runner import Body
from airflow_maxcompute.tasks.running.steps.binding import StepCall
from airflow_maxcompute.tasks.running.when import condition_step, evaluate_condition
from airflow_maxcompute.time_zones import in_zone

# One part of a dotted table name. A dot inside `${…}` belongs to the parameter's name.
_PART = re.compile(r"(?:\$\{[^}]*\}|[^.])+")


@dataclass(frozen=True)
class Plan:
    """Builds a task's SQL for one tick. It depends only on its fields, so every retry sends the same SQL."""

    graph: TaskGraph
    name: str
    tick: datetime
    overrides: Mapping[str, object] = field(default_factory=dict)
    """Values that whoever started the run gave for the graph's parameters."""
    default_hints: Mapping[str, str] = field(default_factory=dict)

    @property
    def definition(self) -> TaskDefinition:
        return self.graph.tasks[self.name]

    @property
    def is_inert(self) -> bool:
        return self.definition.properties.is_inert

    @property
    def _sends_sql(self) -> bool:
        return not (self.is_inert or self.definition.program)

    @cached_property
    def dating_tick(self) -> datetime:
        """The tick that the dates count from: the run's own, unless an override moves it."""
        return moved_tick(self.graph, self.name, self.tick, checked_overrides(self.graph, self.overrides))

    @property
    def local_tick(self) -> datetime:
        return self._local(self.tick)

    @cached_property
    def values(self) -> dict[str, Value]:
        values = self.definition.values(self._local(self.dating_tick).replace(tzinfo=None))
        given = checked_overrides(self.graph, self.overrides)
        return values | {name: Value(text, trusted=False) for name, text in given.items() if name in values}

    @property
    def texts(self) -> dict[str, str]:
        return {name: value.text for name, value in self.values.items()}

    @cached_property
    def filled_secrets(self) -> Secrets:
        """The secret values among this run's parameters."""
        texts = self.texts
        # Only a parameter that the task defines can be secret. Without one, skip the search of the graph.
        has_own = texts.keys() & self.definition.properties.parameters.keys()
        names = self.graph.secret_parameters if has_own else set()
        return Secrets.of([], texts).including(texts[name] for name in names & texts.keys())

    @property
    def output_table(self) -> str | None:
        table = self.definition.properties.output_table
        return table and ".".join(self._fill_name(part) for part in _PART.findall(table))

    def condition(self) -> Step | None:
        """Return the query that evaluates WHEN."""
        return self._check_of(self.definition.condition)

    def awaited_condition(self) -> Step | None:
        """Return the query that evaluates `wait_until`."""
        return self._check_of(self.definition.awaited_condition)

    def _check_of(self, condition: Fragment | None) -> Step | None:
        if condition is None or self.is_inert:
            return None
        values, priority = self.values, self.graph.priority(self.name)
        with self._hiding_secrets():
            return self._as_assigned(
                condition_step(condition.fill(values), condition.location, self.hints, priority)
            )

    def statements(self, create_output: bool = False) -> list[Statement]:
        """Return the body's statements, its SETs included."""
        if not self._sends_sql:
            return []
        values = self.values
        with self._hiding_secrets():
            statements = statements_of(self.definition.body.fill(values))
            if not (table := self.output_table):
                return statements
            query, comment = statements[-1], self.definition.comment
            return statements_of(
                creating(query, table, comment) if create_output else appending(query, table)
            )

    def steps(self, create_output: bool = False) -> list[Step]:
        """Return what the body sends, in order."""
        if not self._sends_sql:
            return []
        statements, start = self.statements(create_output), self.definition.body.location
        with self._hiding_secrets():
            steps = plan_steps(statements, self.hints, self.graph.priority(self.name))
        return [self._as_assigned(replace(step, location=step.location.within(start))) for step in steps]

    def assertions(self) -> dict[str, Step]:
        """Return the query of each assertion, by key. It has the flags that the body ends with."""
        task = self.definition
        if self.is_inert or not task.properties.assertions:
            return {}
        with self._hiding_secrets():
            flags = without_script_mode(self.hints | assignments(statements_of(task.body.fill(self.values))))
            queries = {key: task.assertion(key, self.values) for key in task.properties.assertions}
        priority = self.graph.priority(self.name)
        return {
            key: self._as_assigned(Step(Job(limited(query, ROWS_SHOWN + 1), flags, priority), task.location))
            for key, query in queries.items()
        }

    def step_call(self) -> StepCall | None:
        """Return what a flow's step is given, or None if the task runs none."""
        task = self.definition
        if task.program is None or self.is_inert:
            return None
        with self._hiding_secrets():
            hints = self.hints
        return StepCall(
            name=self.name,
            code=task.program.code,
            file=task.location.file or self.name,
            args=self.texts,
            tick=self._local(self.dating_tick),
            hints=hints,
            priority=self.graph.priority(self.name),
            secrets=Secrets.of([Job("", hints)]).including(self.filled_secrets.values),
        )

    def body(self, backend: Backend, follows_edits: bool = False) -> Body:
        # Whether to create the output table is decided just before the last step is sent. The digests are
        # those of the INSERT either way, so a retry sees the same statements.
        def create_missing_output(last: Step) -> Step:
            if self.definition.properties.output_mode != "create":
                return last
            missing = f"NOT table_exists({quote_string(self.output_table or '')})"
            is_missing = evaluate_condition(backend, condition_step(missing, last.location, last.job.hints))
            return self.steps(create_output=True)[-1] if is_missing else last

        steps, condition, call = self.steps(), self.condition(), self.step_call()
        return Body(
            steps,
            condition,
            self.texts,
            follows_edits,
            create_missing_output,
            call.secrets if call else self.filled_secrets,
            self.assertions(),
            call.name if call else None,
        )

    def _as_assigned(self, step: Step) -> Step:
        """Give a step the priority that its run was assigned, even if the task sets its own."""
        if (priority := self.graph.assigned_priorities.get(self.name)) is None:
            return step
        hints = {flag: value for flag, value in step.job.hints.items() if flag != PRIORITY}
        return replace(step, job=replace(step.job, hints=hints, priority=priority))

    @contextmanager
    def _hiding_secrets(self) -> Iterator[None]:
        try:
            yield
        except Error as error:
            secrets = secrets_of_tasks(self.graph.tasks.values()).including(self.filled_secrets.values)
            raise secrets.hide_error(error) from None

    @property
    def hints(self) -> dict[str, str]:
        own = self.definition.hints
        filled = {
            flag: string_value(substitute(quote_string(text), self.values)) for flag, text in own.items()
        }
        return {**self.default_hints, **filled}

    def _local(self, tick: datetime) -> datetime:
        return in_zone(tick, self.graph.zone(self.name))

    def _fill_name(self, part: str) -> str:
        return Fragment(f"`{part}`", self.definition.location).fill(self.values).strip("`")
