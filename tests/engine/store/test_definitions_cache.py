"""The cache of definitions never disagrees with a transaction's snapshot."""

from concurrent.futures import ThreadPoolExecutor

from airflow_maxcompute.engine.store.database import Database


def test_begin_takes_the_snapshot():
    database = Database(None)
    with database.cursor() as reader, database.cursor() as writer:
        reader.begin()
        writer.execute("INSERT INTO project_flags VALUES ('a', 'b')")
        assert reader.execute("FROM project_flags").fetchall() == []
    database.close()


def test_readers_see_a_version_together_with_its_rows(db):
    db.run("CREATE TABLE t (id BIGINT NOT NULL PRIMARY KEY) TBLPROPERTIES ('transactional'='true')")
    with ThreadPoolExecutor() as pool:
        writing = pool.submit(db.run, "".join(f"INSERT INTO t VALUES ({n});" for n in range(60)))
        while not writing.done():
            assert db.rows("SELECT get_latest_version('t') - count(*) FROM t") == [(1,)]
        writing.result()
