"""The emulator's table tunnel. Rows wait on disk, so a slow client holds no transaction and no claim."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import pyarrow as pa

from airflow_maxcompute.engine.context import Context
from airflow_maxcompute.engine.direct.bulk import Mode, Place, name_of
from airflow_maxcompute.engine.direct.direct_access import DirectAccess
from airflow_maxcompute.engine.direct.listings import InstanceFilter, ListedInstance, list_instances
from airflow_maxcompute.engine.store.instance_log import InstanceLog
from airflow_maxcompute.engine.tables.writer import DEDUPLICATE_ADVICE
from airflow_maxcompute.errors import IntegrityError, OperationalError
from airflow_maxcompute.tunnel import Field, Target
from airflow_maxcompute.wire.arrow_types import arrow_schema, conform
from airflow_maxcompute.wire.spool import Extent, Spool


def _without_comments(fields: Sequence[Field]) -> list[Field]:
    return [field._replace(comment="") for field in fields]


@dataclass(frozen=True)
class EmulatedUpload:
    fields: Sequence[Field]
    timezone: str
    target: Target
    mode: Mode
    create_partition: bool
    direct: DirectAccess

    @property
    def schema(self) -> pa.Schema:
        schema = arrow_schema(self.fields)
        return schema.append(pa.field("__deleted", pa.bool_())) if self.mode is Mode.UPSERT else schema

    def load(self, batches: Iterable[pa.RecordBatch]) -> int:
        spool = Spool(self.schema)
        return self.commit(spool, spool.write(conform(batch, spool.schema) for batch in batches))

    def commit(self, spool: Spool, extents: Sequence[Extent]) -> int:
        """Load rows that are spooled already."""

        def write(context: Context) -> None:
            context.claim(name_of(context, self.target))
            place = Place.find(context, self.target, must_exist=not self.create_partition)
            if _without_comments(place.fields) != _without_comments(self.fields):
                raise OperationalError(f"the columns of {place.table.name} changed during the upload")
            place.write(pa.RecordBatchReader.from_batches(spool.schema, spool.read(extents)), self.mode)

        try:
            self.direct.run(write, self.timezone)
        except IntegrityError as error:
            # Drop the advice to set a flag: an upload through the tunnel cannot set one.
            raise IntegrityError(error.message.removesuffix(DEDUPLICATE_ADVICE), code=error.code) from None
        return sum(extent.rows for extent in extents)


@dataclass(frozen=True)
class EmulatedDownload:
    fields: Sequence[Field]
    timezone: str
    spool: Spool
    extents: Sequence[Extent]

    @property
    def row_count(self) -> int:
        return sum(extent.rows for extent in self.extents)

    def batches(self, rows: range) -> Iterator[pa.RecordBatch]:
        return self.spool.read(self.extents, rows)


class EmulatedTunnel:
    """The emulator's `Tunnel`. An upload acts as one INSERT INTO or OVERWRITE, but makes no instance."""

    def __init__(self, direct: DirectAccess, instances: InstanceLog) -> None:
        self.direct = direct
        self._instances = instances

    def list_instances(self, wanted: InstanceFilter) -> list[ListedInstance]:
        self._instances.flush()
        return self.direct.run(lambda context: list_instances(context, wanted))

    def open_upload(
        self, target: Target, *, overwrite: bool = False, create_partition: bool = False
    ) -> EmulatedUpload:
        return self._open(target, Mode.OVERWRITE if overwrite else Mode.APPEND, create_partition)

    def open_upsert(self, target: Target) -> EmulatedUpload:
        return self._open(target, Mode.UPSERT, create_partition=False)

    def open_download(self, target: Target) -> EmulatedDownload:
        def read(context: Context) -> EmulatedDownload:
            place = Place.find(context, target)
            spool = Spool(arrow_schema(place.fields))
            extents = spool.write(conform(batch, spool.schema) for batch in place.read())
            return EmulatedDownload(place.fields, context.timezone.key, spool, extents)

        return self.direct.run(read, target.timezone)

    def _open(self, target: Target, mode: Mode, create_partition: bool) -> EmulatedUpload:
        def check(context: Context) -> EmulatedUpload:
            place = Place.find(context, target, must_exist=not create_partition)
            place.check_writable(mode)
            zone = context.timezone.key
            return EmulatedUpload(place.fields, zone, target, mode, create_partition, self.direct)

        return self.direct.run(check, target.timezone)
