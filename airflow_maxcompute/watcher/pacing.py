"""Waits for a tick, and decides from a project's latest replies how long to wait for it."""

from __future__ import annotations

import asyncio
import math
import random
import time
from collections import deque

_USUAL_PATIENCE_SECONDS = 15
_SLOWNESS_LIFE_SECONDS = 600
_FIRST_BACKOFF_SECONDS = 4
_LONGEST_BACKOFF_SECONDS = 60
_SAME_ROUND_SECONDS = 1


def now() -> float:
    return asyncio.get_running_loop().time()


async def sleep_until(timestamp: float) -> None:
    """Wait by the wall clock, which may be set back meanwhile."""
    while (wait := timestamp - time.time()) > 0:
        await asyncio.sleep(wait)


class Pace:
    """Times are those of the event loop."""

    def __init__(self, timeout: float) -> None:
        self.timeout = timeout
        self.resumes = -math.inf
        """When a busy project may be asked again."""
        self._backoff = 0.0
        self._slowness, self._slow_until = 0.0, -math.inf
        self._answers: deque[tuple[float, float]] = deque(maxlen=100)

    @property
    def patience(self) -> float:
        """For how many seconds a query may run before it counts as slow."""
        slowness = self._slowness if now() < self._slow_until else 0
        return max(min(_USUAL_PATIENCE_SECONDS, self.timeout / 4), 2 * slowness)

    def note_answer(self, sent: float) -> None:
        self._answers.append((sent, now() - sent))
        self._backoff = 0

    def note_slowness(self, seconds: float) -> None:
        """Raise `patience` for a while, after a query was slow through no fault of its conditions."""
        if 2 * seconds > self.patience:
            self._slowness, self._slow_until = seconds, now() + _SLOWNESS_LIFE_SECONDS

    def note_busy(self) -> None:
        if now() >= self.resumes:  # The queries of one round count once.
            self._backoff = min(2 * self._backoff or _FIRST_BACKOFF_SECONDS, _LONGEST_BACKOFF_SECONDS)
            self.resumes = now() + random.uniform(0.5, 1) * self._backoff

    def was_outrun(self, sent: float) -> bool:
        """Tell whether a query sent at about `sent`, or later, was answered in half the time since `sent`."""
        limit = (now() - sent) / 2
        return any(start >= sent - _SAME_ROUND_SECONDS and took <= limit for start, took in self._answers)
