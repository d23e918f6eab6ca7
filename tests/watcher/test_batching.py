import asyncio

import pytest

from airflow_maxcompute.backend import Job, UnreachableError, run_job
from airflow_maxcompute.errors import Location, ProgrammingError
from airflow_maxcompute.hooks import MaxComputeHook
from airflow_maxcompute.tasks.running.when import condition_step
from airflow_maxcompute.watcher.batches import MAX_CONDITIONS
from airflow_maxcompute.watcher.batching import Batcher, BusyError, SlowConditionError


@pytest.fixture
def ask(hook):
    """Ask about conditions in rounds. Give each round's outcomes, in the order in which they came."""

    async def rounds(conditions, count, timeout):
        batcher = Batcher(lambda: (MaxComputeHook().fail_fast_backend(), {}), timeout)

        async def one(condition, outcomes):
            try:
                outcome = (await batcher.ask(condition, condition_step(condition, Location(1, 1), {}))).holds
            except Exception as error:
                outcome = type(error)
            outcomes[condition] = outcome

        results = [{} for _ in range(count)]
        for outcomes in results:
            await asyncio.gather(*(one(condition, outcomes) for condition in conditions))
        return results

    return lambda conditions, count=1, timeout=60: asyncio.run(rounds(conditions, count, timeout))


def submissions(proxy):
    return sum(call.kind == "submit" for call in proxy.calls)


def test_many_conditions_go_out_in_few_queries(ask, proxy):
    expected = {f"{number} % 3 -- a comment\n= 0": number % 3 == 0 for number in range(MAX_CONDITIONS + 1)}
    assert ask([*expected, "CAST(NULL AS BOOLEAN)"]) == [expected | {"CAST(NULL AS BOOLEAN)": False}]
    assert submissions(proxy) == 2
    assert not [call for call in proxy.calls if call.kind == "downloads"]


def test_a_failing_condition_is_found_by_its_position_and_then_goes_alone(ask, proxy):
    expected = {f"{number}\n> 0": True for number in range(1, 40)}
    expected |= {"stream_has_data('absent')": ProgrammingError, "1 + 1": ProgrammingError, "true": True}
    assert ask(expected, count=2) == [expected, expected]
    assert submissions(proxy) == 3 + 2


@pytest.mark.slow
def test_a_slow_condition_holds_up_no_other(ask, proxy):
    proxy.hold("'slow'")
    (outcomes,) = ask(["'slow' = 'x'", "1 = 1", "1 = 2"], timeout=2)
    assert outcomes == {"1 = 1": True, "1 = 2": False, "'slow' = 'x'": SlowConditionError}
    assert list(outcomes)[-1] == "'slow' = 'x'"


def test_flow_control_is_not_searched_for_a_culprit(ask, proxy):
    proxy.refuse("submit", 429, "RequestQuotaExceeded", times=100)
    (outcomes,) = ask([f"{number} % 2 = 0" for number in range(40)])
    assert set(outcomes.values()) == {BusyError}
    assert {call.body.count(b"% 2") for call in proxy.calls if call.kind == "submit"} == {40}


@pytest.mark.slow
def test_an_outage_is_not_searched_for_a_culprit(ask, proxy):
    proxy.inject("submit", lambda call: None, times=100)
    (outcomes,) = ask([f"{number} % 2 = 0" for number in range(40)])
    assert set(outcomes.values()) == {UnreachableError}
    assert {call.body.count(b"% 2") for call in proxy.calls if call.kind == "submit"} == {40}


def test_checks_leave_no_history(ask, hook):
    ask(["'checked' = 'x'", "true"])
    history = "SELECT operation_text FROM information_schema.tasks_history"
    assert not [text for (text,) in run_job(hook.backend, Job(history)).rows if "'checked'" in text]
