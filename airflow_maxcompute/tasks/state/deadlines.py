"""The record of which of a task's deadlines have had their alerts."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import datetime

from airflow_maxcompute.tasks.state.journal import Journal, Store

_SUFFIX = ".deadline"


@dataclass
class Deadlines:
    warned: datetime | None = None
    """The last deadline that an alert has said would be missed."""
    judged: datetime | None = None
    """The last deadline that has passed and been looked at."""
    is_missed: bool = False


def deadline_journal(graph_store: Store, name: str) -> Journal[Deadlines]:
    return Journal(graph_store, name + _SUFFIX, Deadlines)
