"""The fixture's dispatcher looks only at the graphs that a change concerns, and misses nothing by that."""

import random
from collections import Counter
from contextlib import closing

import pytest

from airflow_maxcompute.testing import dispatcher
from airflow_maxcompute.testing.agenda import Agenda
from airflow_maxcompute.testing.rehearsal import Rehearsal
from tests.tasks.dispatch.warehouses import Warehouse, guard, task


def dated(name, schedule, **properties):
    return task(name, schedule, f"SELECT {guard(name, '${gmtdate}')};", **properties)


def chain(
    hours="USING CRON 5 */6 * * *", middle="daily at 19:00", end="daily at 20:00", by="23:00", **properties
):
    tasks = [
        dated("log", hours, **properties),
        dated("middle", middle, wait_for="log"),
        dated("report", end, wait_for="middle", deadline=by, alert_after="1 hour"),
        dated("other", "daily at 21:00", deadline="23:00"),
    ]
    return {"t.sql": "".join(tasks)}


@pytest.mark.parametrize("hour", [8, 13], ids=["before their cycle", "while report waits for middle"])
def test_a_run_that_ends_well_brings_no_look_at_the_graphs_downstream(house, monkeypatch, hour):
    house.load(chain(hours="hourly", middle="daily at 19:00", end="daily at 12:30", by="08:00"))
    house.until(f"03 {hour:02}:45")
    looks, dispatch = Counter(), dispatcher.dispatch

    def counted(snapshot, graph, *ended):
        looks[graph.name] += 1
        return dispatch(snapshot, graph, *ended)

    monkeypatch.setattr(dispatcher, "dispatch", counted)
    house.until(f"03 {hour + 3:02}:15")
    assert looks == {"log": 3}


@pytest.mark.parametrize("mishap", ["fails", "is suspended"])
def test_a_deadline_warns_at_the_tick_that_is_left_open_two_graphs_away(house, mishap):
    house.load(chain())
    house.until("02 03:00")
    if mishap == "fails":
        house.fail("log", "20260302")
    else:
        house.sql("ALTER TASK log SUSPEND")
    house.until("02 12:00")
    assert [(f"{each.raised:%d %R}", each.task) for each in house.alerts("deadline")] == [
        ("02 06:05", "report")
    ]


def story(seed, write_files):
    draw = random.Random(seed)
    with closing(Rehearsal()) as project:
        house = Warehouse(project, write_files)
        middle, end = (f"daily at {draw.randrange(24):02}:30" for _ in range(2))
        retries = {"schedule_strategy": 1, "retry_delay": "5 hours"} if seed % 2 else {}
        house.load(chain(middle=middle, end=end, **retries))
        for _ in range(12):
            name, day = draw.choice(["log", "middle", "report"]), project.now.day
            match draw.randrange(7):
                case 0:
                    house.fail(name, f"202603{day:02}")
                case 1:
                    house.sql(f"ALTER TASK {name} SUSPEND")
                case 2 if day > 2:
                    house.mend()
                    house.backfill(name, day - 2)
                case 3:
                    house.mend()
                case _:
                    house.sql(f"ALTER TASK {name} RESUME")
            project.advance(f"{draw.randint(1, 12)} hours", may_fail=True)
        runs = [(run.task, run.tick, run.outcome, run.tries) for run in project.runs()]
        return runs, [(each.raised, each.text) for each in project.alerts]


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(6))
def test_looking_at_every_graph_each_time_changes_no_run_and_no_alert(seed, write_files, monkeypatch):
    sparing, take_due = story(seed, write_files), Agenda.take_due
    monkeypatch.setattr(
        Agenda, "take_due", lambda self, *given: take_due(self, *given) | self.warehouse.graphs.keys()
    )
    assert story(seed, write_files) == sparing
