"""Drives `airflow-maxcompute up` from outside, as a user would."""

import os
import re
import signal
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import closing, contextmanager
from pathlib import Path
from urllib.parse import quote

import httpx
import psutil

from airflow_maxcompute import connect

COMMAND = [sys.executable, "-m", "airflow_maxcompute"]


def eventually(probe, seconds=90):
    """Return the first true value of `probe`. The limit only keeps a broken test from hanging."""
    deadline = time.monotonic() + seconds
    while not (value := probe()):
        assert time.monotonic() < deadline, f"still {value!r} after {seconds} s"
        time.sleep(0.3)
    return value


class Deployment:
    """An Airflow, and the emulator that serves `home`."""

    def log_in(self, url, user, password):
        self.user, self.password = user, password
        self.http = httpx.Client(base_url=url, trust_env=False, timeout=60)
        token = self.http.post("/auth/token", json={"username": self.user, "password": self.password}).json()
        self.http.headers["Authorization"] = f"Bearer {token['access_token']}"

    def sql(self, text):
        with connect(self.home) as connection:
            cursor = connection.cursor().execute(f"SET odps.sql.periodic.task.enabled=true; {text}")
            names = [column[0] for column in cursor.description or []]
            return [dict(zip(names, row, strict=True)) for row in cursor] if names else None

    def values(self, query):
        return sorted(tuple(row.values()) for row in self.sql(query))

    def describe(self, task):
        return self.sql(f"DESC EXTENDED TASK {task}")[0]

    def statuses(self):
        return {task["Name"]: task["Status"] for task in self.sql("SHOW TASKS")}

    def api(self, method, path, **request):
        response = self.http.request(method, f"/api/v2/{path}", **request)
        assert response.is_success, response.text
        return response.json() if response.content else None

    def dag(self, dag_id):
        response = self.http.get(f"/api/v2/dags/{dag_id}")
        return response.json() if response.is_success else {}

    def runs(self, dag_id, **filters):
        return self.api("GET", f"dags/{dag_id}/dagRuns", params={"order_by": "id", **filters})["dag_runs"]

    def trigger(self, dag_id, **conf):
        eventually(lambda: self.dag(dag_id))
        run = self.api("POST", f"dags/{dag_id}/dagRuns", json={"logical_date": None, "conf": conf})
        return Run(self, dag_id, run["dag_run_id"])

    def add_connection(self, conn_id, address):
        keys = {"login": address.access_id, "password": address.secret}
        place = {"host": address.endpoint, "schema": address.project}
        self.api("POST", "connections", json={"connection_id": conn_id, "conn_type": "odps", **place, **keys})


class Rehearsal(Deployment):
    def __init__(self, command, home, env=None, cwd=None, patience=200):
        self.home = home
        self._output = tempfile.NamedTemporaryFile()  # noqa: SIM115 - lives as long as the process
        self.process = subprocess.Popen(
            [*map(str, command)],
            stdout=self._output,
            stderr=subprocess.STDOUT,
            env=os.environ | {"AIRFLOW__MAXCOMPUTE__HOME": str(home)} | (env or {}),
            cwd=cwd,
            start_new_session=True,
        )
        try:
            login = eventually(self._login, patience).groups()
        except BaseException:
            self.stop()
            raise
        self.log_in(*login)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.stop()

    @property
    def output(self):
        return Path(self._output.name).read_text()

    def _login(self):
        assert self.process.poll() is None, self.output
        return re.search(r"Ready: (\S+)\nLogin: (\S+) / (\S+)", self.output)

    def stop(self):
        """Press Ctrl-C."""
        if self.process.poll() is None:
            os.killpg(self.process.pid, signal.SIGINT)
        return self.process.wait(60)

    @contextmanager
    def frozen(self):
        """Stop `up` itself for a while, but not the parts that it has started."""
        process = psutil.Process(self.process.pid)
        try:
            with closing(sqlite3.connect(self.home / "airflow/airflow.db", timeout=60)) as database:
                database.execute("BEGIN IMMEDIATE")  # Else it might be stopped while it holds this lock.
                process.suspend()
                eventually(lambda: process.status() == psutil.STATUS_STOPPED)
            yield
        finally:
            process.resume()

    def processes(self):
        return psutil.Process(self.process.pid).children(recursive=True)

    def kill(self, pid):
        next(process for process in self.processes() if process.pid == pid).kill()

    def part(self, word):
        """Return the part that `up` started with `word` in its command or title."""
        children = psutil.Process(self.process.pid).children()
        return next(child for child in children if word in " ".join(child.cmdline()).replace("_", "-"))


class Run:
    def __init__(self, rehearsal, dag_id, run_id):
        self.rehearsal = rehearsal
        self.path = f"dags/{dag_id}/dagRuns/{quote(run_id)}"

    def task(self, task_id):
        return self.rehearsal.api("GET", f"{self.path}/taskInstances/{task_id}")

    def await_state(self, task_id, *states):
        return eventually(lambda: (task := self.task(task_id))["state"] in states and task)

    def await_try(self, task_id, number):
        def is_running(task):
            return (task["state"], task["try_number"]) == ("running", number)

        return eventually(lambda: is_running(task := self.task(task_id)) and task)

    def await_end(self, task_id):
        return self.await_state(task_id, "success", "failed", "skipped", "upstream_failed")

    def log(self, task_id, try_number=1):
        return str(self.rehearsal.api("GET", f"{self.path}/taskInstances/{task_id}/logs/{try_number}"))
