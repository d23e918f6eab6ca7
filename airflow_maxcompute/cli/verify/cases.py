"""Defines a case of `verify`, and loads those that are only SQL from `cases.toml`."""

from __future__ import annotations

import json
from collections.abc import Callable
from importlib.resources import files
from typing import NamedTuple

import msgspec

from airflow_maxcompute.backend import NotAllowedError, Result, UnreachableError
from airflow_maxcompute.cli.verify.scratch import Scratch
from airflow_maxcompute.errors import DatabaseError

FAILS = "an error"


class Case(NamedTuple):
    name: str
    expected: str | None
    """The expected answer.

    It is None if projects differ or it is not known, and then any answer is only reported.
    """
    observe: Callable[[Scratch], str]
    sql: str = ""


class _SqlCase(msgspec.Struct, forbid_unknown_fields=True):
    """A case in `cases.toml`, which explains the fields."""

    given: str = ""
    script: str = ""
    fails: str = ""
    query: str = ""
    rows: list[str] = []
    types: str = ""

    @property
    def sql(self) -> str:
        return "\n".join(sql.strip() for sql in (self.given, self.script, self.fails, self.query) if sql)

    @property
    def expected(self) -> str:
        return "; ".join(filter(None, [FAILS if self.fails else "", self.types, *sorted(self.rows)]))

    def observe(self, scratch: Scratch) -> str:
        scratch.run(self.given)
        if self.script:
            scratch.run(f"SET odps.sql.submit.mode=script; {self.script}")
        seen = [_try(scratch, self.fails)] if self.fails else []
        if self.query:
            result = scratch.query(self.query)
            seen += [", ".join(column.type for column in result.columns)] if result and self.types else []
            seen += shown_rows(result)
        return "; ".join(seen)


def _try(scratch: Scratch, sql: str) -> str:
    try:
        scratch.run(sql)
    except (UnreachableError, NotAllowedError):
        raise  # These say nothing about the SQL.
    except DatabaseError:
        return FAILS
    return "no error"


def shown_rows(result: Result | None) -> list[str]:
    """Write each row as JSON without its brackets. They are sorted, since the service keeps no order."""
    rows = result.rows if result else []
    return sorted(json.dumps(row, ensure_ascii=False, default=str)[1:-1] for row in rows)


def sql_cases() -> list[Case]:
    data = files(__package__).joinpath("cases.toml").read_bytes()
    cases = msgspec.toml.decode(data, type=dict[str, _SqlCase])
    return [Case(name, case.expected, case.observe, case.sql) for name, case in cases.items()]
