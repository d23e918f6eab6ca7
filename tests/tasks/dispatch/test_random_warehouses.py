"""Whatever fails in a random warehouse, its repairs end with the rows of a run that never failed.

FUZZ_SCALE multiplies the number of seeds, and FUZZ_SEED is the first.
"""

import os
import random
from datetime import timedelta

import pytest

from tests.tasks.dispatch.mishaps import Operation, business_date
from tests.tasks.dispatch.random_warehouses import DAY, END, Design, filled

FIRST_SEED = int(os.environ.get("FUZZ_SEED", "0"))
SCALE = float(os.environ.get("FUZZ_SCALE", "1"))

# The timeout is what catches an endless loop.
pytestmark = [pytest.mark.slow, pytest.mark.timeout(60)]


def seeds(count):
    return range(FIRST_SEED, FIRST_SEED + round(count * SCALE))


@pytest.fixture
def operation(maxcompute, write_files, seed):
    draw = random.Random(seed)
    operation = Operation(maxcompute, Design(draw), draw)
    for name, text in (files := operation.design.files).items():
        print(f"-- {name}\n{text}")
    operation.start(write_files(files))
    return operation


def assert_green_is_whole(operation):
    expected, rows = operation.design.tables(operation.sources), operation.rows()
    for task in operation.design.tasks:
        dates = {} if task.is_whole else operation.dates(task)
        for tick in task.schedule.ticks:
            if tick <= operation.project.now and dates.get(business_date(tick)) == "SUCCEEDED":
                key = filled(task.key, tick)
                place = f"{task.name} on {key}, at {operation.project.now}"
                assert rows[task.name].get(key) == expected[task.name][key], place


def assert_all_is_done(operation):
    design = operation.design
    expected, rows = design.tables(operation.sources), operation.rows()
    for task in design.tasks:
        done = {business_date(tick): "SUCCEEDED" for tick in task.schedule.ticks}
        assert operation.dates(task) == done, task.name
        own = expected[task.name]
        assert rows[task.name] == ({"": own[max(own)]} if task.is_whole else own), task.name
    assert operation.open_backfills() == []
    ended = {(root.name, key) for root in design.finalized for key in expected[root.name]}
    assert set(operation.project.sql("SELECT * FROM ended")) == ended


@pytest.mark.parametrize("seed", seeds(1))
def test_a_run_that_never_fails_gives_the_rows_of_the_model(operation):
    operation.project.advance(to=END)
    assert_all_is_done(operation)


@pytest.mark.parametrize("seed", seeds(5))
def test_repairs_end_with_the_rows_of_the_model(operation, seed):
    draw, project = random.Random(f"pauses {seed}"), operation.project
    while (moment := project.now + timedelta(minutes=draw.choice([1, 100, 250, 450, 700]))) < END - DAY:
        operation.until(moment)
        if not operation.unrepaired:  # After a STOP, a corrected source may be left unread.
            assert_green_is_whole(operation)
        for _ in range(draw.choice([1, 2, 3, 5])):
            operation.act()
    operation.put_right()
    operation.until(END)
    for _ in range(2 * len(operation.design.tasks)):
        assert_green_is_whole(operation)
        if not operation.repair():
            break
        operation.until(project.now + timedelta(seconds=1))
    assert_all_is_done(operation)
