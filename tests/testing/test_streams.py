"""Streams under tasks, as time passes."""

from datetime import timedelta

import pytest

from airflow_maxcompute.testing.rehearsal import RehearsalWarning

pytestmark = pytest.mark.filterwarnings("error::airflow_maxcompute.testing.rehearsal.RehearsalWarning")

ORDERS = """
    CREATE TABLE orders (id BIGINT NOT NULL PRIMARY KEY) TBLPROPERTIES ('transactional'='true');
    CREATE STREAM new_orders ON TABLE orders STRMPROPERTIES ('read_mode'='append');
    CREATE TABLE a (id BIGINT);
    CREATE TABLE b (id BIGINT);
"""


def test_a_stream_whose_consumer_keeps_failing_is_reported_and_keeps_its_changes(maxcompute, load):
    load(f"""{ORDERS}
        CREATE TASK t SCHEDULE='59 minutes' WHEN stream_has_data('new_orders')
        AS INSERT INTO a SELECT CAST('x' || id AS BIGINT) FROM new_orders;
    """)
    maxcompute.insert("orders", [(1,), (2,)])
    maxcompute.advance("23 hours", may_fail="t")
    with pytest.warns(RehearsalWarning, match="new_orders .* Past retention: real MaxCompute may") as told:
        maxcompute.advance("2 hours", may_fail="t")
    assert [warning.filename for warning in told] == [__file__]
    assert maxcompute.backlog("new_orders").age == timedelta(hours=25)
    maxcompute.insert("orders", [(3,)])
    assert maxcompute.sql("SELECT id, stream_has_data('new_orders') FROM new_orders") == [
        (number, True) for number in (1, 2, 3)
    ]


def test_a_consumer_that_comes_too_seldom_is_reported_though_it_catches_up(maxcompute, load):
    load(
        f"{ORDERS} CREATE TASK t SCHEDULE='weekly on wed at 06:00' AS INSERT INTO a SELECT id FROM new_orders"
    )
    maxcompute.insert("orders", [(1,)])
    with pytest.warns(RehearsalWarning, match="Past retention"):
        maxcompute.advance("7 days")
    assert maxcompute.backlog("new_orders").warning is None


def test_when_and_select_never_consume_and_a_script_feeds_two_tables(maxcompute, load):
    load(f"""{ORDERS}
        CREATE TASK peek SCHEDULE='10 seconds' WHEN stream_has_data('new_orders') AS SELECT * FROM new_orders;
        CREATE TASK fan_out SCHEDULE='1 minute' TASKPROPERTIES ('odps.sql.submit.mode'='script')
        WHEN stream_has_data('new_orders') AS BEGIN
          INSERT INTO a SELECT id FROM new_orders;
          INSERT INTO b SELECT id FROM new_orders;
        END;
    """)
    maxcompute.insert("orders", [(1,), (2,)])
    maxcompute.advance("3 minutes")
    assert [run.task for run in maxcompute.runs()] == ["peek"] * 5 + ["fan_out"]
    assert maxcompute.sql("SELECT id FROM a") == maxcompute.sql("SELECT id FROM b") == [(1,), (2,)]


def test_desc_counts_the_checks_of_the_watcher_and_of_runs_that_ask_again(maxcompute, load):
    load(f"""{ORDERS}
        CREATE STREAM other ON TABLE orders STRMPROPERTIES ('read_mode'='append');
        CREATE TASK adds SCHEDULE='10 seconds' WHEN stream_has_data('new_orders')
        AS INSERT INTO a SELECT id FROM new_orders;
        CREATE TASK replaces SCHEDULE='10 seconds' WHEN stream_has_data('other')
        AS INSERT OVERWRITE TABLE b SELECT id FROM other;
        CREATE TASK unwatched SCHEDULE='10 seconds' TASKPROPERTIES ('idle_runs'='true')
        WHEN false AS SELECT 1;
    """)
    maxcompute.insert("orders", [(1,)])
    maxcompute.advance("1 minute")
    described = [
        maxcompute.records(f"DESC EXTENDED TASK {name}")[0] for name in ("adds", "replaces", "unwatched")
    ]
    assert [fields["Checks"] for fields in described] == ["6", "7", "6"]
