import pytest
from odps.errors import InstanceTypeNotSupported
from odps.tunnel import InstanceTunnel

from airflow_maxcompute.backend import Job, run_job
from airflow_maxcompute.dbapi import Connection

OBJECTS = r"""
CREATE TABLE orders (id BIGINT NOT NULL PRIMARY KEY COMMENT '编号 | a\nb', sign STRING DEFAULT 'x | y'
    COMMENT '| 1 | paid |\n| 2 | sent |')
    PARTITIONED BY (ds STRING) TBLPROPERTIES ('transactional'='true');
CREATE VIEW recent AS SELECT id,
    NAMED_STRUCT('at', ds) AS place FROM orders;
CREATE STREAM fresh ON TABLE orders STRMPROPERTIES ('read_mode'='append') COMMENT 'say "hi"';
INSERT INTO orders PARTITION (ds='1') VALUES (1, 'a');
"""


@pytest.fixture(scope="module", autouse=True)
def objects(emulator):
    Connection(emulator).cursor().execute(OBJECTS)


@pytest.mark.parametrize(
    ("sql", "first"),
    [
        ("DESC orders", ("id", "BIGINT", None, None, None, False, "编号 | a\nb")),
        ("DESC EXTENDED orders", ("id", "BIGINT", False, None, True, False, "编号 | a\nb")),
        ("DESC recent", ("id", "BIGINT")),
        ("SHOW COLUMNS IN orders", ("id", "BIGINT")),
        ("DESC STREAM fresh", ("fresh", "local")),
        ("DESC SCHEMA default", ("default", "local")),
        ("SHOW TABLES", ("orders",)),
        ("SHOW VIEWS", ("recent",)),
        ("SHOW STREAMS", ("fresh",)),
        ("SHOW SCHEMAS", ("default",)),
        ("SHOW PARTITIONS orders", ("ds=1",)),
        ("SHOW HISTORY FOR TABLE orders", ("TABLE",)),
        ("EXPLAIN OUTPUT SELECT id FROM orders WHERE ds = '1'", ("name\ttype\n------------\nid\tBIGINT\n",)),
    ],
)
def test_the_client_reads_the_rows_that_the_emulator_gives(remote, emulator, proxy, sql, first):
    wired = run_job(remote, Job(sql))
    assert (wired, wired.rows[0][: len(first)]) == (run_job(emulator, Job(sql)), first)
    assert "downloads" not in {call.kind for call in proxy.calls}


def test_a_blank_listing_has_no_rows(remote):
    assert Connection(remote).cursor().execute("SHOW TABLES LIKE 'absent'").fetchall() == []


def test_pyodps_gets_text_and_no_session(remote):
    instance = remote.odps.execute_sql("SHOW TABLES")
    assert instance.open_reader(tunnel=False).raw == "ALIYUN$emulator:orders\nALIYUN$emulator:recent\n"
    with pytest.raises(InstanceTypeNotSupported):
        InstanceTunnel(remote.odps).create_download_session(instance)
