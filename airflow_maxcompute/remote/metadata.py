"""What the REST API tells of a project's flags, tables and partitions. None of it takes a job."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple
from urllib.parse import quote
from xml.etree.ElementTree import Element

from odps.errors import BaseODPSError

from airflow_maxcompute.errors import ProgrammingError, table_not_found
from airflow_maxcompute.remote import failures
from airflow_maxcompute.remote.project import Project
from airflow_maxcompute.sql.flags import USES_SCHEMAS
from airflow_maxcompute.tunnel import Target
from airflow_maxcompute.wire import documents


class NoSuchTableError(ProgrammingError):
    """The table is missing, or its schema or project is."""


class ColumnFacts(NamedTuple):
    name: str
    type: str
    comment: str = ""
    nullable: bool = True
    default: str = ""
    is_generated: bool = False


class Clustering(NamedTuple):
    by_range: bool
    columns: list[str]
    sorted_by: list[tuple[str, str]]
    buckets: int


@dataclass(frozen=True)
class TableFacts:
    """An external table's location and SerDe properties may hold keys, so they are never read."""

    kind: str
    """Such as MANAGED_TABLE, EXTERNAL_TABLE, VIRTUAL_VIEW or MATERIALIZED_VIEW."""
    comment: str
    columns: list[ColumnFacts]
    partition_keys: list[ColumnFacts]
    key: list[str]
    properties: dict[str, str]
    clustering: Clustering | None
    lifecycle: int
    query: str


def read_flags(project: Project) -> dict[str, str] | None:
    """Return all of the project's properties, or None if the account may not read them."""

    def read_tenant() -> dict[str, str]:
        try:
            return dict(project.rest.send("get", "/tenants").json()["Tenant"].get("Parameters") or {})
        except BaseODPSError as refusal:
            # PyODPS, too, does without the tenant if it is refused.
            if 400 <= (refusal.status_code or 0) < 500 and refusal.status_code != 429:
                return {}
            raise

    if (properties := project.read_properties()) is None:
        return None
    # Whether names have schemas is a setting of the tenant.
    tenant = project.rest.persist(read_tenant)
    return {flag: str(tenant[flag]) for flag in tenant.keys() & {USES_SCHEMAS}} | properties


def describe_table(project: Project, table: Target) -> TableFacts:
    def read() -> TableFacts:
        document = _get(project, table)
        facts = json.loads(document.findtext("Schema", ""))
        kind = _kind(document, facts)
        if kind == "MANAGED_TABLE":
            facts = json.loads(_get(project, table, extended="").findtext("Schema", "")) | facts
        reserved = json.loads(facts.get("Reserved") or "{}")
        # The service keeps some of a table's properties among the reserved fields.
        properties = {**reserved, **json.loads(facts.get("tableProperties") or "{}")}
        return TableFacts(
            kind,
            facts.get("comment") or "",
            [*map(_column, facts["columns"])],
            [*map(_column, facts.get("partitionKeys") or [])],
            reserved.get("PrimaryKey") or [],
            {name.lower(): str(value).lower() for name, value in properties.items()},
            _clustering(reserved),
            int(facts.get("lifecycle") or 0),
            facts.get("viewText") or "",
        )

    return project.rest.persist(read)


def list_partitions(project: Project, table: Target) -> Iterator[dict[str, str]]:
    query = {"partitions": "", "expectmarker": "true"}
    while True:
        page = project.rest.persist(lambda: _get(project, table, **query))
        for partition in page.iterfind("Partition"):
            yield {level.get("Name", ""): level.get("Value", "") for level in partition.iterfind("Column")}
        if not (marker := page.findtext("Marker")):
            return
        query["marker"] = marker


def _get(project: Project, table: Target, **query: str) -> Element:
    owner = table.project or project.address.project
    path = f"/projects/{quote(owner, safe='')}/tables/{quote(table.table, safe='')}"
    try:
        reply = project.rest.send("get", path, params=query, curr_schema=table.schema)
    except BaseODPSError as refusal:
        if refusal.status_code == 404 and not failures.advice_on_keys(refusal):
            raise NoSuchTableError("there is no such table or view", code=table_not_found.code) from refusal
        raise
    return documents.parse(reply.content)


def _kind(document: Element, facts: Mapping[str, Any]) -> str:
    marks = {
        "isMaterializedView": "MATERIALIZED_VIEW",
        "isVirtualView": "VIRTUAL_VIEW",
        "isExternal": "EXTERNAL_TABLE",
    }
    marked = (kind for mark, kind in marks.items() if facts.get(mark))
    return next(marked, (document.findtext("Type") or "MANAGED_TABLE").upper())


def _column(facts: Mapping[str, Any]) -> ColumnFacts:
    return ColumnFacts(
        facts["name"].lower(),
        facts["type"],
        facts.get("comment") or "",
        facts.get("isNullable") is not False,
        str(facts.get("defaultValue") or ""),
        bool(facts.get("generateExpression")),
    )


def _clustering(reserved: Mapping[str, Any]) -> Clustering | None:
    if not reserved.get("ClusterCols"):
        return None
    return Clustering(
        str(reserved.get("ClusterType")).lower() == "range",
        reserved["ClusterCols"],
        [(each["col"], each.get("order") or "ASC") for each in reserved.get("SortCols") or []],
        int(reserved.get("BucketNum") or 0),
    )
