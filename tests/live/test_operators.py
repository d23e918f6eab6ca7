"""The operator and the sensors on a real scheduler and triggerer, while things go wrong around them."""

import pytest

from tests.live.rehearsal import eventually

pytestmark = pytest.mark.slow


def insert(name):
    return f"INSERT INTO log VALUES ('{name}')"


def count(up, name):
    return up.values("SELECT * FROM log").count((name,))


def test_a_templated_file_runs_statement_by_statement(up, proxy):
    run = up.trigger("sql_file")
    task = run.await_end("sql")
    assert (task["state"], task["priority_weight"]) == ("success", 9)
    assert [count(up, "sql_file; 1"), count(up, "sql_file; 2")] == [1, 1]
    sent = [(submission.hints, submission.priority) for submission in proxy.submissions]
    assert sent == [({"a.b": "2", "odps.sql.timezone": "UTC"}, 0)] * 2

    last = proxy.submissions[-1].instance_id
    assert up.api("GET", f"{run.path}/taskInstances/sql/xcomEntries/return_value")["value"] == last
    link = eventually(lambda: up.api("GET", f"{run.path}/taskInstances/sql/links")["extra_links"]["Logview"])
    assert (last in link, "token" in link) == (True, False)


def test_a_script_goes_out_whole(up, proxy):
    run = up.trigger(
        "script", sql="@words := SELECT 'script' AS word; INSERT INTO log SELECT word FROM @words;"
    )
    assert (run.await_end("sql")["state"], len(proxy.submissions), count(up, "script")) == ("success", 1, 1)


@pytest.mark.parametrize("reply", ["received", "lost"])
def test_a_killed_worker_inserts_once(up, proxy, reply):
    name = f"killed, reply {reply}"
    hold = proxy.hold(name)
    if reply == "lost":
        proxy.drop_submit_reply(times=4)
    run = up.trigger("blocking", sql=insert(name))
    eventually(lambda: proxy.submissions)
    up.kill(run.task("sql")["pid"])
    hold.release()
    task = run.await_end("sql")
    assert (task["state"], task["try_number"], count(up, name)) == ("success", 2, 1)


def test_a_compile_error_is_not_retried(up, proxy):
    task = up.trigger("blocking", sql="SELECT * FROM nope").await_end("sql")
    assert (task["state"], task["try_number"], len(proxy.submissions)) == ("failed", 1, 1)


@pytest.mark.parametrize(("dag_id", "state"), [("blocking", "running"), ("deferring", "deferred")])
def test_marking_a_task_failed_stops_its_instance(up, proxy, dag_id, state):
    proxy.hold("forever")
    run = up.trigger(dag_id, sql="SELECT 'forever'; SELECT 'never'")
    (submission,) = eventually(lambda: proxy.submissions)
    run.await_state("sql", state)
    polls = len(proxy.calls)
    eventually(lambda: len(proxy.calls) > polls + 2)
    up.api("PATCH", f"{run.path}/taskInstances/sql", json={"new_state": "failed"})
    assert eventually(lambda: proxy.stops)[0] == submission.instance_id
    assert proxy.submissions == [submission]


def test_restarting_the_triggerer_stops_nothing(up, proxy):
    hold = proxy.hold("patient")
    run = up.trigger("deferring", sql=f"{insert('patient')}; {insert('after it')}")
    run.await_state("sql", "deferred")
    polls = len(proxy.calls)
    eventually(lambda: len(proxy.calls) > polls + 2)
    triggerer = up.part("triggerer")
    triggerer.terminate()
    eventually(lambda: "The triggerer has stopped" in up.output)
    hold.release()
    assert run.await_end("sql")["state"] == "success"
    assert (proxy.stops, count(up, "patient"), count(up, "after it")) == ([], 1, 1)


def test_the_timeout_covers_all_statements_deferred_or_not(up, proxy):
    proxy.hold(" 1'", seconds=4)
    proxy.hold(" 2'", seconds=12)
    run = up.trigger("hurried")
    for deferrable in (False, True):
        assert run.await_end(f"deferrable_{deferrable}")["state"] == "failed"
        _, second = [sent for sent in proxy.submissions if str(deferrable) in sent.sql]
        assert second.instance_id in proxy.stops


def test_sensors_wait_in_every_mode(up):
    run = up.trigger("sensors", table="awaited")
    waiting = {"poke": "running", "reschedule": "up_for_reschedule", "defer": "deferred"}
    for task_id, state in waiting.items():
        run.await_state(task_id, state)
    up.sql("CREATE TABLE awaited (a BIGINT)")
    assert [run.await_end(task_id)["state"] for task_id in waiting] == ["success"] * 3
