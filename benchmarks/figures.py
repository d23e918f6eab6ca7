"""What a benchmark reports."""

import statistics
import time
from collections.abc import Callable
from typing import NamedTuple


class Figure(NamedTuple):
    work: str
    measured: str
    peer: str = ""
    target: str = ""
    met: bool | None = None


def median_seconds(work: Callable[[], object], repeats: int = 7) -> float:
    """Time `work` after one call that warms it up."""
    work()
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times)
