"""Tables, views, streams, functions and schemas: what is known of them, as a transaction sees it."""

from __future__ import annotations

import json
import uuid
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, ClassVar, NamedTuple, TypeVar

from airflow_maxcompute.engine.store.definitions import Definition, Key, encode
from airflow_maxcompute.engine.store.transaction import Transaction
from airflow_maxcompute.engine.types import DataType
from airflow_maxcompute.sql.flags import is_on

DEFAULT_SCHEMA = "default"
FIRST_VERSION = 1
FORMAT_VERSION = "table.format.version"
INGESTION_TIME = "ingestion_time_partition"

PROGRESS = ("modified", "version", "oldest_version", "recent_commits", "has_new_rows", "swept", "offset")
"""The fields that change as a table is written or a stream is read. The rest are an object's layout."""
_NO_PROGRESS = dict.fromkeys(PROGRESS)


class Name(NamedTuple):
    project: str
    schema: str
    name: str

    def __str__(self) -> str:
        return ".".join((self.project, self.name) if self.schema == DEFAULT_SCHEMA else self)


@dataclass(frozen=True)
class TableColumn:
    id: int
    """Names the column in storage, so that renaming or moving it touches no data."""
    name: str
    type: DataType
    nullable: bool = True
    comment: str = ""
    default: str | None = None
    """A constant, as MaxCompute SQL."""
    is_key: bool = False
    is_partition: bool = False


class Clustering(NamedTuple):
    """CLUSTERED BY. It changes no answer, but rules some statements out."""

    by_range: bool
    columns: Sequence[str]
    sorted_by: Sequence[tuple[str, str]]
    """Each column with ASC or DESC."""
    buckets: int | None


class AutoPartitioning(NamedTuple):
    """AUTO PARTITIONED BY. The table's one partition key holds TRUNC_TIME(column, unit)."""

    column: str
    unit: str


class Commit(NamedTuple):
    version: int
    time: datetime
    operation: str


@dataclass(frozen=True, kw_only=True)
class CatalogObject:
    """An entry of the catalog. Tables, views and streams share one namespace.

    A new field needs a default, or the definitions already stored in homes could not be read.
    """

    kind: ClassVar[str]
    name: Name
    created: datetime
    modified: datetime
    comment: str = ""
    grants: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """The actions granted on it to each `user/NAME` and `role/NAME`. Recorded only."""


@dataclass(frozen=True, kw_only=True)
class Table(CatalogObject):
    kind = "table"
    columns: tuple[TableColumn, ...]
    id: str = field(default_factory=lambda: uuid.uuid4().hex)
    """Names the table in storage, and tells it from an earlier one of the same name."""
    properties: Mapping[str, str] = field(default_factory=dict)
    lifecycle: int | None = None
    """Recorded only: the emulator never deletes a table or a partition for its age."""
    clustering: Clustering | None = None
    auto_partitioning: AutoPartitioning | None = None
    timezone: str
    """The zone whose wall clock the stored times show."""
    version: int = FIRST_VERSION
    oldest_version: int = FIRST_VERSION
    """The history before this version has been discarded."""
    recent_commits: Sequence[Commit] = ()
    """The newest of a Delta table's commits. The older ones are rows of `versions`."""
    has_new_rows: bool = False
    """Whether the present version is known to have written rows."""
    swept: datetime | None = None
    """When expired history was last looked for."""
    cdc_built: int = FIRST_VERSION
    """The version up to which asynchronous CDC was built on request."""
    has_evolved: bool = False
    """Whether it has undergone schema evolution, which rules out CLONE TABLE."""

    @property
    def partition_keys(self) -> list[TableColumn]:
        """From the top level down. They are the last of `columns`."""
        return [column for column in self.columns if column.is_partition]

    @property
    def data_columns(self) -> list[TableColumn]:
        return [column for column in self.columns if not column.is_partition]

    @property
    def generated_columns(self) -> list[TableColumn]:
        """Those that MaxCompute fills in, so that an INSERT and `*` leave them out."""
        if self.auto_partitioning is None:
            return []
        ingested = self.auto_partitioning.column if self.has(INGESTION_TIME) else None
        return [column for column in self.columns if column.is_partition or column.name == ingested]

    @property
    def key(self) -> list[TableColumn]:
        return [column for column in self.columns if column.is_key]

    @property
    def is_transactional(self) -> bool:
        return self.has("transactional") or self.is_delta

    @property
    def is_delta(self) -> bool:
        """Delta tables keep their versions, and can have streams."""
        return bool(self.key) or self.properties.get(FORMAT_VERSION) == "2"

    def has(self, property_name: str) -> bool:
        return is_on(self.properties, property_name)


@dataclass(frozen=True, kw_only=True)
class MaterializedView(Table):
    """It is stored and read as a table, but only REBUILD writes it."""

    kind = "materialized view"
    query: str
    selected: Sequence[str]
    """As for a view."""
    positions: Sequence[int]
    """For each column, its place among the query's outputs. They differ, since partition keys come last."""
    uses_schemas: bool = False
    is_rewrite_enabled: bool = True
    refresh_minutes: int | None = None
    """What REFRESH EVERY says."""
    built_from: Mapping[str, int] | None = None
    """The version of each source table, by its id, when all the rows were last built."""


@dataclass(frozen=True, kw_only=True)
class View(CatalogObject):
    kind = "view"
    columns: tuple[TableColumn, ...]
    query: str
    selected: Sequence[str] = ()
    """The names of the query's outputs when the view was made. A `*` may stand for others by now."""
    parameters: str = ""
    """What a parameterised view declares between its name and AS."""
    uses_schemas: bool = False
    """Whether `a.b` in the query means a schema's object rather than a project's."""


@dataclass(frozen=True, kw_only=True)
class Stream(CatalogObject):
    kind = "stream"
    table: Name
    table_id: str
    read_mode: str
    offset: int
    """The newest version of the table that has been consumed."""


@dataclass(frozen=True, kw_only=True)
class Schema(CatalogObject):
    """A schema. Its entry in the catalog is inside the schema itself, under the empty name."""

    kind = "schema"


@dataclass(frozen=True, kw_only=True)
class UserFunction(CatalogObject):
    """A user-defined function. The entry stays after DROP FUNCTION, to record that it was dropped."""

    kind = "function"
    implementation: str | None
    """The class. None once it is dropped, so that its stand-in no longer answers."""
    resources: Sequence[str] = ()
    """The names after USING."""
    sql: str = ""
    """A SQL function's statement. Its `implementation` is empty."""

    @staticmethod
    def filed_under(name: Name) -> Name:
        """Return a function's key in the catalog: its name plus `()`, which no table can be named."""
        return name._replace(name=f"{name.name}()")


@dataclass(frozen=True, kw_only=True)
class Resource(CatalogObject):
    """A file, or a pointer to a table, that functions can use."""

    kind = "resource"
    type: str
    """PY, FILE, JAR, ARCHIVE or TABLE."""
    id: str = field(default_factory=lambda: uuid.uuid4().hex)
    """Names a file's content in storage."""
    size: int = 0
    md5: str = ""
    is_temporary: bool = False
    table: Name | None = None
    partition: str = ""
    """The table's partition, as PyODPS writes it."""

    @staticmethod
    def filed_under(name: Name) -> Name:
        """Return a resource's key in the catalog: its name after a slash, which no table can be named."""
        return name._replace(name=f"/{name.name}")


@dataclass(frozen=True, kw_only=True)
class Members(CatalogObject):
    """A project's users and roles. Its `grants` are those on the project itself."""

    kind = "members"
    users: Sequence[str] = ()
    roles: Mapping[str, Sequence[str]]
    """Each role, with its users."""

    @staticmethod
    def filed_under(project: str) -> Name:
        """Return the entry's key in the catalog, which no table can be named."""
        return Name(project, DEFAULT_SCHEMA, "$members")


Kind = TypeVar("Kind", bound=CatalogObject)

_KINDS: dict[str, type[CatalogObject]] = {
    kind.kind: kind
    for kind in (Table, MaterializedView, View, Stream, UserFunction, Resource, Schema, Members)
}


class Catalog:
    def __init__(self, transaction: Transaction) -> None:
        self._transaction = transaction

    def find(self, name: Name) -> CatalogObject | None:
        definition = self._transaction.definitions.get(name)
        self._transaction.basis.layouts[name] = definition and definition.layout
        return _decoded(definition) if definition else None

    def pin(self, name: Name) -> None:
        """Note that what is being compiled depends on the `PROGRESS` of an object that was looked up."""
        self._transaction.basis.pinned[name] = self._transaction.definitions.get(name)

    def all(self, kind: type[Kind], project: str, schema: str = DEFAULT_SCHEMA) -> list[Kind]:
        return self._of_kind(kind, lambda name: name[:2] == (project, schema))

    def projects(self) -> set[str]:
        """Return the projects in which something has been created."""
        return {project for project, _, _ in self._entries()}

    def schemas(self, project: str) -> list[str]:
        """List a project's schemas. The list is empty if nothing has been created in the project."""
        found = {schema for owner, schema, _ in self._entries() if owner == project}
        return sorted(found and found | {DEFAULT_SCHEMA})

    def short_names(self, kind: type[CatalogObject]) -> set[str]:
        """Return the names of the objects of a kind in every project and schema, without those."""
        return {found.name.name for found in self._of_kind(kind, bool)}

    def streams_on(self, table: Table) -> list[Stream]:
        return [stream for stream in self._of_kind(Stream, bool) if stream.table_id == table.id]

    def _of_kind(self, kind: type[Kind], is_wanted: Callable[[Key], bool]) -> list[Kind]:
        kinds, entries = {name for name, each in _KINDS.items() if issubclass(each, kind)}, self._entries()
        names = sorted(name for name, entry in entries.items() if entry.kind in kinds and is_wanted(name))
        return [found for name in names if isinstance(found := _decoded(entries[name]), kind)]

    def _entries(self) -> dict[Key, Definition]:
        self._transaction.basis.is_repeatable = False
        return self._transaction.definitions.all()

    def save(self, definition: CatalogObject) -> None:
        self._transaction.claim(definition.name)
        definitions, name = self._transaction.definitions, definition.name
        if (old := definitions.get(name)) and _layout(_decoded(old)) == _layout(definition):
            definitions.changed[name] = Definition(old.kind, decoded=definition, layout=old.layout)
        else:
            # It is read back from its text, so that it is the same before a restart and after.
            definitions.changed[name] = Definition(definition.kind, encode(definition))

    def remove(self, name: Name) -> None:
        self._transaction.claim(name)
        self._transaction.definitions.changed[name] = None


def _layout(definition: CatalogObject) -> dict[str, object]:
    return vars(definition) | _NO_PROGRESS


def _decoded(definition: Definition) -> CatalogObject:
    found: CatalogObject = definition.decoded or _decode(definition.kind, definition.text)
    definition.decoded = found
    return found


def _decode(kind: str, definition: str) -> CatalogObject:
    fields: dict[str, Any] = json.loads(definition)
    for key in filter(fields.get, ("name", "table")):
        fields[key] = Name(*fields[key])
    for key in filter(fields.get, ("created", "modified", "swept")):
        fields[key] = datetime.fromisoformat(fields[key]).astimezone(UTC)
    if fields.get("clustering"):
        fields["clustering"] = Clustering(*fields["clustering"])
    if fields.get("auto_partitioning"):
        fields["auto_partitioning"] = AutoPartitioning(*fields["auto_partitioning"])
    if commits := fields.get("recent_commits"):
        fields["recent_commits"] = [Commit(n, datetime.fromisoformat(time), how) for n, time, how in commits]
    if "columns" in fields:
        columns = ({**column, "type": DataType.from_json(column["type"])} for column in fields["columns"])
        fields["columns"] = tuple(TableColumn(**column) for column in columns)
    return _KINDS[kind](**fields)
