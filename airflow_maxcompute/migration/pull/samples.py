"""A table's sampled rows: a folder in pulled.rows, with a Parquet file for each partition."""

from __future__ import annotations

import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import groupby, islice
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote, unquote

import pyarrow as pa

from airflow_maxcompute.errors import OperationalError
from airflow_maxcompute.remote.metadata import ColumnFacts
from airflow_maxcompute.transfer.parquet_files import ParquetSource, write_parquet
from airflow_maxcompute.tunnel import Download, Target, Tunnel

MAX_TABLE_BYTES = 16 * 2**20
NEWEST_VALUES = 3
"""How many values of the first partition key are sampled."""

_VALUES_TRIED = 10
_PARTITIONS_OF_A_VALUE = 24
_UNPARTITIONED = "rows"


class Sample(NamedTuple):
    rows: int
    size: int
    is_cut_short: bool
    """Whether the limit in bytes ended it."""


def newest_partitions(
    partitions: Sequence[Mapping[str, str]], keys: Sequence[ColumnFacts]
) -> list[list[Mapping[str, str]]]:
    """Group partitions by their first key, the greatest first, as MAX_PT judges them."""

    def order(partition: Mapping[str, str]) -> list[tuple[int, str]]:
        return [
            (
                int(value) if key.type.lower().endswith("int") and value.removeprefix("-").isdecimal() else 0,
                value,
            )
            for key, value in zip(keys, partition.values(), strict=False)
        ]

    groups = groupby(sorted(partitions, key=order, reverse=True), lambda each: order(each)[0])
    return [[*islice(group, _PARTITIONS_OF_A_VALUE)] for _, group in islice(groups, _VALUES_TRIED)]


def save_sample(
    folder: Path, tunnel: Tunnel, table: Target, groups: Sequence[Sequence[Mapping[str, str]]], rows: int
) -> Sample:
    """Replace `folder` with up to `rows` rows, shared among the first groups of partitions that have any."""
    opened = (
        [(each, tunnel.open_download(replace(table, partition=each))) for each in group] for group in groups
    )
    filled = ([pair for pair in group if pair[1].row_count] for group in opened)
    downloads = [pair for group in islice(filter(None, filled), NEWEST_VALUES) for pair in group]
    folder.parent.mkdir(exist_ok=True)
    if not (ignore := folder.parent / ".gitignore").exists():
        ignore.write_text("# Production data.\n*\n", encoding="utf-8")
    with tempfile.TemporaryDirectory(prefix=".pull-", dir=folder.parent) as temporary:
        draft, taken, size, is_cut_short = Path(temporary, "new"), 0, 0, False
        draft.mkdir()
        for index, (partition, download) in enumerate(downloads):
            left = len(downloads) - index
            wanted = min(-((taken - rows) // left), download.row_count)
            batches = [*_first_rows(download, wanted, (MAX_TABLE_BYTES - size) // left)]
            count = sum(map(len, batches))
            if count:
                write_parquet(draft / _file_name(partition), download.fields, batches)
            taken, size = taken + count, size + sum(batch.nbytes for batch in batches)
            is_cut_short |= count < wanted
        if folder.exists():
            shutil.move(folder, Path(temporary, "old"))
        draft.rename(folder)
    return Sample(taken, size, is_cut_short)


def _first_rows(download: Download, count: int, room: int) -> Iterator[pa.RecordBatch]:
    """Ask for a few rows first, and then for as many as should fit, so that wide rows cost little."""
    start, used = 0, 0
    while start < count:
        step = min(start * 16, (room - used) * start // max(used, 1) + 1) if start else 4
        for batch in download.batches(range(start, min(start + step, count))):
            fitting = batch
            while len(fitting) and used + fitting.nbytes > room:
                fitting = fitting.slice(0, len(fitting) // 2)
            yield fitting
            if len(fitting) < len(batch):
                return
            start, used = start + len(batch), used + batch.nbytes


def load_sample(folder: Path, tunnel: Tunnel, table: Target) -> int:
    count = 0
    for file in sorted(folder.glob("[!.]*.parquet")):
        levels = [] if file.stem == _UNPARTITIONED else [each.partition("=") for each in file.stem.split(",")]
        partition = {key: unquote(value) for key, _, value in levels}
        upload = tunnel.open_upload(
            replace(table, partition=partition), overwrite=True, create_partition=bool(partition)
        )
        try:
            count += upload.load(
                rows for _, rows in ParquetSource(file, upload.fields, upload.timezone).batches()
            )
        except OSError as error:
            raise OperationalError(f"cannot read {file}: {error.strerror}") from error
    return count


def _file_name(partition: Mapping[str, str]) -> str:
    levels = ",".join(f"{key}={quote(value, safe='')}" for key, value in partition.items())
    return f"{levels or _UNPARTITIONED}.parquet"
