"""The PEP 249 driver: connections and cursors over any backend."""

from __future__ import annotations

import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from datetime import date, datetime, time
from itertools import islice
from pathlib import Path
from typing import Any, Self

from airflow_maxcompute.backend import DEFAULT_TIMEZONE, Backend, Result, Row, run_job
from airflow_maxcompute.errors import Error, InterfaceError, NotSupportedError, parse_error
from airflow_maxcompute.home import check_format
from airflow_maxcompute.sql.flags import is_script_mode
from airflow_maxcompute.sql.jobs import Step, as_hints, assignments
from airflow_maxcompute.sql.literals import Parameters, bind
from airflow_maxcompute.sql.split import Statement, split
from airflow_maxcompute.tasks.admin.reports import Reports
from airflow_maxcompute.tasks.admin.session import plan_session
from airflow_maxcompute.tasks.model.masking import Secrets

apilevel = "2.0"
threadsafety = 1
paramstyle = "qmark"

Date, Time, Timestamp, Binary = date, time, datetime, bytes
DateFromTicks, TimestampFromTicks = date.fromtimestamp, datetime.fromtimestamp


def TimeFromTicks(ticks: float) -> time:  # noqa: N802 - PEP 249 fixes the name
    return datetime.fromtimestamp(ticks).time()


class _TypeGroup:
    """A PEP 249 type object. It equals each of its type names, as `Cursor.description` gives them."""

    def __init__(self, *names: str) -> None:
        self._names = names

    def __eq__(self, other: object) -> bool:
        return other is self or (isinstance(other, str) and other.partition("(")[0] in self._names)

    def __hash__(self) -> int:
        return hash(self._names)


STRING = _TypeGroup("STRING", "VARCHAR", "CHAR")
BINARY = _TypeGroup("BINARY")
NUMBER = _TypeGroup("TINYINT", "SMALLINT", "INT", "BIGINT", "FLOAT", "DOUBLE", "DECIMAL")
DATETIME = _TypeGroup("DATE", "DATETIME", "TIMESTAMP", "TIMESTAMP_NTZ")
ROWID = _TypeGroup()

Description = list[tuple[str, str, None, None, None, None, None]]

_WAIT = re.compile(r"WAIT\b\s*(.*)", re.IGNORECASE | re.DOTALL)


def connect(home: str | Path | None = None) -> Connection:
    """Open a fresh in-memory project or, with `home`, the stored one: through its server, if one runs.

    With no server, one connection at a time has a home open, and the next waits up to a minute for it.

    :param home: The folder of the emulator's data, as given to ``up`` or ``serve``.
    """
    return _connect_in_memory() if home is None else _connect_to_home(Path(home).expanduser())


# The backends are imported late: an Airflow worker does not need DuckDB, and a test does not need PyODPS.
def _connect_in_memory() -> Connection:
    from airflow_maxcompute.engine import Emulator
    from airflow_maxcompute.tasks.admin.memory_scheduler import MemoryScheduler
    from airflow_maxcompute.tasks.admin.routing import SchedulingBackend

    emulator = Emulator()
    backend = SchedulingBackend(emulator, MemoryScheduler(emulator), emulator.timezone)
    return Connection(backend, on_close=emulator.close)


def _connect_to_home(home: Path) -> Connection:
    check_format(home)
    if served := _connect_to_server(home):
        return served

    from airflow_maxcompute.engine import Emulator
    from airflow_maxcompute.home_lock import open_when_free

    def open_file() -> Connection:
        emulator = Emulator(home)
        return Connection(emulator, on_close=emulator.close)

    return open_when_free(home, lambda: _connect_to_server(home) or open_file())


def _connect_to_server(home: Path) -> Connection | None:
    from airflow_maxcompute.wire.address import find_server

    if (address := find_server(home)) is None:
        return None

    from airflow_maxcompute.remote.backend import RemoteBackend

    return Connection(RemoteBackend(address, is_console=True))


class Connection:
    """A session on one project. A SET lasts until the connection closes; every statement commits itself."""

    def __init__(
        self,
        backend: Backend,
        hints: Mapping[str, str] | None = None,
        priority: int | None = None,
        on_close: Callable[[], None] | None = None,
    ) -> None:
        self._backend: Backend | None = backend
        self.flags = dict(hints or {})
        self._settings: dict[str, str] = {}
        """The entries of `flags` that came from SET statements rather than from hints."""
        self.priority = priority
        self._on_close = on_close

    @property
    def backend(self) -> Backend:
        if self._backend is None:
            raise InterfaceError("the connection is closed")
        return self._backend

    def cursor(self) -> Cursor:
        """Return a new cursor. All cursors share the connection's SETs."""
        return Cursor(self)

    def commit(self) -> None:
        """Does nothing: MaxCompute has no transaction that spans submissions."""

    def rollback(self) -> None:
        """Raise ``NotSupportedError``, since every statement has already committed."""
        raise NotSupportedError("every statement commits itself; use script mode for all or nothing")

    def close(self) -> None:
        """End the session. A project in memory is lost."""
        if self._backend and self._on_close:
            self._on_close()
        self._backend = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def run(
        self, sql: str, hints: Mapping[str, object] | None = None, file: str | None = None
    ) -> Iterator[tuple[Step, Result | None]]:
        """Run the statements of `sql` one by one, as the caller iterates. `hints` hold for this call only."""
        backend = self.backend
        statements = split(sql, file)
        # A SET in a script holds only for that script, so the session does not keep it.
        settings = [] if is_script_mode(as_hints(hints)) else statements
        for step in plan_session(statements, self.flags | as_hints(hints), self._settings, self.priority):
            try:
                wait = _WAIT.fullmatch(step.job.sql)
                result = _wait(backend, wait[1]) if wait else run_job(backend, step.job)
            except Error as error:
                self._keep_settings(passed for passed in settings if passed.location < step.location)
                raise step.relocate(error) from None
            yield step, result
        self._keep_settings(settings)

    def _keep_settings(self, statements: Iterable[Statement]) -> None:
        assigned = assignments(statements)
        self.flags |= assigned
        self._settings |= assigned


def _wait(backend: Backend, instance_id: str) -> Result:
    if not re.fullmatch(r"\w+", instance_id, re.ASCII):
        raise parse_error("write WAIT and one instance id, as SHOW HISTORY lists them")
    while not (instance := backend.poll(instance_id, wait=5)).terminated:
        pass
    if error := instance.error:
        instance = replace(instance, error=_secrets_of(backend, instance_id).hide_error(error))
    return Reports(backend.project, DEFAULT_TIMEZONE).instance(instance, backend.logview(instance_id))


def _secrets_of(backend: Backend, instance_id: str) -> Secrets:
    try:
        return Secrets.of([backend.job(instance_id)])
    except Error:
        return Secrets()


class Cursor:
    """Runs statements and holds the rows of the last. Iterate over it, or fetch from it."""

    arraysize = 1
    rowcount = -1
    description: Description | None = None

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self._rows: Iterator[Row] | None = None
        self._closed = False

    def execute(
        self, sql: str, parameters: Parameters | None = None, hints: Mapping[str, object] | None = None
    ) -> Self:
        """Run one statement, or several in order. The cursor then holds the rows of the last.

        :param sql: Statements, separated by semicolons.
        :param parameters: A sequence for ``?`` or ``%s``, or a mapping for ``:name`` or ``%(name)s``.
        :param hints: Flags for this call only.
        """
        if self._closed:
            raise InterfaceError("the cursor is closed")
        self.description, self._rows, self.rowcount = None, None, -1
        results = self.connection.run(sql if parameters is None else bind(sql, parameters), hints)
        last = deque((result for _, result in results), maxlen=1)
        if last and (result := last[0]):
            self.description = [(*column, None, None, None, None, None) for column in result.columns]
            self._rows, self.rowcount = iter(result.rows), len(result.rows)
        return self

    def executemany(self, sql: str, seq_of_parameters: Iterable[Parameters]) -> Self:
        """Run the SQL once for each set of parameters, each time as a job of its own.

        :param sql: As for ``execute``.
        :param seq_of_parameters: The parameters of each execution.
        """
        for parameters in seq_of_parameters:
            self.execute(sql, parameters)
        return self

    def fetchone(self) -> Row | None:
        """Return the next row, or None after the last."""
        return next(iter(self), None)

    def fetchmany(self, size: int | None = None) -> list[Row]:
        """Return the next rows.

        :param size: The most rows to return. It defaults to ``arraysize``, which is 1.
        """
        return list(islice(self, self.arraysize if size is None else size))

    def fetchall(self) -> list[Row]:
        """Return the rows that have not been fetched yet."""
        return list(self)

    def setinputsizes(self, sizes: Any) -> None:
        """Does nothing, as PEP 249 allows."""

    def setoutputsize(self, size: int, column: int | None = None) -> None:
        """Does nothing, as PEP 249 allows."""

    def close(self) -> None:
        """Drop the rows, and refuse further statements. The connection stays open."""
        self._closed, self._rows = True, None

    def __iter__(self) -> Iterator[Row]:
        if self._rows is None:
            raise InterfaceError(
                "the cursor is closed" if self._closed else "the last statement gave no rows"
            )
        return self._rows

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
