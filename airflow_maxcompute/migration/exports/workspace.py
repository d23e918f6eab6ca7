"""A DataWorks workspace as an export describes it, whatever the format."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date, timedelta
from enum import Enum, auto
from typing import NamedTuple

from airflow_maxcompute.errors import Error, ProgrammingError
from airflow_maxcompute.sql.tokens import printable

USUAL_ZONE = "Asia/Shanghai"
MAXCOMPUTE = ("odps", "maxcompute")


class Topic(Enum):
    """The sections of the report."""

    TO_DECIDE = "To decide before the first run"
    TO_BIND = "Steps to bind"
    LEFT_OUT = "Not carried"
    CHANGED = "Changed or assumed"
    EDGES = "Where the drawn edges and the SQL differ"


class Remark(NamedTuple):
    topic: Topic
    text: str


class Guess(str):
    """A parameter's value that could also be read in another way."""

    __slots__ = ()


class Table(NamedTuple):
    name: str
    ddl: str
    engine: str = ""

    @property
    def is_maxcompute(self) -> bool:
        return self.engine.lower() in ("", *MAXCOMPUTE)


class Link(Enum):
    NORMAL = auto()
    SELF = auto()
    """This and the next two wait for the previous cycle."""
    CHILDREN = auto()
    OTHER = auto()


class Dependency(NamedTuple):
    link: Link
    target: str = ""
    """An output's name, or a node's id."""


class Trigger(NamedTuple):
    cron: str | None = None
    """As DataWorks writes it. None for a node that runs only by hand."""
    zone: str = USUAL_ZONE
    start: date | None = None
    end: date | None = None
    delay: timedelta = timedelta()


@dataclass(eq=False)
class Workflow:
    name: str
    outputs: list[str] = field(default_factory=list)
    dependencies: list[Dependency] = field(default_factory=list)
    parameters: dict[str, str] = field(default_factory=dict)
    description: str = ""


@dataclass(eq=False)
class Node:
    name: str
    source: str
    """The file that describes it, as messages show it."""
    workflow: Workflow
    kind: str
    id: str = ""
    code: bytes | None = None
    description: str = ""
    data_source: str = ""
    trigger: Trigger = field(default_factory=Trigger)
    parameters: dict[str, str] = field(default_factory=dict)
    passed_in: list[str] = field(default_factory=list)
    """The parameters whose values come from another node's run."""
    outputs: list[str] = field(default_factory=list)
    dependencies: list[Dependency] = field(default_factory=list)
    reads: list[str] = field(default_factory=list)
    writes: list[str] = field(default_factory=list)
    is_manual: bool = False
    """Whether the export says so, and does not just lack a schedule."""
    is_frozen: bool = False
    is_dry_run: bool = False
    may_rerun_failed: bool = True
    may_rerun_succeeded: bool = True
    retries: int = 0
    retry_delay: timedelta | None = None
    timeout: timedelta | None = None
    priority: int = 1
    inner: list[Node] = field(default_factory=list)
    """The body of a loop."""
    remarks: list[Remark] = field(default_factory=list)
    """What the reader had to assume or leave out, for the report."""

    def remark(self, topic: Topic, text: str) -> None:
        self.remarks.append(Remark(topic, text))

    @property
    def encoding(self) -> str | None:
        """That of its code. GB18030 includes GBK, in which editors on Chinese Windows save."""
        for encoding in ("utf-8", "gb18030"):
            with suppress(UnicodeError):
                (self.code or b"").decode(encoding)
                return encoding
        return None

    @property
    def text(self) -> str:
        return (self.code or b"").decode(self.encoding or "utf-8", "replace").removeprefix("\ufeff")

    @property
    def body(self) -> list[Node]:
        """The nodes within it, at any depth."""
        return [each for inner in self.inner for each in (inner, *inner.body)]


@dataclass
class Workspace:
    nodes: list[Node] = field(default_factory=list)
    tables: list[Table] = field(default_factory=list)
    left_out: list[tuple[str, str]] = field(default_factory=list)
    """The kind and the name of each thing that has no place in a flow."""

    def add_table(self, table: Table) -> None:
        if table.ddl.strip():
            self.tables.append(table)
        else:
            self.left_out.append(("Tables without DDL", table.name))


def refusal(place: str, detail: str) -> Error:
    return ProgrammingError(printable(f"{place}: {detail}"))
