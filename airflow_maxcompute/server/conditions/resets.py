"""Resetting a connection in place of a reply."""

from __future__ import annotations

import asyncio
import socket
import struct
from contextlib import suppress
from random import Random

from starlette.types import ASGIApp, Message, Receive, Scope, Send
from uvicorn.protocols.http.h11_impl import H11Protocol

from airflow_maxcompute.server.conditions.counts import Counts
from airflow_maxcompute.server.conditions.limits import ServiceConditions


class ResettableProtocol(H11Protocol):
    """Puts the connection in each request's state, since ASGI has no way to reach it."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self.app_state = {**self.app_state, "transport": transport}


class Resets:
    """Middleware that resets random connections: half before the request is acted on, and half after."""

    def __init__(self, app: ASGIApp, conditions: ServiceConditions, counts: Counts) -> None:
        self._app = app
        self._rate = conditions.reset_rate
        self._counts = counts
        self._chance = Random(conditions.seed)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        # Reset only requests about a project: a client that fails to ask for Logview's host falls back to
        # Alibaba's public one.
        if "/projects/" not in scope["path"] or (draw := self._chance.random()) >= self._rate:
            await self._app(scope, receive, send)
            return
        try:
            if draw < self._rate / 2:
                await self._app(scope, receive, _discard)
        finally:
            self._counts.add("resets")
            _reset(scope["state"]["transport"])
            # Until uvicorn has seen the connection go, it would log the missing reply as our fault.
            while (await receive())["type"] != "http.disconnect":
                pass


async def _discard(message: Message) -> None:
    """Send nothing."""


def _reset(transport: asyncio.Transport) -> None:
    if not transport.is_closing():
        with suppress(OSError):
            linger = struct.pack("ii", 1, 0)  # To close without lingering sends RST in place of FIN.
            transport.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, linger)
        transport.abort()
