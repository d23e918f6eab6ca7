"""Whatever outlives an STS token reads the connection again."""

import asyncio

import pytest

from airflow_maxcompute.backend import Job, wait_for
from airflow_maxcompute.errors import START
from airflow_maxcompute.hooks import MaxComputeHook
from airflow_maxcompute.tasks.running.when import condition_step
from airflow_maxcompute.triggers import InstanceTrigger
from airflow_maxcompute.watcher.batching import Batcher
from tests.faults import refusal


def in_a_worker():
    backend = MaxComputeHook().backend
    wait_for(backend, backend.submit(Job("SELECT 1")))


def in_a_trigger():
    instance_id = MaxComputeHook().backend.submit(Job("SELECT 1"))

    async def fire():
        return await anext(InstanceTrigger("maxcompute_default", instance_id).run())

    asyncio.run(fire())


def in_a_watcher():
    batcher = Batcher(lambda: (MaxComputeHook().fail_fast_backend(), {}), timeout=60)
    assert asyncio.run(batcher.ask("task", condition_step("true", START, {}))).holds


@pytest.mark.parametrize("wait", [in_a_worker, in_a_trigger, in_a_watcher])
@pytest.mark.parametrize("code", ["AuthenticationRequestExpired", "AccessKeyIdNotFound"])
def test_a_token_that_expires_during_a_poll_is_replaced(proxy, connect_airflow, wait, code):
    def expire(_):
        connect_airflow(sts_token="renewed-token")
        return refusal(403, code)

    connect_airflow(sts_token="expiring-token")
    proxy.inject("status", expire)
    wait()
    assert len(proxy.submissions) == 1
    assert proxy.calls[-1].headers["authorization-sts-token"] == "renewed-token"
