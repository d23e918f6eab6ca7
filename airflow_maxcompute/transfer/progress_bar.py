"""How far a transfer is, on standard error: a bar on a terminal, and else a line now and then."""

from __future__ import annotations

import sys
import time
from collections.abc import Iterable, Iterator
from typing import Self

import pyarrow as pa
import rich.progress
from rich.console import Console

LINE_SECONDS = 5.0


class Progress:
    def __init__(self) -> None:
        self._bar = rich.progress.Progress(
            "{task.description}",
            rich.progress.BarColumn(),
            "{task.completed:,} rows",
            rich.progress.TaskProgressColumn(),
            rich.progress.TimeElapsedColumn(),
            console=Console(stderr=True),
            transient=True,
            disable=not sys.stderr.isatty(),
        )
        self._task = self._bar.add_task("Opening", total=None)
        self._last_line = time.monotonic()

    def __enter__(self) -> Self:
        self._bar.start()
        return self

    def __exit__(self, *exception: object) -> None:
        if not self._bar.disable:
            self._bar.stop()

    def begin(self, stage: str, total: int | None = None) -> None:
        self._bar.remove_task(self._task)
        self._task = self._bar.add_task(stage, total=total)

    def advance(self, rows: int) -> None:
        self._bar.advance(self._task, rows)
        if self._bar.disable and time.monotonic() - self._last_line >= LINE_SECONDS:
            self._last_line, [task] = time.monotonic(), self._bar.tasks
            of_total = f" of {task.total:,}" if task.total else ""
            print(f"{task.description}: {task.completed:,}{of_total} rows", file=sys.stderr)

    def following(self, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            yield batch
            self.advance(batch.num_rows)
