"""The listening socket and the thread that serves it."""

from __future__ import annotations

import os
import secrets
import socket
import threading
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Self

import uvicorn
from starlette.types import ASGIApp

from airflow_maxcompute.backend import Backend
from airflow_maxcompute.errors import InterfaceError, OperationalError
from airflow_maxcompute.server.app import build_app
from airflow_maxcompute.server.conditions.counts import CountingBackend, Counts
from airflow_maxcompute.server.conditions.limits import ServiceConditions
from airflow_maxcompute.server.conditions.meter import Meter
from airflow_maxcompute.server.conditions.resets import Resets, ResettableProtocol
from airflow_maxcompute.server.conditions.slow_backend import SlowBackend
from airflow_maxcompute.server.exchange import API_PREFIX
from airflow_maxcompute.server.service import Service
from airflow_maxcompute.wire.address import Address

_LOOPBACK_OF_WILDCARD = {"0.0.0.0": "127.0.0.1", "::": "::1"}


class Server:
    """Serves a backend on a background thread for the length of a `with` block. The port is bound at once.

    Its ``address`` has the ``endpoint``, ``project``, ``access_id`` and ``secret`` that a client needs.

    :param backend: The project to serve, such as ``connect().backend``.
    :param timezone: The project's zone, or a function that returns it if SETPROJECT may change it.
    :param host: The address to listen on.
    :param port: The port to listen on, or 0 for a free one.
    :param access_id: With `secret`, the one pair of keys that is accepted. Each is random unless given.
    :param secret: The secret of that pair.
    :param conditions: Make an emulator as slow, as limited and as unreliable as the service.
    """

    def __init__(
        self,
        backend: Backend,
        *,
        timezone: str | Callable[[], str],
        host: str = "127.0.0.1",
        port: int = 0,
        access_id: str | None = None,
        secret: str | None = None,
        conditions: ServiceConditions | None = None,
    ) -> None:
        self._service = Service(
            backend,
            timezone if callable(timezone) else lambda: timezone,
            access_id or f"local{secrets.token_hex(8)}",
            secret or secrets.token_hex(20),
        )
        self.counts = Counts()
        app = _metered_app(self._service, conditions, self.counts)
        self._listener = _listen(host, port)
        self.address = Address(
            _endpoint(self._listener), backend.project, self._service.access_id, self._service.secret
        )
        config = uvicorn.Config(
            app,
            http=ResettableProtocol if conditions else "auto",
            lifespan="off",
            ws="none",
            log_config=None,
            log_level="warning",
            # A Logview link carries its token in the query.
            access_log=False,
            # Closing an idle connection races with the client's next request, so do it seldom.
            timeout_keep_alive=300,
            timeout_graceful_shutdown=1,
        )
        self._uvicorn = uvicorn.Server(config)
        self._thread = threading.Thread(
            target=self._uvicorn.run, args=([self._listener],), name="maxcompute-server", daemon=True
        )

    def __enter__(self) -> Self:
        if self._thread.ident or self._service.closing.is_set():
            raise InterfaceError("a Server can be started only once; make another")
        self._thread.start()
        while not self._uvicorn.started:
            if not self._thread.is_alive():
                self.close()
                raise OperationalError(f"the server at {self.address.endpoint} failed to start")
            time.sleep(0.005)
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()

    def close(self) -> None:
        """Answer the long polls that are open, and free the port. The backend stays open."""
        self._service.closing.set()
        self._uvicorn.should_exit = True
        if self._thread.is_alive():
            self._thread.join(timeout=5)
        self._listener.close()


def _metered_app(service: Service, conditions: ServiceConditions | None, counts: Counts) -> ASGIApp:
    backend: Backend = SlowBackend(service, conditions, counts) if conditions else service.backend
    app = build_app(replace(service, backend=CountingBackend(backend, counts)))
    if conditions is None:
        return Meter(app, service, {}, counts)
    return Resets(Meter(app, service, conditions.tunnel_quotas, counts), conditions, counts)


def _listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except (OSError, OverflowError) as error:
        number = getattr(error, "errno", None) or 0
        reason = os.strerror(number) if number > 0 else error
        raise OperationalError(f"cannot listen on {host}:{port}: {reason}; choose another port") from error
    # Connections inherit TCP_NODELAY. Without it every reply waits 40 ms between its head and its body.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _endpoint(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    host = _LOOPBACK_OF_WILDCARD.get(host, host)
    return f"http://{f'[{host}]' if ':' in host else host}:{port}{API_PREFIX}"
