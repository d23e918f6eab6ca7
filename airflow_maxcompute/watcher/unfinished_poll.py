"""Lets a watcher learn that a run of its graph is unfinished, at a bounded cost to the triggerer."""

from __future__ import annotations

import asyncio
import logging
from datetime import UTC, datetime

from airflow_maxcompute.tasks.model.stored import from_stored
from airflow_maxcompute.tasks.state.stream_runs import STREAM_RUN_SUFFIX, StreamRun
from airflow_maxcompute.watcher.stored_checks import SHORTEST_PAUSE_SECONDS, AsyncStore, store_queue

_BETWEEN_READS_SECONDS = 0.1
_MARGIN_SECONDS = 1

log = logging.getLogger(__name__)


class UnfinishedPoll:
    """Reads from the state store whether a graph has an unfinished run.

    The reads of all watchers share one queue, so with very many watchers a read may take several ticks.
    """

    def __init__(self, store: AsyncStore, name: str, can_stop_halfway: bool) -> None:
        self._store = store
        self._key = name + STREAM_RUN_SUFFIX
        self._can_stop_halfway = can_stop_halfway
        # Every watcher reads at least once. A graph of one statement cannot stop halfway, but it may have an
        # unfinished run from when it was larger.
        self._is_worth_asking = True
        # The first read goes in the quick queue, or ten thousand watchers would take a quarter of an hour.
        self._pause = SHORTEST_PAUSE_SECONDS
        self._read: asyncio.Task[bool] | None = None

    async def ask(self, until: datetime) -> bool:
        """Tell whether the graph has an unfinished run.

        If the read has not ended shortly before `until`, return False. A later call then gets its result.
        """
        if not self._is_worth_asking:
            return False
        read = self._read = self._read or asyncio.create_task(self._is_unfinished())
        await asyncio.wait(
            [read], timeout=max(0, (until - datetime.now(UTC)).total_seconds() - _MARGIN_SECONDS)
        )
        if not read.done():
            return False
        self._read = None
        return read.result()

    def close(self) -> None:
        if self._read:
            self._read.cancel()

    async def _is_unfinished(self) -> bool:
        pause, self._pause = self._pause, _BETWEEN_READS_SECONDS
        async with store_queue(pause, asyncio.get_running_loop()):
            await asyncio.sleep(pause)
            try:
                stored = await self._store.aget(self._key)
            except Exception:
                log.exception("The record %s could not be read", self._key)
                return False
        is_unfinished = stored is not None and from_stored(StreamRun, stored).needs_run
        self._is_worth_asking = self._can_stop_halfway or is_unfinished
        return is_unfinished
