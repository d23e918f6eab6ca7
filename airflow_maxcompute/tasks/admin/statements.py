"""Carries out task statements against a scheduler."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import singledispatchmethod
from itertools import islice

from airflow_maxcompute.backend import Result
from airflow_maxcompute.errors import semantic_error
from airflow_maxcompute.sql import task_statements as sql
from airflow_maxcompute.sql.flags import PERIODIC_TASKS, is_on
from airflow_maxcompute.tasks.admin.protocol import Scheduler, Task
from airflow_maxcompute.tasks.admin.reports import Reports
from airflow_maxcompute.tasks.admin.waivers import waive_dates, waive_statement, waive_unfinished
from airflow_maxcompute.tasks.model.definition import TaskDefinition, alter, define
from airflow_maxcompute.tasks.model.graph import build_graphs
from airflow_maxcompute.tasks.state.dates import business_dates
from airflow_maxcompute.tasks.state.ledger import spell_dates
from airflow_maxcompute.tasks.state.status import Status

USUAL_DATES = 366


@dataclass(frozen=True)
class TaskCommands:
    scheduler: Scheduler
    reports: Reports
    flags: Mapping[str, str]

    @singledispatchmethod
    def execute(self, statement: sql.TaskStatement) -> Result | None:
        raise NotImplementedError(type(statement))

    @execute.register
    def _create(self, statement: sql.CreateTask) -> None:
        self._require_flag(statement)
        definition = define(statement, self.flags)
        if existing := self.scheduler.find(statement.name):
            if statement.if_not_exists:
                return
            self._refuse_if_file_owned(existing, statement)
            if not statement.or_replace:
                detail = f"task {statement.name} already exists; use ALTER TASK or CREATE OR REPLACE TASK"
                raise semantic_error(detail, statement.location)
        self._save(definition, statement)

    @execute.register
    def _alter(self, statement: sql.AlterTask) -> None:
        if task := self._find(statement, statement.if_exists):
            self._refuse_if_file_owned(task, statement)
            self._save(alter(task.definition, statement.clauses), statement)

    @execute.register
    def _switch(self, statement: sql.SwitchTask) -> None:
        if task := self._find(statement, statement.if_exists):
            (self.scheduler.suspend if statement.suspend else self.scheduler.resume)(task)

    @execute.register
    def _drop(self, statement: sql.DropTask) -> None:
        self._require_flag(statement)
        if task := self._find(statement, statement.if_exists):
            self._refuse_if_file_owned(task, statement)
            if children := task.graph.children(task.name):
                detail = f"{', '.join(children)} would be left without a parent; drop or replace that first"
                raise semantic_error(detail, statement.location)
            if task.name == task.graph.name and (finalizer := task.graph.finalizer):
                detail = f"{finalizer} would be left with nothing to finalize; drop or replace that first"
                raise semantic_error(detail, statement.location)
            self.scheduler.drop(task)

    @execute.register
    def _tick(self, statement: sql.ExecuteTask) -> None:
        task = self._get(statement)
        if task.status is not Status.ACTIVE:
            detail = f"task {statement.name} is {task.status}; run ALTER TASK {statement.name} RESUME first"
            raise semantic_error(detail, statement.location)
        self.scheduler.execute(task)

    @execute.register
    def _describe(self, statement: sql.DescribeTask) -> Result:
        task = self._get(statement)
        return self.reports.describe(task, self.scheduler.activity(task) if statement.extended else None)

    @execute.register
    def _show_tasks(self, statement: sql.ShowTasks) -> Result:
        return self.reports.tasks(self.scheduler.tasks())

    @execute.register
    def _show_history(self, statement: sql.ShowHistory) -> Result:
        task = self._get(statement)
        return self.reports.history(self.scheduler.history(task, statement.limit, statement.offset))

    @execute.register
    def _show_dates(self, statement: sql.ShowDates) -> Result:
        task = self._get(statement)
        _require_ledger(task, statement)
        dates = business_dates(self.scheduler.activity(task).ledger)
        return self.reports.dates(
            islice(dates, statement.offset, statement.offset + (statement.limit or USUAL_DATES))
        )

    @execute.register
    def _waive_dates(self, statement: sql.WaiveDates) -> None:
        if task := self._find(statement, statement.if_exists):
            _require_ledger(task, statement)
            dates, now = (statement.first, statement.last), self.scheduler.activity(task).now
            with self.scheduler.waiving(task) as store:
                has_waived = waive_dates(store, task.graph, task.name, dates, now)
            if not has_waived:
                detail = (
                    f"task {task.name} owes nothing for {spell_dates([dates])}; "
                    f"SHOW DATES FOR TASK {task.name} lists its business dates"
                )
                raise semantic_error(detail, statement.location)

    @execute.register
    def _waive_run(self, statement: sql.WaiveRun) -> None:
        if task := self._find(statement, statement.if_exists):
            waive = waive_statement if statement.one_statement else waive_unfinished
            with self.scheduler.waiving(task) as store:
                has_waived = waive(store, task.graph, task.name)
            if not has_waived:
                what = (
                    "has not stopped at a statement of" if statement.one_statement else "has no part left in"
                )
                detail = f"task {task.name} {what} an unfinished run; for a date, write WAIVE 'yyyymmdd'"
                raise semantic_error(detail, statement.location)

    def _save(self, definition: TaskDefinition, statement: sql.NamedTaskStatement) -> None:
        others = {
            task.name: task.definition for task in self.scheduler.tasks() if task.name != definition.name
        }
        for parent, location in definition.after.items():
            if parent in others and (place := others[parent].location).file:
                detail = (
                    f"task {parent} is defined at {place.file}:{place.line}; put its children in files too"
                )
                raise semantic_error(detail, location)
        made_by_sql = [other for other in others.values() if other.location.file is None]
        for error in build_graphs([definition, *made_by_sql])[1]:
            # The error's place may be in another task's CREATE statement, so point at this statement.
            if error.location not in definition.after.values():
                error.location = statement.location
            raise error
        self.scheduler.save(definition)

    def _find(self, statement: sql.NamedTaskStatement, if_exists: bool) -> Task | None:
        return self.scheduler.find(statement.name) if if_exists else self._get(statement)

    def _get(self, statement: sql.NamedTaskStatement) -> Task:
        if task := self.scheduler.find(statement.name):
            return task
        detail = f"task {statement.name} does not exist; SHOW TASKS lists those that do"
        raise semantic_error(detail, statement.location)

    def _require_flag(self, statement: sql.NamedTaskStatement) -> None:
        if not is_on(self.flags, PERIODIC_TASKS):
            detail = f"periodic tasks are off in this session; first run SET {PERIODIC_TASKS}=true;"
            raise semantic_error(detail, statement.location)

    @staticmethod
    def _refuse_if_file_owned(task: Task, statement: sql.NamedTaskStatement) -> None:
        if (place := task.definition.location).file:
            detail = (
                f"task {statement.name} is defined at {place.file}:{place.line}; edit that file. "
                "SQL can only suspend, resume or execute it"
            )
            raise semantic_error(detail, statement.location)


def _require_ledger(task: Task, statement: sql.NamedTaskStatement) -> None:
    if task.definition.is_finalizer:
        detail = (
            f"task {task.name} is a finalizer, so it has no business dates; task {task.graph.name} has them"
        )
        raise semantic_error(detail, statement.location)
    if not task.graph.timing.keeps_ledger:
        detail = (
            f"task {task.name} has no business dates; those are kept under a calendar, and under an "
            "interval of minutes that has a date parameter and no WHEN"
        )
        raise semantic_error(detail, statement.location)
