"""WHEN checks follow their streams, and leave no trace in the history."""

from airflow_maxcompute.backend import Job, run_job, wait_for
from airflow_maxcompute.errors import Error
from airflow_maxcompute.sql.flags import WHEN_CHECK

MARK = {WHEN_CHECK: "true"}
HISTORY = "SELECT operation_text FROM information_schema.tasks_history"


def outcome(db, sql):
    try:
        result = run_job(db.emulator, Job(sql, MARK))
    except Error as error:
        return str(error)
    return list(result.columns), list(result.rows)


def test_answers_follow_the_stream(db):
    db.run("""
        CREATE TABLE t (id BIGINT NOT NULL PRIMARY KEY) TBLPROPERTIES ('transactional'='true');
        CREATE TABLE sink (id BIGINT);
        CREATE STREAM s ON TABLE t STRMPROPERTIES ('read_mode'='append')
    """)
    for change, has_data in [
        ("INSERT INTO t SELECT id FROM sink", False),
        ("INSERT INTO t VALUES (1)", True),
        ("DELETE FROM t WHERE id = 1", False),
        ("INSERT INTO t VALUES (2)", True),
        ("INSERT INTO sink SELECT id FROM s", False),
    ]:
        db.run(change)
        for _ in range(2):
            assert outcome(db, "SELECT stream_has_data('s')")[1] == [(has_data,)]


def test_checks_leave_no_history_and_stay_readable(db):
    first = db.emulator.submit(Job("SELECT true", MARK))
    wait_for(db.emulator, first)
    for _ in range(70):
        outcome(db, "SELECT false")
    outcome(db, "SELECT nothing")
    assert list(db.emulator.result(first).rows) == [(True,)]
    assert db.rows(HISTORY) == []


def test_the_mark_hides_no_write_and_no_key(db):
    run_job(db.emulator, Job("CREATE TABLE t (n BIGINT)", MARK))
    run_job(db.emulator, Job("SELECT true", MARK, key="once"))
    assert db.rows(HISTORY) == [("CREATE TABLE t (n BIGINT)",), ("SELECT true",)]
