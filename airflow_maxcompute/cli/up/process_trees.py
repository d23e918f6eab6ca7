"""Kills whole process trees. Run as a program, it kills those of `up` if `up` dies without stopping them."""

from __future__ import annotations

import os
import sys
from collections import deque
from collections.abc import Collection
from contextlib import suppress

import psutil


def members(leaders: Collection[int]) -> list[psutil.Process]:
    """Return the processes of the sessions that `leaders` started, and their descendants."""
    found = set()
    for process in psutil.process_iter():
        with suppress(OSError, psutil.Error):
            if os.getsid(process.pid) in leaders:
                found |= {process, *process.children(recursive=True)}
    return list(found)


def kill(processes: Collection[psutil.Process]) -> None:
    for process in processes:
        with suppress(psutil.Error):
            process.kill()


if __name__ == "__main__":
    # Each line lists the current leaders. The pipe closes when `up` ends, however it ends.
    for line in deque(sys.stdin, maxlen=1):
        kill(members([int(pid) for pid in line.split()]))
