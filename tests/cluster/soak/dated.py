"""The ticks of the task `dated`, each of which must have its rows or be reported as failed."""

import json
from datetime import datetime, timedelta
from urllib.parse import quote

DATED = "dated"
_MINUTE = timedelta(minutes=1)


def stamps_of(dag, tick):
    return {(dag, f"{tick:%Y%m%d%H%M%S}", step) for step in (1, 2)}


def tick_of(run):
    return datetime.fromisoformat(run["run_after"])


def minute_after(moment):
    return moment.replace(second=0, microsecond=0) + _MINUTE


class DatedTicks:
    """By the clock, from `first` or any earlier run up to `end`, so that a tick with no run counts too."""

    def __init__(self, cluster, first, end):
        self._cluster = cluster
        first = min([first, *map(tick_of, cluster.all_runs(DATED))])
        self.ticks = [first + index * _MINUTE for index in range((end - first) // _MINUTE + 1)]

    def incomplete(self):
        stamps = set(self._cluster.values("SELECT * FROM stamps"))
        return [tick for tick in self.ticks if not stamps_of(DATED, tick) <= stamps]

    def failed(self):
        """Return the run of each tick that is reported. SHOW DATES names the date, and Airflow the tick."""
        dates = {row["BizDate"] for row in self._dates() if row["State"] == "FAILED"}
        return {
            tick: run["dag_run_id"]
            for run in self._cluster.all_runs(DATED, state="failed")
            if f"{(tick := tick_of(run)) - timedelta(days=1):%Y%m%d}" in dates
        }

    def unreported(self):
        failed = self.failed()
        return [tick for tick in self.incomplete() if tick not in failed]

    def clear(self, run_id):
        self._cluster.api("POST", f"dags/{DATED}/dagRuns/{quote(run_id)}/clear", json={"dry_run": False})

    def bad_dates(self):
        return [row for row in self._dates() if row["State"] not in ("SUCCEEDED", "RUNNING", "OWED")]

    def _dates(self):
        # A task is known only on its own connection.
        command = f'airflow maxcompute sql --conn-id witnessed --format json -e "SHOW DATES FOR TASK {DATED}"'
        return json.loads(self._cluster.compose.execute("scheduler", command).stdout.splitlines()[-1])
