import pytest

from tests.engine.conftest import Session


@pytest.fixture(scope="module")
def shop():
    session = Session()
    with session.emulator:
        session.run("""
            CREATE TABLE p (id BIGINT) PARTITIONED BY (ds STRING, zone STRING);
            CREATE TABLE plain (id BIGINT, day STRING);
            INSERT INTO p PARTITION (ds='1', zone='n') VALUES (1);
            CREATE VIEW open AS SELECT id, ds AS day FROM p;
            CREATE VIEW closed AS SELECT id FROM p
        """)
        yield session


@pytest.mark.parametrize(
    "query",
    [
        "SELECT * FROM p WHERE id = 1 AND zone LIKE 'n%'",
        "SELECT * FROM p WHERE ds = MAX_PT('p')",
        "SELECT * FROM p WHERE substr(ds, 1, 6) = '1' OR (id = 2 AND zone = 's')",
        "SELECT * FROM p WHERE ds IN (SELECT day FROM plain)",
        "SELECT ds FROM p GROUP BY ds HAVING ds > '0'",
        "SELECT * FROM plain a LEFT JOIN p ON a.id = p.id AND ds = '1'",
        "SELECT * FROM plain a LEFT ANTI JOIN p ON a.id = p.id AND ds = '1'",
        "SELECT * FROM p a FULL JOIN p b ON a.id = b.id WHERE a.ds = '1' AND b.ds = '1'",
        "SELECT * FROM p a LEFT JOIN p b ON a.ds = b.ds WHERE a.ds = '1'",
        "SELECT * FROM p a JOIN p b USING (ds) WHERE ds = '1'",
        "SELECT * FROM (SELECT * FROM p WHERE ds = '1') a JOIN p b ON a.ds = b.ds",
        "SELECT * FROM (SELECT ds, count(*) FROM p GROUP BY ds) WHERE ds = '1'",
        "SELECT * FROM (SELECT ds FROM p UNION ALL SELECT zone FROM p) WHERE ds = '1'",
        "SELECT * FROM (SELECT ds, rank() OVER (PARTITION BY ds ORDER BY id) FROM p) WHERE ds = '1'",
        "SELECT * FROM p TABLESAMPLE (1 ROWS) LATERAL VIEW explode(array(1)) x AS n WHERE ds = '1'",
        "WITH c AS (SELECT * FROM p) SELECT * FROM c WHERE ds = '1'",
        "WITH unused AS (SELECT count(*) FROM p) SELECT 1",
        "SELECT * FROM open WHERE day = '1'",
        "FROM p INSERT INTO plain SELECT id, ds WHERE ds = '1'",
    ],
)
def test_a_filter_on_a_partition_column_is_enough(shop, query):
    shop.run(query)


@pytest.mark.parametrize(
    "query",
    [
        "SELECT * FROM p LIMIT 1",
        "SELECT max(ds) FROM p",
        "SELECT * FROM p WHERE ds = '1' OR id = 1",
        "SELECT * FROM p WHERE ds = id",
        "SELECT * FROM p WHERE ds = rand()",
        "SELECT id FROM p GROUP BY id HAVING max(ds) = '1'",
        "SELECT * FROM p LEFT JOIN plain a ON a.id = p.id AND ds = '1'",
        "SELECT * FROM p a FULL JOIN p b ON a.id = b.id AND a.ds = '1' AND b.ds = '1'",
        "SELECT * FROM p a JOIN p b ON a.ds = b.ds",
        "SELECT * FROM p a JOIN p b ON a.id = b.id WHERE a.ds = '1'",
        "SELECT * FROM plain a JOIN p ON day = ds",
        "SELECT * FROM plain a LEFT SEMI JOIN p ON a.id = p.id",
        "SELECT * FROM plain WHERE id IN (SELECT id FROM p)",
        "SELECT * FROM (SELECT * FROM p LIMIT 5) WHERE ds = '1'",
        "SELECT * FROM (SELECT ds, rank() OVER (ORDER BY id) FROM p) WHERE ds = '1'",
        "WITH c AS (SELECT * FROM p) SELECT * FROM c WHERE ds = '1' UNION ALL SELECT * FROM c",
        "SELECT * FROM open",
        "SELECT * FROM closed WHERE id = 1",
        "INSERT INTO plain SELECT id, ds FROM p",
        "FROM p INSERT INTO plain SELECT id, ds",
        "CREATE TABLE copy AS SELECT * FROM p",
    ],
)
def test_a_full_scan_needs_its_flag(shop, query):
    error = shop.error(query)
    assert error.code == "ODPS-0130071"
    assert "is full scan with all partitions" in error.message
    shop.run(f"SET odps.sql.allow.fullscan=true; {query}; SET odps.sql.allow.fullscan=false")
