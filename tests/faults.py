"""A loopback proxy that records what a client sends to a server, and injects faults between the two."""

from __future__ import annotations

import http.client
import math
import re
import socket
import struct
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple, Self
from urllib.parse import parse_qs, urlsplit

from airflow_maxcompute.wire import documents
from airflow_maxcompute.wire.address import Address
from airflow_maxcompute.wire.documents import element

_INSTANCE = re.compile(r"/api/projects/[^/]+/instances/([^/]+)")
_ACTIONS = ("taskstatus", "result", "source", "downloads", "data", "service", "sign_bearer_token")
_LONG_POLL_SECONDS = 1


class Submission(NamedTuple):
    sql: str
    hints: dict[str, str]
    priority: int | None
    key: str | None
    instance_id: str


class Reply(NamedTuple):
    status: int
    headers: dict[str, str]
    body: bytes


def refusal(
    status: int, code: str, message: str = "injected", headers: dict[str, str] | None = None
) -> Reply:
    fields = {"Code": code, "Message": message, "RequestId": "0", "HostId": "proxy"}
    body = documents.serialize(element("Error", *map(element, fields, fields.values())))
    return Reply(status, headers or {}, body)


@dataclass
class Call:
    """One request."""

    method: str
    target: str
    headers: dict[str, str]
    body: bytes
    client_port: int = 0

    def has(self, parameter: str) -> bool:
        return parameter in parse_qs(urlsplit(self.target).query, keep_blank_values=True)

    @property
    def instance_id(self) -> str | None:
        match = _INSTANCE.fullmatch(urlsplit(self.target).path)
        return match[1] if match else None

    @property
    def kind(self) -> str:
        """`submit`, `status`, `stop`, one of `_ACTIONS`, or else the path."""
        path = urlsplit(self.target).path
        if self.method == "POST" and path.endswith("/instances"):
            return "submit"
        if action := next(filter(self.has, _ACTIONS), None):
            return action
        if self.instance_id:
            return "stop" if self.method == "PUT" else "status"
        return path


@dataclass
class Hold:
    """Keeps matching instances Running. The server has run their SQL: only the status is held back."""

    text: str
    seconds: float
    released: bool = False

    def release(self) -> None:
        """Let the held instances end, and hold no more."""
        self.released = True


@dataclass
class _HeldInstance:
    hold: Hold
    since: float = field(default_factory=time.monotonic)
    cancelled: bool = False

    @property
    def running(self) -> bool:
        return (
            not (self.cancelled or self.hold.released) and time.monotonic() < self.since + self.hold.seconds
        )


Fault = Callable[[Call], Reply | None]
"""Answers a call in the server's place. None resets the connection."""


class FaultProxy:
    """Use it as a context manager, and give clients its `address`."""

    def __init__(self, upstream: Address) -> None:
        self.submissions: list[Submission] = []
        """Every submission that the server accepted. One that is resent appears twice, with one id."""
        self.stops: list[str] = []
        self.calls: list[Call] = []
        self.long_polls = True
        """Whether a status request for a held instance is kept waiting, or answered at once."""
        self._upstream = urlsplit(upstream.endpoint)
        self._faults: dict[str, list[Fault]] = {}
        self._holds: list[Hold] = []
        self._held: dict[str, _HeldInstance] = {}
        self._lock = threading.Lock()
        self._server = _ProxyServer(self._answer)
        endpoint = f"http://127.0.0.1:{self._server.server_port}{self._upstream.path}"
        self.address = replace(upstream, endpoint=endpoint)

    def __enter__(self) -> Self:
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.release()
        self._server.shutdown()
        self._server.server_close()

    def inject(self, kind: str, fault: Fault, times: int = 1) -> None:
        """Let `fault` answer the next calls of a `Call.kind`."""
        with self._lock:
            self._faults.setdefault(kind, []).extend([fault] * times)

    def reset_polls(self, times: int = 1) -> None:
        self.inject("status", lambda _: None, times)

    def drop_submit_reply(self, times: int = 1) -> None:
        """Pass the next submission on, then reset the connection in place of its reply."""

        def drop(call: Call) -> None:
            self._serve(call)

        self.inject("submit", drop, times)

    def refuse(self, kind: str, status: int, code: str, message: str = "injected", times: int = 1) -> None:
        """Answer the next calls of a kind with one of MaxCompute's errors, without passing them on."""
        self.inject(kind, lambda _: refusal(status, code, message), times)

    def hold(self, text: str, seconds: float = math.inf) -> Hold:
        """Show each later instance whose SQL contains `text` as Running, for its first `seconds`."""
        self._holds.append(Hold(text, seconds))
        return self._holds[-1]

    def release(self) -> None:
        for hold in self._holds:
            hold.release()

    def forward(self, call: Call) -> Reply | None:
        """Return the server's own reply. The Host header stays, so the tunnel is reached through here too."""
        connection = http.client.HTTPConnection(self._upstream.netloc, timeout=60)
        try:
            connection.request(call.method, call.target, call.body, call.headers)
            response = connection.getresponse()
            headers = {name.lower(): value for name, value in response.getheaders()}
            return Reply(response.status, headers, response.read())
        except (OSError, http.client.HTTPException):
            return None
        finally:
            connection.close()

    def _answer(self, call: Call) -> Reply | None:
        with self._lock:
            self.calls.append(call)
            faults = self._faults.get(call.kind)
            answer = faults.pop(0) if faults else self._serve
        return answer(call)

    def _serve(self, call: Call) -> Reply | None:
        held = self._held.get(call.instance_id or "")
        if call.kind == "stop":
            self.stops.append(call.instance_id)
            if held and held.running:
                held.cancelled = True
        elif held and (reply := self._held_reply(call, held)):
            return reply
        reply = self.forward(call)
        if call.kind == "submit" and reply and reply.status in (200, 201):
            location = reply.headers["location"]
            self._record(call, instance_id := location.rsplit("/", 1)[1])
            if instance_id in self._held:
                return Reply(201, {"location": location}, b"")
        return reply

    def _record(self, call: Call, instance_id: str) -> None:
        job = documents.read_job(documents.parse(call.body).find("Job"))
        if hold := next((hold for hold in self._holds if hold.text in job.sql and not hold.released), None):
            self._held.setdefault(instance_id, _HeldInstance(hold))
        self.submissions.append(Submission(job.sql, dict(job.hints), job.priority, job.key, instance_id))

    def _held_reply(self, call: Call, held: _HeldInstance) -> Reply | None:
        if call.kind not in ("status", "taskstatus", "result"):
            return None
        deadline = time.monotonic() + _LONG_POLL_SECONDS
        while self.long_polls and call.has("instancestatus") and held.running and time.monotonic() < deadline:
            time.sleep(0.01)
        running = held.running
        if not running and not held.cancelled:
            return None
        headers = {"x-odps-start-time": formatdate(time.time() - time.monotonic() + held.since, usegmt=True)}
        if not running:
            headers["x-odps-end-time"] = formatdate(usegmt=True)
        task_status = element("Status", "Running" if running else "Cancelled")
        task = element("Task", element("Name", documents.TASK_NAME), task_status, Type="SQL")
        status = element("Status", "Running" if running else "Terminated")
        return Reply(200, headers, documents.serialize(element("Instance", status, element("Tasks", task))))


class _ProxyServer(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, answer: Fault) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.answer = answer

    def shutdown_request(self, request: socket.socket) -> None:
        # An orderly shutdown first would turn a reset into a plain end of file.
        self.close_request(request)


class _Handler(BaseHTTPRequestHandler):
    disable_nagle_algorithm = True
    server: _ProxyServer

    def relay(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        reply = self.server.answer(
            Call(self.command, self.path, dict(self.headers), body, self.client_address[1])
        )
        if reply is None:
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            return
        self.send_response_only(reply.status)
        for name, value in (reply.headers | {"content-length": str(len(reply.body))}).items():
            if name != "transfer-encoding":
                self.send_header(name, value)
        try:
            self.end_headers()
            self.wfile.write(reply.body)
        except ConnectionError:
            pass  # The client gave up on a long poll, or was killed.

    do_GET = do_POST = do_PUT = relay  # noqa: N815 - http.server fixes the names
