"""Random graphs that stage and publish a stream, under random faults, against a model of their rows.

The model: whatever happens, a target never has a row twice, and once all is mended it has every row.
"""

import random
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count

import pytest

from airflow_maxcompute import Error

SCHEDULES = [
    ("SCHEDULE='10 seconds' WHEN stream_has_data('s')", 10),
    ("SCHEDULE='20 seconds'", 20),
    ("SCHEDULE='1 minute'", 60),
    ("SCHEDULE='USING CRON * * * * *' WHEN stream_has_data('s')", 60),
]
EVENTS = 30


@dataclass
class Statement:
    number: int
    text: str
    spelling: int = 0
    is_misspelt: bool = False

    @property
    def sql(self):
        broken = f"(SELECT count(*) FROM broken WHERE number = {self.number})"
        guard = f"failif(id >= {-self.spelling} AND {broken} > 0, 'broken') AND '${{cyctime}}' <> ''"
        return f"{self.text} WHERE {'nope' if self.is_misspelt else guard}"


@dataclass
class Task:
    name: str
    clauses: str
    statements: list = field(default_factory=list)
    is_missing: bool = False

    @property
    def sql(self):
        body = "; ".join(statement.sql for statement in self.statements)
        return "" if self.is_missing else f"CREATE TASK {self.name} {self.clauses} AS BEGIN {body}; END;"


class Warehouse:
    def __init__(self, chance, maxcompute, write_files):
        self.chance, self.maxcompute, self._write_files = chance, maxcompute, write_files
        self.fed, self.tables, self.targets, self.statements, self.tasks = [], [], [], [], []
        schedule, self.period = chance.choice(SCHEDULES)
        stages = {}
        for index in range(chance.randint(1, 4)):
            parents = chance.sample(self.tasks, min(index, chance.randint(1, 2)))
            after = f"AFTER {', '.join(parent.name for parent in parents)}"
            retries = f"'schedule_strategy'='{chance.choice([0, 0, 1])}', 'retry_delay'='7 seconds'"
            task = Task(f"t{index}", f"{after if parents else schedule} TASKPROPERTIES ({retries})")
            visible = stages[task.name] = [stage for parent in parents for stage in stages[parent.name]]
            for _ in range(chance.randint(0 if visible else 1, 1)):
                visible.append(self._add(task, "INSERT OVERWRITE TABLE", chance.choice(visible or ["s"])))
            for _ in range(chance.randint(1, 2)):
                self.targets.append(self._add(task, "INSERT INTO", chance.choice(visible)))
            self.tasks.append(task)
        self.children = self.tasks[1:]

    def _add(self, task, verb, source):
        table = f"table_{len(self.tables)}"
        self.tables.append(table)
        self.statements.append(Statement(len(self.statements), f"{verb} {table} SELECT id FROM {source}"))
        task.statements.append(self.statements[-1])
        return table

    def create(self):
        self.maxcompute.sql("""
            CREATE TABLE src (id BIGINT NOT NULL PRIMARY KEY) TBLPROPERTIES ('transactional'='true');
            CREATE STREAM s ON TABLE src STRMPROPERTIES ('read_mode'='append');
            CREATE TABLE broken (number BIGINT)""")
        for table in self.tables:
            self.maxcompute.sql(f"CREATE TABLE {table} (id BIGINT)")
        self.deploy()
        self.feed()
        self.wait()

    def deploy(self):
        self.maxcompute.load(
            self._write_files({f"{task.name}.sql": task.sql for task in self.tasks}), timezone="UTC"
        )

    def feed(self):
        self.fed.append(len(self.fed))
        self.maxcompute.insert("src", [(self.fed[-1],)])

    def wait(self):
        self.maxcompute.advance(f"{self.period} seconds", may_fail=True)

    def break_data(self):
        self.maxcompute.insert("broken", [(self.chance.choice(self.statements).number,)])

    def mend_data(self):
        self.maxcompute.sql("TRUNCATE TABLE broken")

    def switch(self):
        task = self.chance.choice(self.tasks)
        self.maxcompute.sql(f"ALTER TASK IF EXISTS {task.name} {self.chance.choice(['SUSPEND', 'RESUME'])}")

    def edit(self):
        statement = self.chance.choice(self.statements)
        statement.spelling += 1
        statement.is_misspelt = self.chance.random() < 0.3
        self.deploy()

    def lose_or_restore_a_file(self):
        if self.children:
            self.children[-1].is_missing ^= True
            self.deploy()

    def execute(self):
        # A run that failed while EXECUTE waited is reported with an AssertionError.
        with suppress(Error, AssertionError):
            self.maxcompute.sql("EXECUTE TASK t0")

    def mend_all(self):
        self.mend_data()
        for each in self.statements:
            each.is_misspelt = False
        for task in self.tasks:
            task.is_missing = False
        self.deploy()
        for task in self.tasks:
            self.maxcompute.sql(f"ALTER TASK {task.name} RESUME")

    def rows(self):
        query = " UNION ALL ".join(f"SELECT '{table}' AS target, id FROM {table}" for table in self.targets)
        return Counter(self.maxcompute.sql(query))

    def model(self):
        return Counter((table, row) for table in self.targets for row in self.fed)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(12))
def test_every_row_is_published_once(maxcompute, write_files, seed):
    chance = random.Random(seed)
    warehouse = Warehouse(chance, maxcompute, write_files)
    warehouse.create()
    weights = {
        warehouse.feed: 5,
        warehouse.wait: 6,
        warehouse.break_data: 2,
        warehouse.mend_data: 2,
        warehouse.switch: 2,
        warehouse.edit: 2,
        warehouse.lose_or_restore_a_file: 1,
        warehouse.execute: 1,
    }
    for event in chance.choices(list(weights), list(weights.values()), k=EVENTS):
        event()
    assert warehouse.rows() <= warehouse.model()
    warehouse.mend_all()
    for ticks in count():
        warehouse.wait()
        if warehouse.rows() == warehouse.model() or ticks == 4:
            break
    warehouse.wait()
    assert warehouse.rows() == warehouse.model()
