"""A statement that the service refuses at submission fails its run as any other does."""

from datetime import timedelta
from types import SimpleNamespace

import pytest

from airflow_maxcompute.backend import Outcome, RejectedError, UnreachableError
from airflow_maxcompute.errors import Error, Location
from airflow_maxcompute.remote import resends
from airflow_maxcompute.remote.backend import RemoteBackend
from airflow_maxcompute.sql.jobs import plan_steps
from airflow_maxcompute.sql.split import split
from airflow_maxcompute.tasks.admin.protocol import instances_of
from airflow_maxcompute.tasks.running.runner import Body, Runner, Try, is_final
from airflow_maxcompute.tasks.state.progress import Phase, Progress

LOAD = "SELECT 1;\n\n  SELECT a\n  FROM t WHERE );"


@pytest.fixture
def run(proxy, monkeypatch):
    monkeypatch.setattr(resends, "SUBMIT_TRIES", 2)
    progress = Progress()

    def run(sql=LOAD, this_try=None, raises=RejectedError):
        body = Body(plan_steps(split(sql, "load.sql"), {}))
        with pytest.raises(raises) as raised:
            Runner(RemoteBackend(proxy.address), body, progress, lambda: None, this_try or Try()).run()
        return raised.value, progress

    return run


def test_a_typo_is_reported_at_its_file_and_line_and_stays_in_the_history(run):
    error, progress = run()
    assert (error.location.file, error.location.line, is_final(error)) == ("load.sql", 4, True)
    rejected, ran = (entry.attempt for entry in instances_of([SimpleNamespace(progress=progress)]))
    assert (rejected.outcome, rejected.error, ran.outcome) == (Outcome.FAILED, str(error), Outcome.SUCCESS)


def test_every_fault_of_a_statement_is_placed(run, proxy):
    faults = [f"ODPS-0130161:[{place}] Parse exception - invalid token" for place in ("1,8", "1,9", "2,3")]
    proxy.refuse("submit", 400, "ParseError", "\n".join(faults))
    error, _ = run("\n\n  SELECT a,\n  b")
    assert error.location == Location(3, 10, "load.sql")
    assert [line.split(": ")[0] for line in str(error).splitlines()[1:]] == ["load.sql:3:11", "load.sql:4:3"]


def test_a_rejection_after_a_reset_leaves_nothing_in_flight(run, proxy):
    proxy.inject("submit", lambda _: None)
    _, progress = run("SELEC 1")
    assert progress.phase is Phase.READY
    run("SELEC 1", Try(number=2, resend_window=timedelta(0)))


def test_a_later_try_settles_an_unanswered_submission_by_its_rejection(run, proxy):
    proxy.inject("submit", lambda _: None, times=2)
    run("SELEC 1", raises=UnreachableError)
    _, progress = run("SELEC 1", Try(number=2))
    assert [attempt.outcome for attempt in progress.attempts] == [Outcome.FAILED]


@pytest.mark.parametrize("answer", [(403, "NoPermission"), (400, "InvalidParameter", "ODPS-0410051:Invalid")])
def test_a_refusal_of_the_account_after_a_reset_settles_nothing(run, proxy, answer):
    proxy.drop_submit_reply()
    proxy.refuse("submit", *answer)
    _, progress = run("SELECT 1", raises=Error)
    assert progress.phase is Phase.SENDING


def test_a_rehearsal_refuses_a_command_of_odpscmd_in_a_task(maxcompute):
    maxcompute.sql("ADD PY udf.py; CREATE TASK t SCHEDULE='1 minute' AS BEGIN ADD PY udf.py; END")
    with pytest.raises(Error, match="ADD PY is a command of odpscmd"):
        maxcompute.sql("EXECUTE TASK t")
