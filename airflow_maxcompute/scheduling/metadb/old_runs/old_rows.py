"""Reads the old rows of a large table, a few at a time."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any

from airflow.utils.session import create_session
from sqlalchemy import select

_ROWS_AT_ONCE = 1000


def old_rows(key: Any, made: Any, *columns: Any, before: datetime) -> Iterator[Sequence[Any]]:
    """Yield pages of these columns by rising key, until a page has no row that was made before a moment.

    No index has the time at which a run ended. By the key alone, each page costs the same on any database,
    however many rows it has and whoever's they are.
    """
    query, last = select(key, made, *columns).order_by(key).limit(_ROWS_AT_ONCE), 0
    while True:
        with create_session(scoped=False) as session:
            rows = session.execute(query.where(key > last)).all()
        if not any(at is None or at < before for _, at, *_ in rows):
            return
        yield rows
        last = rows[-1][0]
