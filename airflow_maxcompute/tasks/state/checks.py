"""The record of what a task's WHEN last gave."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import datetime

from airflow_maxcompute.tasks.state.journal import Journal, Store

CHECK_SUFFIX = ".when"


@dataclass
class Check:
    """What a task's WHEN last gave."""

    holds: bool | None = None
    error: str | None = None
    since: datetime | None = None
    """The time since which WHEN has given this result."""
    at: datetime | None = None
    """The time of the latest check. Only a watcher sets it, since without one each check is a run."""
    sent: int = 0
    """How many queries of a watcher have included this WHEN. `TaskState.checks` counts the runs' checks."""

    def count_query(self) -> None:
        self.sent += 1

    def note(self, now: datetime, holds: bool | None, error: str | None = None) -> None:
        if holds != self.holds or self.since is None:
            self.since = now
        self.holds, self.error = holds, error

    def continue_from(self, earlier: Check) -> None:
        self.sent += earlier.sent
        if earlier.holds == self.holds and earlier.since:
            self.since = earlier.since


def check_journal(task_store: Store, name: str) -> Journal[Check]:
    return Journal(task_store, name + CHECK_SUFFIX, Check)
