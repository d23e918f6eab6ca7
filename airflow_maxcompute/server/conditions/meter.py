"""Counting requests, and refusing those that are over one of the tunnel's quotas."""

from __future__ import annotations

import re
from collections.abc import Mapping

from cachetools import TTLCache
from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from airflow_maxcompute.engine.store.catalog import DEFAULT_SCHEMA
from airflow_maxcompute.server.authentication import check_signature
from airflow_maxcompute.server.conditions.counts import Counts
from airflow_maxcompute.server.conditions.limits import Quota, QuotaKind
from airflow_maxcompute.server.exchange import RefusalError
from airflow_maxcompute.server.service import Service

COUNTS_PATH = "/counts"

_TUNNEL_PATH = re.compile(
    r"/projects/(?P<project>[^/]+)(/schemas/(?P<schema>[^/]+))?/(instances/[^/]+|tables/(?P<table>[^/]+))"
)
_TABLE_REQUESTS = {
    ("POST", "downloads"): QuotaKind.TABLE_DOWNLOAD_SESSION,
    ("POST", "uploads"): QuotaKind.UPLOAD_SESSION,
    ("PUT", "uploadid"): QuotaKind.BLOCK,
    ("POST", "uploadid"): QuotaKind.COMMIT,
}
_INSTANCE_REQUESTS = {("POST", "downloads"): QuotaKind.INSTANCE_DOWNLOAD_SESSION}
_DOWNLOADS = (QuotaKind.INSTANCE_DOWNLOAD_SESSION, QuotaKind.TABLE_DOWNLOAD_SESSION)


class Meter:
    """Middleware that counts requests and applies the quotas.

    A signed GET of `COUNTS_PATH` gets the counts.
    """

    def __init__(
        self, app: ASGIApp, service: Service, quotas: Mapping[QuotaKind, Quota], counts: Counts
    ) -> None:
        self._app = app
        self._service = service
        self._quotas = quotas
        self._counts = counts
        self._recent: dict[tuple[QuotaKind, str], TTLCache[object, None]] = {}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope)
        try:
            answer = self._route(request)
        except RefusalError as refusal:
            answer = refusal.reply(request)
        await answer(scope, receive, send)

    def _route(self, request: Request) -> ASGIApp:
        if (request.method, request.scope["path"]) == ("GET", COUNTS_PATH):
            check_signature(request, self._service.access_id, self._service.secret)
            return JSONResponse(self._counts.read())
        if "/projects/" in request.scope["path"]:
            self._counts.add("requests")
        if limited := _quota_kind(request):
            # Verify the signature before counting, so that nobody without the keys can use a quota up.
            check_signature(request, self._service.access_id, self._service.secret)
            self._admit(*limited)
        return self._app

    def _admit(self, kind: QuotaKind, table: str) -> None:
        if quota := self._quotas.get(kind):
            recent = self._recent.setdefault((kind, table), TTLCache(quota.requests, quota.seconds))
            if len(recent) >= quota.requests:
                self._counts.add("refusals")
                # The message is the manual's for the tunnel's flow control, and the status is from PyODPS.
                # It is a guess that the service answers in this way when one of these quotas is passed.
                raise RefusalError(429, "FlowExceeded", "Your flow quota is exceeded")
            recent[object()] = None
        if kind in _DOWNLOADS:
            self._counts.add("download_sessions")


def _quota_kind(request: Request) -> tuple[QuotaKind, str] | None:
    """Return the kind of a request that has a quota, and its table if it has one."""
    if not (path := _TUNNEL_PATH.fullmatch(request.scope["path"])):
        return None
    schema = path["schema"] or request.query_params.get("curr_schema") or DEFAULT_SCHEMA
    table = f"{path['project']}.{schema}.{path['table']}".lower() if path["table"] else ""
    for (method, parameter), kind in (_TABLE_REQUESTS if table else _INSTANCE_REQUESTS).items():
        if method == request.method and parameter in request.query_params:
            return kind, table
    return None
