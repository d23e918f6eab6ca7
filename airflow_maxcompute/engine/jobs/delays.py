"""Jobs that start late, so that they can take as long as on MaxCompute."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass

from airflow_maxcompute.backend import Job


@dataclass(frozen=True)
class DelayedJob(Job):
    """A job whose instance is stored and shown as running at once, but starts work only after `seconds`."""

    seconds: float = 0


class Delays:
    """Calls each function when its time has come. One thread waits for all of them, while there are any."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._due: dict[str, tuple[float, Callable[[], None]]] = {}
        self._has_thread = False

    def add(self, name: str, seconds: float, function: Callable[[], None]) -> None:
        with self._changed:
            self._due[name] = time.monotonic() + seconds, function
            self._changed.notify()
            if not self._has_thread:
                threading.Thread(target=self._wait, name="maxcompute-delays", daemon=True).start()
                self._has_thread = True

    def cut_short(self, name: str) -> None:
        """Call a function now, unless it has been called."""
        with self._changed:
            if name in self._due:
                _, function = self._due.pop(name)
                self._changed.notify()
                function()

    def _wait(self) -> None:
        with self._changed:
            while self._due:
                moment, name = min((moment, name) for name, (moment, _) in self._due.items())
                if (seconds := moment - time.monotonic()) > 0:
                    self._changed.wait(seconds)
                else:
                    self.cut_short(name)
            self._has_thread = False
