"""Wraps the one-second loop of the process that runs Airflow's triggers, once a watcher starts there.

That loop is not a public interface. Watchers are right without this, but slower.
"""

from __future__ import annotations

import asyncio
from functools import cache, wraps
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from airflow.jobs.triggerer_job_runner import TriggerEventEntry, TriggerRunner


class RunnerLoop:
    def __init__(self) -> None:
        self.runner: TriggerRunner | None = None
        """Known from its next pass on."""
        self._sending: set[asyncio.Task[None]] = set()

    def hand_over_event(self, trigger_id: int | None) -> None:
        """Send on the event that a watcher has just yielded, which would else wait for the next pass."""
        if (runner := self.runner) and runner.events and runner.events[-1].trigger_id == trigger_id:
            # In a task of its own, since the reply must be read even if the watcher is cancelled.
            task = asyncio.create_task(_send(runner, runner.events.pop()))
            self._sending.add(task)
            task.add_done_callback(self._sending.discard)


async def _send(runner: TriggerRunner, event: TriggerEventEntry) -> None:
    from airflow.jobs.triggerer_job_runner import messages

    # A reply lists the triggers to stop until they have stopped, so those are left to the next pass. To stop
    # one twice would cut its `on_kill` short. The rest of a reply comes only once.
    if reply := await runner.asend(messages.TriggerStateChanges(events=[event])):
        runner.to_create.extend(reply.to_create)
        runner._shared_streams.confirm_persisted(reply.events_persisted or [])


@cache
def runner_loop() -> RunnerLoop:
    # Imported late: parsers and workers load the watcher too, and have no use for it.
    from airflow.jobs.triggerer_job_runner import TriggerRunner

    loop, clean_up = RunnerLoop(), TriggerRunner.cleanup_finished_triggers

    @wraps(clean_up)
    async def cleanup_finished_triggers(runner: TriggerRunner) -> list[int]:
        loop.runner = runner
        # Airflow's own search takes a turn of the event loop for each trigger, ended or not.
        has_any = any(details["task"].done() for details in runner.triggers.values())
        return await clean_up(runner) if has_any else []

    TriggerRunner.cleanup_finished_triggers = cleanup_finished_triggers  # type: ignore[method-assign,assignment]
    return loop
