"""The variables of a script, or the parameters of a view."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from airflow_maxcompute.engine.store.catalog import Name
from airflow_maxcompute.engine.types import DataType
from airflow_maxcompute.engine.values import Query, Value


class TableValue(NamedTuple):
    query: Query
    streams_read: Mapping[Name, int]
    """The query's streams, which count as read only once a statement selects from the variable."""


class TableType(NamedTuple):
    """`TABLE (a STRING, b ANY, * BIGINT)`. None stands for ANY."""

    columns: Sequence[tuple[str, DataType | None]]
    is_open: bool = False
    """Whether further columns may follow, each of the type `rest`."""
    rest: DataType | None = None


Declared = TableType | DataType | None
"""None stands for ANY."""


@dataclass
class Variables:
    """Names are in lower case, and include the `@`."""

    view_depth: int = 0
    """How many views are open where the variables are defined. A view further in cannot see them."""
    declared: dict[str, Declared] = field(default_factory=dict)
    values: dict[str, TableValue | Value] = field(default_factory=dict)
