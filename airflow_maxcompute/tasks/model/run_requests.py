"""What a run of a graph was started for."""

from __future__ import annotations

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any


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
    """The run was started by the end of another run, or by RESUME."""

    @property
    def due(self) -> datetime:
        """The time from which the run's delay is counted."""
        return self.tick if self.is_scheduled else self.started

    def includes(self, name: str) -> bool:
        return not self.only or name in self.only
