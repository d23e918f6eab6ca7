"""What a run of a graph was started for, and what its scheduler decided as it started."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

BACKFILL_RUN = "backfill_task"
"""How the id of a backfill's run begins."""


@dataclass(frozen=True)
class RunRequest:
    id: str
    tick: datetime
    started: datetime
    is_scheduled: bool = False
    """The scheduler started the run by itself: nobody triggered, backfilled or cleared it."""
    overrides: dict[str, Any] = field(default_factory=dict)
    """Values that whoever started it gave for the graph's parameters."""
    only: tuple[str, ...] = ()
    """The tasks to run, if not the whole graph."""
    is_follow_up: bool = False
    """The run was started by the end of another run, by RESUME, or at the end of a wait."""
    is_backfill: bool = False
    """The run is part of a BACKFILL TASK."""

    @property
    def due(self) -> datetime:
        """The time from which the run's delay is counted."""
        return self.tick if self.is_scheduled else self.started

    def includes(self, name: str) -> bool:
        return not self.only or name in self.only


@dataclass
class Admission:
    """Only the scheduler sees all graphs, so it tells a run's workers what follows from the others."""

    waiting: list[str] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)
    """The tasks that have no input, because WHEN has skipped all that they waited for."""
    faults: dict[str, str] = field(default_factory=dict)
    """The tasks that must fail, each with the reason."""
    priorities: dict[str, int] = field(default_factory=dict)
    is_routine: bool = False
    """The scheduler has read the graph's records, and the run need not."""

    def updated(self, later: Admission, names: Collection[str]) -> Admission:
        """Return this admission with a later decision on some of its tasks."""

        def merged(own: list[str], other: list[str]) -> list[str]:
            return [*(name for name in own if name not in names), *other]

        faults = {name: text for name, text in self.faults.items() if name not in names}
        return Admission(
            merged(self.waiting, later.waiting),
            merged(self.skipped, later.skipped),
            faults | later.faults,
            self.priorities | later.priorities,
            later.is_routine,
        )
