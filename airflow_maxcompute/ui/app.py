"""The web app. Airflow leaves a plugin's routes public, so the whole app is guarded here."""

from __future__ import annotations

from pathlib import Path
from typing import Literal

from fastapi import Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse
from starlette.exceptions import HTTPException

from airflow_maxcompute.errors import Error, OperationalError
from airflow_maxcompute.scheduling.unsupported_settings import require_supported_setup
from airflow_maxcompute.ui import (
    actions,
    logview_button,
    project_pages,
    schedule_pages,
    task_list,
    task_pages,
)
from airflow_maxcompute.ui.access import admit
from airflow_maxcompute.ui.rendering import render

app = FastAPI(dependencies=[Depends(admit)], openapi_url=None)
for module in (task_list, task_pages, project_pages, schedule_pages, actions):
    app.include_router(module.router, dependencies=[Depends(require_supported_setup)])
# The Logview route has no test of Airflow's settings: MaxComputeOperator links to it, and that operator works
# under all of them.
app.include_router(logview_button.router)


@app.get("/static/{name}")
def static(name: Literal["pages.css", "pages.js"]) -> Response:
    return FileResponse(
        Path(__file__).with_name("static") / name, headers={"Cache-Control": "private, no-cache"}
    )


@app.exception_handler(HTTPException)
def refused(request: Request, error: HTTPException) -> Response:
    return render(request, "message.html", error.status_code, message=error.detail)


@app.exception_handler(RequestValidationError)
def malformed(request: Request, error: RequestValidationError) -> Response:
    faults = (f"{fault['loc'][-1]}: {fault['msg']}" for fault in error.errors())
    return render(request, "message.html", 422, message="; ".join(faults))


@app.exception_handler(Error)
def failed(request: Request, error: Error) -> Response:
    return render(
        request, "message.html", 503 if isinstance(error, OperationalError) else 409, message=error.detail
    )
