"""Each statement runs once, whatever fails between the runner and the project."""

from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from functools import partial
from itertools import count, takewhile

import pytest

from airflow_maxcompute import Error, InterfaceError
from airflow_maxcompute.backend import Job, Outcome, PartialCommitError, UnreachableError, run_job, wait_for
from airflow_maxcompute.dbapi import Connection
from airflow_maxcompute.remote import resends
from airflow_maxcompute.remote.backend import RemoteBackend
from airflow_maxcompute.tasks.admin.waivers import waive_marked, waive_statement
from airflow_maxcompute.tasks.model.run_requests import RunRequest
from airflow_maxcompute.tasks.model.stored import from_stored
from airflow_maxcompute.tasks.running.runner import OutcomeUnknownError
from airflow_maxcompute.tasks.state.journal import Journal, MemoryStore, TaskState
from airflow_maxcompute.tasks.state.progress import Progress
from airflow_maxcompute.tasks.state.status import Status, status_journal
from tests.tries import Mortal, Tries, WorkerDied, graph_of

ONE = "INSERT INTO log VALUES (1)"
TWO = "INSERT INTO log VALUES (2)"
BROKEN = "INSERT INTO nope VALUES (2)"
STREAM = """
    CREATE TABLE src (id BIGINT NOT NULL PRIMARY KEY) TBLPROPERTIES ('transactional'='true');
    CREATE STREAM s ON TABLE src STRMPROPERTIES ('read_mode'='append');
    CREATE TABLE stage (id BIGINT); CREATE TABLE facts (id BIGINT)"""


class Scheduler(Tries):
    def __init__(self, emulator, proxy):
        super().__init__(RemoteBackend(proxy.address, patience=2))
        self.emulator = emulator
        self.proxy = proxy
        run_job(emulator, Job("CREATE TABLE log (n BIGINT)"))

    def task(self, *body, when="", flags=None, retries=9, **options):
        clauses = f"SCHEDULE='1 minute' TASKPROPERTIES('schedule_strategy'='{retries}') {when}"
        return self.tick(
            graph_of(f"CREATE TASK t {clauses} AS BEGIN {';'.join(body)}; END", flags), **options
        )

    def put_down(self, tick):
        """Leave a try at its first statement, and return that instance's id."""
        hold = self.proxy.hold("INSERT")
        while not self.backend.job(instance_id := tick.advance(patience=0).instance_id).sql.startswith(
            "INSERT"
        ):
            pass
        hold.release()
        return instance_id

    @property
    def rows(self):
        return sorted(n for (n,) in run_job(self.emulator, Job("SELECT n FROM log")).rows)


@pytest.fixture
def scheduler(emulator, proxy, monkeypatch):
    monkeypatch.setattr(resends, "SUBMIT_TRIES", 2)
    return Scheduler(emulator, proxy)


def lose_every_reply(scheduler, proxy):
    proxy.drop_submit_reply(resends.SUBMIT_TRIES)
    tick = scheduler.task(ONE)
    with pytest.raises(UnreachableError):
        tick.run()
    return tick


def test_a_retry_reattaches_after_the_worker_died(scheduler, proxy):
    scheduler.put_down(scheduler.task(ONE, TWO))
    scheduler.task(ONE, TWO, number=2).run()
    assert scheduler.rows == [1, 2]
    assert len(proxy.submissions) == 2


def test_a_lost_reply_is_resent_under_the_same_key(scheduler, proxy):
    proxy.drop_submit_reply()
    scheduler.task(ONE).run()
    first, second = proxy.submissions
    assert (first.key, first.instance_id) == (second.key, second.instance_id)
    assert scheduler.rows == [1]


def test_a_retry_resends_what_an_earlier_try_got_no_reply_to(scheduler, proxy):
    lose_every_reply(scheduler, proxy)
    scheduler.task(ONE, number=2).run()
    assert scheduler.rows == [1]


def test_a_retry_sends_again_what_turns_out_to_have_failed_without_a_reply(scheduler, proxy):
    guarded = "INSERT INTO log SELECT 1 FROM (SELECT count(*) n FROM log) c WHERE failif(n = 0, 'not yet')"
    proxy.drop_submit_reply(resends.SUBMIT_TRIES)
    with pytest.raises(UnreachableError):
        scheduler.task(guarded).run()
    with pytest.raises(Error, match="not yet"):
        wait_for(scheduler.emulator, proxy.submissions[0].instance_id)
    run_job(scheduler.emulator, Job(TWO))
    assert (scheduler.task(guarded, number=2).run().kind, scheduler.rows) == ("ran", [1, 2])


def test_reset_status_polls_cost_no_second_submission(scheduler, proxy):
    proxy.reset_polls(2)
    assert scheduler.task(ONE).run().kind == "ran"
    assert len(proxy.submissions) == 1


def test_past_the_resend_window_the_task_stops_until_it_is_resumed(scheduler, proxy):
    lose_every_reply(scheduler, proxy)
    scheduler.late = timedelta(minutes=11)
    with pytest.raises(OutcomeUnknownError, match="ALTER TASK t RESUME"):
        scheduler.task(ONE, number=2).run()
    assert scheduler.task(ONE, run="b").run().reason == "task t is SUSPENDED"
    assert (scheduler.rows, scheduler.alerts) == ([1], ["start", "unknown"])

    with status_journal(scheduler.graph_store, "t") as record:
        record.resume()
    scheduler.task(ONE, run="c").run()
    assert scheduler.rows == [1, 1]


def test_the_resend_window_also_ends_within_a_try(scheduler, proxy):
    def lose_the_reply_slowly(call):
        proxy.forward(call)
        scheduler.late = timedelta(minutes=11)

    proxy.inject("submit", lose_the_reply_slowly)
    with pytest.raises(OutcomeUnknownError):
        scheduler.task(ONE).run()
    assert ([call.kind for call in proxy.calls].count("submit"), scheduler.alerts) == (
        1,
        ["start", "unknown"],
    )


def test_a_root_waits_for_a_childs_submission_that_got_no_reply(scheduler, proxy):
    graph = graph_of(f"CREATE TASK root SCHEDULE='1 minute' AS {ONE}; CREATE TASK child AFTER root AS {TWO}")

    def fire(name, run):
        scheduler.tick(graph, name, run).run()

    proxy.drop_submit_reply(resends.SUBMIT_TRIES)
    with pytest.raises(UnreachableError):
        fire("child", "a")
    orphan = proxy.submissions[0].instance_id
    proxy.calls.clear()
    proxy.drop_submit_reply()
    fire("root", "b")
    before_its_own = takewhile(lambda call: ONE.encode() not in call.body, proxy.calls)
    assert ("status", orphan) in [(call.kind, call.instance_id) for call in before_its_own]
    assert scheduler.rows == [1, 2]
    fire("child", "b")
    assert scheduler.rows == [1, 2, 2]


def test_a_project_that_was_down_leaves_nothing_in_doubt(scheduler, proxy, closed_port):
    working = scheduler.backend
    scheduler.backend = RemoteBackend(replace(proxy.address, endpoint=f"http://127.0.0.1:{closed_port}/api"))
    with pytest.raises(UnreachableError):
        scheduler.task(ONE).run()
    scheduler.backend, scheduler.late = working, timedelta(days=1)
    scheduler.task(TWO, run="b").run()
    assert scheduler.rows == [2]


def test_a_run_first_waits_for_what_a_dead_run_left_in_flight(scheduler, proxy):
    proxy.hold(ONE, seconds=1)
    left = scheduler.task(ONE).advance(patience=0).instance_id
    scheduler.task(TWO, run="b").run()
    assert not any(call.kind == "status" and call.instance_id == left for call in calls_after(proxy, TWO))
    inherited, own = from_stored(Progress, *scheduler.runs["b", "t"].values()).attempts
    assert (inherited.instance_id, inherited.statement, own.statement) == (left, None, 0)
    assert own.intended - inherited.intended >= timedelta(seconds=1)


def test_a_run_stops_at_a_dead_runs_script_that_moved_rows_and_failed(scheduler, proxy):
    run_job(scheduler.emulator, Job(ONE))
    rotate = ("DROP TABLE IF EXISTS old", "ALTER TABLE log RENAME TO old", "CREATE TABLE log LIKE old")
    refill = "INSERT INTO log SELECT n FROM old WHERE failif(n = 1, 'on purpose')"
    task = partial(scheduler.task, *rotate, refill, flags={"odps.sql.submit.mode": "script"})
    proxy.hold("RENAME", seconds=1)
    task().advance(patience=0)
    with pytest.raises(OutcomeUnknownError, match="could lose or double rows"):
        task(run="b").run()
    assert list(run_job(scheduler.emulator, Job("SELECT n FROM old")).rows) == [(1,)]


def calls_after(proxy, sql):
    index = next(index for index, call in enumerate(proxy.calls) if sql.encode() in call.body)
    return proxy.calls[index:]


def test_a_later_run_resolves_a_lost_reply_with_the_earlier_runs_sql(scheduler, proxy):
    lose_every_reply(scheduler, proxy)
    scheduler.task(TWO, run="b").run()
    assert scheduler.rows == [1, 2]
    assert {submission.sql for submission in proxy.submissions[:-1]} == {f"{ONE};"}


def test_a_retry_after_the_last_statement_repeats_nothing_but_clearing_does(scheduler):
    scheduler.task(ONE).run()
    scheduler.task(ONE, number=2).run()
    assert scheduler.rows == [1]
    scheduler.task(ONE, number=3, round=2).run()
    assert scheduler.rows == [1, 1]


@pytest.mark.parametrize(
    ("between", "mended", "rows"),
    [
        (False, [ONE, TWO], [1, 2]),
        (False, [TWO, TWO], [1, 2, 2]),
        (True, [ONE, TWO], [1, 2, 2]),
        (True, [ONE, "INSERT INTO log SELECT count(*) + 10 FROM log"], [1, 2, 12]),
    ],
    ids=[
        "resumes",
        "from the first edited statement",
        "resumes after a later run",
        "also if it reads what it appended",
    ],
)
def test_clearing_a_failed_run(scheduler, between, mended, rows):
    with pytest.raises(Error):
        scheduler.task(ONE, BROKEN).run()
    if between:
        scheduler.task(TWO, run="b").run()
    scheduler.task(*mended, number=2, round=1).run()
    assert scheduler.rows == rows


@pytest.mark.parametrize("later", ["skips", "fills another day", "fills the same day"])
def test_clearing_a_run_fills_the_partition_that_its_failed_script_has_added(scheduler, later):
    def task(day, **options):
        add = f"ALTER TABLE days ADD IF NOT EXISTS PARTITION (ds='{day}')"
        fill = f"INSERT INTO days PARTITION (ds='{day}') SELECT n FROM log WHERE failif(n = 1, 'on purpose')"
        when = f"WHEN NOT partition_exists('days', '{day}')"
        return scheduler.task(add, fill, when=when, flags={"odps.sql.submit.mode": "script"}, **options)

    cursor = Connection(scheduler.emulator).cursor()
    cursor.execute("CREATE TABLE days (n BIGINT) PARTITIONED BY (ds STRING)").execute(ONE)
    with pytest.raises(Error, match="on purpose"):
        task("1").run()
    cursor.execute("INSERT OVERWRITE TABLE log VALUES (2)")
    if later == "fills the same day":
        cursor.execute("ALTER TABLE days DROP PARTITION (ds='1')")
    task("2" if later == "fills another day" else "1", run="b").run()
    task("1", number=2, round=1).run()
    assert cursor.execute("SELECT n FROM days WHERE ds = '1'").fetchall() == [(2,)]


def test_when_is_not_checked_again_halfway_through_a_body(scheduler):
    scheduler.put_down(scheduler.task(ONE, TWO))
    assert scheduler.task(ONE, TWO, number=2, when="WHEN false").run().kind == "ran"
    assert scheduler.rows == [1, 2]


def test_cancelling_stops_the_instance_and_submits_no_more(scheduler, proxy):
    proxy.hold(ONE)
    tick = scheduler.task(ONE, TWO)
    instance_id = tick.advance(patience=0).instance_id
    tick.runner.cancel()
    with pytest.raises(Error, match="cancelled"):
        tick.runner.run()
    assert (proxy.stops, len(proxy.submissions)) == ([instance_id], 1)


def test_the_files_zone_wins_over_the_connections_for_when_and_body(scheduler, proxy):
    flag = "odps.sql.timezone"
    scheduler.task(ONE, when="WHEN true", flags={flag: "Asia/Shanghai"}, hints={flag: "UTC"}).run()
    assert [submission.hints[flag] for submission in proxy.submissions] == ["Asia/Shanghai"] * 2


def test_state_from_a_newer_version_is_refused():
    with pytest.raises(InterfaceError, match="upgrade airflow-maxcompute"):
        Journal(MemoryStore(t={"format": 99}), "t", TaskState)


def test_clearing_a_run_that_timed_out_just_as_it_succeeded_repeats_nothing(scheduler):
    tick = scheduler.task(ONE)
    wait_for(scheduler.backend, scheduler.put_down(tick))
    tick.runner.abandon()
    scheduler.task(ONE, number=2, round=1).run()
    assert scheduler.rows == [1]


def test_a_retry_refuses_a_body_whose_sent_statements_were_edited(scheduler):
    scheduler.put_down(scheduler.task(ONE, BROKEN))
    with pytest.raises(Error, match="clear it"):
        scheduler.task(TWO, ONE, number=2).run()
    assert scheduler.rows == [1]


def test_a_retry_resumes_even_if_another_run_came_between(scheduler):
    scheduler.put_down(scheduler.task(ONE, TWO))
    scheduler.task(TWO, run="b").run()
    scheduler.task(ONE, TWO, number=2).run()
    assert scheduler.rows == [1, 2, 2]


def test_clearing_an_old_run_repeats_nothing_that_a_later_run_has_settled(scheduler, proxy):
    lose_every_reply(scheduler, proxy)
    scheduler.task(TWO, run="b").run()
    scheduler.late = timedelta(hours=1)
    assert scheduler.task(ONE, number=2, round=1).run().kind == "ran"
    assert scheduler.rows == [1, 2]


def test_an_old_runs_doubt_does_not_stop_a_task_that_has_moved_on(scheduler, proxy):
    lose_every_reply(scheduler, proxy)
    scheduler.task(TWO, run="b").run()
    del scheduler.graph_store["t.orphans"]  # Only the latest are kept.
    scheduler.late = timedelta(hours=1)
    with pytest.raises(OutcomeUnknownError):
        scheduler.task(ONE, number=2, round=1).run()
    scheduler.task(TWO, run="c").run()
    assert scheduler.rows == [1, 2, 2]


def test_abandoning_stops_an_instance_whose_id_had_not_arrived(scheduler, proxy):
    proxy.hold(ONE)
    lose_every_reply(scheduler, proxy).runner.abandon()
    assert proxy.stops == [proxy.submissions[0].instance_id]


def test_a_root_waits_for_what_a_child_left_in_flight(scheduler, proxy):
    graph = graph_of(f"CREATE TASK root SCHEDULE='hourly' AS {ONE}; CREATE TASK child AFTER root AS {TWO}")
    proxy.hold(TWO, seconds=1)
    left = scheduler.tick(graph, "child", "a").advance(patience=0).instance_id
    scheduler.tick(graph, "root", "b").run()
    kinds = [call.kind for call in proxy.calls if call.kind == "submit" or call.instance_id == left]
    assert (kinds[:2], kinds[-1]) == (["submit", "status"], "submit")


def test_a_try_that_was_queued_before_the_pause_does_not_lift_a_quarantine(scheduler):
    with status_journal(scheduler.graph_store, "t") as record:
        record.status, record.reason, record.paused_dag = Status.QUARANTINED, "it failed", True
    for paused, reason in [(True, "task t is QUARANTINED"), (False, "")]:
        assert scheduler.task(ONE, dag_is_paused=paused.__bool__).run().reason == reason


def test_retries_of_a_refused_submission_announce_one_start(scheduler, proxy):
    proxy.refuse("submit", 400, "InvalidArgument", times=2)
    for number in (1, 2):
        with pytest.raises(Error):
            scheduler.task(ONE, number=number).run()
    assert scheduler.alerts == ["start"]


@pytest.mark.slow
@pytest.mark.parametrize("next_run", ["a", "b"], ids=["its own next try", "a later run"])
def test_a_run_that_stages_a_stream_can_be_picked_up_after_any_write(emulator, next_run):
    Connection(emulator).cursor().execute(STREAM)
    graph = graph_of("""CREATE TASK t SCHEDULE='1 minute' WHEN stream_has_data('s') AS BEGIN
        INSERT OVERWRITE TABLE stage SELECT id FROM s; INSERT INTO facts SELECT id FROM stage; END""")
    for steps in count():
        tries, life = Tries(emulator), {"steps": steps}
        run_job(emulator, Job(f"INSERT INTO src VALUES ({2 * steps})"))
        with suppress(WorkerDied):
            tries.tick(graph, wrap=partial(Mortal, life=life)).run()
        run_job(emulator, Job(f"INSERT INTO src VALUES ({2 * steps + 1})"))
        tries.tick(graph, run=next_run, number=2).run()
        tries.tick(graph, run="c").run()
        assert sorted(run_job(emulator, Job("SELECT id FROM facts")).rows) == [
            (n,) for n in range(2 * steps + 2)
        ]
        if life["steps"] >= 0:
            break
    assert steps >= 20


def test_a_slow_when_is_put_down_and_not_asked_again(scheduler, proxy):
    hold = proxy.hold("1 < 2")
    waiting = scheduler.task(ONE, when="WHEN 1 < 2").advance(patience=0)
    hold.release()
    scheduler.task(ONE, when="WHEN 1 < 2").run()
    assert (proxy.submissions[0].instance_id, len(proxy.submissions)) == (waiting.instance_id, 2)


def test_an_edit_while_a_try_is_put_down_does_not_fail_it(scheduler):
    scheduler.put_down(scheduler.task(ONE, TWO))
    scheduler.task(f"{ONE}, (1)", TWO).run()
    assert scheduler.rows == [1, 2]


def test_a_suspension_does_not_cut_a_run_in_half(scheduler):
    scheduler.put_down(scheduler.task(ONE, TWO))
    with status_journal(scheduler.graph_store, "t") as record:
        record.suspend()
    scheduler.task(ONE, TWO).run()
    assert scheduler.rows == [1, 2]


def test_the_timeout_counts_across_waits_and_stops_the_instance(scheduler, proxy):
    proxy.hold(ONE)
    deadline = scheduler.now() + timedelta(minutes=1)
    waiting = scheduler.task(ONE, TWO, deadline=deadline).advance(patience=0)
    scheduler.late, tick = timedelta(minutes=1), scheduler.task(ONE, TWO, deadline=deadline, retries=0)
    with pytest.raises(Error, match="longer than its timeout"):
        tick.run()
    assert (waiting.until, proxy.stops, tick.has_failed) == (deadline, [waiting.instance_id], True)


def test_only_a_try_that_fails_uses_up_a_retry(scheduler, proxy):
    for number in (1, 2):
        proxy.hold(ONE)
        scheduler.task(ONE, number=number, retries=1).advance(patience=0)
    proxy.release()
    proxy.refuse("submit", 400, "InvalidArgument", times=2)
    outcomes = []
    for number in (3, 4):
        with pytest.raises(Error):
            (tick := scheduler.task(ONE, TWO, number=number, retries=1, run="b")).run()
        outcomes.append(tick.has_failed)
    assert outcomes == [False, True]


def test_a_job_with_a_secret_is_resent_without_being_stored(scheduler, proxy):
    flags = {"my.secret": "hunter22"}
    proxy.drop_submit_reply(resends.SUBMIT_TRIES)
    with pytest.raises(UnreachableError):
        scheduler.task(ONE, flags=flags).run()
    assert "hunter22" not in repr([scheduler.graph_store, scheduler.runs])
    scheduler.task(ONE, flags=flags, run="b").run()
    assert scheduler.rows == [1, 1]


def test_a_later_run_hides_secrets_in_the_error_of_what_it_settles(scheduler):
    body, flags = "INSERT INTO hunter22 VALUES (1)", {"my.secret": "hunter22"}
    scheduler.put_down(scheduler.task(body, flags=flags))
    scheduler.task(ONE, flags=flags, run="b").run()
    assert ("Table not found" in repr(scheduler.runs), "hunter22" in repr(scheduler.runs)) == (True, False)


class Staging:
    def __init__(self, scheduler):
        self.scheduler = scheduler
        Connection(scheduler.emulator).cursor().execute(f"{STREAM}; INSERT INTO src VALUES (1)")
        self.graph = graph_of("""CREATE TASK t SCHEDULE='1 minute' WHEN stream_has_data('s') AS BEGIN
            INSERT OVERWRITE TABLE stage SELECT id FROM s; INSERT INTO log SELECT id FROM stage; END""")

    def run(self, run, **options):
        return self.scheduler.tick(self.graph, run=run, **options).run()

    def resume(self):
        with status_journal(self.scheduler.graph_store, "t") as record:
            record.resume()


@pytest.mark.parametrize(("has_run", "rows"), [(True, [1]), (False, [1, 1])])
def test_a_person_says_whether_a_staged_statement_in_doubt_ran(scheduler, proxy, has_run, rows):
    staging = Staging(scheduler)
    for _ in ("WHEN", "stage"):
        proxy.inject("submit", proxy.forward)
    proxy.drop_submit_reply(resends.SUBMIT_TRIES)
    with pytest.raises(UnreachableError):
        staging.run("a")
    scheduler.late = timedelta(hours=1)
    with pytest.raises(OutcomeUnknownError, match=r"statement 2 ran.*WAIVE STATEMENT"):
        staging.run("b")
    assert staging.run("c").reason == "task t is SUSPENDED"
    if has_run:
        assert waive_statement(scheduler.graph_store, staging.graph, "t")
    staging.resume()
    assert (staging.run("d").kind, scheduler.rows) == ("ran", rows)


def test_a_partial_commit_of_staged_rows_is_not_sent_again_unasked(scheduler, monkeypatch):
    staging, poll = Staging(scheduler), scheduler.backend.poll

    def fail_the_rollback(instance_id, wait=0):
        instance = poll(instance_id, wait)
        is_publishing = instance.terminated and "INTO log" in scheduler.backend.job(instance_id).sql
        failed = replace(instance, outcome=Outcome.FAILED, error=PartialCommitError("rollback failed"))
        return failed if is_publishing else instance

    monkeypatch.setattr(scheduler.backend, "poll", fail_the_rollback)
    with pytest.raises(OutcomeUnknownError, match="rollback failed"):
        staging.run("a")
    assert (staging.run("b").kind, scheduler.rows) == ("skipped", [1])


def test_marking_another_run_successful_does_not_waive_the_one_under_way(scheduler):
    staging = Staging(scheduler)
    scheduler.put_down(scheduler.tick(staging.graph))
    later = scheduler.started + timedelta(seconds=5)
    waive_marked(scheduler.graph_store, staging.graph, RunRequest("queued", later, later), None)
    staging.run("b")
    assert scheduler.rows == [1]
