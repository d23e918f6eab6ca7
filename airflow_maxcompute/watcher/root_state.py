"""Lets a watcher learn whether the run that it last started has ended, without holding up the next."""

from __future__ import annotations

import asyncio
import logging
from datetime import datetime

from airflow_maxcompute.tasks.model.stored import from_stored
from airflow_maxcompute.tasks.running.answers import Answer, is_still_at_work
from airflow_maxcompute.tasks.state.journal import TaskState
from airflow_maxcompute.watcher.pacing import sleep_until
from airflow_maxcompute.watcher.stored_checks import AsyncStore

_AHEAD_SECONDS = 1

log = logging.getLogger(__name__)


class RootState:
    def __init__(self, store: AsyncStore, name: str) -> None:
        self._store = store
        self._name = name
        self._ahead: asyncio.Task[TaskState | None] | None = None

    def read_ahead_of(self, tick: datetime) -> None:
        """Read the state just before a tick. The triggerer serves reads and events one by one."""
        self._ahead = asyncio.create_task(self._read(tick.timestamp() - _AHEAD_SECONDS))

    async def is_still_at_work(self, fired: datetime, answer: Answer) -> bool:
        """A run that had ended when the state was read ahead has ended still. Any other is looked up."""
        ahead, self._ahead = self._ahead, None
        if ahead and (state := await ahead) and not is_still_at_work(state, fired, answer):
            return False
        state = await self._read()
        return state is not None and is_still_at_work(state, fired, answer)

    def close(self) -> None:
        if self._ahead:
            self._ahead.cancel()

    async def _read(self, timestamp: float = 0) -> TaskState | None:
        await sleep_until(timestamp)
        try:
            stored = await self._store.aget(self._name)
            return from_stored(TaskState, stored) if stored else TaskState()
        except Exception:
            log.exception("The state of task %s could not be read", self._name)
            return None
