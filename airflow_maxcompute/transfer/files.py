"""Uploads a file to a table, or downloads rows to a file."""

from __future__ import annotations

import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from airflow_maxcompute.backend import Result
from airflow_maxcompute.errors import DataError, IntegrityError, OperationalError, ProgrammingError
from airflow_maxcompute.transfer.csv_reading import CsvSource
from airflow_maxcompute.transfer.csv_writing import write_csv
from airflow_maxcompute.transfer.options import Options
from airflow_maxcompute.transfer.parquet_files import ParquetSource, is_parquet, write_parquet
from airflow_maxcompute.transfer.progress_bar import Progress
from airflow_maxcompute.transfer.repeated_keys import find_repeat
from airflow_maxcompute.tunnel import Download, Field, Upload, result_fields
from airflow_maxcompute.wire.arrow_types import arrow_schema
from airflow_maxcompute.wire.record_batches import batch_of

_BATCH_ROWS = 8192


@dataclass(frozen=True)
class ResultDownload:
    """An instance's rows as a `Download`."""

    result: Result

    @property
    def fields(self) -> list[Field]:
        return result_fields(self.result.columns)

    @property
    def timezone(self) -> str:
        return self.result.timezone

    @property
    def row_count(self) -> int:
        return len(self.result.rows)

    def batches(self, rows: range) -> Iterator[pa.RecordBatch]:
        schema = arrow_schema(self.fields)
        for start in rows[::_BATCH_ROWS]:
            yield batch_of(self.result.rows[start : min(start + _BATCH_ROWS, rows.stop)], schema)


def upload_file(
    path: Path, upload: Upload, options: Options, progress: Progress
) -> tuple[int, Sequence[str]]:
    """Return how many rows were loaded, and what the user should know of the file."""
    with _file_errors("read", path):
        source: CsvSource | ParquetSource
        progress.begin("Checking")
        if is_parquet(path):
            source = ParquetSource(path, upload.fields, upload.timezone)
        else:
            source = CsvSource(path, upload.fields, options, progress)
        if options.overwrite and not source.row_count:
            raise DataError(f"{path} has no rows; to empty the table, use TRUNCATE TABLE")

        def batches() -> Iterator[pa.RecordBatch]:
            progress.begin("Uploading", source.row_count)
            yield from progress.following(batch for _, batch in source.batches())
            progress.begin("Committing")

        try:
            return upload.load(batches()), source.notes
        except IntegrityError as error:
            if repeat := find_repeat(source.batches(), upload.fields):
                cause = (
                    f"the key {repeat.key} is also on {source.place_of(repeat.first)}; make the keys unique"
                )
                raise IntegrityError(f"{path}, {source.place_of(repeat.last)}: {cause}") from error
            raise


def download_file(path: Path, download: Download, options: Options, progress: Progress) -> int:
    chosen = _chosen_columns(download.fields, options)
    fields = [download.fields[index] for index in chosen]
    rows = range(download.row_count)[: options.limit]
    progress.begin("Downloading", len(rows))
    batches = progress.following(batch.select(chosen) for batch in download.batches(rows))
    with _file_errors("write", path), _replacing(path) as draft:
        if is_parquet(path):
            write_parquet(draft, fields, batches)
        else:
            write_csv(draft, fields, batches, options)
    return len(rows)


def _chosen_columns(fields: Sequence[Field], options: Options) -> list[int]:
    names = [field.name.lower() for field in fields]
    unknown = [name for name in options.column_names if name.lower() not in names]
    unknown += [str(index) for index in options.column_indexes if index >= len(names)]
    if unknown:
        raise ProgrammingError(f"there is no column {unknown[0]}; the columns are {', '.join(names)}")
    named = [names.index(name.lower()) for name in options.column_names]
    return named or list(options.column_indexes or range(len(names)))


@contextmanager
def _file_errors(verb: str, path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise OperationalError(
            f"cannot {verb} {path}: {os.strerror(error.errno) if error.errno else error}"
        ) from error


@contextmanager
def _replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary path, which replaces `path` only once it has been written without an error."""
    real = Path(os.path.realpath(path))
    with tempfile.TemporaryDirectory(prefix=".tunnel-", dir=real.parent) as folder:
        draft = Path(folder, path.name)
        if real.exists() and not os.access(real, os.W_OK):
            raise OperationalError(f"cannot write {path}: it is read-only")
        yield draft
        if real.exists():
            shutil.copymode(real, draft)
        draft.replace(real)
