import pytest

from airflow_maxcompute.backend import Job
from airflow_maxcompute.errors import DataError, ProgrammingError, ddl_failed
from airflow_maxcompute.sql.analysis.failed_scripts import harm_of_resending, may_change_answer

SCRIPT = {"odps.sql.submit.mode": "script"}
STEPS = SCRIPT | {"odps.sql.step.script.mode": "true"}
LAST = "INSERT INTO z SELECT 1"
ROTATE = "DROP TABLE IF EXISTS b; ALTER TABLE a RENAME TO b; CREATE TABLE a LIKE b"


@pytest.mark.parametrize(
    ("hints", "before", "is_harmful"),
    [
        (SCRIPT, ROTATE, True),
        (SCRIPT, "CLONE TABLE a TO b IF EXISTS OVERWRITE; TRUNCATE TABLE a", True),
        (SCRIPT, "ALTER TABLE a PARTITION (ds='new') RENAME TO PARTITION (ds='old')", True),
        (SCRIPT, "DROP TABLE IF EXISTS backup.a; CLONE TABLE a TO backup.a; TRUNCATE TABLE a", True),
        (SCRIPT, "CLONE TABLE p.a TO b IF EXISTS OVERWRITE; TRUNCATE TABLE a", True),
        (SCRIPT, "CLONE TABLE a TO b IF EXISTS OVERWRITE", False),
        (SCRIPT, "CLONE TABLE live.a TO test.a IF EXISTS OVERWRITE", False),
        (STEPS, "INSERT OVERWRITE TABLE clean.a SELECT * FROM raw.a", False),
        (SCRIPT, "DROP TABLE IF EXISTS z; CREATE TABLE z LIKE a", False),
        (SCRIPT, "INSERT INTO a SELECT 1", False),
        (STEPS, "INSERT INTO a SELECT 1", True),
        (STEPS, "UPDATE a SET n = n + 1", True),
        (STEPS, "DELETE FROM z WHERE ds = '1'", False),
        (STEPS, "DELETE FROM a WHERE n = (SELECT max(n) FROM a)", True),
        (STEPS, "INSERT OVERWRITE TABLE b SELECT * FROM a; DELETE FROM a WHERE ds = '1'", True),
        (SCRIPT, "ALTER MATERIALIZED VIEW v REBUILD", False),
        (STEPS, "INSERT OVERWRITE TABLE a SELECT * FROM b", False),
        (STEPS, "CREATE TEMPORARY TABLE a (n INT); INSERT INTO a SELECT 1", False),
    ],
)
def test_a_failed_script_may_be_resent_unless_what_stays_cannot_be_repeated(hints, before, is_harmful):
    assert bool(harm_of_resending(Job(f"{before}; {LAST}", hints), DataError(""), False)) is is_harmful


def test_only_steps_can_have_run_before_a_fault_of_compiling():
    jobs = (Job(f"{ROTATE}; {LAST}", hints) for hints in (SCRIPT, STEPS))
    assert [bool(harm_of_resending(job, ProgrammingError(""), False)) for job in jobs] == [False, True]


def test_only_steps_can_have_consumed_a_stream():
    jobs = (Job(f"INSERT OVERWRITE TABLE a SELECT * FROM s; {LAST}", hints) for hints in (SCRIPT, STEPS))
    assert [bool(harm_of_resending(job, DataError(""), True)) for job in jobs] == [False, True]


def test_ddl_that_fails_has_compiled_so_the_ddl_before_it_has_run():
    assert harm_of_resending(Job(f"{ROTATE}; {LAST}", SCRIPT), ddl_failed("it exists"), False)


def test_a_clone_consumes_no_stream():
    job = Job(f"CLONE TABLE a TO b IF EXISTS OVERWRITE; {LAST}", SCRIPT)
    assert not harm_of_resending(job, DataError(""), True)


@pytest.mark.parametrize(
    ("before", "condition", "may_change"),
    [
        ("ALTER TABLE z ADD IF NOT EXISTS PARTITION (ds='1')", "NOT partition_exists('z', '1')", True),
        ("CREATE TABLE IF NOT EXISTS z (n INT)", "NOT table_exists('p.z')", True),
        ("TRUNCATE TABLE z", "(SELECT count(*) FROM z) > 9", True),
        ("CREATE TABLE IF NOT EXISTS z (n INT)", "(SELECT count(*) FROM z) = 0", False),
        ("CREATE TABLE IF NOT EXISTS z LIKE a", "partition_exists('a', '1')", False),
        ("INSERT INTO a SELECT 1", "(SELECT count(*) FROM a) = 0", False),
    ],
)
def test_what_stays_changes_only_a_query_that_can_see_it(before, condition, may_change):
    job = Job(f"{before}; {LAST}", SCRIPT)
    assert may_change_answer(job, DataError(""), f"SELECT {condition}") is may_change
