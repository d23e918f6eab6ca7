"""Small warehouses on the fixture, whose tasks fail on the dates that a test names."""

import re

TABLES = ("src", "dwd", "ads", "total", "weekly")


def guard(name, value="${bizdate}"):
    return (
        f"failif((SELECT count(*) FROM broken WHERE task = '{name}' AND at = '{value}') > 0, 'it is broken')"
    )


def copy(target, source, where="ds = '${bizdate}'", name=None):
    return f"""INSERT OVERWRITE TABLE {target} PARTITION (ds = '${{bizdate}}')
        SELECT nvl(sum(n), 0) FROM (SELECT n FROM {source} WHERE {where} UNION ALL SELECT 0L) t
        WHERE {guard(name or target)};"""


def flow(schedule, more=""):
    return f'schedule = "{schedule}"\ntimezone = "Asia/Shanghai"\n{more}'


def task(name, schedule, body, **properties):
    given = {"timezone": "Asia/Shanghai", **properties}
    texts = ", ".join(f"'{key.replace('__', '.')}' = \"{text}\"" for key, text in given.items())
    start = schedule if schedule.startswith("AFTER") else f"SCHEDULE = '{schedule}'"
    return f"CREATE TASK {name} {start} TASKPROPERTIES ({texts}) AS {body}"


TWO_FLOWS = {
    "a/flow.toml": flow("daily at 02:00"),
    "a/dwd.sql": copy("dwd", "src"),
    "b/flow.toml": flow("daily at 03:00"),
    "b/ads.sql": copy("ads", "dwd"),
}
RUNNING_TOTAL = copy("total", "src").replace(
    "SELECT 0L", "SELECT 0L UNION ALL SELECT n FROM total WHERE ds = '${yesterday}'"
)


class Warehouse:
    """It starts at noon on 1 March 2026, and `src` holds the day of the month for each date of March."""

    def __init__(self, maxcompute, write_files):
        self.project, self._write_files = maxcompute, write_files
        self.sql, self.records = maxcompute.sql, maxcompute.records
        maxcompute.advance(to="2026-03-01 12:00")
        self.sql("CREATE TABLE broken (task STRING, at STRING)")
        for table in TABLES:
            self.sql(f"CREATE TABLE {table} (n BIGINT) PARTITIONED BY (ds STRING)")
        maxcompute.insert("src", [(day, f"202603{day:02}") for day in range(1, 21)])

    def load(self, files):
        """None deletes a file."""
        self.folder = self._write_files({name: text for name, text in files.items() if text is not None})
        for name in files.keys() - {name for name, text in files.items() if text is not None}:
            (self.folder / name).unlink()
        self.project.load(self.folder)

    def until(self, moment):
        self.project.advance(to=f"2026-03-{moment}", may_fail=True)

    def settle(self):
        self.project.advance("1 second", may_fail=True)

    def fail(self, name, at):
        self.project.insert("broken", [(name, at)])

    def mend(self):
        self.sql("TRUNCATE TABLE broken")

    def set_source(self, day, value):
        self.sql(f"INSERT OVERWRITE TABLE src PARTITION (ds = '202603{day:02}') SELECT {value}")

    def backfill(self, name, first, last=None, more=""):
        dates = f"FROM '2026-03-{first:02}' TO '2026-03-{last or first:02}'"
        return self.records(f"BACKFILL TASK {name} {dates} {more}")[0]

    def rows(self, table):
        return {int(ds[-2:]): n for n, ds in self.sql(f"SELECT n, ds FROM {table} WHERE ds > '2026'")}

    def states(self, name):
        return [state for _, state, *_ in self.sql(f"SHOW DATES FOR TASK {name}")][::-1]

    def describe(self, name):
        return self.records(f"DESC EXTENDED TASK {name}")[0]

    def priorities(self, name):
        """Those with which a task's statements were sent, oldest first."""
        history = self.records(f"SHOW HISTORY FOR TASK {name}")
        return [self.project._emulator.job(row["InstanceId"]).priority for row in reversed(history)]

    def alerts(self, kind):
        return [each for each in self.project.alerts if re.fullmatch(kind, each.kind)]
