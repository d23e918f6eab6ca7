"""Triggers that wait for an instance or a condition.

They never submit a task's statement, since a restart of the triggerer would run it again.
"""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator
from datetime import UTC, datetime
from typing import Any

from airflow.triggers.base import BaseTrigger, TriggerEvent

from airflow_maxcompute.backend import Backend, UnreachableError
from airflow_maxcompute.errors import Error
from airflow_maxcompute.hooks import MaxComputeHook
from airflow_maxcompute.tasks.running.runner import is_final

_FIRST_PAUSE_SECONDS = 0.5
_LONGEST_PAUSE_SECONDS = 10.0


class InstanceTrigger(BaseTrigger):
    """Fires when an instance has ended, or at the deadline. Stops the instance if someone ends the task."""

    def __init__(self, conn_id: str, instance_id: str, deadline: datetime | None = None) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.conn_id = conn_id
        self.instance_id = instance_id
        self.deadline = deadline

    def serialize(self) -> tuple[str, dict[str, Any]]:
        arguments = {"conn_id": self.conn_id, "instance_id": self.instance_id, "deadline": self.deadline}
        return f"{__name__}.{type(self).__name__}", arguments

    async def run(self) -> AsyncIterator[TriggerEvent]:
        backend: Backend | None = None
        pause = _FIRST_PAUSE_SECONDS
        while (seconds_left := self._seconds_left()) > 0:
            try:
                backend = backend or await asyncio.to_thread(self._connect)
                if (await asyncio.to_thread(backend.poll, self.instance_id)).terminated:
                    break
            except UnreachableError as error:
                self.log.warning("Still waiting for instance %s: %s", self.instance_id, error)
                backend = None
            except Error:
                break  # The resumed task polls too, gets the same error, and decides whether to retry.
            await asyncio.sleep(min(pause, seconds_left))
            pause = min(pause * 1.2, _LONGEST_PAUSE_SECONDS)
        yield TriggerEvent({"instance_id": self.instance_id})

    async def on_kill(self) -> None:
        self.log.info("Stopping instance %s", self.instance_id)
        await asyncio.to_thread(lambda: self._connect().stop(self.instance_id))

    def _connect(self) -> Backend:
        return MaxComputeHook(self.conn_id).backend

    def _seconds_left(self) -> float:
        return (self.deadline - datetime.now(UTC)).total_seconds() if self.deadline else float("inf")


class ConditionTrigger(BaseTrigger):
    """Fires when a condition is true, or when checking it fails."""

    def __init__(
        self,
        conn_id: str,
        condition: str,
        hints: dict[str, str],
        poke_interval: float,
        silent_fail: bool = False,
    ) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.conn_id = conn_id
        self.condition = condition
        self.hints = hints
        self.poke_interval = poke_interval
        self.silent_fail = silent_fail

    def serialize(self) -> tuple[str, dict[str, Any]]:
        names = ("conn_id", "condition", "hints", "poke_interval", "silent_fail")
        return f"{__name__}.{type(self).__name__}", {name: getattr(self, name) for name in names}

    async def run(self) -> AsyncIterator[TriggerEvent]:
        while (event := await asyncio.to_thread(self._check)) is None:
            await asyncio.sleep(self.poke_interval)
        yield TriggerEvent(event)

    def _check(self) -> dict[str, Any] | None:
        try:
            # A new hook each time picks up renewed keys.
            return {} if MaxComputeHook(self.conn_id, hints=self.hints).is_true(self.condition) else None
        except Error as error:
            if is_final(error) or not (self.silent_fail or isinstance(error, UnreachableError)):
                return {"error": str(error), "final": is_final(error)}
            self.log.warning("Could not check the condition: %s", error)
            return None
