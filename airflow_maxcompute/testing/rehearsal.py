"""What the `maxcompute` fixture gives a test."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

from airflow_maxcompute.backend import DEFAULT_PROJECT, DEFAULT_TIMEZONE, Row
from airflow_maxcompute.dbapi import Connection, Cursor
from airflow_maxcompute.migration.pull.rehearsing import apply_with_pulled, has_samples
from airflow_maxcompute.sql.flags import PERIODIC_TASKS
from airflow_maxcompute.sql.literals import Parameters
from airflow_maxcompute.tasks.admin.graph_run import TaskRun
from airflow_maxcompute.tasks.admin.routing import SchedulingBackend
from airflow_maxcompute.tasks.loading.findings import Verdict
from airflow_maxcompute.tasks.loading.folder import TaskFolder, read_folder
from airflow_maxcompute.tasks.loading.problems import Problem
from airflow_maxcompute.tasks.loading.pulled import Pulled, read_pulled
from airflow_maxcompute.tasks.model.calendars import require_zone
from airflow_maxcompute.tasks.model.declarations import Declaration
from airflow_maxcompute.tasks.model.properties import parse_duration
from airflow_maxcompute.tasks.running.steps.binding import StepError
from airflow_maxcompute.tasks.running.streams import Backlog, describe_stream
from airflow_maxcompute.tasks.state.alerts import Alert
from airflow_maxcompute.testing.in_process import InProcess
from airflow_maxcompute.testing.retention import RetentionWatch
from airflow_maxcompute.testing.rows import GivenRow, insert_rows
from airflow_maxcompute.testing.steps import StepBinder, checked_functions
from airflow_maxcompute.testing.timeline import Clock, Timeline

START = datetime(2026, 1, 1, tzinfo=ZoneInfo(DEFAULT_TIMEZONE))

# pytest then shows the line of the test, and not ours.
__tracebackhide__ = True


class RehearsalWarning(UserWarning):
    """Something that works on the emulator, and may not in production."""


class Rehearsal:
    """A fresh project whose tasks run on a fake clock. Naive times, in and out, are in the project's zone.

    :param root: What the paths given to `load` are relative to.
    :param project: The project that a name without one is in.
    """

    def __init__(self, root: Path = Path(), project: str = DEFAULT_PROJECT) -> None:
        self._root = root
        self._clock = Clock(START.astimezone(UTC))
        self._emulator = InProcess(clock=self._clock, project=project)
        self._timeline = Timeline(self._emulator, self._clock)
        self._retention = RetentionWatch(self._emulator, self._clock, self._timeline)
        self._clock.on_move = self._retention.look
        backend = SchedulingBackend(self._emulator, self._timeline, self._emulator.timezone)
        self._connection = Connection(backend, {PERIODIC_TASKS: "true"}, on_close=self._emulator.close)
        self._binder = StepBinder(self._emulator)
        self._is_untouched = True
        self._streams: set[tuple[str, ...]] = set()

    def close(self) -> None:
        """Discard the project. The fixture does so after the test."""
        self._binder.close()
        self._connection.close()

    def load(
        self,
        folder: str | Path,
        at: str | datetime | None = None,
        timezone: str | None = None,
        params: Mapping[str, str | int | float] | None = None,
        steps: Mapping[str, Callable[..., object]] | None = None,
        pulled_rows: bool = False,
    ) -> None:
        """Create what a folder declares, and start its tasks. Their first ticks come after this moment.

        :param folder: A folder of task files, or a flow, relative to pytest's rootdir.
        :param at: Advance to this time first.
        :param timezone: As for `load_task_dags`, the zone of the graphs that name none.
        :param params: As for `load_task_dags`, values that win over those that the files define.
        :param steps: As for `load_task_dags`, a function for each step of a flow, by the step's name.
        :param pulled_rows: Load the rows that ``pull --rows`` has sampled into the pulled tables.
        """
        functions = checked_functions(steps or {})
        zone = timezone and require_zone(timezone).key
        others = [
            task.name
            for task in self._timeline.tasks()
            if Path(folder) not in Path(task.definition.location.file or "").parents
        ]
        loaded = read_folder(
            self._root / folder, Path(folder), zone, params=params, elsewhere=others, bound=functions
        )
        if errors := loaded.errors or self._namesakes(loaded, Path(folder)):
            raise AssertionError("\n".join([f"{folder} cannot be loaded:", *map(str, errors)]))
        _warn(map(str, loaded.problems))
        pulled = read_pulled(self._root / folder)
        if pulled_rows and not has_samples(pulled):
            raise AssertionError(f"{folder} has no sampled rows; run `airflow maxcompute pull` with --rows")
        # This may change the project's zone, in which `at` is given.
        pulled.configure(self._emulator)
        if at is not None:
            self.advance(to=at)
        self._touch()
        self._emulator.run_udfs_of(lambda: filter(None, (each.file for each in loaded.declarations)))
        self._apply(loaded, pulled, pulled_rows)
        self._timeline.bindings |= self._binder.bind(loaded.tasks, functions)
        self._timeline.load(loaded.graphs, Path(folder))

    def insert(self, table: str, rows: Iterable[GivenRow]) -> None:
        """Add dicts, or tuples that end with the partition columns. A column left out gets its default.

        :param table: The table to insert into.
        :param rows: They go in as one INSERT.
        """
        self._is_untouched = False
        insert_rows(self._emulator, table, rows, self._connection.flags)

    def advance(
        self,
        by: str | timedelta | None = None,
        *,
        to: str | datetime | None = None,
        may_fail: bool | str | Collection[str] = False,
    ) -> None:
        """Move the clock, and run every tick and retry on the way, those of the last moment included.

        :param by: A duration, such as ``"90 seconds"`` or ``"1 day"``.
        :param to: Or a time, such as ``"2026-03-01 12:00"``.
        :param may_fail: The tasks whose failure does not fail the test, or True for all.
        """
        until, excused = self._destination(by, to), self._excused(may_fail)
        if self._is_untouched:
            self._clock.now = until
        try:
            for _ in self._timeline.play(until):
                self._report_failures(excused)
            self._report(self._timeline.retrying, excused)
        finally:
            _warn(self._retention.take_news())

    def sql(self, sql: str, parameters: Parameters | None = None) -> list[Row]:
        """Run statements, task statements included, and return the rows of the last.

        :param sql: Statements, separated by semicolons.
        :param parameters: The values of its placeholders, as for ``Cursor.execute``.
        """
        cursor = self._execute(sql, parameters)
        return cursor.fetchall() if cursor.description else []

    def records(self, sql: str, parameters: Parameters | None = None) -> list[dict[str, Any]]:
        """Like `sql`, with each row as a dict.

        :param sql: Statements, separated by semicolons.
        :param parameters: The values of its placeholders, as for ``Cursor.execute``.
        """
        cursor = self._execute(sql, parameters)
        names = [name for name, *_ in cursor.description or []]
        return [dict(zip(names, row, strict=True)) for row in (cursor if names else [])]

    def udf(self, name: str, function: Callable[..., Any], returns: str | None = None) -> None:
        """Stand in for a scalar function. Without `returns`, the return annotation gives the type.

        :param name: The function's name in SQL.
        :param function: Takes a row's arguments, and returns one value.
        :param returns: A MaxCompute type, such as ``"STRING"``.
        """
        self._emulator.stand_in(name, function, returns)

    def udtf(self, name: str, function: Callable[..., Iterable[Any]], returns: str | None = None) -> None:
        """Stand in for a table function with one that yields rows. `returns` lists the columns' types.

        :param name: The function's name in SQL.
        :param function: Takes a row's arguments, and yields tuples, or plain values for one column.
        :param returns: Such as ``"BIGINT, STRING"``. Without it, the return annotation gives the types.
        """
        self._emulator.stand_in(name, function, returns, "table")

    def udaf(self, name: str, function: Callable[..., Any], returns: str | None = None) -> None:
        """Stand in for an aggregate with a function that takes a group's values, a list an argument.

        :param name: The function's name in SQL.
        :param function: Takes, for each argument, a list of the group's values, and returns one value.
        :param returns: A MaxCompute type. Without it, the return annotation gives the type.
        """
        self._emulator.stand_in(name, function, returns, "aggregate")

    @property
    def now(self) -> datetime:
        """The time on the fake clock."""
        return self._local(self._clock.now)

    @property
    def alerts(self) -> list[Alert]:
        """Those that the tasks asked for, oldest first."""
        return [
            replace(alert, tick=self._local(alert.tick), raised=self._local(alert.raised))
            for alert in self._timeline.alerts
        ]

    def runs(self, task: str | None = None) -> list[TaskRun]:
        """Return the runs of one task or of all, oldest first. As on Airflow, an idle tick makes none.

        :param task: A task's name. Without it, all tasks.
        """
        name = task and self._known(task)
        return [
            replace(run, tick=self._local(run.tick), tries=list(map(self._local, run.tries)))
            for run in self._timeline.runs
            if name in (None, run.task)
        ]

    def backlog(self, stream: str) -> Backlog:
        """Tell how far a stream is behind its table, and whether that is past retention.

        :param stream: The stream's name.
        """
        if (backlog := self._retention.backlog(stream)) is None:
            raise ValueError(f"there is no stream {stream}")
        return backlog

    def _execute(self, sql: str, parameters: Parameters | None) -> Cursor:
        self._touch()
        try:
            return self._connection.cursor().execute(sql, parameters)
        finally:
            # While EXECUTE TASK waits for a retry, the other tasks go on.
            _warn(self._retention.take_news())
            self._report_failures(excused=())

    def _touch(self) -> None:
        self._is_untouched = False
        self._retention.forget()

    def _namesakes(self, loaded: TaskFolder, folder: Path) -> list[Problem]:
        """Return a problem for each task whose name is taken. A task may move within a reloaded folder."""
        return [
            Problem(task.location, f"task {task.name} is already defined at {other.definition.location}")
            for task in loaded.tasks
            if (other := self._timeline.find(task.name))
            and other.definition.location.file != task.location.file
            and folder not in Path(other.definition.location.file or "").parents
        ]

    def _apply(self, loaded: TaskFolder, pulled: Pulled, rows: bool) -> None:
        """Send the folder's declarations. Only a stream that the test has dropped may be withheld."""
        findings = apply_with_pulled(
            self._emulator,
            self._connection.flags,
            pulled,
            loaded.declarations,
            loaded.tasks,
            rows=rows,
            looks_up=self._was_dropped,
        )
        for finding in findings:
            declaration = finding.declaration
            if finding.verdict is Verdict.WITHHELD:
                raise AssertionError("\n".join([f"{declaration} was dropped:", *finding.details]))
            if finding.verdict is Verdict.FAILED:
                raise AssertionError(f"{declaration} cannot be created: {finding.details[0]}")
            if finding.verdict is Verdict.DIFFERENT:
                _warn([str(finding)])
            if declaration.kind == "stream":
                self._streams.add(declaration.name)
                if declaration.name[:-1] not in ((), (self._emulator.project,), (pulled.project,)):
                    self._retention.declared.add(".".join(declaration.name))

    def _was_dropped(self, declaration: Declaration) -> bool:
        was_made = declaration.kind == "stream" and declaration.name in self._streams
        return was_made and describe_stream(self._emulator, ".".join(declaration.name)) is None

    def _destination(self, by: str | timedelta | None, to: str | datetime | None) -> datetime:
        if by is not None and to is None:
            until = self._clock.now + _duration(by)
        elif to is not None and by is None:
            moment = datetime.fromisoformat(to) if isinstance(to, str) else to
            until = moment.replace(tzinfo=moment.tzinfo or self._zone).astimezone(UTC)
        else:
            raise TypeError('give a duration or a time: advance("1 hour") or advance(to="2026-03-01 12:00")')
        if until < self._clock.now and not self._is_untouched:
            raise ValueError(
                f"the clock cannot go back from {self.now} to {self._local(until)}; "
                "to start earlier, begin the test with advance(to=…)"
            )
        return until

    def _excused(self, may_fail: bool | str | Collection[str]) -> set[str]:
        if isinstance(may_fail, bool):
            return {task.name for task in self._timeline.tasks()} if may_fail else set()
        return set(map(self._known, [may_fail] if isinstance(may_fail, str) else may_fail))

    def _known(self, task: str) -> str:
        if self._timeline.find(task.lower()) is None:
            names = ", ".join(sorted(known.name for known in self._timeline.tasks()))
            raise ValueError(f"there is no task {task}; the tasks are: {names or 'none'}")
        return task.lower()

    def _report_failures(self, excused: Collection[str]) -> None:
        failures, self._timeline.failures = self._timeline.failures, []
        self._report(failures, excused)

    def _report(self, failures: Sequence[TaskRun], excused: Collection[str]) -> None:
        for run in failures:
            if run.task not in excused:
                waiting = "" if run.outcome else ", and is waiting to try again"
                raise AssertionError(
                    f"task {run.task} failed on its tick of {self._local(run.tick)}{waiting}:\n{run.error}\n"
                    f"If that is expected, pass may_fail={run.task!r} to advance."
                ) from (run.error.__cause__ if isinstance(run.error, StepError) else None)

    @property
    def _zone(self) -> ZoneInfo:
        return ZoneInfo(self._emulator.timezone)

    def _local(self, moment: datetime) -> datetime:
        return moment.astimezone(self._zone).replace(tzinfo=None)


def _duration(given: str | timedelta) -> timedelta:
    try:
        return given if isinstance(given, timedelta) else parse_duration(str(given))
    except ValueError as wanted:
        raise ValueError(f"cannot advance by {given!r}; give {wanted}, or a time as to=…") from None


def _warn(messages: Iterable[str]) -> None:
    for message in messages:
        warnings.warn(message, RehearsalWarning, stacklevel=3)
