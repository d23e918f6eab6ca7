from datetime import timedelta

import pytest

from airflow_maxcompute.sql.analysis.lookbacks import UNBOUNDED, lookback
from airflow_maxcompute.sql.split import split

DAY = "to_date('${bizdate}', 'yyyymmdd')"


@pytest.mark.parametrize(
    ("condition", "days"),
    [
        ("ds = '${bizdate}'", 0),
        ("t.`DS` = ${bizdate} AND n > 0", 0),
        ("'${bizdate}' = ds", 0),
        ("(ds = '${bizdate}') AND t.ds = u.ds", 0),
        ("ds BETWEEN '${start}' AND '${bizdate}'", 0),
        ("ds >= '${start}' AND ds <= '${bizdate}' GROUP BY ds", 0),
        ("ds IN ('${start}', '${bizdate}')", 0),
        ("ds = MAX_PT('t')", 0),
        ("ds = CAST('${bizdate}' AS BIGINT)", 0),
        (f"ds = to_char(dateadd({DAY}, -1, 'dd'), 'yyyymmdd')", 1),
        (f"ds > to_char(date_sub(add_months({DAY}, -1), 7), 'yyyymmdd') AND ds <= '${{bizdate}}'", 38),
        ("ds = to_char(dateadd(getdate(), -12, 'hh'), 'yyyymmdd')", 0.5),
        ("true", None),
        ("ds <= '${bizdate}'", None),
        ("ds = '${bizdate}' AND u.ds < '${bizdate}'", None),
        ("ds >= '20260101'", None),
        ("ds = '${region}'", None),
        ("ds = ${bizdate} - 1", None),
        ("substr(ds, 1, 6) = '${month}'", None),
        ("ds >= concat(substr('${bizdate}', 1, 6), '01')", None),
        (f"ds >= to_char(dateadd({DAY}, -${{days}}, 'dd'), 'yyyymmdd')", None),
        ("ds IN (SELECT ds FROM u WHERE n < ${bizdate})", None),
    ],
)
def test_how_far_a_filter_reaches(condition, days):
    target = "INSERT OVERWRITE TABLE r PARTITION (ds = '${bizdate}')"
    (statement,) = split(f"{target} SELECT rank() OVER (PARTITION BY n) FROM t WHERE {condition}")
    found = lookback(statement, "ds", ["${bizdate}", "${start}", "${month}"])
    assert found == (UNBOUNDED if days is None else timedelta(days))
