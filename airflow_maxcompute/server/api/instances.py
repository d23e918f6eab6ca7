"""Submitting, following and stopping instances."""

from __future__ import annotations

import json
import math
from collections.abc import Callable
from datetime import datetime
from xml.etree.ElementTree import Element

import anyio
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from airflow_maxcompute.backend import CPU_COST_OF_A_SECOND, TASK_NAME, Instance
from airflow_maxcompute.server.api.outputs import output_element
from airflow_maxcompute.server.api.progress import progress_element, queueing_info
from airflow_maxcompute.server.api.submissions import Handling, read_submission, reject_bad_syntax
from airflow_maxcompute.server.exchange import (
    OWNER_HEADER,
    RefusalError,
    http_date,
    invalid_argument,
    not_emulated,
    read_xml,
    xml_reply,
)
from airflow_maxcompute.server.service import Service
from airflow_maxcompute.sql.flags import CLIENT_TASK
from airflow_maxcompute.wire.documents import element, job_element, task_type

LONG_POLL_SECONDS = 4
_SMALL_JOB_SECONDS = 0.02
"""How long a poll waits on one of the threads that all requests share."""
_POLL_STEP_SECONDS = 0.2
_WAITING_THREADS = 64
_CONTEXT_PARAMETERS = {"curr_project", "curr_schema", "instancestatus"}


class Instances:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._backend = service.backend
        # Long polls share a thread limit of their own, so that no number of them holds up other requests.
        self._waiters = anyio.CapacityLimiter(_WAITING_THREADS)
        self._views: dict[str, Callable[[Instance], Response]] = {
            "taskstatus": self._task_status,
            "result": self._output,
            "source": lambda instance: xml_reply(job_element(self._backend.job(instance.id))),
            "summary": lambda instance: _summary(instance, "mapReduce", "jsonSummary", "summary"),
            "instancesummary": lambda instance: _summary(instance, "Instance", "JsonSummary", "Summary"),
            "cached": lambda instance: JSONResponse(queueing_info(self._backend, instance)),
            "instanceprogress": lambda instance: xml_reply(progress_element(self._backend, instance)),
            # The emulator has no plan of jobs and workers to report on.
            "instancedetail": lambda _: JSONResponse({"mapReduce": {"jobs": []}}),
            "detail": lambda _: JSONResponse({"mapReduce": {"jobs": []}}),
        }

    async def submit(self, request: Request) -> Response:
        instance_id, handling = await run_in_threadpool(self._submit, await read_xml(request))
        location = {"Location": f"{request.url.replace(query='')}/{instance_id}"}
        if handling is not Handling.QUEUED:
            instance = await self._long_poll(instance_id)
            reject_bad_syntax(instance.error)
            if handling is Handling.ANSWERED and instance.terminated:
                reply = await run_in_threadpool(self._output, instance)
                reply.headers.update(location | _time_headers(instance))
                return reply
        return Response(status_code=201, headers=location)

    def _submit(self, document: Element) -> tuple[str, Handling]:
        job, handling = read_submission(document)
        return self._backend.submit(job), handling

    async def stop(self, request: Request) -> Response:
        if request.query_params.keys() - _CONTEXT_PARAMETERS:
            raise not_emulated(request)
        if (await read_xml(request)).findtext("Status") != "Terminated":
            raise invalid_argument("an instance's Status can only be set to Terminated")
        instance = await run_in_threadpool(self._backend.poll, request.path_params["instance"])
        if instance.terminated:
            raise RefusalError(409, "InvalidStateSetting", f"instance {instance.id} has already terminated")
        await run_in_threadpool(self._backend.stop, instance.id)
        return Response(status_code=202, headers={"Location": str(request.url.replace(query=""))})

    async def describe(self, request: Request) -> Response:
        # A trip to a thread costs about as much as the rest of a request, so each makes only one.
        instance_id = request.path_params["instance"]
        if request.query_params.keys() - _CONTEXT_PARAMETERS:
            instance, reply = await run_in_threadpool(self._view, request, instance_id)
        else:
            if "instancestatus" in request.query_params:
                instance = await self._long_poll(instance_id)
            else:
                instance = await run_in_threadpool(self._backend.poll, instance_id)
            reply = xml_reply(element("Instance", _status(instance)))
        reply.headers.update(_time_headers(instance) | _millisecond_headers(instance))
        return reply

    def _view(self, request: Request, instance_id: str) -> tuple[Instance, Response]:
        instance = self._backend.poll(instance_id)
        for action, view in self._views.items():
            if action in request.query_params:
                return instance, view(instance)
        raise not_emulated(request)

    async def _long_poll(self, instance_id: str) -> Instance:
        instance = await run_in_threadpool(self._backend.poll, instance_id, _SMALL_JOB_SECONDS)
        with anyio.move_on_after(LONG_POLL_SECONDS):
            while not instance.terminated and not self._service.closing.is_set():
                instance = await anyio.to_thread.run_sync(self._poll_briefly, instance, limiter=self._waiters)
        return instance

    def _poll_briefly(self, instance: Instance) -> Instance:
        return (
            instance
            if self._service.closing.is_set()
            else self._backend.poll(instance.id, _POLL_STEP_SECONDS)
        )

    def _task_status(self, instance: Instance) -> Response:
        tasks = self._tasks(
            instance,
            element("StartTime", http_date(instance.created)),
            element("EndTime", http_date(instance.ended) if instance.ended else ""),
            element("Status", instance.outcome.value),
            element("Histories"),
        )
        return xml_reply(element("Instance", _status(instance), tasks))

    def _output(self, instance: Instance) -> Response:
        status = element("Status", instance.outcome.value)
        tasks = self._tasks(instance, status, output_element(self._backend, instance))
        return xml_reply(element("Instance", tasks))

    def _tasks(self, instance: Instance, *details: Element | None) -> Element:
        job = self._backend.job(instance.id)
        name = element("Name", job.hints.get(CLIENT_TASK, TASK_NAME))
        return element("Tasks", element("Task", name, *details, Type=task_type(job)))


def _status(instance: Instance) -> Element:
    return element("Status", "Terminated" if instance.terminated else "Running")


def _summary(instance: Instance, envelope: str, as_json: str, as_text: str) -> Response:
    if instance.compute_seconds is None:
        return JSONResponse({envelope: {}})
    summary = json.dumps({"cost_cpu": math.ceil(instance.compute_seconds * CPU_COST_OF_A_SECOND)})
    return JSONResponse(
        {envelope: {as_json: summary, as_text: ""}}, headers={"x-odps-task-finalized": "true"}
    )


def _times(instance: Instance) -> dict[str, datetime]:
    ended = {"x-odps-end-time": instance.ended} if instance.ended else {}
    return {"x-odps-start-time": instance.created, **ended}


def _time_headers(instance: Instance) -> dict[str, str]:
    known = {name: http_date(moment) for name, moment in _times(instance).items()}
    return {**OWNER_HEADER, "x-odps-end-time": "", **known}


def _millisecond_headers(instance: Instance) -> dict[str, str]:
    return {f"{name}-ms": str(int(moment.timestamp() * 1000)) for name, moment in _times(instance).items()}
