"""A task that reads several dates waits for each, and is redone with each, however it spells the range."""

import pytest

from tests.tasks.dispatch.warehouses import TWO_FLOWS, copy, flow, task

TWO_BACK = "to_char(dateadd(to_date('${bizdate}', 'yyyymmdd'), -2, 'dd'), 'yyyymmdd')"
START = 'params.start = "${yyyymmdd-2}"'
LAST_THREE = "ds BETWEEN '${start}' AND '${bizdate}'"


def placed(place, where):
    body = copy("ads", "dwd", where)
    if place == "other flow":
        return TWO_FLOWS | {"b/flow.toml": flow("daily at 03:00", START), "b/ads.sql": body}
    if place == "same flow":
        return {
            "a/flow.toml": flow("daily at 02:00", START),
            "a/dwd.sql": copy("dwd", "src"),
            "a/ads.sql": body,
        }
    start, wait = ("AFTER dwd", {}) if place == "child" else ("daily at 03:00", {"wait_for": "dwd"})
    ads = task("ads", start, body, param__start="${yyyymmdd-2}", **wait)
    return {"t.sql": task("dwd", "daily at 02:00", copy("dwd", "src")) + ads}


@pytest.mark.parametrize(
    ("place", "where", "green", "last"),
    [
        ("written wait", LAST_THREE, [1, 5], 12),
        ("child", LAST_THREE, [1, 5], 12),
        ("other flow", f"ds >= {TWO_BACK} AND ds <= '${{bizdate}}'", [1, 5], 12),
        ("same flow", f"ds BETWEEN {TWO_BACK} AND '${{bizdate}}'", [1, 5], 12),
        ("other flow", "ds <= '${bizdate}'", [1], 115),
        ("written wait", "ds <= '${bizdate}'", [1], 115),
    ],
)
def test_no_date_is_green_on_a_range_with_a_gap(house, place, where, green, last):
    house.load(placed(place, where))
    house.fail("dwd", "20260302")
    house.until("06 12:00")
    assert sorted(house.rows("ads")) == green
    house.mend()
    house.set_source(1, 101)
    house.backfill("dwd", 1, 2)
    house.settle()
    assert [house.rows("ads")[day] for day in (1, 3, 5)] == [101, 106, last]


def test_a_week_is_redone_with_any_of_its_days(house):
    week = task(
        "weekly",
        "weekly on wed",
        copy("weekly", "dwd", LAST_THREE),
        param__start="${yyyymmdd-2}",
        wait_for="dwd",
    )
    house.load({"t.sql": task("dwd", "daily at 02:00", copy("dwd", "src")) + week})
    house.until("04 12:00")
    house.set_source(1, 101)
    house.backfill("dwd", 1)
    house.settle()
    assert house.rows("weekly") == {3: 106}


def test_a_running_total_may_go_through_a_second_file(house):
    both = """(SELECT n FROM src WHERE ds = '${bizdate}'
        UNION ALL SELECT n FROM total WHERE ds = '${yesterday}') u"""
    settings = flow("daily at 02:00", 'params.yesterday = "${yyyymmdd-1}"\n[tasks.dwd]\nafter = []')
    house.load(
        {"a/flow.toml": settings, "a/dwd.sql": copy("dwd", both, "true"), "a/total.sql": copy("total", "dwd")}
    )
    house.fail("total", "20260302")
    house.until("05 12:00")
    assert house.rows("total") == {1: 1}
    house.mend()
    house.backfill("total", 2)
    house.settle()
    assert house.rows("total") == {1: 1, 2: 3, 3: 6, 4: 10}
