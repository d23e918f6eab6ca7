"""A stream's readers hear of its retention, whatever keeps them from consuming it."""

from datetime import datetime

import pytest

from airflow_maxcompute.engine import Emulator
from airflow_maxcompute.testing.rehearsal import RehearsalWarning

pytestmark = pytest.mark.filterwarnings("error::airflow_maxcompute.testing.rehearsal.RehearsalWarning")

ORDERS = """
    CREATE TABLE {0}orders (id BIGINT NOT NULL PRIMARY KEY)
    TBLPROPERTIES ('transactional'='true', 'acid.data.retain.hours'='4');
    CREATE STREAM {0}s ON TABLE {0}orders STRMPROPERTIES ('read_mode'='append');
    CREATE VIEW {0}v AS SELECT id FROM s;
    CREATE TABLE {0}a (id BIGINT);
"""
COPY = "AS INSERT INTO a SELECT id FROM s"
FAIL = "AS INSERT INTO a SELECT CAST('x' || id AS BIGINT) FROM s"
RARE = "SCHEDULE='yearly on 01-01'"
BOTH = [("t", datetime(2026, 3, 1, 15), "near"), ("t", datetime(2026, 3, 1, 16, 0, 1), "past")]


def heard(maxcompute):
    alerts = (alert for alert in maxcompute.alerts if alert.kind == "retention")
    return [(alert.task, alert.raised, alert.detail.split()[3]) for alert in alerts]


def fall_behind(maxcompute):
    with pytest.warns(RehearsalWarning, match="Past retention") as warnings:
        maxcompute.advance("12 hours", may_fail=True)
    assert len(warnings) == 1
    return heard(maxcompute)


@pytest.mark.parametrize(
    ("task", "then"),
    [
        (f"SCHEDULE='30 minutes' {FAIL}", None),
        (f"SCHEDULE='30 minutes' TASKPROPERTIES ('quarantine'='1') {FAIL}", None),
        (f"SCHEDULE='30 minutes' WHEN table_exists('never') {COPY}", None),
        (f"SCHEDULE='30 minutes' WHEN stream_has_data('s') {COPY}", "ALTER TASK t SUSPEND"),
        (f"{RARE} {COPY}", None),
        (f"{RARE} AS INSERT INTO a SELECT id FROM v JOIN local.s USING (id)", None),
        (f"{RARE} AS INSERT INTO a SELECT id FROM v", None),
        (f"{RARE} TASKPROPERTIES ('param.db'='local') AS INSERT INTO a SELECT id FROM ${{db}}.s", None),
        (f"{RARE} TASKPROPERTIES ('odps.sql.submit.mode'='script') {COPY}", None),
        (f"{RARE} WHEN stream_has_data('s') AS SELECT 1", None),
        (f"AFTER parent {COPY}; CREATE TASK parent {RARE} AS SELECT id FROM orders", None),
    ],
)
def test_a_reader_hears_when_it_is_near_and_when_it_is_past(maxcompute, load, task, then):
    load(f"{ORDERS.format('')} CREATE TASK t {task};")
    if then:
        maxcompute.sql(then)
    maxcompute.insert("orders", [(1,)])
    assert fall_behind(maxcompute) == BOTH


def test_a_stream_of_another_project(maxcompute, load):
    load(f"{ORDERS.format('other.')} CREATE TASK t {RARE} AS INSERT INTO other.a SELECT id FROM other.v;")
    maxcompute.insert("other.orders", [(1,)])
    assert fall_behind(maxcompute) == BOTH


def test_tables_cost_no_lookup_and_a_stream_that_a_task_makes_later_is_watched(maxcompute, load, monkeypatch):
    make = "CREATE STREAM other.s ON TABLE other.orders STRMPROPERTIES ('read_mode'='append')"
    maxcompute.sql(ORDERS.format("other.").split(";")[0])
    load(f"""CREATE TASK t {RARE} AS SELECT id FROM other.s JOIN other.orders USING (id);
        CREATE TASK maker SCHEDULE='USING CRON 0 12 2 3 * Asia/Shanghai'
        AS BEGIN {make}; INSERT INTO other.orders VALUES (1); END;""")
    sent, submit = [], Emulator.submit
    monkeypatch.setattr(Emulator, "submit", lambda self, job: sent.append(job.sql) or submit(self, job))
    maxcompute.advance("23 hours")
    assert sent == []
    assert [stage for *_, stage in fall_behind(maxcompute)] == ["near", "past"]


def test_a_stream_in_the_tasks_own_schema(maxcompute):
    maxcompute.advance(to="2026-03-01 12:00")
    maxcompute.sql(f"""SET odps.namespace.schema=true; CREATE SCHEMA sales; {ORDERS.format("sales.")}
        INSERT INTO sales.orders VALUES (1);
        CREATE TASK t {RARE}
        TASKPROPERTIES ('odps.namespace.schema'='true', 'odps.default.schema'='sales') {COPY}""")
    assert fall_behind(maxcompute) == BOTH


def test_a_task_that_asks_for_no_failures_does_not_hear(maxcompute, load):
    load(f"{ORDERS.format('')} CREATE TASK t {RARE} TASKPROPERTIES ('alerts'='success') {COPY};")
    maxcompute.insert("orders", [(1,)])
    assert fall_behind(maxcompute) == []


def test_a_reader_that_keeps_up_hears_nothing(maxcompute, load):
    load(f"{ORDERS.format('')} CREATE TASK t SCHEDULE='30 minutes' {COPY};")
    for number in range(6):
        maxcompute.insert("orders", [(number,)])
        maxcompute.advance("1 hour")
    assert maxcompute.alerts == []


def test_a_stream_that_is_consumed_in_time_gives_one_alert_which_says_what_to_do(maxcompute, load):
    load(f"{ORDERS.format('')} CREATE TASK t SCHEDULE='daily at 15:30' {COPY};", timezone="Asia/Shanghai")
    maxcompute.insert("orders", [(1,)])
    maxcompute.advance("2 days")
    assert [alert.text for alert in maxcompute.alerts] == [
        "MaxCompute task t reads a stream that may lose changes (tick 2026-03-01 15:00:00).\n"
        "Stream local.s is near its retention: its oldest unread change, after version 1, is 3.0 hours old, "
        "and local.orders keeps changes for 4 hours. Consume it soon, or raise the retention."
    ]
