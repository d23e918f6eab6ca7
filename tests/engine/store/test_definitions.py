"""The definitions in memory never disagree with a transaction's snapshot."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import pytest

from airflow_maxcompute import connect
from airflow_maxcompute.engine.store.admission import Admission
from airflow_maxcompute.engine.store.database import Database
from airflow_maxcompute.engine.store.definitions import CommittedDefinitions, Definition
from airflow_maxcompute.engine.store.transaction import Transaction

KEYED = "CREATE TABLE t (id BIGINT NOT NULL PRIMARY KEY) TBLPROPERTIES ('transactional'='true')"
KEPT, DROPPED, ADDED = (("project", "default", name) for name in ("kept", "dropped", "added"))


def test_begin_takes_the_snapshot():
    database = Database(None)
    with database.cursor() as reader, database.cursor() as writer:
        reader.begin()
        writer.execute("INSERT INTO project_flags VALUES ('a', 'b')")
        assert reader.execute("FROM project_flags").fetchall() == []
    database.close()


def test_readers_see_a_version_together_with_its_rows(db):
    db.run(KEYED)
    with ThreadPoolExecutor() as pool:
        writing = pool.submit(db.run, "".join(f"INSERT INTO t VALUES ({n});" for n in range(60)))
        while not writing.done():
            assert db.rows("SELECT get_latest_version('t') - count(*) FROM t") == [(1,)]
        writing.result()


def test_a_snapshot_keeps_its_definitions_while_others_commit():
    committed = CommittedDefinitions(None)

    def commit(changes):
        with committed.snapshot(int, None) as writer:
            writer.changed |= changes
            committed.commit(writer, int)

    old, new = Definition("table"), Definition("view")
    commit({KEPT: old, DROPPED: old})
    with committed.snapshot(int, None) as reader:
        commit({KEPT: new, DROPPED: None, ADDED: new})
        commit({KEPT: None})
        assert reader.all() == {KEPT: old, DROPPED: old}
        assert [reader.get(name) for name in (KEPT, DROPPED, ADDED)] == [old, old, None]
    with committed.snapshot(int, None) as reader:
        assert reader.all() == {ADDED: new}


@pytest.mark.parametrize("is_stored", [True, False])
def test_the_file_decides_about_a_commit_that_is_under_way_or_failed(tmp_path, is_stored):
    with closing(Database(tmp_path)) as database:
        committed = database.definitions

        @contextmanager
        def transaction():
            with (
                database.cursor() as cursor,
                committed.snapshot(cursor.begin, lambda *query: cursor.execute(*query).fetchall()) as seen,
            ):
                yield cursor, seen

        def names():
            with transaction() as (_, seen):
                return [*seen.all()]

        def commit():
            assert names() == []
            if is_stored:
                cursor.commit()
            assert names() == [ADDED] * is_stored
            raise OSError("the disk is full")

        with transaction() as (cursor, writer):
            writer.changed[ADDED] = Definition("view", "{}")
            writer.write()
            with pytest.raises(OSError, match="full"):
                committed.commit(writer, commit)
        assert names() == [ADDED] * is_stored


def test_a_checkpoint_leaves_the_rowids_of_a_change_alone(tmp_path):
    with closing(Database(tmp_path)) as database, database.cursor() as other:
        other.execute("CREATE TABLE t AS FROM range(250000); CHECKPOINT; DELETE FROM t WHERE range < 200000")
        admission = Admission(1, bool)
        transaction = Transaction(database, admission, admission.join(0, needs_slot=False))

        def work():
            transaction.hold_rowids()
            other.execute("CHECKPOINT")
            return transaction.execute("SELECT min(rowid) FROM t")

        assert transaction.run(work) == [(200_000,)]


def test_versions_and_offsets_outlast_a_restart(tmp_path):
    with connect(tmp_path) as connection:
        connection.cursor().execute(
            f"{KEYED}; CREATE STREAM s ON TABLE t STRMPROPERTIES ('read_mode'='cdc');"
            + "".join(f"INSERT INTO t VALUES ({n});" for n in range(20))
        )
    with connect(tmp_path) as connection:
        execute = connection.cursor().execute
        assert execute("SELECT count(*), count(__meta_timestamp) FROM s").fetchall() == [(20, 20)]
        assert execute("SELECT get_latest_version('t', 1), get_latest_version('t', 20)").fetchall() == [
            (21, 2)
        ]
        assert execute("SELECT count(*) FROM t VERSION AS OF 4").fetchall() == [(3,)]
