"""Arrow batches set aside on disk, so that a transfer of any size takes little memory."""

from __future__ import annotations

import os
import tempfile
import threading
import weakref
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import pyarrow as pa

from airflow_maxcompute.errors import OperationalError


class Extent(NamedTuple):
    """Where one batch lies."""

    offset: int
    size: int
    rows: int


@contextmanager
def _on_disk() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise OperationalError(f"cannot set rows aside in the temporary folder: {error.strerror}") from error


class Spool:
    """A temporary file of batches, which any thread may write or read.

    The file has no name, so it disappears when the spool is garbage-collected or the process dies.
    """

    def __init__(self, schema: pa.Schema) -> None:
        self.schema = schema
        self._lock = threading.Lock()
        with _on_disk():
            self._file = tempfile.TemporaryFile()  # noqa: SIM115 - closed by the finalizer
        weakref.finalize(self, self._file.close)

    def write(self, batches: Iterable[pa.RecordBatch]) -> list[Extent]:
        return [self._append(batch) for batch in batches if batch.num_rows]

    def read(self, extents: Iterable[Extent], rows: range | None = None) -> Iterator[pa.RecordBatch]:
        """Yield the batches, or just the `rows` among them."""
        start = 0
        for extent in extents:
            first, stop = (rows.start - start, rows.stop - start) if rows is not None else (0, extent.rows)
            start += extent.rows
            if max(first, 0) < min(stop, extent.rows):
                data = os.pread(self._file.fileno(), extent.size, extent.offset)
                yield pa.ipc.read_record_batch(pa.py_buffer(data), self.schema)[max(first, 0) : stop]

    def _append(self, batch: pa.RecordBatch) -> Extent:
        data = batch.serialize()
        with self._lock, _on_disk():
            offset = self._file.tell()
            self._file.write(data)
            self._file.flush()
        return Extent(offset, data.size, batch.num_rows)
