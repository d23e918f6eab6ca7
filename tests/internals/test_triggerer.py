"""Airflow's supervisor of triggers and its runner, joined in one process."""

import asyncio
import os
import socket

import psutil
import pytest
import structlog
from airflow.jobs.job import Job
from airflow.jobs.triggerer_job_runner import TriggererJobRunner, TriggerRunner, TriggerRunnerSupervisor
from airflow.models.trigger import Trigger
from airflow.triggers.base import BaseEventTrigger, TriggerEvent

from airflow_maxcompute.scheduling.metadb.events import trigger_scans
from airflow_maxcompute.watcher.runner_loop import runner_loop
from tests.internals.idle_airflow import task

WATCHED = "".join(task(name, "10 seconds", "WHEN true AS SELECT 1") for name in "abc")


class Channel:
    """Stands for the socket between the two."""

    def __init__(self, supervisor):
        self._supervisor = supervisor
        self.replies = []

    async def asend(self, message):
        self._supervisor._handle_request(message, structlog.get_logger(), 0)
        return self.replies.pop()


class Firing(BaseEventTrigger):
    def __init__(self, is_watcher):
        super().__init__()
        self._is_watcher = is_watcher
        self.has_fired = asyncio.Event()

    def serialize(self):
        raise NotImplementedError

    async def run(self):
        yield TriggerEvent(self._is_watcher)
        if self._is_watcher:
            runner_loop().hand_over_event(self.trigger_id)
        asyncio.get_running_loop().call_soon(self.has_fired.set)
        await asyncio.Event().wait()


@pytest.fixture
def supervisor(airflow):
    job = TriggererJobRunner(Job()).job
    job.prepare_for_execution()
    with socket.socket(socket.AF_UNIX) as unused:
        yield TriggerRunnerSupervisor(
            id=job.id,
            job=job,
            capacity=10,
            pid=os.getpid(),
            process=psutil.Process(),
            stdin=unused,
            process_log=structlog.get_logger(),
        )


@pytest.fixture
def runner(supervisor, monkeypatch):
    runner, channel = TriggerRunner(), Channel(supervisor)
    runner.comms_decoder = channel
    monkeypatch.setattr(
        TriggerRunnerSupervisor, "send_msg", lambda self, reply, **rest: channel.replies.append(reply)
    )
    monkeypatch.setattr(TriggerRunner, "cleanup_finished_triggers", TriggerRunner.cleanup_finished_triggers)
    runner_loop.cache_clear()
    runner_loop()
    yield runner
    runner_loop.cache_clear()


async def fire(runner, trigger_id, is_watcher):
    trigger = Firing(is_watcher)
    trigger.trigger_id = trigger_id
    running = asyncio.create_task(runner.run_trigger(trigger_id, trigger))
    runner.triggers[trigger_id] = {"task": running, "is_watcher": is_watcher, "name": "", "events": 0}
    await trigger.has_fired.wait()


@pytest.mark.covers("watcher.runner_loop TriggerRunner TriggerEventEntry messages")
def test_a_watchers_event_does_not_wait_for_the_runners_loop_and_nothing_else_changes(
    airflow, supervisor, runner
):
    airflow.parse(WATCHED)
    supervisor.load_triggers()
    supervisor.cancelling_triggers.add(77)

    async def main():
        await runner.cleanup_finished_triggers()
        await fire(runner, 101, is_watcher=False)
        await fire(runner, 102, is_watcher=True)
        assert [entry.trigger_id for entry in supervisor.events] == [102]
        assert (len(runner.to_create), [*runner.to_cancel]) == (3, [])
        await runner.sync_state_to_supervisor([])
        assert [entry.trigger_id for entry in supervisor.events] == [102, 101]
        assert (len(runner.to_create), [*runner.to_cancel]) == (3, [77])

    asyncio.run(main())


def test_the_runner_searches_its_triggers_only_when_one_has_ended(runner):
    async def main():
        await fire(runner, 1, is_watcher=True)
        await fire(runner, 2, is_watcher=True)
        # The runner is not known before its first pass, so these wait for that.
        assert len(runner.events) == 2
        with pytest.raises(StopIteration):  # It ends without a turn of the event loop.
            runner.cleanup_finished_triggers().send(None)
        (ending := runner.triggers[2]["task"]).cancel()
        await asyncio.wait([ending])
        assert await runner.cleanup_finished_triggers() == [2]

    asyncio.run(main())


@pytest.mark.covers("metadb.events.trigger_scans TriggerRunnerSupervisor")
def test_scans_pause_for_at_most_a_second_and_not_while_they_find_triggers(airflow, supervisor, monkeypatch):
    class Clock:
        seconds = 0

        def monotonic(self):
            self.seconds += 0.1  # So that each scan is slow.
            return self.seconds

    def passes(count):
        for _ in range(count):
            supervisor.run_once()
        return len(supervisor.creating_triggers)

    monkeypatch.setattr(trigger_scans, "time", clock := Clock())
    monkeypatch.setattr(Trigger, "max_trigger_to_select_per_loop", 1)
    monkeypatch.setattr(TriggerRunnerSupervisor, "_service_subprocess", lambda self, seconds: None)
    passes(1)
    airflow.parse(WATCHED)
    assert passes(2) == 0
    clock.seconds += 1
    assert passes(3) == 3
