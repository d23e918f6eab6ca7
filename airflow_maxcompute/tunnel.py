"""The interface of a backend's table tunnel, which uploads and downloads rows in bulk.

Rows travel as Arrow batches, whose times are naive in the transfer's zone.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple, Protocol

from airflow_maxcompute.sql.column_types import ColumnType, parse_type

if TYPE_CHECKING:
    import pyarrow as pa


@dataclass(frozen=True)
class Target:
    """A table or, if it is partitioned, one whole partition.

    A field left as None is the backend's default.
    """

    table: str
    partition: Mapping[str, str] = field(default_factory=dict)
    project: str | None = None
    schema: str | None = None
    timezone: str | None = None


class Field(NamedTuple):
    name: str
    type: ColumnType
    nullable: bool = True
    is_key: bool = False
    """Whether the column is part of a primary key. Only the emulator reports this."""
    comment: str = ""


def result_fields(columns: Iterable[tuple[str, str]]) -> list[Field]:
    return [Field(name, parse_type(type_name)) for name, type_name in columns]


class Transfer(Protocol):
    @property
    def fields(self) -> Sequence[Field]:
        """The columns of every batch, in order. Partition keys are not among them."""

    @property
    def timezone(self) -> str: ...


class Upload(Transfer, Protocol):
    def load(self, batches: Iterable[pa.RecordBatch]) -> int:
        """Write all the rows and return their number. If `batches` raises, write none. Call it only once."""


class Download(Transfer, Protocol):
    """A download, which gives the rows as they were when it was opened."""

    @property
    def row_count(self) -> int: ...

    def batches(self, rows: range) -> Iterator[pa.RecordBatch]: ...


class Tunnel(Protocol):
    def open_upload(
        self, target: Target, *, overwrite: bool = False, create_partition: bool = False
    ) -> Upload: ...

    def open_download(self, target: Target) -> Download: ...
