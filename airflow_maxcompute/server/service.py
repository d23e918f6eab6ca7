"""The state that all routes share: the backend, the keys and the project's time zone."""

from __future__ import annotations

import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import TypeVar

from starlette.concurrency import run_in_threadpool

from airflow_maxcompute.backend import Backend
from airflow_maxcompute.engine.context import Context
from airflow_maxcompute.engine.direct.tunnel import EmulatedTunnel
from airflow_maxcompute.errors import NotSupportedError

T = TypeVar("T")


@dataclass(frozen=True)
class Service:
    backend: Backend
    timezone: Callable[[], str]
    access_id: str
    secret: str = field(repr=False)
    started: datetime = field(default_factory=lambda: datetime.now(UTC))
    closing: threading.Event = field(default_factory=threading.Event)

    @property
    def tunnel(self) -> EmulatedTunnel:
        tunnel = self.backend.tunnel
        if not isinstance(tunnel, EmulatedTunnel):
            raise NotSupportedError("only the emulator's tables can be served")
        return tunnel

    @property
    def flags(self) -> dict[str, str]:
        """Return what SETPROJECT has set."""
        tunnel = self.backend.tunnel
        return dict(tunnel.direct.project().flags) if isinstance(tunnel, EmulatedTunnel) else {}

    async def ask(self, lookup: Callable[[Context], T], timezone: str | None = None) -> T:
        """Look something up in the emulator."""
        return await run_in_threadpool(self.tunnel.direct.run, lookup, timezone)
