"""A tick asks little of Airflow's API, and is as safe for it."""

import json
import re
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from functools import partial
from itertools import count

import pytest

from airflow_maxcompute import Error
from airflow_maxcompute.backend import Job, run_job
from airflow_maxcompute.tasks.model.run_requests import Admission, RunRequest
from airflow_maxcompute.tasks.running.runner import OutcomeUnknownError
from airflow_maxcompute.tasks.state import run_journal
from airflow_maxcompute.tasks.state.alerts import Subscription
from airflow_maxcompute.tasks.state.journal import PROGRESS_KEY, Journal, TaskJournal
from airflow_maxcompute.tasks.state.progress import Progress
from airflow_maxcompute.tasks.state.roster import roster_journal
from airflow_maxcompute.tasks.state.routine_runs import is_routine
from airflow_maxcompute.tasks.state.status import Status, status_journal
from airflow_maxcompute.tasks.state.stream_runs import StreamRunJournal
from tests.tries import Mortal, Tries, WorkerDied, graph_of

# A Mortal with this many steps dies just after it has stored the intent.
_UNTIL_INTENT = 1


def task(*values, more=""):
    body = ";".join(f"INSERT INTO log VALUES ({value})" for value in values)
    return graph_of(f"CREATE TASK t SCHEDULE='10 seconds' AS BEGIN {body}; END; {more}")


class Scheduler(Tries):
    def __init__(self, emulator):
        super().__init__(emulator)
        run_job(emulator, Job("CREATE TABLE log (n BIGINT)"))

    def request(self, run):
        return RunRequest(run, self.started, self.started, is_scheduled=True)

    def admitted(self, graph, run):
        """Decide on a run now, and return what starts its first try."""
        admission = Admission(is_routine=is_routine(self.graph_store, graph, self.request(run)))
        return partial(self.tick, run=run, request=self.request(run), admission=admission, is_first=True)

    def dies(self, graph, run, steps):
        with suppress(WorkerDied):
            self.tick(graph, run=run, wrap=partial(Mortal, life={"steps": steps}), is_first=True).run()
            return False
        return True

    @property
    def rows(self):
        return sorted(n for (n,) in run_job(self.backend, Job("SELECT n FROM log")).rows)


class Counted:
    def __init__(self, store, calls):
        self._store, self._calls = store, calls

    def get(self, key):
        self._calls.append(f"get {key}")
        return self._store.get(key)

    def set(self, key, value):
        self._calls.append(f"set {key}")
        self._store.set(key, value)


@pytest.fixture
def scheduler(emulator, monkeypatch):
    monkeypatch.setattr(emulator, "stop", lambda instance_id: None)  # A worker that is killed stops nothing.
    return Scheduler(emulator)


def test_a_routine_tick_reads_one_record_and_writes_four_times(scheduler):
    for run in "ab":
        calls = []
        scheduler.admitted(task(1), run)(task(1), wrap=partial(Counted, calls=calls)).run()
        assert calls == ["get t", "set t", "set t", f"set {PROGRESS_KEY}", "set t"]
    assert scheduler.rows == [1, 1]


def test_a_runs_history_is_whole_and_stores_no_default(scheduler):
    scheduler.tick(task(1)).run()
    own = scheduler.runs["a", "t"]
    assert (
        Journal(own, PROGRESS_KEY, Progress).record == TaskJournal(scheduler.graph_store, "t").record.progress
    )
    assert not re.search(r"null|false|\[\]|\{\}", json.dumps(own))


@pytest.mark.parametrize("between", [None, "runs", "dies settling it"])
@pytest.mark.parametrize("values", [(1,), (1, 2)], ids=["one statement", "two"])
def test_a_retry_repeats_nothing_whichever_write_its_worker_died_at(scheduler, values, between):
    for steps in count():
        first, second = task(*(f"{steps}0{value}" for value in values)), task(-1)
        has_died = scheduler.dies(first, f"a{steps}", steps)
        if between == "dies settling it":
            scheduler.dies(second, f"b{steps}", steps % 4)
        if between:
            scheduler.tick(second, run=f"c{steps}").run()
        scheduler.tick(first, run=f"a{steps}", number=2).run()
        history = Journal(scheduler.runs[f"a{steps}", "t"], PROGRESS_KEY, Progress).record
        assert history.finished
        assert TaskJournal(scheduler.graph_store, "t").record.progress.finished
        if not has_died:
            break
    assert steps >= 8 * len(values)
    rows = [n for n in scheduler.rows if n > 0]
    assert rows == [100 * each + value for each in range(steps + 1) for value in values]
    assert TaskJournal(scheduler.graph_store, "t").record.instances == len(scheduler.rows)


@pytest.mark.parametrize("steps", range(9))
def test_a_retry_repeats_nothing_after_its_task_was_dropped_and_made_again(scheduler, steps):
    scheduler.dies(task(1), "a", steps)
    run_journal.forget_task(scheduler.graph_store, "t")
    scheduler.tick(task(1), number=2).run()
    assert scheduler.rows == [1]


def test_a_retry_stops_if_its_statement_may_have_been_crowded_out_of_the_orphans(scheduler, monkeypatch):
    monkeypatch.setattr(run_journal, "_ORPHANS_KEPT", 1)
    for value in range(3):
        scheduler.dies(task(value), str(value), _UNTIL_INTENT)
        scheduler.tick(task(9), run=f"after {value}").run()
    with pytest.raises(OutcomeUnknownError, match=r"may have been forgotten\. Check whether it ran"):
        scheduler.tick(task(0), run="0", number=2).run()
    scheduler.tick(task(1), run="1", number=2).run()
    scheduler.tick(task(3), run="later", is_first=True).run()
    assert scheduler.rows == [0, 1, 2, 3, 9, 9, 9]


@pytest.mark.parametrize(
    "status",
    [
        {"status": Status.QUARANTINED},
        {"paused_dag": True},
        {"failures": 1},
        {"alerted": True},
        {"subscribers": {"1": Subscription(frozenset(), pop_up=True)}},
    ],
    ids=lambda status: next(iter(status)),
)
def test_a_status_of_note_is_read(scheduler, status):
    stored = status_journal(scheduler.graph_store, "t")
    stored.record = replace(stored.record, **status)
    stored.save()
    assert not is_routine(scheduler.graph_store, task(1), scheduler.request("a"))


def test_a_run_is_routine_again_once_the_task_has_recovered(scheduler):
    with pytest.raises(Error):
        scheduler.admitted(task("nope"), "a")(task("nope")).run()
    scheduler.admitted(task(1), "b")(task(1)).run()
    assert scheduler.alerts[-2:] == ["failed", "recovered"]
    assert is_routine(scheduler.graph_store, task(1), scheduler.request("c"))


def test_what_a_larger_graph_has_left_is_read(scheduler):
    with StreamRunJournal(scheduler.graph_store, task(1)) as stream_run:
        stream_run.awaited = ["gone"]
    assert scheduler.admitted(task(1), "a")(task(1)).run().kind == "postponed"


def test_a_graph_that_has_lost_a_child_is_not_routine(scheduler):
    def in_file(graph):
        root = replace(graph.root, location=replace(graph.root.location, file="t.sql"))
        return replace(graph, tasks={**graph.tasks, "t": root})

    with roster_journal(scheduler.graph_store, "t") as roster:
        roster.follow_members(in_file(task(1, more="CREATE TASK c AFTER t AS SELECT 1")), scheduler.started)
    assert not is_routine(scheduler.graph_store, in_file(task(1)), scheduler.request("a"))


@pytest.mark.parametrize("meanwhile", ["another run fails", "a minute passes", "the body grows"])
def test_a_worker_reads_the_records_after_all_if(scheduler, meanwhile):
    start = scheduler.admitted(task(1), "a")
    if meanwhile == "another run fails":
        with pytest.raises(Error):
            scheduler.tick(task("nope"), run="b").run()
    scheduler.late = timedelta(minutes=meanwhile == "a minute passes")
    with status_journal(scheduler.graph_store, "t") as record:
        record.status = Status.QUARANTINED
    assert start(task(1, 2) if meanwhile == "the body grows" else task(1)).run().kind == "skipped"
