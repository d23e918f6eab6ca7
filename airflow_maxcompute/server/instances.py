"""Submitting, following and stopping instances."""

from __future__ import annotations

import json
from collections.abc import Callable
from xml.etree.ElementTree import Element

import anyio
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from airflow_maxcompute.backend import CPU_COST_OF_A_SECOND, TASK_NAME, Instance
from airflow_maxcompute.remote.documents import element, job_element, read_job
from airflow_maxcompute.server.exchange import (
    OWNER_HEADER,
    http_date,
    invalid_argument,
    not_emulated,
    read_xml,
    xml_reply,
)
from airflow_maxcompute.server.outputs import output_elements
from airflow_maxcompute.server.service import Service
from airflow_maxcompute.sql.flags import LOWEST_PRIORITY

LONG_POLL_SECONDS = 4
_TURN_SECONDS = 0.2
_WAITING_THREADS = 64
_CONTEXT_PARAMETERS = {"curr_project", "curr_schema", "instancestatus"}


class Instances:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._backend = service.backend
        # Long polls take turns on threads of their own, so that no number of them holds up other requests.
        self._waiters = anyio.CapacityLimiter(_WAITING_THREADS)
        self._views: dict[str, Callable[[Instance], Response]] = {
            "taskstatus": _task_status,
            "result": self._output,
            "source": lambda instance: xml_reply(job_element(self._backend.job(instance.id))),
            "instancesummary": _summary,
            # The emulator has no stages or workers to report on.
            "instanceprogress": lambda _: xml_reply(element("Progress")),
            "instancedetail": lambda _: JSONResponse({"mapReduce": {"jobs": []}}),
            "detail": lambda _: JSONResponse({"mapReduce": {"jobs": []}}),
        }

    async def submit(self, request: Request) -> Response:
        node = (await read_xml(request)).find("Job")
        if node is None:
            raise invalid_argument("the instance has no Job")
        try:
            job = read_job(node)
        except (ValueError, RecursionError) as error:
            raise invalid_argument(f"cannot run this job: {error}") from error
        if not 0 <= (job.priority or 0) <= LOWEST_PRIORITY:
            raise invalid_argument(f"the priority is {job.priority}; give 0 to {LOWEST_PRIORITY}")
        instance_id = await run_in_threadpool(self._backend.submit, job)
        location = f"{request.url.replace(query='')}/{instance_id}"
        return Response(status_code=201, headers={"Location": location})

    async def stop(self, request: Request) -> Response:
        if request.query_params.keys() - _CONTEXT_PARAMETERS:
            raise not_emulated(request)
        if (await read_xml(request)).findtext("Status") != "Terminated":
            raise invalid_argument("an instance's Status can only be set to Terminated")
        await run_in_threadpool(self._backend.stop, request.path_params["instance"])
        return Response()

    async def describe(self, request: Request) -> Response:
        instance = await run_in_threadpool(self._backend.poll, request.path_params["instance"])
        if actions := request.query_params.keys() - _CONTEXT_PARAMETERS:
            view = next((view for action, view in self._views.items() if action in actions), None)
            if view is None:
                raise not_emulated(request)
            return await run_in_threadpool(view, instance)
        if "instancestatus" in request.query_params:
            instance = await self._hold(instance)
        return _instance_reply(instance)

    async def _hold(self, instance: Instance) -> Instance:
        with anyio.move_on_after(LONG_POLL_SECONDS):
            while not instance.terminated and not self._service.closing.is_set():
                instance = await anyio.to_thread.run_sync(self._wait_a_turn, instance, limiter=self._waiters)
        return instance

    def _wait_a_turn(self, instance: Instance) -> Instance:
        return instance if self._service.closing.is_set() else self._backend.poll(instance.id, _TURN_SECONDS)

    def _output(self, instance: Instance) -> Response:
        return _task_reply(instance, *output_elements(self._backend, instance))


def _summary(instance: Instance) -> Response:
    if instance.compute_seconds is None:
        return JSONResponse({"Instance": {}})
    summary = json.dumps({"Cost": {"CPU": instance.compute_seconds * CPU_COST_OF_A_SECOND}})
    return JSONResponse({"Instance": {"JsonSummary": summary, "Summary": ""}})


def _task_status(instance: Instance) -> Response:
    ended = element("EndTime", http_date(instance.ended)) if instance.ended else None
    return _task_reply(instance, element("StartTime", http_date(instance.created)), ended)


def _task_reply(instance: Instance, *details: Element | None) -> Response:
    status = element("Status", instance.outcome.value)
    task = element("Task", element("Name", TASK_NAME), status, *details, Type="SQL")
    return _instance_reply(instance, element("Tasks", task))


def _instance_reply(instance: Instance, tasks: Element | None = None) -> Response:
    headers = OWNER_HEADER | {"x-odps-start-time": http_date(instance.created)}
    if instance.ended:
        headers["x-odps-end-time"] = http_date(instance.ended)
    status = element("Status", "Terminated" if instance.terminated else "Running")
    return xml_reply(element("Instance", status, tasks), headers=headers)
