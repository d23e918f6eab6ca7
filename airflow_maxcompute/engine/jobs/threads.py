"""The threads of jobs. One that is used again has DuckDB's memory at hand, which saves half a millisecond."""

from __future__ import annotations

import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor

MAX_IDLE = 16

_NAME = "maxcompute-job"


class JobThreads:
    """Starts each piece of work at once, since the others may be waiting for it.

    Each thread is a pool of its own. From Python 3.12 a larger pool can miscount its idle threads, and then
    leaves work queued behind the busy ones.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._idle: list[ThreadPoolExecutor] = []
        self._is_closed = False

    def start(self, work: Callable[[], object]) -> None:
        with self._lock:
            thread = self._idle.pop() if self._idle else ThreadPoolExecutor(1, _NAME)
        try:
            # Asking for the result gets a crash logged.
            thread.submit(self._run, thread, work).add_done_callback(Future.result)
        except RuntimeError:
            # Pools take no work once the main thread has ended, though the program's other threads go on.
            threading.Thread(target=work, name=_NAME).start()

    def close(self) -> None:
        """End the idle threads now, and the others when their work is done."""
        with self._lock:
            idle, self._idle, self._is_closed = self._idle, [], True
        for thread in idle:
            thread.shutdown()

    def _run(self, thread: ThreadPoolExecutor, work: Callable[[], object]) -> None:
        work()
        with self._lock:
            if self._is_closed or len(self._idle) == MAX_IDLE:
                thread.shutdown(wait=False)
            else:
                self._idle.append(thread)
