"""The rounds that Airflow makes over a project's streams, every five minutes."""

from datetime import UTC, datetime, timedelta

import pytest

from airflow_maxcompute.backend import NotAllowedError, UnreachableError
from airflow_maxcompute.dbapi import Connection
from airflow_maxcompute.engine import Emulator
from airflow_maxcompute.errors import parse_error, semantic_error
from airflow_maxcompute.remote.backend import RemoteBackend
from airflow_maxcompute.server import Server
from airflow_maxcompute.tasks.running import streams
from airflow_maxcompute.tasks.running.retention_alerts import RetentionCheck, Source
from airflow_maxcompute.tasks.state.journal import MemoryStore
from tests.faults import FaultProxy

START = datetime(2026, 3, 1, tzinfo=UTC)
ROUND = timedelta(minutes=5)


def stream(name, hours=4):
    return f"""
        CREATE TABLE {name}_table (id BIGINT NOT NULL PRIMARY KEY)
        TBLPROPERTIES ('transactional'='true', 'acid.data.retain.hours'='{hours}');
        CREATE STREAM {name} ON TABLE {name}_table STRMPROPERTIES ('read_mode'='append');
    """


def behind(name):
    return f"{stream(name)} INSERT INTO {name}_table VALUES (1);"


class Project(Emulator):
    """Records its jobs, and fails those that hold the text of one of its `faults`."""

    def __init__(self):
        self.now, self.store, self.sent, self.faults = START, MemoryStore(), [], {}
        self.heard, self.mail_works = [], True
        super().__init__(clock=lambda: self.now)

    def submit(self, job):
        self.sent.append(job.sql)
        for text, error in self.faults.items():
            if text in job.sql:
                raise error
        return super().submit(job)

    def sql(self, text):
        Connection(self).cursor().execute(text)
        self.sent.clear()

    def rounds(self, hours, readers, backend=None):
        """Make a round now and every five minutes, and return the faults of the last."""
        sources = {Source(name): tasks for name, tasks in readers.items()}
        end = self.now + timedelta(hours=hours)
        while True:
            check = RetentionCheck(backend or self, self.store, "c", self._hear, lambda: self.now)
            check.run(sources)
            if self.now >= end:
                return check.faults
            self.now += ROUND

    def _hear(self, alert):
        if self.mail_works:
            self.heard.append((f"{alert.tick:%H:%M}", alert.task, " ".join(alert.detail.split()[1:4])))
        return self.mail_works


@pytest.fixture
def project():
    with Project() as project:
        yield project


def test_each_reader_hears_once_of_each_stage_of_each_offset(project):
    project.sql(behind("s"))
    readers = {"s": ["a", "b"], "local.s": ["a"], "s_table": ["c"]}
    project.rounds(10, readers)
    assert project.heard == [
        ("03:00", "a", "local.s is near"),
        ("03:00", "b", "local.s is near"),
        ("04:05", "a", "local.s is past"),
        ("04:05", "b", "local.s is past"),
    ]
    project.sql("CREATE TABLE seen AS SELECT id FROM s; INSERT INTO s_table VALUES (2)")
    project.rounds(3, readers)
    assert project.heard[4:] == [("13:00", "a", "local.s is near"), ("13:00", "b", "local.s is near")]


def test_a_change_just_after_a_look_is_not_noticed_late(project):
    project.sql(stream("s"))
    project.rounds(0, {"s": ["a"]})
    project.sql("INSERT INTO s_table VALUES (1)")
    project.rounds(3, {"s": ["a"]})
    assert project.heard == [("03:00", "a", "local.s is near")]


def test_a_stream_that_is_made_after_its_reader_is_found(project):
    project.rounds(0, {"s": ["a"]})
    project.sql(stream("s", hours=1) + "INSERT INTO s_table VALUES (1)")
    project.rounds(1, {"s": ["a"]})
    assert project.heard == [("00:45", "a", "local.s is near")]


def test_a_new_reader_of_a_stream_that_is_past_hears_at_once(project):
    project.sql(behind("s"))
    project.rounds(5, {"s": ["a"]})
    project.rounds(0, {"s": ["a", "b"]})
    assert project.heard[2:] == [("05:00", "b", "local.s is past")]


def test_idle_streams_cost_two_jobs_each_in_six_hours_and_the_listing(project):
    project.sql("".join(stream(f"s{n}", hours=24) for n in range(20)))
    project.rounds(5.9, {f"s{n}": ["a"] for n in range(20)})
    listings = project.sent.count("SHOW STREAMS")
    assert (listings, len(project.sent) - listings) == (24, 20 * 2)


def test_a_round_that_is_cut_short_has_begun_with_the_streams_that_were_behind(project):
    project.sql(stream("idle") + behind("s"))
    project.rounds(0, {"idle": ["a"], "s": ["b"]})
    project.now += timedelta(hours=3)
    project.faults["DESC STREAM `idle`"], seen = TimeoutError(), {}
    check = RetentionCheck(
        project, project.store, "c", project._hear, lambda: project.now, observe=seen.setdefault
    )
    with pytest.raises(TimeoutError):
        check.run({Source("idle"): ["a"], Source("s"): ["b"]})
    assert (project.heard, [*seen]) == ([("03:00", "b", "local.s is near")], ["local.s"])


def test_an_alert_that_nobody_got_is_sent_again(project):
    project.sql(behind("s"))
    project.mail_works = False
    project.rounds(3, {"s": ["a"]})
    project.mail_works = True
    project.rounds(1, {"s": ["a"]})
    assert project.heard == [("03:15", "a", "local.s is near")]


@pytest.mark.parametrize("error", [NotAllowedError("denied"), UnreachableError("no answer")])
def test_a_stream_that_cannot_be_read_hides_no_other_and_is_tried_again(project, error):
    project.sql(behind("bad") + behind("good") + behind("orphan") + "DROP TABLE orphan_table")
    readers = {"bad": ["a"], "good": ["a"], "orphan": ["a"]}
    project.faults["`bad`"] = error
    assert set(project.rounds(3, readers)) == {"bad", "orphan"}
    project.faults.clear()
    assert set(project.rounds(0, readers)) == {"orphan"}
    assert project.heard == [("03:00", "a", "local.good is near"), ("03:00", "a", "local.bad is near")]


@pytest.mark.slow
def test_a_job_that_hangs_is_given_up(project, monkeypatch):
    monkeypatch.setattr(streams, "JOB_TIMEOUT", timedelta(0))
    project.sql(behind("s"))
    with Server(project, timezone=project.timezone) as server, FaultProxy(server.address) as proxy:
        proxy.hold("SHOW STREAMS")
        faults = project.rounds(0, {"s": ["a"]}, RemoteBackend(proxy.address))
        assert "SHOW STREAMS did not end" in str(faults["s"])
        assert "stop" in [call.kind for call in proxy.calls]


def test_a_table_that_has_forgotten_the_oldest_change_still_gives_the_last_alert(project):
    """That MaxCompute refuses the time of an expired version is a guess."""
    project.sql(behind("s"))
    project.rounds(4, {"s": ["a"]})
    project.faults["get_latest_timestamp"] = semantic_error("no such version")
    assert project.rounds(1, {"s": ["a"]}) == {}
    assert project.heard[1:] == [("04:05", "a", "local.s is past")]


def test_a_project_without_streams_gives_no_fault(project):
    """That such a project cannot parse the statements is a guess."""
    project.faults["STREAM"] = parse_error("invalid token")
    assert project.rounds(1, {"t": ["a"], "other.t": ["a"]}) == {}


def test_what_no_task_has_read_for_a_week_is_forgotten(project):
    project.sql(behind("s"))
    project.rounds(0, {"s": ["a"]})
    assert "local.s" in str(project.store)
    project.now += timedelta(days=8)
    project.rounds(0, {f"t{n}": ["a"] for n in range(100)})
    assert "local.s" not in str(project.store)
