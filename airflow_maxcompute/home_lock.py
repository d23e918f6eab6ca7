"""Makes a process wait for an emulator's home, which only one process at a time can have open."""

from __future__ import annotations

import logging
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from filelock import FileLock, Timeout
from tenacity import RetryCallState, Retrying, retry_if_exception_type, stop_after_delay, wait_fixed

from airflow_maxcompute.errors import OperationalError
from airflow_maxcompute.home import check_format

PATIENCE_SECONDS = 60.0
_PAUSE_SECONDS = 0.02
_TRIES_BEFORE_WARNING = 50

T = TypeVar("T")

log = logging.getLogger(__name__)


class HomeBusyError(OperationalError):
    """Another emulator has the home open."""

    @classmethod
    def of(cls, home: Path) -> HomeBusyError:
        return cls(f"the emulator in {home} is already open; close it, or share it by running `serve`")


def open_when_free(home: Path, open_home: Callable[[], T]) -> T:
    """Call `open_home` until it no longer finds the home busy."""

    def explain(tries: RetryCallState) -> None:
        if tries.attempt_number == _TRIES_BEFORE_WARNING:
            log.warning("Waiting for another connection to close the emulator in %s", home)

    check_format(home)
    deadline = time.monotonic() + PATIENCE_SECONDS
    try:
        home.mkdir(parents=True, exist_ok=True)
        # This lock is held while waiting for the home. Without it, a process that closes the home and opens
        # it again at once would always get ahead of those that wait.
        with FileLock(home / "queue.lock").acquire(PATIENCE_SECONDS, _PAUSE_SECONDS):
            retrying = Retrying(
                retry=retry_if_exception_type(HomeBusyError),
                stop=stop_after_delay(deadline - time.monotonic()),
                wait=wait_fixed(_PAUSE_SECONDS),
                before_sleep=explain,
                reraise=True,
            )
            return retrying(open_home)
    except Timeout:
        raise HomeBusyError.of(home) from None
    except OSError as error:
        raise OperationalError(f"cannot open the emulator in {home}: {error}") from error
