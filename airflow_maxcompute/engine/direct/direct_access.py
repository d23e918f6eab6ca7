"""Work on the project that is not a job: its caller waits for it, and it makes no instance."""

from __future__ import annotations

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from typing import TypeVar

from airflow_maxcompute.engine.context import Context, Project
from airflow_maxcompute.engine.store.admission import Admission
from airflow_maxcompute.engine.store.catalog import Catalog
from airflow_maxcompute.engine.store.database import Database
from airflow_maxcompute.engine.store.transaction import INTERRUPT_SECONDS, Transaction
from airflow_maxcompute.errors import OperationalError
from airflow_maxcompute.sql.flags import LOWEST_PRIORITY, TIMEZONE
from airflow_maxcompute.sql.split import split

T = TypeVar("T")

# A context needs a statement, though this work has no SQL.
[_STATEMENT] = split("TUNNEL")


class DirectAccess:
    def __init__(self, database: Database, admission: Admission, project: Callable[[], Project]) -> None:
        self._database = database
        self._admission = admission
        self.project = project
        self._changed = threading.Condition()
        self._running: set[Transaction] = set()
        self._closed = False

    def run(self, work: Callable[[Context], T], timezone: str | None = None) -> T:
        """Commit what `work` does, or nothing. It takes no slot, but waits for a table's other writers."""
        project = self.project()
        flags = {**project.flags, TIMEZONE: timezone or project.timezone}
        with self._changed:
            if self._closed:
                raise OperationalError("the emulator is closed")
            ticket = self._admission.join(LOWEST_PRIORITY, needs_slot=False)
            transaction = Transaction(self._database, self._admission, ticket)
            self._running.add(transaction)

        def attempt() -> T:
            catalog = Catalog(transaction)
            return work(Context(project, transaction, catalog, project.clock(), flags, _STATEMENT))

        # On a thread of its own, since DuckDB would turn the caller's Ctrl-C into errors of other kinds.
        with ThreadPoolExecutor(1, "maxcompute-direct") as thread:
            outcome = thread.submit(self._carry_out, transaction, attempt)
            try:
                return outcome.result()
            finally:
                while not outcome.done():
                    transaction.cancel()
                    wait([outcome], INTERRUPT_SECONDS)

    def _carry_out(self, transaction: Transaction, attempt: Callable[[], T]) -> T:
        try:
            return transaction.run(attempt)
        finally:
            transaction.release()
            with self._changed:
                self._running.remove(transaction)
                self._changed.notify_all()

    def close(self) -> None:
        """Refuse new work, cancel the transactions that are running, and wait for them to end."""
        with self._changed:
            self._closed = True
            while self._running:
                for transaction in self._running:
                    transaction.cancel()
                self._changed.wait(INTERRUPT_SECONDS)
