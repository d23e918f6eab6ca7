"""Running a job as one DuckDB transaction that can be cancelled."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Generator, Hashable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

import duckdb

from airflow_maxcompute.backend import Row
from airflow_maxcompute.engine.store.admission import Admission, Ticket
from airflow_maxcompute.engine.store.basis import Basis
from airflow_maxcompute.engine.store.database import Database, PythonFunction
from airflow_maxcompute.engine.store.duckdb_errors import OutOfMemoryError, translate
from airflow_maxcompute.errors import Error, OperationalError, cancelled

if TYPE_CHECKING:
    import pyarrow as pa

T = TypeVar("T")

INTERRUPT_SECONDS = 0.02
"""How often to repeat `cancel`."""


class Companion(Protocol):
    """Something outside DuckDB that works for a job, such as a UDF's process."""

    def interrupt(self) -> None: ...

    def close(self) -> None: ...


C = TypeVar("C", bound=Companion)


class CommitInDoubtError(OperationalError):
    """A commit failed in a way that may have left it stored, and the database cannot be opened to see."""


class _StaleSnapshotError(Exception):
    """The work needs a newer snapshot, and must start again."""


@contextmanager
def _translated() -> Iterator[None]:
    try:
        yield
    except duckdb.Error as error:
        raise translate(error) from error


class Transaction:
    """One snapshot of the database, and the only way for a job to reach it."""

    def __init__(self, database: Database, admission: Admission, ticket: Ticket) -> None:
        self._database = database
        self._admission = admission
        self._ticket = ticket
        self._cancelled = False
        self._is_cancellable = True
        self._busy = False
        self._busy_lock = threading.Lock()
        self._interrupts: list[Callable[[], None]] = []
        self._began: float | None = None
        self._evidence: tuple[str, Sequence[Any]] | None = None
        self.basis = Basis()
        """Where the work notes what it depends on."""

    @property
    def is_waiting(self) -> bool:
        return not self._ticket.called.is_set()

    @property
    def seconds(self) -> float:
        """How long the last attempt has run. Time in the queue does not count."""
        return 0.0 if self._began is None else time.perf_counter() - self._began

    def run(self, work: Callable[[], T]) -> T:
        """Wait to be admitted, then commit what `work` does, or nothing. Call `release` afterwards.

        `work` may be called again, so it must have no other effect.
        """
        while True:
            self._ticket.called.wait()
            if self._cancelled:
                raise cancelled("it was stopped")
            try:
                return self._attempt(work)
            except _StaleSnapshotError:
                self._began = None
                if self._ticket.wanted != self._ticket.held:
                    self._admission.rejoin(self._ticket)

    def run_with_enough_memory(self, work: Callable[[], T]) -> T:
        """As `run`, and once more without the usual limit if that was too little."""
        try:
            return self.run(work)
        except OutOfMemoryError:
            if not self._database.has_spare_memory:
                raise
        with self._database.all_memory():
            return self.run(work)

    def release(self) -> None:
        """Give up the slot and the claims, so that waiting jobs can start."""
        self._admission.leave(self._ticket)

    def _attempt(self, work: Callable[[], T]) -> T:
        self._began = time.perf_counter()
        self._epoch = self._admission.epoch
        is_committing = False
        try:
            # Closing the cursor rolls back, and drops its temporary tables.
            with _translated(), self._database.cursor() as self._cursor, ExitStack() as self._snapshot:
                self.functions = self._database.installed
                self._begin()
                self._companions: dict[Hashable, Any] = {}
                with ExitStack() as self._endings:
                    outcome = work()
                if self._database.definitions.is_stored:
                    probe = self.definitions.write()
                    self._evidence = self._evidence or probe
                is_committing = True
                self._database.definitions.commit(self.definitions, self._cursor.commit)
        except Error as error:
            # DuckDB also fails a commit that is safely in its log, if the checkpoint that follows fails.
            if not (is_committing and self._is_stored(error)):
                raise
        return outcome

    def _is_stored(self, failure: Error) -> bool:
        if self._evidence is None:
            return False
        try:
            with self._database.cursor() as cursor:
                return bool(cursor.execute(*self._evidence).fetchall())
        except (Error, duckdb.Error) as error:
            raise CommitInDoubtError(
                f"{failure}; once that is mended, check whether this was written"
            ) from error

    def set_commit_probe(self, sql: str, parameters: Sequence[Any]) -> None:
        """Name a query that finds a row only if this transaction has committed."""
        self._evidence = sql, parameters

    def start_over(self) -> None:
        """Undo all that was done so far, but keep the slot and the claims."""
        self._cursor.rollback()
        self._begin()

    def _begin(self) -> None:
        self._evidence = None
        self._snapshot.close()
        snapshot = self._database.definitions.snapshot(self._cursor.begin, self.execute)
        self.definitions = self._snapshot.enter_context(snapshot)

    def hold_rowids(self) -> None:
        """Keep a checkpoint from renumbering rows until the commit. Any DELETE does that."""
        self.execute("DELETE FROM project_flags WHERE false")

    @contextmanager
    def recording(self) -> Iterator[Basis]:
        """Note what the work inside depends on, in a basis of its own."""
        outer, self.basis = self.basis, Basis()
        try:
            yield self.basis
        finally:
            self.basis = outer

    def claim(self, name: Hashable) -> None:
        """Become the only writer of an object, having seen all that earlier writers did to it."""
        if name not in self._ticket.held and not self._admission.try_claim(self._ticket, name, self._epoch):
            raise _StaleSnapshotError

    def require(self, function: PythonFunction) -> None:
        """Make a Python function callable.

        Installing is slow, so it is done at first use, and restarts the work.
        """
        if function.name not in self.functions:
            self._database.install(function)
            raise _StaleSnapshotError

    def companion(self, key: Hashable, start: Callable[[], C]) -> C:
        """Return the companion of this key, started if need be. It lasts until the work ends."""
        self.basis.is_repeatable = False
        if key not in self._companions:
            started = self._companions[key] = start()
            self._endings.callback(started.close)
            self._endings.enter_context(self.interrupting(started.interrupt))
        found: C = self._companions[key]
        return found

    @contextmanager
    def interrupting(self, interrupt: Callable[[], None]) -> Iterator[None]:
        """Have `cancel` call `interrupt`, to end a wait that DuckDB cannot."""
        self._interrupts.append(interrupt)
        try:
            yield
        except Exception:
            if self._cancelled:
                raise cancelled("it was stopped") from None
            raise
        finally:
            self._interrupts.remove(interrupt)

    def execute(self, sql: str, parameters: Sequence[Any] = ()) -> list[Row]:
        with _translated(), self._interruptible():
            return self._cursor.execute(sql, parameters).fetchall()

    def arrow(self, sql: str) -> pa.Table:
        with _translated(), self._interruptible():
            return self._cursor.sql(sql).to_arrow_table()

    def batches(self, sql: str, rows: int) -> Generator[pa.RecordBatch, None, None]:
        with _translated(), self._interruptible():
            try:
                yield from self._cursor.sql(sql).to_arrow_reader(rows)
            except OSError as error:
                # Arrow passes on only the text of an error that comes among the rows.
                is_memory = str(error).startswith("Out of Memory")
                raise (duckdb.OutOfMemoryException if is_memory else duckdb.Error)(str(error)) from error

    def register(self, name: str, rows: pa.RecordBatchReader) -> None:
        """Let one query read `rows` as the table `name`."""
        self._cursor.register(name, rows)

    def cancel(self) -> None:
        """Stop the work. DuckDB misses an interrupt that comes just before a query starts, so repeat it."""
        with self._busy_lock:
            if not self._is_cancellable:
                return
            self._cancelled = True
            if self._busy:
                self._cursor.interrupt()
            for interrupt in self._interrupts.copy():
                interrupt()
        self._admission.withdraw(self._ticket)

    def ignore_cancel(self) -> None:
        """Let work that was cancelled store what it leaves behind. That must be brief."""
        with self._busy_lock:
            self._cancelled = self._is_cancellable = False

    @contextmanager
    def _interruptible(self) -> Iterator[None]:
        # Let `cancel` interrupt a query. Commits are not run in here, where an interrupt would leave them in
        # doubt.
        self.basis.is_repeatable = False
        with self._busy_lock:
            self._busy = not self._cancelled
        try:
            if self._busy:
                yield
        except Exception:
            # An interrupted Arrow export fails in other ways than a query does.
            if not self._cancelled:
                raise
        finally:
            with self._busy_lock:
                self._busy = False
        if self._cancelled:
            raise cancelled("it was stopped")
