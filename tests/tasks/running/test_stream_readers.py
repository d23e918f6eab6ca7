"""A graph without a WHEN keeps its staged rows, however it comes by its stream."""

import pytest

from airflow_maxcompute.dbapi import Connection
from tests.tries import Tries, graph_of

SCHEMAS = "SET odps.namespace.schema=true;"
IN_ODS = f"{SCHEMAS} SET odps.default.schema=ods;"
STREAM = "CREATE STREAM IF NOT EXISTS %s ON TABLE src VERSION AS OF 1 STRMPROPERTIES ('read_mode'='append');"
TABLES = f"""
    CREATE TABLE src (id BIGINT NOT NULL PRIMARY KEY) TBLPROPERTIES ('transactional'='true'); {STREAM % "s"}
    CREATE TABLE stage (id BIGINT); CREATE TABLE facts (id BIGINT); CREATE TABLE broken (flag BIGINT);
    INSERT INTO broken VALUES (1); INSERT INTO src VALUES (1);
"""
ROOT = "CREATE TASK t SCHEDULE='1 minute' AS"
VIEW = "CREATE OR REPLACE VIEW %s AS SELECT id FROM %s;"


def body(source, first=""):
    return f"""BEGIN {first} INSERT OVERWRITE TABLE stage SELECT id FROM {source};
        INSERT INTO facts SELECT id FROM stage
        WHERE failif(id > 0 AND (SELECT count(*) FROM broken) > 0, 'no');
        END;"""


def published(maxcompute):
    maxcompute.advance("1 minute", may_fail=True)
    maxcompute.sql("TRUNCATE TABLE broken; INSERT INTO src VALUES (2)")
    maxcompute.advance("3 minutes")
    return sorted(maxcompute.sql("SELECT id FROM facts"))


@pytest.mark.parametrize(
    "tasks",
    [
        f"{ROOT} SELECT 1; {IN_ODS} CREATE TASK c AFTER t AS {body('s')}",
        f"{ROOT} {body('s', IN_ODS)}",
        f"{ROOT} {body('w', IN_ODS + VIEW % ('w', 's'))}",
    ],
    ids=["child", "body", "view"],
)
def test_each_step_names_a_stream_by_its_own_hints(maxcompute, write_files, tasks):
    maxcompute.load(write_files({"t.sql": tasks}))
    maxcompute.sql(f"{SCHEMAS} CREATE SCHEMA ods; {IN_ODS} {TABLES}")
    assert published(maxcompute) == [(1,), (2,)]


@pytest.mark.parametrize(
    "tasks",
    [
        f"{ROOT} {body('x', VIEW % ('w', 's') + VIEW % ('x', 'w'))}",
        f"{ROOT} {body('own', STREAM % 'own')}",
        f"{ROOT} BEGIN {VIEW % ('w', 's')} END; CREATE TASK c AFTER t AS {body('w')}",
        f"{VIEW % ('w', 'src')} {VIEW % ('x', 'w')} {ROOT} {body('x', VIEW % ('w', 's'))}",
    ],
    ids=["views", "stream", "parent", "below_a_view"],
)
def test_a_graph_may_create_what_it_reads(maxcompute, tasks):
    maxcompute.sql(TABLES + tasks)
    assert published(maxcompute) == [(1,), (2,)]


def test_the_project_is_not_asked_about_a_table_that_the_graph_writes(emulator, monkeypatch):
    Connection(emulator).cursor().execute(TABLES)
    sent, submit = [], emulator.submit
    monkeypatch.setattr(emulator, "submit", lambda job: sent.append(job.sql) or submit(job))
    graph = graph_of(f"""{ROOT} BEGIN INSERT OVERWRITE TABLE local.stage SELECT id FROM local.src;
        INSERT INTO local.facts SELECT id FROM local.stage; END""")
    Tries(emulator).tick(graph).run()
    assert {sql.split()[-1] for sql in sent if not sql.startswith("INSERT")} == {"`local`.`src`"}
