"""A query's rows, read page by page through the instance tunnel."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, overload

from odps.errors import BaseODPSError, InstanceTypeNotSupported
from odps.tunnel.base import TUNNEL_VERSION

from airflow_maxcompute.backend import Column, NotAllowedError, Result, Row, UnreachableError
from airflow_maxcompute.remote import failures
from airflow_maxcompute.remote.expectations import Expectation
from airflow_maxcompute.remote.fallback_queries import is_below_row_limit
from airflow_maxcompute.remote.project import Project
from airflow_maxcompute.sql.column_types import ColumnType, parse_type
from airflow_maxcompute.wire.clock import find_zone
from airflow_maxcompute.wire.records import DamagedStreamError, RecordReader

PAGE_ROWS = 10_000
PAGE_BYTES = 32 * 2**20

_HEADERS = {"Content-Length": 0, "x-odps-tunnel-version": TUNNEL_VERSION}


class _Session(NamedTuple):
    id: str
    path: str
    row_count: int
    names: list[str]
    types: list[ColumnType]


def download(project: Project, instance_id: str, expectation: Expectation, *, patient: bool) -> Result | None:
    """Open an instance's rows, or return None if the tunnel has none for its kind of statement.

    :param patient: Keep asking for the session while the tunnel is busy or out of reach.
    """
    exchange = project.tunnel.persist if patient else project.tunnel.once
    session = exchange(lambda: _open_session(project, instance_id, expectation.select_list.is_one_row))
    if session is None:
        return None
    timezone = expectation.timezone or project.timezone
    columns = [Column(name, str(of)) for name, of in zip(session.names, session.types, strict=True)]
    return Result(columns, TunnelRows(project, session, timezone), timezone)


def _open_session(project: Project, instance_id: str, one_row: bool) -> _Session | None:
    path = project.instance_path(instance_id)
    try:
        try:
            return _create_session(project, path, "downloads")
        except BaseODPSError as refusal:
            if not failures.is_denial(refusal):
                raise
            # A protected project still shows a result's first rows, which for most results is all of them.
            session = _create_session(project, path, "downloads", "instance_tunnel_limit_enabled")
            if one_row or is_below_row_limit(project, session.row_count):
                return session
            raise NotAllowedError(
                f"this account may read only the first {session.row_count} rows of a result, and there may "
                f"be more; ask for fewer, or grant it Download ({refusal.args[0]})"
            ) from refusal
    except InstanceTypeNotSupported:
        return None


def _create_session(project: Project, path: str, *actions: str) -> _Session:
    reply = project.tunnel.send("post", path, actions=list(actions), headers=_HEADERS).json()
    if (state := reply["Status"].lower()) != "normal":
        # Until a session's status is normal, its count of rows is not valid.
        raise UnreachableError(f"the tunnel's session for the result is {state}")
    columns = reply["Schema"]["columns"]
    names = [column["name"] for column in columns]
    types = [parse_type(column["type"]) for column in columns]
    return _Session(reply["DownloadID"], path, int(reply["RecordCount"]), names, types)


class TunnelRows(Sequence[Row]):
    """Holds one page at a time, and fetches another when an index falls outside it."""

    def __init__(self, project: Project, session: _Session, timezone: str) -> None:
        self._tunnel = project.tunnel
        self._session = session
        self._zone = find_zone(timezone)
        self._page: tuple[int, list[Row]] = (0, [])

    def __len__(self) -> int:
        return self._session.row_count

    @overload
    def __getitem__(self, index: int) -> Row: ...
    @overload
    def __getitem__(self, index: slice) -> list[Row]: ...
    def __getitem__(self, index: int | slice) -> Row | list[Row]:
        positions = range(len(self))[index]
        if isinstance(positions, int):
            return self._row(positions)
        if positions.step < 0:
            return [self._row(position) for position in reversed(positions)][::-1]
        return [self._row(position) for position in positions]

    def __iter__(self) -> Iterator[Row]:
        return map(self._row, range(len(self)))

    def _row(self, position: int) -> Row:
        start, rows = self._page
        if not start <= position < start + len(rows):
            start, rows = self._page = position, self._tunnel.persist(lambda: self._fetch(position))
        return rows[position - start]

    def _fetch(self, start: int) -> list[Row]:
        count = min(PAGE_ROWS, len(self) - start)
        query: dict[str, Any] = {"downloadid": self._session.id, "rowrange": f"({start},{count})"}
        path = self._session.path
        rows = []
        with self._tunnel.send(
            "get", path, action="data", params=query, headers=_HEADERS, stream=True
        ) as reply:
            reply.raw.decode_content = True
            reader = RecordReader(reply.raw, self._session.types, self._zone)
            for row in reader:
                rows.append(row)
                if reader.bytes_read > PAGE_BYTES:
                    break
        if not 0 < len(rows) <= count:
            raise DamagedStreamError(f"asked for {count} rows from row {start}, but got {len(rows)}")
        return rows
