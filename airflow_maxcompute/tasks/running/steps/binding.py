"""What a step is given, what it is bound to, and the ways in which it can end."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Protocol

from airflow_maxcompute.errors import OperationalError
from airflow_maxcompute.tasks.model.masking import Secrets


@dataclass(frozen=True, kw_only=True)
class StepCall:
    """One tick of one step."""

    name: str
    code: str = field(repr=False)
    file: str
    args: Mapping[str, str] = field(repr=False)
    """Its parameters, filled in."""
    tick: datetime
    """The time that its dates count from, in its zone."""
    hints: Mapping[str, str] = field(repr=False)
    priority: int
    secrets: Secrets = field(repr=False)
    deadline: datetime | None = None
    is_resumed: bool = False
    """This try has begun the step before, and it paused."""


class Binding(Protocol):
    """The code behind a step."""

    def run(self, call: StepCall) -> None: ...

    def kill(self) -> None:
        """Stop what `run` has started. This may be called from a signal handler."""


class StepError(OperationalError):
    """A step has failed. That always uses up a retry, since it may have done part of its work."""


class FinalStepError(StepError):
    """A step has failed, and must not be tried again."""


class StepPaused(BaseException):
    """A step has freed its worker, and goes on later in the same try.

    :param signal: The exception that tells the scheduler when.
    """

    def __init__(self, signal: BaseException) -> None:
        super().__init__()
        self.signal = signal
