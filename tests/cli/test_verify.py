import io
import json
import os
import re
import signal
from argparse import Namespace

import pytest

from airflow_maxcompute.backend import Job, run_job
from airflow_maxcompute.cli.airflow_commands import get_commands
from airflow_maxcompute.cli.verify.command import verify
from airflow_maxcompute.remote.backend import RemoteBackend
from tests.faults import Reply, refusal

pytestmark = pytest.mark.slow

STREAM_CASE = "a statement that fails"


class Terminal(io.StringIO):
    def isatty(self):
        return True


def verify_through(proxy, only="", hints=None):
    return verify(Namespace(yes=True, only=only), RemoteBackend(proxy.address), hints or {})


def objects(emulator):
    return [row[0] for kind in ("TABLES", "STREAMS") for row in run_job(emulator, Job(f"SHOW {kind}")).rows]


def on_submission(proxy, text, fault):
    """Let `fault` answer each submission that holds `text`."""
    serve = proxy.forward
    proxy.forward = lambda call: fault(call, serve) if text.encode() in call.body else serve(call)


def test_every_case_holds_and_nothing_else_is_touched(proxy, emulator, capsys):
    run_job(emulator, Job("CREATE TABLE precious (n BIGINT)"))
    before = objects(emulator)
    status = verify_through(proxy)
    out, err = capsys.readouterr()
    assert (status, out.splitlines()[-1].partition(", ")[2]) == (0, "2 noted, 0 different, 0 refused"), out
    assert objects(emulator) == before
    prefix = re.search(r"amc_verify_[0-9a-f]+", err)[0]
    sent = "\n".join(submission.sql for submission in proxy.submissions)
    targets = re.findall(r"\b(?:TABLE|STREAM|INTO)(?: IF EXISTS)? `?(\w+)", sent)
    assert {target[: len(prefix)] for target in targets} == {prefix}
    assert all("LIFECYCLE 1" in create for create in re.findall(r"CREATE TABLE[^;]*", sent))


@pytest.mark.parametrize(
    ("stdin", "status"), [(Terminal("y\n"), 0), (Terminal("\n"), 1), (io.StringIO("y"), 1)]
)
def test_it_runs_only_with_consent(run, monkeypatch, stdin, status):
    monkeypatch.setattr("sys.stdin", stdin)
    done = run("verify", "--only", "add_months")
    assert "cost money" in done.err
    assert (done.status, "1 same" in done.out, "nothing was run" in done.err) == (status, not status, status)


def test_an_unknown_case_lists_the_areas(run):
    done = run("verify", "--yes", "--only", "nonsense")
    assert (done.status, "one of types, numbers" in done.err) == (1, True)


def test_a_difference_shows_both_answers_and_the_sql(proxy, capsys):
    def answer_otherwise(call, serve):
        call.body = call.body.replace(b"2025-04-30", b"2025-04-29")
        return serve(call)

    on_submission(proxy, "add_months", answer_otherwise)
    assert verify_through(proxy, "add_months") == 1
    assert capsys.readouterr().out.splitlines()[-5:] == [
        "different dates: ADD_MONTHS keeps a month's last day",
        '  expected: "2025-05-31"',
        '  got: "2025-05-29"',
        "    SELECT add_months('2025-04-30', 1)",
        "0 same, 0 noted, 1 different, 0 refused",
    ]


@pytest.mark.parametrize(
    ("versions", "verdict"),
    [([(1, 1), (1, 2), (2, 2)], "agrees with"), ([(1, 1), (1, 1), (2, 2)], "does not tell")],
)
def test_stream_metadata_is_compared_with_stream_has_data(proxy, capsys, versions, verdict):
    """The fields are those that the Java SDK reads. What they hold is a guess."""
    xml = "<StreamObject><version>{}</version><RefTableVersion>{}</RefTableVersion></StreamObject>"
    replies, serve = (Reply(200, {}, xml.format(*pair).encode()) for pair in versions), proxy.forward
    proxy.forward = lambda call: next(replies) if "/streamobjects/amc_" in call.target else serve(call)
    assert verify_through(proxy, "metadata") == 0
    out = capsys.readouterr().out
    assert f"got: served, and {verdict} stream_has_data; new: version 1," in out
    assert "fields: version, RefTableVersion" in out


def test_what_a_project_may_lack_is_only_noted(proxy, capsys):
    on_submission(proxy, "SYSTEM_CATALOG", lambda *_: refusal(403, "NoPermission", "denied"))
    assert (verify_through(proxy, "history"), verify_through(proxy, "metadata")) == (0, 0)
    out = capsys.readouterr().out
    assert "TASKS_HISTORY: denied; information_schema.tasks_history: readable" in out
    assert "got: not served" in out


def test_a_refusal_names_no_secret_and_leaves_nothing(proxy, emulator, capsys):
    address = proxy.address
    private = [address.access_id, address.secret, address.endpoint, "RAM$corp:li", "local", "hunter2"]
    on_submission(proxy, "failif", lambda *_: refusal(403, "NoPermission", "denied " + " ".join(private)))
    assert verify_through(proxy, STREAM_CASE, {"odps.oss.secret": "hunter2"}) == 1
    out = capsys.readouterr().out
    assert "error: denied" + " ***" * len(private) in out
    assert (out.splitlines()[-1], objects(emulator)) == ("0 same, 0 noted, 0 different, 1 refused", [])


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_leaves_nothing_even_if_it_is_repeated(proxy, emulator, number):
    signalled = set()

    def interrupt_once(call, serve):
        if (moment := b"DROP" in call.body) not in signalled:
            signalled.add(moment)
            os.kill(os.getpid(), number)
        return serve(call)

    on_submission(proxy, "CREATE STREAM", interrupt_once)
    on_submission(proxy, "DROP STREAM", interrupt_once)
    earlier = signal.signal(
        number, signal.default_int_handler
    )  # A test run in the background ignores SIGINT.
    try:
        with pytest.raises(KeyboardInterrupt):
            verify_through(proxy, STREAM_CASE)
    finally:
        signal.signal(number, earlier)
    assert (len(signalled), objects(emulator)) == (2, [])


def test_what_cannot_be_dropped_is_named(proxy, emulator, capsys):
    on_submission(proxy, "DROP TABLE", lambda *_: refusal(403, "NoPermission"))
    assert verify_through(proxy, "a read after a write") == 1
    run_job(emulator, Job(capsys.readouterr().err.splitlines()[-1]))
    assert objects(emulator) == []


def test_airflows_command_uses_the_connection(proxy, monkeypatch, capsys):
    address = proxy.address
    fields = {"host": address.endpoint, "schema": "local", "login": address.access_id}
    connection = {"conn_type": "odps", "password": address.secret, **fields}
    monkeypatch.setenv("AIRFLOW_CONN_MINE", json.dumps(connection))
    # The command changes both for the rest of its process.
    monkeypatch.setenv("_AIRFLOW_PROCESS_CONTEXT", "server")
    monkeypatch.setattr("logging.disable", lambda _: None)
    [command] = [command for command in get_commands()[0].subcommands if command.name == "verify"]
    with pytest.raises(SystemExit, match="0"):
        command.func(Namespace(conn_id="mine", yes=True, only="add_months"))
    assert "add_months" in proxy.submissions[-1].sql
