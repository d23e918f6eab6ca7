"""Stores the result of a watcher's last check. Writes are few, as each takes the triggerer milliseconds."""

from __future__ import annotations

import asyncio
import logging
from dataclasses import replace
from datetime import timedelta
from functools import cache
from typing import Any, Protocol

from airflow_maxcompute.tasks.model.stored import from_stored, to_stored
from airflow_maxcompute.tasks.state.checks import CHECK_SUFFIX, Check

_REFRESH_EVERY = timedelta(minutes=1)
# The pause after each write. Writes share a channel with trigger events, and must not crowd them out.
SHORTEST_PAUSE_SECONDS = 0.01
_BETWEEN_REFRESHES_SECONDS = 0.6

log = logging.getLogger(__name__)


class AsyncStore(Protocol):
    async def aget(self, key: str) -> Any: ...

    async def aset(self, key: str, value: Any) -> None: ...


@cache
def store_queue(pause: float, loop: asyncio.AbstractEventLoop) -> asyncio.Lock:
    """Return the lock that spaces out calls to the state store.

    There is one lock for each length of pause, and a caller holds it for that pause.
    """
    return asyncio.Lock()


def _result(check: Check) -> tuple[object, ...]:
    return check.holds, check.error, check.digest


class CheckWriter:
    """Writes a task's last check to the state store. Change `check`, then call `keep()`.

    A changed result has its own queue, so it never waits behind writes that only refresh a time.
    """

    def __init__(self, store: AsyncStore, name: str) -> None:
        self.check = Check()
        self._store = store
        self._key = name + CHECK_SUFFIX
        self._stored: Check | None = None
        self._has_read = False
        self._writes: dict[float, asyncio.Task[None]] = {}

    def keep(self) -> None:
        if self._has_changed():
            self._write_soon(SHORTEST_PAUSE_SECONDS)
        elif self._is_old():
            self._write_soon(_BETWEEN_REFRESHES_SECONDS)

    def close(self) -> None:
        for write in self._writes.values():
            write.cancel()

    def _has_changed(self) -> bool:
        stored = self._stored
        # With no time, it is a run's check, from before the task had a watcher.
        return stored is None or stored.at is None or _result(stored) != _result(self.check)

    def _is_old(self) -> bool:
        stored_at = self._stored and self._stored.at
        return not (stored_at and self.check.at) or self.check.at - stored_at >= _REFRESH_EVERY

    def _write_soon(self, pause: float) -> None:
        if pause not in self._writes or self._writes[pause].done():
            self._writes[pause] = asyncio.create_task(self._write(pause))

    async def _write(self, pause: float) -> None:
        async with store_queue(pause, asyncio.get_running_loop()):
            try:
                is_first = not self._has_read
                if is_first and (earlier := await self._store.aget(self._key)):
                    self._stored = from_stored(Check, earlier)
                    self.check.continue_from(self._stored)
                self._has_read = True
                # After a restart most results are as they were, and only wait for their refresh.
                if not is_first or self._has_changed():
                    check = replace(self.check)
                    await self._store.aset(self._key, to_stored(check))
                    self._stored = check
            except Exception:
                log.exception("The last check could not be stored under %s", self._key)
            await asyncio.sleep(pause)
