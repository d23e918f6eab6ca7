"""Readers with the same waits share the search for what holds them up, and others do not."""

from airflow_maxcompute.tasks.dispatch import blockers
from tests.tasks.dispatch.warehouses import flow, guard

PLACE = "PARTITION (ds = '${bizdate}', part = '%s')"


def load(house, writers, filters):
    house.sql("CREATE TABLE IF NOT EXISTS log (n BIGINT) PARTITIONED BY (ds STRING, part STRING)")
    house.sql("CREATE TABLE IF NOT EXISTS counts LIKE log")
    files = {
        "w/flow.toml": flow("daily at 03:00"),
        "r/flow.toml": flow("daily at 02:00", 'deadline = "08:00"\nparams.start = "${yyyymmdd-1}"'),
    }
    for name in (f"w{number}" for number in range(writers)):
        files[f"w/{name}.sql"] = f"INSERT OVERWRITE TABLE log {PLACE % name} SELECT 1 WHERE {guard(name)}"
    for name, dates in filters.items():
        files[f"r/{name}.sql"] = (
            f"INSERT OVERWRITE TABLE counts {PLACE % name} SELECT count(*) FROM log WHERE ds {dates}"
        )
    house.load(files)


def test_more_readers_of_a_log_bring_no_more_looks_at_its_writers(house, monkeypatch):
    looks, unsettled = [], blockers._unsettled
    monkeypatch.setattr(blockers, "_unsettled", lambda *given: looks.append(given) or unsettled(*given))
    counts = []
    for day, readers in enumerate((1, 4), 2):
        load(house, 2, {f"r{number}": "= '${bizdate}'" for number in range(readers)})
        house.settle()
        looks.clear()
        house.until(f"{day:02} 12:00")
        counts.append(len(looks))
    assert counts[0] == counts[1] > 0
    assert house.sql("SELECT n FROM counts WHERE ds = '20260302'") == [(2,)] * 4


def test_readers_of_other_dates_each_wait_for_their_own(house):
    filters = {
        "by_filter": ">= to_char(dateadd(to_date('${bizdate}', 'yyyymmdd'), -1, 'dd'), 'yyyymmdd')",
        "by_parameter": "BETWEEN '${start}' AND '${bizdate}'",
        "one_date": "= '${bizdate}'",
    }
    load(house, 2, filters)
    house.fail("w1", "20260301")
    house.until("03 12:00")
    assert {name: house.states(name)[-1] for name in filters} == {
        "by_filter": "WAITING",
        "by_parameter": "WAITING",
        "one_date": "SUCCEEDED",
    }
    house.mend()
    house.backfill("w1", 1, more="ONLY")
    house.settle()
    assert {state for name in filters for state in house.states(name)} == {"SUCCEEDED"}
