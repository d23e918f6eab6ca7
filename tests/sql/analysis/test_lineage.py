import random

import pytest
from sqlglot import exp
from sqlglot.optimizer.scope import traverse_scope

from airflow_maxcompute.sql.analysis.lineage import tables_read, tables_written
from airflow_maxcompute.sql.parser.dialect import parse
from airflow_maxcompute.sql.split import split


@pytest.mark.parametrize(
    ("sql", "read", "written"),
    [
        (
            "INSERT OVERWRITE TABLE P.`Out` PARTITION (ds='1') SELECT * FROM a JOIN b ON a.x = b.x",
            "a b",
            "p.out",
        ),
        (
            "WITH c AS (SELECT * FROM a) INSERT INTO t (x) SELECT x FROM c WHERE x IN (SELECT x FROM t)",
            "a t",
            "t",
        ),
        ("FROM a INSERT INTO t SELECT x INSERT INTO u SELECT y", "a", "t u"),
        (
            "MERGE INTO t USING s ON t.x = s.x WHEN MATCHED THEN UPDATE SET t.y = 1 "
            "WHEN NOT MATCHED THEN INSERT VALUES (1)",
            "s t",
            "t",
        ),
        ("UPDATE t SET x = 1; DELETE FROM u; TRUNCATE TABLE v", "t u", "t u v"),
        (
            "DROP TABLE IF EXISTS t; CREATE TABLE t STORED AS ALIORC AS SELECT * FROM a; "
            "CREATE TABLE e (x INT)",
            "a",
            "t",
        ),
        ("CREATE TABLE tmp AS SELECT 1; INSERT INTO t SELECT * FROM tmp; DROP TABLE tmp", "tmp", "t"),
        ("CREATE TABLE tmp AS SELECT 1; DROP TABLE t; ALTER TABLE tmp RENAME TO t", "tmp", "t"),
        ("WITH a AS (SELECT * FROM a), c (x) AS (SELECT 1) SELECT * FROM a, c, d", "a d", ""),
        ("WITH RECURSIVE r (n) AS (SELECT 1 UNION ALL SELECT n FROM r) SELECT * FROM r", "", ""),
        ("SELECT extract(day FROM d), x IS DISTINCT FROM y FROM a ORDER BY x, y", "a", ""),
        ("SELECT * FROM (a JOIN b USING (x)), (SELECT x, y FROM c) s, d", "a b c d", ""),
        ("SELECT * FROM VALUES (getdate()), (NULL) v (x), a LATERAL VIEW explode(m) e AS k, w", "a", ""),
        ("SELECT t.from, t.update FROM t WHERE ds = MAX_PT('P.a')", "p.a t", ""),
        ("CREATE TABLE e LIKE a; CLONE TABLE b PARTITION (ds='1') TO t; SHOW TABLES FROM p", "b", "t"),
        ("@v := SELECT * FROM a; INSERT INTO t SELECT * FROM @v", "a", "t"),
        ("SELECT 'INSERT INTO x' FROM a -- UPDATE y", "a", ""),
        ("SELECT * FROM a LATERAL VIEW explode(m) e AS k, w, b x, c WHERE k", "a b c", ""),
        ("SELECT * FROM a LATERAL VIEW explode(m) e AS k, p.b", "a p.b", ""),
        ("SELECT * FROM a LATERAL VIEW explode(m) e AS k, w LEFT JOIN b ON k, c", "a b c", ""),
        ("SELECT * FROM a LATERAL VIEW explode(m) e AS k, (b JOIN c), d", "a b c d", ""),
        ("SELECT * FROM a LATERAL VIEW OUTER explode(m) e, b", "a b", ""),
        ("SELECT * FROM cluster, a sort JOIN b ON minus > 0, c SORT BY x, y", "a b c cluster", ""),
        ("SELECT * FROM VALUES (1), (NULL) v (x), (a JOIN b)", "a b", ""),
        ("SELECT * FROM (WITH c AS (SELECT 1), d AS (SELECT 2) SELECT * FROM c, d, a) s", "a", ""),
        ("SELECT 1 FROM a WINDOW w AS (), b AS () UNION SELECT 1 FROM b", "a b", ""),
        ("WITH c AS (SELECT 1) SELECT * FROM v(a, c, p.b, NULL, getdate(), @x)", "a p.b v", ""),
        ("SELECT TRANSFORM(x) USING 'cat' AS y, z FROM a", "a", ""),
        ("SELECT x AS delete FROM a; CREATE TABLE e (update STRING)", "a", ""),
        ("SELECT partition_exists('a', '1'), table_exists('b')", "a", ""),
        ("SELECT max_pt(R'(a)')", "a", ""),
        ("MERGE INTO t AS x USING (a JOIN b) ON y WHEN MATCHED THEN DELETE", "a b t", "t"),
        ("DELETE FROM t x USING a, b WHERE y", "a b t", "t"),
        ("LOAD INTO TABLE t FROM LOCATION 'oss://x'", "", "t"),
        ("ALTER TABLE t PARTITION (ds='1') RENAME TO PARTITION (ds='2')", "t", "t"),
        ("ALTER TABLE t MERGE IF EXISTS PARTITION (h='1') OVERWRITE PARTITION (h='2')", "t", "t"),
        ("ALTER TABLE t PARTITION (ds='1') MERGE SMALLFILES; ALTER TABLE t RENAME COLUMN x TO y", "", ""),
        ("CREATE SNAPSHOT TABLE t CLONE a; RESTORE TABLE u TO LSN '1'; ANALYZE TABLE b", "a b", "t u"),
    ],
)
def test_what_statements_read_and_write(sql, read, written):
    assert (sorted(tables_read(split(sql))), tables_written(split(sql))) == (read.split(), written.split())


def random_query(chance, depth):
    """Tables, common tables, windows and columns share a few names, so that each may hide another."""

    def name():
        return chance.choice(["a", "b", "c", "d", "e", "sort", "cluster"])

    def inner():
        return f"({random_query(chance, depth - 1)})" if depth else "(SELECT 1)"

    def some(*forms):
        return chance.choice(forms)()

    def value():
        return some(
            name,
            lambda: f"{name()} {chance.choice(['IN', '=', 'IS DISTINCT FROM'])} {inner()}",
            lambda: f"coalesce({name()}, extract(day FROM {name()}))",
        )

    def source():
        alias = f"x{chance.getrandbits(40)}"
        return some(
            lambda: f"{chance.choice(['', 'p.'])}{name()} {alias}",
            lambda: f"{inner()} {alias}",
            lambda: f"({name()} {alias} JOIN {name()} {alias}_ USING ({name()}, {name()}))",
            lambda: f"(VALUES (1), (NULL)) {alias} ({name()})",
        )

    def join():
        return some(lambda: f", {source()}", lambda: f"LEFT JOIN {source()} ON {value()}")

    def select():
        lateral = some(str, lambda: f"LATERAL VIEW explode(m) v AS {name()}, {name()}")
        joins = " ".join(join() for _ in range(chance.randrange(3)))
        rest = some(
            str,
            lambda: f"WHERE {value()}",
            lambda: f"GROUP BY {name()}, {name()} HAVING {value()}",
            lambda: f"WINDOW w AS (ORDER BY 1), {name()} AS (ORDER BY 2)",
        )
        return f"SELECT {value()}, {value()} FROM {source()} {joins} {lateral} {rest}"

    common = some(str, str, lambda: f"WITH {chance.choice('ab')} AS {inner()}, c (n) AS {inner()}")
    return f"{common} {select()} {some(str, lambda: f'UNION ALL {select()}')}"


def test_the_scan_finds_the_tables_that_sqlglot_finds():
    chance = random.Random(0)
    for _ in range(200):
        (statement,) = split(random_query(chance, depth=1))
        tree = parse(statement)
        common = {
            id(table)
            for scope in traverse_scope(tree)
            for table in scope.tables
            if not table.db and table.name in scope.cte_sources
        }
        tables = [table for table in tree.find_all(exp.Table) if table.name and id(table) not in common]
        expected = {".".join(part.name for part in table.parts) for table in tables}
        assert set(tables_read([statement])) == expected, statement.text
