"""Stands before an operator's trigger, which could otherwise end a step's task with no worker to record it.

Airflow stores this module's import path in its database.
"""

from __future__ import annotations

from collections.abc import AsyncIterator
from functools import partial
from pkgutil import resolve_name
from typing import Any

from airflow.triggers.base import BaseTaskEndEvent, BaseTrigger, TriggerEvent

ENDED = "maxcompute/ended"
"""In an event's payload, the state that the trigger meant to give its task."""

# What the triggerer sets on a trigger that it has built.
_GIVEN = ("task_instance", "trigger_id", "triggerer_job_id", "timeout_after")
# What picks its triggerer: the first in Airflow 3.3, and the others in 3.4.
_OF_ITS_QUEUE = ("supports_triggerer_queue", "trigger_queue_inherited_from_task", "queue")


class StepTrigger(BaseTrigger):
    def __init__(self, maxcompute_classpath: str, **kwargs: Any) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._classpath, self._kwargs = maxcompute_classpath, kwargs
        self._trigger: BaseTrigger | None = None

    @classmethod
    def of(cls, trigger: BaseTrigger) -> StepTrigger:
        classpath, kwargs = trigger.serialize()
        own = cls(classpath, **kwargs)
        for name in filter(partial(hasattr, trigger), _OF_ITS_QUEUE):
            setattr(own, name, getattr(trigger, name))
        return own

    def serialize(self) -> tuple[str, dict[str, Any]]:
        return f"{__name__}.{type(self).__name__}", {"maxcompute_classpath": self._classpath, **self._kwargs}

    async def run(self) -> AsyncIterator[TriggerEvent]:
        trigger = self._trigger = resolve_name(self._classpath)(**self._kwargs)
        for name in _GIVEN:
            setattr(trigger, name, getattr(self, name, None))
        async for event in trigger.run():
            if isinstance(event, BaseTaskEndEvent):
                yield TriggerEvent({ENDED: event.task_instance_state.value, "xcoms": event.xcoms or {}})
            else:
                yield event

    async def on_kill(self) -> None:
        if self._trigger:
            await self._trigger.on_kill()

    async def cleanup(self) -> None:
        if self._trigger:
            await self._trigger.cleanup()
