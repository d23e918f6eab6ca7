"""Draws a warehouse at random, and works out in plain Python what its tables must hold.

Each task writes the table of its name: one number for each tick, the sum of what it reads plus one.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import NamedTuple

DAY = timedelta(days=1)
FIRST_DAY = datetime(2026, 3, 2)
DAYS = 6
END = FIRST_DAY + DAYS * DAY - timedelta(minutes=10)
SOURCES = ("src", "late")

_WEEKDAYS = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")
# The hourly flows tick three times a day, which takes the same paths as 24 times in an eighth of the time.
_HOURS = 8
# Each parameter's expression, its format, and how far it is behind the tick.
_PARAMETERS = {
    "bizdate": ("", "%Y%m%d", DAY),
    **{f"back{days}": (f"${{yyyymmdd-{days}}}", "%Y%m%d", (days + 1) * DAY) for days in (1, 2, 6)},
    "today": ("$[yyyymmdd]", "%Y%m%d", timedelta()),
    "day": (f"$[yyyymmdd-{_HOURS}/24]", "%Y%m%d", timedelta(hours=_HOURS)),
    "slot": (f"$[yyyymmddhh24-{_HOURS}/24]", "%Y%m%d%H", timedelta(hours=_HOURS)),
    "slot1": (f"$[yyyymmddhh24-{2 * _HOURS}/24]", "%Y%m%d%H", timedelta(hours=2 * _HOURS)),
}
_EXPRESSIONS = {name: text for name, (text, *_) in _PARAMETERS.items() if text}


def filled(text, tick):
    for name, (_, shape, lag) in _PARAMETERS.items():
        text = text.replace(f"${{{name}}}", f"{tick - lag:{shape}}")
    return text


class Schedule(NamedTuple):
    hour: int | None = None
    """None is several times a day."""
    weekdays: tuple[int, ...] = ()

    def __str__(self):
        if self.hour is None:
            return f"USING CRON 30 */{_HOURS} * * *"
        days = ",".join(_WEEKDAYS[day] for day in self.weekdays)
        return f"{f'weekly on {days}' if days else 'daily'} at {self.hour:02}:00"

    @property
    def ticks(self):
        hours = [each + 0.5 for each in range(0, 24, _HOURS)] if self.hour is None else [self.hour]
        days = (FIRST_DAY + number * DAY for number in range(DAYS))
        days = (day for day in days if not self.weekdays or day.weekday() in self.weekdays)
        return [day + timedelta(hours=hour) for day in days for hour in hours]


class Read(NamedTuple):
    """The partitions from `first` to `last`, or without these the whole table."""

    table: str
    first: str = ""
    last: str = ""

    def __str__(self):
        where = f" WHERE ds BETWEEN '{self.first}' AND '{self.last}'" if self.first else ""
        return f"SELECT n FROM {self.table}{where}"

    def covers(self, key, tick):
        return filled(self.first, tick) <= key <= filled(self.last, tick)


@dataclass
class Graph:
    name: str
    schedule: Schedule
    is_flow: bool


@dataclass
class Task:
    name: str
    graph: Graph
    schedule: Schedule
    is_whole: bool = False
    """Each tick replaces the whole table."""
    reads: list[Read] = field(default_factory=list)
    after: list[str] = field(default_factory=list)
    properties: dict[str, str] = field(default_factory=dict)

    @property
    def is_hourly(self):
        return self.schedule.hour is None

    @property
    def key(self):
        return "${slot}" if self.is_hourly else "${bizdate}"

    def runs_with(self, other):
        return (self.graph, self.schedule) == (other.graph, other.schedule)

    @property
    def body(self):
        """A broken tick fails before it writes or, if an assertion will catch that, writes a bad number."""
        broken = f"SELECT -1000000000 n FROM broken WHERE tick = '{self.name} {self.key}'"
        total = "nvl(sum(n), 0) + 1"
        if "assert.positive" not in self.properties:
            total = f"if(failif({total} < 0, 'it is broken'), {total}, 0)"
        target = self.name if self.is_whole else f"{self.name} PARTITION (ds = '{self.key}')"
        rows = " UNION ALL ".join(map(str, [broken, *self.reads]))
        return f"INSERT OVERWRITE TABLE {target} SELECT {total} FROM ({rows}) t;"


class Design:
    def __init__(self, draw):
        self._draw = draw
        self.tasks: list[Task] = []
        graphs = [Graph(f"g{number}", self._schedule(), draw.random() < 0.8) for number in range(3)]
        for number in range(draw.randint(4, 6)):
            # A whole table is mostly scratch for the next task of its graph.
            stays = self.tasks and draw.random() < (0.8 if self.tasks[-1].is_whole else 0.25)
            self.tasks.append(
                self._task(f"t{number}", self.tasks[-1].graph if stays else draw.choice(graphs))
            )
        self.finalized = [task for task in self.tasks if task.name == task.graph.name]

    def _schedule(self):
        kind, hour = self._draw.random(), self._draw.randint(1, 12)
        if kind < 0.2:
            return Schedule()
        return Schedule(hour, tuple(sorted(self._draw.sample(range(DAYS), 2))) if kind < 0.35 else ())

    def _task(self, name, graph):
        draw, mates = self._draw, [each for each in self.tasks if each.graph is graph]
        has_own_schedule = graph.is_flow and mates and draw.random() < 0.2
        task = Task(name, graph, self._schedule() if has_own_schedule else graph.schedule)
        if not (graph.is_flow or mates):
            graph.name = name
        task.is_whole = draw.random() < 0.3
        self._choose_inputs(task, is_explicit=not graph.is_flow or draw.random() < 0.15)
        if mates and not (graph.is_flow or task.after):
            task.after = [graph.name]
        if not (task.is_whole or task.schedule.weekdays) and draw.random() < 0.3:
            previous = "${slot1}" if task.is_hourly else "${back1}"
            task.reads.append(Read(name, previous, previous))
            if not task.is_hourly and draw.random() < 0.3:
                task.properties["wait_for_previous"] = "true"
        if draw.random() < 0.3:
            task.properties |= {"schedule_strategy": "1", "retry_delay": f"{draw.choice([2, 9, 20])} hours"}
        if draw.random() < 0.2:
            own = Read(name) if task.is_whole else Read(name, task.key, task.key)
            task.properties["assert.positive"] = f"SELECT n FROM ({own}) t WHERE n < 0"
        return task

    def _choose_inputs(self, task, is_explicit):
        draw = self._draw
        choices = [(each, read) for each in self.tasks if (read := self._read(task, each, is_explicit))]
        # A whole table is of use to few, so those few take it.
        chosen = [each for each in choices if each[0].is_whole and draw.random() < 0.7]
        others = [each for each in choices if each not in chosen]
        chosen += draw.sample(others, min(len(others), draw.choice([1, 1, 2])))
        task.reads = [read for _, read in chosen]
        task.after = [each.name for each, _ in chosen if task.runs_with(each)]
        if is_explicit and (awaited := [each.name for each, _ in chosen if not task.runs_with(each)]):
            task.properties["wait_for"] = ",".join(awaited)
        if not chosen or draw.random() < 0.3:
            date, source = "${day}" if task.is_hourly else "${bizdate}", draw.choice(["src", *SOURCES])
            task.reads.append(Read(source, date, date))
            if source == "late":
                task.properties["wait_until"] = f"partition_exists('late', '{date}')"
                task.properties["wait_timeout"] = "1 hour"

    def _read(self, task, writer, is_explicit):
        """Return a read whose rows the waits promise to be there, if there is one."""
        name = writer.name
        if writer.is_whole:
            return Read(name) if task.runs_with(writer) else None
        if task.is_hourly and writer.is_hourly:
            return Read(
                name, "${slot}" if is_explicit else self._draw.choice(["${slot}", "${slot1}"]), "${slot}"
            )
        if is_explicit and writer.is_hourly:
            return Read(name, f"${{bizdate}}{24 - _HOURS}", f"${{today}}{24 - 2 * _HOURS:02}")
        if is_explicit or task.is_hourly:
            return Read(name, "${bizdate}", "${bizdate}")
        first = self._draw.choice(["${bizdate}", "${bizdate}", "${back2}", "${back6}"])
        return Read(name, first, "${bizdate}99" if writer.is_hourly else "${bizdate}")

    def tables(self, sources):
        """Return each table's numbers by partition. For a whole table, these are what each tick leaves."""
        tables = {name: dict(rows) for name, rows in sources.items()}
        for task in self.tasks:
            own = tables[task.name] = {}
            for tick in task.schedule.ticks:
                key = filled(task.key, tick)
                own[key] = 1 + sum(
                    number
                    for read in task.reads
                    for other, number in tables[read.table].items()
                    if (read.covers(other, tick) if read.first else other == key)
                )
        return tables

    @property
    def files(self):
        files = {}
        for task in self.tasks:
            graph = task.graph
            if not graph.is_flow:
                files[f"{task.name}.sql"] = _create_task(task)
                continue
            settings = {"schedule": str(graph.schedule), "timezone": "Asia/Shanghai"}
            settings |= {f"params.{name}": text for name, text in _EXPRESSIONS.items()}
            own = task.properties | ({} if task.schedule == graph.schedule else {"schedule": task.schedule})
            path = f"{graph.name}/flow.toml"
            files[path] = f"{files.get(path, _toml(settings))}[tasks.{task.name}]\n{_toml(own)}"
            files[f"{graph.name}/{task.name}.sql"] = task.body
        for root in self.finalized:
            body = f"INSERT INTO ended SELECT '{root.name}', '{root.key}';"
            properties = _properties(_parameters_in(body))
            files[f"end_{root.name}.sql"] = (
                f"CREATE TASK end_{root.name} FINALIZE {root.name} {properties} AS {body}"
            )
        return files


def _toml(settings):
    return "".join(f'{key} = "{text}"\n' for key, text in settings.items())


def _parameters_in(sql):
    return {f"param.{name}": text for name, text in _EXPRESSIONS.items() if f"${{{name}}}" in sql}


def _properties(given):
    texts = ", ".join(f"'{key}' = \"{text}\"" for key, text in given.items())
    return f"TASKPROPERTIES ({texts})" if given else ""


def _create_task(task):
    start = f"AFTER {', '.join(task.after)}" if task.after else f"SCHEDULE = '{task.schedule}'"
    given = (
        task.properties | _parameters_in(task.body) | ({} if task.after else {"timezone": "Asia/Shanghai"})
    )
    return f"CREATE TASK {task.name} {start} {_properties(given)} AS {task.body}"
