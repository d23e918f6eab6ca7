"""All that one statement can see while it is compiled and run."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar
from zoneinfo import ZoneInfo

from sqlglot import exp

from airflow_maxcompute.backend import DEFAULT_TIMEZONE, PROJECT_ALIAS, Outcome
from airflow_maxcompute.engine.compiled_cache import CompiledCache
from airflow_maxcompute.engine.store.catalog import (
    DEFAULT_SCHEMA,
    Catalog,
    CatalogObject,
    Kind,
    Name,
    Stream,
    Table,
    UserFunction,
)
from airflow_maxcompute.engine.store.transaction import Transaction
from airflow_maxcompute.engine.values import Value
from airflow_maxcompute.engine.variables import Variables
from airflow_maxcompute.errors import (
    DatabaseError,
    Error,
    Location,
    not_emulated,
    semantic_error,
    table_not_found,
)
from airflow_maxcompute.sql.analysis.table_uses import table_uses
from airflow_maxcompute.sql.flags import SCHEMA, STEP_MODE, TIMEZONE, USES_SCHEMAS, is_on
from airflow_maxcompute.sql.parser import dialect
from airflow_maxcompute.sql.split import Statement
from airflow_maxcompute.time_zones import zone_named

if TYPE_CHECKING:
    from airflow_maxcompute.engine.functions.registry import Function

T = TypeVar("T")

INFORMATION_SCHEMA = "information_schema"
MAX_TABLE_REFERENCES = 10_000

_POSITION_FLAGS = ("odps.sql.groupby.position.alias", "odps.sql.orderby.position.alias")


class UnfinishedTask(NamedTuple):
    id: str
    outcome: Outcome
    created: datetime
    priority: int
    settings: str


@dataclass(frozen=True)
class Project:
    name: str
    clock: Callable[[], datetime]
    unfinished_tasks: Callable[[], Sequence[UnfinishedTask]]
    load_udf: Callable[[Context, UserFunction], Function]
    """Returns what runs a function's Python class, or raises why it cannot run."""
    flags: Mapping[str, str] = field(default_factory=dict)
    """What SETPROJECT has set: the defaults of every job."""
    stream_answers: dict[Name, tuple[object, bool]] = field(default_factory=dict)
    """For each stream, the state in which it was last searched for data, and whether it had any."""
    stand_ins: dict[str, Function] = field(default_factory=dict)
    """What is called in place of user-defined functions, by their names in upper case."""
    compiled: CompiledCache = field(default_factory=CompiledCache)

    @property
    def timezone(self) -> str:
        return self.flags.get(TIMEZONE, DEFAULT_TIMEZONE)

    def resolve(self, project: str) -> str:
        """Return the name under which a project's objects are filed."""
        return self.name if project == self.flags.get(PROJECT_ALIAS) else project


@dataclass
class Footprint:
    """What a job has touched so far."""

    read: list[Name] = field(default_factory=list)
    written: list[Name] = field(default_factory=list)
    unreadable: set[Name] = field(default_factory=set)
    """The tables that earlier statements of an atomic script wrote."""
    project_flags: dict[str, str] = field(default_factory=dict)
    function_calls: int = 0
    """How many calls of SQL functions were written out."""

    def note_read(self, name: Name) -> None:
        if name in self.unreadable:
            raise read_after_write(name)
        if len(self.read) == MAX_TABLE_REFERENCES:
            raise semantic_error(
                f"a job can refer to tables {MAX_TABLE_REFERENCES} times, views' own included"
            )
        self.read.append(name)


@dataclass(frozen=True)
class Context:
    project: Project
    transaction: Transaction
    catalog: Catalog
    started: datetime
    flags: Mapping[str, str]
    statement: Statement
    open_views: tuple[Name, ...] = ()
    """The views and SQL functions whose text is being compiled, outermost first."""
    streams_read: dict[Name, int] = field(default_factory=dict)
    """For each stream that was read, the version of its table that it was read up to."""
    variables: Variables | None = None
    """None outside script mode."""
    footprint: Footprint = field(default_factory=Footprint)
    sound_constants: set[str] = field(default_factory=set)
    """The SQL of the constants that were computed without a fault. A batch of WHEN checks repeats many."""
    _aliases: Iterator[int] = field(default_factory=itertools.count)

    @property
    def now(self) -> datetime:
        self.note_unrepeatable()
        return self.started

    def note_unrepeatable(self) -> None:
        """Keep what is being compiled from being used for another job."""
        self.transaction.basis.is_repeatable = False

    def ask(self, question: Callable[[Context], T]) -> T:
        """Return an answer that compiling depends on. A job that would reuse the product asks again."""
        with self.transaction.recording():
            answer = question(self)
        self.transaction.basis.answers.append((question, answer))
        return answer

    def flag(self, name: str, default: bool = False) -> bool:
        if name in _POSITION_FLAGS:
            default = is_on(self.flags, "odps.sql.groupby.orderby.position.alias", default)
        return is_on(self.flags, name, default)

    @cached_property
    def odps2_types(self) -> bool:
        return self.flag("odps.sql.type.system.odps2", default=True)

    @cached_property
    def hive_compatible(self) -> bool:
        return self.flag("odps.sql.hive.compatible")

    @cached_property
    def uses_schemas(self) -> bool:
        """Whether `a.b` means a schema's object rather than a project's."""
        return self.flag(USES_SCHEMAS)

    @cached_property
    def default_schema(self) -> str:
        return self.flags.get(SCHEMA, "").strip().lower() or DEFAULT_SCHEMA

    @cached_property
    def timezone(self) -> ZoneInfo:
        name = self.flags.get(TIMEZONE, self.project.timezone)
        if zone := zone_named(name):
            return zone
        raise semantic_error(f"{TIMEZONE} is {name!r}; give a zone such as Asia/Shanghai")

    def wall_clock(self, moment: datetime) -> datetime:
        return moment.astimezone(self.timezone).replace(tzinfo=None)

    def evaluate(self, value: Value) -> Any:
        """Return, now, the Python value of an expression that depends on no row."""
        return value.constant if value.is_literal else self.transaction.execute(f"SELECT {value.sql}")[0][0]

    def new_alias(self) -> str:
        """Return an unused name for a relation. Generated SQL holds none of the user's names."""
        return f"r{next(self._aliases)}"

    @contextmanager
    def at(self, place: exp.Expr | Location) -> Iterator[None]:
        """Give `place` to any error that is raised inside without one."""
        try:
            yield
        except Error as error:
            self.place(error, place)
            raise

    def place(self, error: Error, place: exp.Expr | Location) -> Error:
        if error.location is None:
            error.location = place if isinstance(place, Location) else dialect.locate(place, self.statement)
        return error

    @cached_property
    def tables_named(self) -> frozenset[Name]:
        """The tables, views and streams that the statement's text names."""
        return frozenset(self.qualify(use.table.split(".")) for use in table_uses([self.statement]))

    def qualify(self, parts: Sequence[str]) -> Name:
        """Complete a name of one to three parts."""
        lowered = [part.lower() for part in parts]
        if len(lowered) == 2 and not self.uses_schemas:
            lowered.insert(1, DEFAULT_SCHEMA)
        if len(lowered) > 3:
            raise semantic_error(f"{'.'.join(parts)} has too many parts; write project.schema.name at most")
        # The names in a view's text mean what they do where the view is.
        here = self.open_views[-1].project if self.open_views else self.project.name
        project, schema, name = *[here, self.default_schema][: 3 - len(lowered)], *lowered
        return Name(self.project.resolve(project), schema, name)

    def claim(self, parts: Sequence[str]) -> Name:
        """Complete the name of an object that is about to be created, changed or dropped."""
        name = self.qualify(parts)
        if INFORMATION_SCHEMA in (name.project, name.schema):
            raise semantic_error(f"{INFORMATION_SCHEMA} can only be read")
        self.transaction.claim(name)
        self.footprint.written.append(name)
        return name

    def get(self, name: Name, kind: type[Kind]) -> Kind:
        """Return an object that must exist, and be of this kind."""
        found = self.catalog.find(name)
        if found is None and name.schema == INFORMATION_SCHEMA:
            raise not_emulated(f"anything but a query of {name}")
        if found is None:
            raise table_not_found(f"{getattr(kind, 'kind', 'table')} {name} cannot be resolved")
        if not isinstance(found, kind):
            raise wrong_kind(found, kind)
        return found

    def table_of(self, stream: Stream) -> Table:
        table = self.catalog.find(stream.table)
        if not isinstance(table, Table) or table.id != stream.table_id:
            detail = (
                f"the table {stream.table} of the stream {stream.name} was dropped; "
                "point the stream at the new table with ALTER STREAM … ON TABLE … VERSION AS OF 1"
            )
            raise table_not_found(detail)
        return table


def read_after_write(name: Name) -> DatabaseError:
    return semantic_error(
        f"{name} is read after the script wrote it; keep the rows in a variable, or set {STEP_MODE}=true"
    )


def wrong_kind(found: CatalogObject, wanted: type[CatalogObject]) -> DatabaseError:
    return semantic_error(f"{found.name} is a {found.kind}, not a {wanted.kind}")
