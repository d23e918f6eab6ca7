"""Telling streams from tables. How MaxCompute refuses these statements is not documented, so is a guess."""

import pytest

from airflow_maxcompute.backend import NotAllowedError, UnreachableError
from airflow_maxcompute.dbapi import Connection
from airflow_maxcompute.engine import Emulator
from airflow_maxcompute.errors import parse_error
from airflow_maxcompute.tasks.running.streams import StreamFinder

OBJECTS = """
    CREATE TABLE {0}t (id BIGINT NOT NULL PRIMARY KEY) TBLPROPERTIES ('transactional'='true');
    CREATE STREAM {0}s ON TABLE {0}t STRMPROPERTIES ('read_mode'='append');
    CREATE VIEW {0}of_table AS SELECT id FROM t;
    CREATE VIEW {0}of_stream AS SELECT id FROM s;
    CREATE VIEW {0}of_view AS SELECT id FROM of_table UNION ALL SELECT id FROM of_stream;
"""
NAMES = ["t", "s", "of_table", "of_stream", "of_view", "absent"]
STREAMS = ["s", "of_stream", "of_view"]


class Project(Emulator):
    """Records its jobs, and fails those that hold `fault`'s text."""

    sent = ()
    fault = None

    def submit(self, job):
        self.sent = [*self.sent, job.sql]
        if self.fault and self.fault[0] in job.sql:
            raise self.fault[1]
        return super().submit(job)


def streams_among(project, names, hints):
    return list(filter(StreamFinder(project, hints).streams_behind, names))


@pytest.fixture
def project():
    with Project() as project:
        Connection(project).cursor().execute(OBJECTS.format("") + OBJECTS.format("other."))
        project.sent = []
        yield project


@pytest.mark.parametrize("prefix", ["", "local.", "other."])
def test_streams_and_views_of_them_are_found(project, prefix):
    found = streams_among(project, [prefix + name for name in NAMES], {"odps.sql.submit.mode": "script"})
    assert found == [prefix + name for name in STREAMS]


def test_a_name_means_what_it_does_in_the_default_schema(project):
    hints = {"odps.namespace.schema": "true", "odps.default.schema": "sales"}
    Connection(project, hints).cursor().execute(f"""CREATE SCHEMA sales;
        {OBJECTS.format("").replace("STREAM s ", "STREAM t2 ").replace("FROM s;", "FROM t2;")}""")
    assert streams_among(project, ["s", "t2", "default.s", "of_view"], hints) == [
        "t2",
        "default.s",
        "of_view",
    ]


@pytest.mark.parametrize(
    ("names", "jobs"),
    [
        ([], []),
        (["s"], ["SHOW STREAMS"]),
        (["s", "t", "absent"], ["SHOW STREAMS", "SHOW VIEWS"]),
        (["other.s"], ["DESC STREAM `other`.`s`"]),
    ],
)
def test_it_takes_few_jobs(project, names, jobs):
    streams_among(project, names, {})
    assert project.sent == jobs


@pytest.mark.parametrize("listing", ["SHOW STREAMS", "SHOW VIEWS"])
def test_an_account_that_may_not_list_asks_for_each_name(project, listing):
    project.fault = listing, NotAllowedError("no List privilege")
    assert streams_among(project, NAMES, {}) == STREAMS


def test_a_project_without_the_feature_has_none(project):
    project.fault = "STREAM", parse_error("invalid token")
    assert streams_among(project, NAMES, {}) == []
    assert project.sent == ["SHOW STREAMS"]
    assert streams_among(project, ["other.t", "other.of_table"], {}) == []


@pytest.mark.parametrize("statement", ["SHOW STREAMS", "SHOW VIEWS", "DESC STREAM", "SHOW CREATE"])
def test_an_outage_is_not_taken_for_an_answer(project, statement):
    project.fault = statement, UnreachableError("no answer")
    with pytest.raises(UnreachableError):
        streams_among(project, [*NAMES, "other.s"], {})
