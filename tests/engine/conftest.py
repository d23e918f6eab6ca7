"""`db`: a fresh emulator that runs SQL to its end."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

import pytest

from airflow_maxcompute.backend import Job, Result, Row, run_job
from airflow_maxcompute.engine import Emulator
from airflow_maxcompute.engine.compiler.reuse import Reusable
from airflow_maxcompute.engine.store.catalog import PROGRESS, CatalogObject
from airflow_maxcompute.errors import Error
from airflow_maxcompute.sql.flags import parse_assignment
from airflow_maxcompute.sql.split import split


class Session:
    """Submits statements one at a time. SET lasts for the session; `now` is the emulator's clock."""

    def __init__(self) -> None:
        self.now = datetime(2025, 3, 14, 1, 2, 3, 456789, tzinfo=UTC)
        self.emulator = Emulator(clock=lambda: self.now)
        self.flags: dict[str, str] = {}

    def run(self, sql: str) -> Result | None:
        """Run every statement, and return the result of the last."""
        result = None
        for statement in split(sql):
            if statement.starts_with("SET"):
                self.flags.update([parse_assignment(statement)])
            else:
                result = run_job(self.emulator, Job(statement.text, self.flags))
        return result

    def ordered(self, sql: str) -> list[Row]:
        return list(self.run(sql).rows)

    def rows(self, sql: str) -> list[Row]:
        """Return the rows sorted, NULL first."""
        return sorted(self.ordered(sql), key=lambda row: [(cell is not None, cell) for cell in row])

    def value(self, expression: str) -> Any:
        [(cell,)] = self.ordered(f"SELECT {expression}")
        return cell

    def typed(self, expression: str) -> tuple[Any, str]:
        """Return an expression's value and the name of its type."""
        result = self.run(f"SELECT {expression}")
        return result.rows[0][0], result.columns[0].type

    def error(self, sql: str) -> Error:
        with pytest.raises(Error) as raised:
            self.run(sql)
        return raised.value


@pytest.fixture(autouse=True)
def _progress_is_pinned(monkeypatch: pytest.MonkeyPatch) -> Iterator[None]:
    """Fail a test in which the compiler reads a version or the like, and would reuse it after a write."""
    compiling, unpinned, record = threading.local(), [], Reusable.of

    def read(definition: CatalogObject, field: str) -> Any:
        if field in PROGRESS and (transaction := getattr(compiling, "transaction", None)):
            compiling.reads.append((transaction.basis, definition.name, field))
        return object.__getattribute__(definition, field)

    def checked(context: Any, compile_it: Any) -> Reusable:
        outer, reads = vars(compiling).copy(), []
        vars(compiling).update(transaction=context.transaction, reads=reads)
        try:
            reusable = record(context, compile_it)
        finally:
            vars(compiling).update({"transaction": None} | outer)
        if (basis := reusable.basis).is_repeatable:
            unpinned.extend(
                (name, field) for of, name, field in reads if of is basis and name not in of.pinned
            )
        return reusable

    monkeypatch.setattr(CatalogObject, "__getattribute__", read)
    monkeypatch.setattr(Reusable, "of", checked)
    yield
    assert unpinned == []


@pytest.fixture
def db() -> Iterator[Session]:
    session = Session()
    with session.emulator:
        yield session


@pytest.fixture(scope="session")
def _shared_session() -> Iterator[Session]:
    session = Session()
    with session.emulator:
        yield session


@pytest.fixture
def calc(_shared_session: Session) -> Session:
    """Like `db`, but shared, and so quicker: for tests that create nothing and leave the clock alone."""
    _shared_session.flags.clear()
    return _shared_session
