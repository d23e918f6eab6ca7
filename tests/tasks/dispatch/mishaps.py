"""Runs a random warehouse on the fixture, where things go wrong and an operator repairs them."""

from collections import defaultdict
from datetime import timedelta
from itertools import islice

from tests.tasks.dispatch.random_warehouses import DAY, DAYS, END, FIRST_DAY, SOURCES, filled

_DATES = [f"{FIRST_DAY + number * DAY:%Y%m%d}" for number in range(-1, DAYS)]


def business_date(tick):
    return f"{tick - DAY:%Y%m%d}"


class Operation:
    """Each step is printed, so a test that fails shows the whole story."""

    def __init__(self, project, design, draw):
        self.project, self.design, self._draw = project, design, draw
        self.sources = {name: {day: draw.randint(1, 999) for day in _DATES} for name in SOURCES}
        self.unrepaired = []
        """The statements of the backfills that were stopped, and must be given again."""
        self._backfills, self._suspended, self._arrivals = {}, [], []

    def start(self, folder):
        self.project.advance(to=FIRST_DAY - timedelta(minutes=10))
        self.project.sql("CREATE TABLE broken (tick STRING); CREATE TABLE ended (root STRING, ds STRING)")
        whole = [task.name for task in self.design.tasks if task.is_whole]
        for name in [*SOURCES, *(task.name for task in self.design.tasks)]:
            partitions = "" if name in whole else "PARTITIONED BY (ds STRING)"
            self.project.sql(f"CREATE TABLE {name} (n BIGINT) {partitions}")
        for name, rows in self.sources.items():
            self.project.insert(name, [(number, day) for day, number in rows.items()])
        self.project.load(folder)

    def until(self, moment):
        while self._arrivals and self._arrivals[0][0] <= moment:
            arrival, day = self._arrivals.pop(0)
            self.project.advance(to=arrival, may_fail=True)
            self._write("late", day)
        self.project.advance(to=moment, may_fail=True)

    def act(self):
        actions = [*[self._break] * 3, *[self._correct, self.repair, self._suspend] * 2]
        actions += [self._mend, self._delay, self._rerun, self._rerun]
        actions += [self._resume] * 2 * len(self._suspended)
        actions += [self._restart] * 3 if self.unrepaired else [self._stop] * 2
        self._draw.choice(actions)()
        self._take_steps(self._draw.choice([0, 0, 2, 4, 9]))

    def _take_steps(self, count):
        """Statements take no time on the fixture, so only this lets an action fall in the middle of a run."""
        timeline = self.project._timeline
        if taken := len(list(islice(timeline.play(self.project._clock.now), count))):
            print(f"          {taken} steps")
        timeline.failures.clear()

    def put_right(self):
        """Take away every cause of trouble. What has failed is still to be repaired."""
        self._mend()
        while self._suspended:
            self._resume()
        self._restart()

    def repair(self):
        """Backfill the first task that needs it, and tell whether there was one."""
        for task in self.design.tasks:
            dates = self.dates(task)
            if bad := sorted(day for day, state in dates.items() if state in ("FAILED", "MISSING")):
                # ONLY is sound here: what builds on these dates has not run, or is owed already.
                self._backfill(task.name, bad[0], bad[-1], only=self._draw.random() < 0.4)
                return True
        return False

    def dates(self, task):
        return {day: state for day, state, *_ in self.project.sql(f"SHOW DATES FOR TASK {task.name}")}

    def rows(self):
        """Return each table's numbers by partition. A whole table has one partition, with an empty name."""
        queries = [
            f"SELECT '{task.name}', '' ds, n FROM {task.name}"
            if task.is_whole
            else f"SELECT '{task.name}', ds, n FROM {task.name} WHERE ds > ''"
            for task in self.design.tasks
        ]
        tables = defaultdict(dict)
        for name, key, number in self.project.sql(" UNION ALL ".join(queries)):
            assert key not in tables[name]
            tables[name][key] = number
        return tables

    def _sql(self, sql):
        print(f"{self.project.now:%d %R}  {sql}")
        return self.project.sql(sql)

    def _write(self, source, day):
        self._sql(
            f"INSERT OVERWRITE TABLE {source} PARTITION (ds = '{day}') SELECT {self.sources[source][day]}"
        )

    def _backfill(self, name, first, last, only=False):
        self._give(f"BACKFILL TASK {name} FROM '{first}' TO '{last}'{' ONLY' * only}")

    def _give(self, statement):
        self._backfills[self._sql(statement)[0][0]] = statement

    def _break(self):
        task = self._draw.choice(self.design.tasks)
        near = [tick for tick in task.schedule.ticks if -2 * DAY < tick - self.project.now < DAY]
        for tick in self._draw.sample(near, min(len(near), 2)):
            self._sql(f"INSERT INTO broken VALUES ('{task.name} {filled(task.key, tick)}')")

    def _mend(self):
        self._sql("TRUNCATE TABLE broken")

    def _suspend(self):
        task = self._draw.choice(self.design.tasks)
        if (name := self._draw.choice([task.name, task.name, task.graph.name])) not in self._suspended:
            self._sql(f"ALTER TASK {name} SUSPEND")
            self._suspended.append(name)

    def _resume(self):
        if self._suspended:
            self._sql(f"ALTER TASK {self._suspended.pop(0)} RESUME")

    def _delay(self):
        """Hold back a partition that nobody has read yet, perhaps for longer than its readers wait."""
        day = f"{self.project.now + DAY:%Y%m%d}"
        ticks = [tick for _, ticks in self._readers("late", day) for tick in ticks]
        if ticks and day not in [each for _, each in self._arrivals]:
            self._sql(f"ALTER TABLE late DROP PARTITION (ds = '{day}')")
            arrival = min(min(ticks) + timedelta(minutes=self._draw.choice([5, 40, 200])), END)
            self._arrivals = sorted([*self._arrivals, (arrival, day)])

    def _correct(self):
        day = self._draw.choice([day for day in _DATES if day <= business_date(self.project.now + DAY)][-4:])
        self.sources["src"][day] += self._draw.randint(1, 999)
        self._write("src", day)
        read = {read.table for task in self.design.tasks for read in task.reads}
        for task, ticks in self._readers("src", day):
            if due := [business_date(tick) for tick in ticks if tick <= self.project.now]:
                self._backfill(task.name, due[0], due[-1], only=task.name not in read)

    def _readers(self, source, day):
        for task in self.design.tasks:
            for read in task.reads:
                if read.table == source:
                    yield task, [tick for tick in task.schedule.ticks if read.covers(day, tick)]

    def _rerun(self):
        """Backfill dates that need none, which must do no harm."""
        task = self._draw.choice(self.design.tasks)
        if due := [business_date(tick) for tick in task.schedule.ticks if tick <= self.project.now]:
            dates = sorted(self._draw.choices(due, k=2))
            name = self._draw.choice(
                [task.name, task.graph.name if task.schedule == task.graph.schedule else ""]
            )
            self._backfill(name or task.name, *dates, only=self._draw.random() < 0.4)

    def _stop(self):
        if running := self.open_backfills():
            name = self._draw.choice(running)
            self._sql(f"STOP BACKFILL '{name}' -- {self._backfills[name]}")
            self.unrepaired.append(self._backfills[name])

    def _restart(self):
        while self.unrepaired:
            self._give(self.unrepaired.pop())

    def open_backfills(self):
        details = {row["Id"]: row["Detail"] for row in self.project.records("SHOW BACKFILLS")}
        return [
            name
            for name in self._backfills
            if {"owed", "running"} & {*details.get(name, "").replace(",", "").split()}
        ]
