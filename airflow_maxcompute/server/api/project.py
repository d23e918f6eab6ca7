"""What clients ask about the project and its surroundings before they send SQL."""

from __future__ import annotations

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import JSONResponse, PlainTextResponse, Response

from airflow_maxcompute.backend import ROW_LIMIT
from airflow_maxcompute.server.exchange import OWNER_HEADER, http_date, xml_reply
from airflow_maxcompute.server.service import Service
from airflow_maxcompute.sql.flags import TIMEZONE
from airflow_maxcompute.wire.documents import element, properties


class Description:
    def __init__(self, service: Service) -> None:
        self._service = service

    async def describe(self, request: Request) -> Response:
        timezone = await run_in_threadpool(self._service.timezone)
        flags = {TIMEZONE: timezone, **self._service.flags, "READ_TABLE_MAX_ROW": str(ROW_LIMIT)}
        project = element(
            "Project",
            element("Name", self._service.backend.project),
            element("Type", "managed"),
            element("State", "AVAILABLE"),
            element("Region", "local"),
            properties("Properties", flags),
            properties("ExtendedProperties", {}),
        )
        times = dict.fromkeys(("x-odps-creation-time", "Last-Modified"), http_date(self._service.started))
        return xml_reply(project, headers=OWNER_HEADER | times)


async def tenant(request: Request) -> Response:
    return JSONResponse({"Tenant": {"Name": "local", "TenantState": "NORMAL", "Parameters": {}}})


async def own_host(request: Request) -> Response:
    """Reply with the host that the client used, which is right even behind a proxy or a port mapping."""
    return PlainTextResponse(request.url.netloc)


async def own_url(request: Request) -> Response:
    return PlainTextResponse(f"{request.url.scheme}://{request.url.netloc}")
