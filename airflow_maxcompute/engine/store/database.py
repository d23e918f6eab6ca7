"""Opening the DuckDB database: with one owner, in a known format, and with no access to other files."""

from __future__ import annotations

import os
import re
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import duckdb
from filelock import FileLock, Timeout

from airflow_maxcompute.backend import Row
from airflow_maxcompute.engine.store.definitions import CommittedDefinitions
from airflow_maxcompute.engine.store.old_timestamps import upgrade_timestamps
from airflow_maxcompute.errors import OperationalError
from airflow_maxcompute.home import check_format, claim_format
from airflow_maxcompute.home_lock import HomeBusyError

FILE_NAME = "emulator.duckdb"
MEMORY_VARIABLE = "AIRFLOW__MAXCOMPUTE__MEMORY_LIMIT"

_DRAIN_SECONDS = 10
_USUAL_MEMORY = f"{256 * max(os.cpu_count() or 0, 2)}MiB"

_SETTINGS: dict[str, Any] = {
    "storage_compatibility_version": "v1.4.0",
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "allow_community_extensions": False,
    # The snapshot is taken by BEGIN, not by the first query, which the definitions in memory rely on.
    "immediate_transaction_mode": True,
    "python_enable_replacements": False,
    # Below this many rows on a side, a join on a range compares every pair, which is slow for a TIMESTAMP.
    "merge_join_threshold": 32,
}
_LOCK_DOWN = """
    SET enable_external_access = false; SET allowed_configs = ['memory_limit']; SET lock_configuration = true
"""

# Times in these tables are UTC.
_SCHEMA = """
    CREATE TABLE objects (
        project VARCHAR, schema VARCHAR, name VARCHAR, kind VARCHAR, definition VARCHAR
    );
    CREATE TABLE versions (table_id VARCHAR, version BIGINT, committed TIMESTAMP, operation VARCHAR);
    CREATE TABLE instances (
        id VARCHAR PRIMARY KEY, key VARCHAR UNIQUE, job VARCHAR, created TIMESTAMP,
        outcome VARCHAR, ended TIMESTAMP, error VARCHAR, has_result BOOLEAN,
        operation_text VARCHAR, settings VARCHAR, started TIMESTAMP, compute_seconds DOUBLE,
        input_tables VARCHAR, output_tables VARCHAR
    );
    CREATE TABLE project_flags (flag VARCHAR, value VARCHAR);
"""

VOLATILE = "volatile_"
"""Starts the name of a function that must be called for each row, even with constant arguments."""
STEADY = "steady_"
"""Goes before such a name to make that of a twin, for the places where DuckDB takes nothing volatile."""


@dataclass(frozen=True)
class PythonFunction:
    """A function from Arrow arrays to an Arrow array, for what SQL cannot do. Types are DuckDB's.

    DuckDB evaluates the annotations of `compute`, so they cannot use an import under `TYPE_CHECKING`.
    """

    name: str
    compute: Callable[..., Any]
    parameters: tuple[str, ...]
    result: str


class Database:
    """The DuckDB database in `home`, or a fresh one in memory.

    DuckDB gives a database up after a fault such as a failed checkpoint. Its next use here opens it again.
    """

    def __init__(self, home: Path | None) -> None:
        self._home = home
        self._changed = threading.Condition()
        self._cursors = 0
        self._is_broken = False
        self._unlimited_jobs = 0
        self.installed: frozenset[str] = frozenset()
        """The names of the Python functions that a transaction begun now can call."""
        with ExitStack() as resources:
            if home:
                resources.enter_context(_owning(home))
            self._root = _connect_to_file(home) if home else _connect_in_memory()
            self.definitions = CommittedDefinitions(_stored_objects(self._root, home) if home else None)
            self._resources = resources.pop_all()

    @contextmanager
    def cursor(self) -> Iterator[duckdb.DuckDBPyConnection]:
        with self._changed:
            if self._is_broken:
                self._reopen()
            self._cursors += 1
        try:
            with self._changed:
                cursor = self._root.cursor()
            with cursor:
                yield cursor
        except Exception:
            self._require_usable()
            raise
        finally:
            with self._changed:
                self._cursors -= 1
                self._changed.notify_all()

    @property
    def has_spare_memory(self) -> bool:
        """Whether the memory limit is only our own default, which is lifted for a job that cannot spill."""
        return self._home is not None and not os.environ.get(MEMORY_VARIABLE)

    @contextmanager
    def all_memory(self) -> Iterator[None]:
        self._count_unlimited_jobs(+1)
        try:
            yield
        finally:
            self._count_unlimited_jobs(-1)

    def _count_unlimited_jobs(self, change: int) -> None:
        # DuckDB refuses to lower the limit below what other jobs hold. It then stays lifted until the next
        # job that needs all the memory has ended.
        with self._changed, suppress(duckdb.Error):
            self._unlimited_jobs += change
            self._root.execute(
                "RESET memory_limit" if self._unlimited_jobs else f"SET memory_limit = '{_USUAL_MEMORY}'"
            )

    def project_flags(self) -> dict[str, str]:
        with self.cursor() as cursor:
            return dict(cursor.execute("FROM project_flags").fetchall())

    def install(self, function: PythonFunction) -> None:
        with self._changed:
            if function.name not in self.installed:
                create: Callable[..., object] = self._root.create_function
                signature = function.compute, list(function.parameters), function.result
                options = {"type": "arrow", "null_handling": "special"}
                if is_volatile := function.name.startswith(VOLATILE):
                    create(STEADY + function.name, *signature, **options)
                create(function.name, *signature, **options, side_effects=is_volatile)
                self.installed |= {function.name}

    def close(self) -> None:
        with self._changed, self._resources:
            self._home = None
            self._root.close()

    def _require_usable(self) -> None:
        with self._changed:
            if self._home and not self._is_broken:
                try:
                    self._root.execute("SELECT 1").fetchall()
                except duckdb.FatalException:
                    self._is_broken = True

    def _reopen(self) -> None:
        # While a cursor lives, DuckDB would hand the broken database out again.
        if not self._changed.wait_for(lambda: not (self._is_broken and self._cursors), _DRAIN_SECONDS):
            raise OperationalError("the emulator is recovering from a fault in its files; try again")
        if self._is_broken and self._home:
            self._root.close()
            self._root = _connect_to_file(self._home)
            self.installed, self._is_broken = frozenset(), False


@contextmanager
def _owning(home: Path) -> Iterator[None]:
    check_format(home)
    with ExitStack() as held:
        with _opening(home):
            home.mkdir(parents=True, exist_ok=True)
            held.enter_context(FileLock(home / "emulator.lock", timeout=0, thread_local=False))
            claim_format(home)
            if not (home / FILE_NAME).exists():
                _create(home / FILE_NAME)
        yield


def _create(file: Path) -> None:
    """Create the database under another name, then rename it: DuckDB cannot open a half-written header."""
    with TemporaryDirectory(prefix=".draft-", dir=file.parent) as folder:
        draft = Path(folder, file.name)
        with duckdb.connect(draft, config=_SETTINGS) as connection:
            connection.execute(f"BEGIN; {_SCHEMA} COMMIT; CHECKPOINT")
        draft.replace(file)


def _connect_to_file(home: Path) -> duckdb.DuckDBPyConnection:
    settings = {**_SETTINGS, "memory_limit": _memory_limit()}
    with _opening(home):
        connection = duckdb.connect(home / FILE_NAME, config=settings).execute(_LOCK_DOWN)
        try:
            upgrade_timestamps(connection)
        except BaseException:
            connection.close()
            raise
        return connection


def _stored_objects(connection: duckdb.DuckDBPyConnection, home: Path) -> list[Row]:
    with _opening(home):
        return connection.execute("FROM objects").fetchall()


def _memory_limit() -> str:
    """Return the memory past which DuckDB spills to disk. Its default is most of the machine's memory."""
    limit = os.environ.get(MEMORY_VARIABLE) or _USUAL_MEMORY
    if not re.fullmatch(r"(?i)\d+(\.\d+)? ?[MGT]i?B", limit):
        raise OperationalError(f"{MEMORY_VARIABLE} is {limit!r}; give a size such as 8GB")
    return limit


def _connect_in_memory() -> duckdb.DuckDBPyConnection:
    # With a temporary directory, DuckDB would spill into the working directory.
    return duckdb.connect(config={**_SETTINGS, "temp_directory": ""}).execute(_SCHEMA + _LOCK_DOWN)


@contextmanager
def _opening(home: Path) -> Iterator[None]:
    try:
        yield
    except Timeout:
        raise HomeBusyError.of(home) from None
    except (OSError, duckdb.Error) as error:
        raise OperationalError(f"cannot open the emulator in {home}: {error}") from error
