"""Steps on a real scheduler, worker and triggerer."""

import shutil

import pytest

from tests.live.rehearsal import eventually
from tests.live.user import User

pytestmark = pytest.mark.slow

LOADER = """
from datetime import timedelta

from airflow.providers.standard.operators.bash import BashOperator
from airflow.providers.standard.sensors.date_time import DateTimeSensorAsync
from airflow.providers.standard.sensors.python import PythonSensor
from airflow.providers.standard.sensors.time_delta import WaitSensor

from airflow_maxcompute import load_task_dags


class Deferring(DateTimeSensorAsync):
    def execute_complete(self, context, event=None):
        return "woke for " + context["params"]["bizdate"]


def poke(task_reschedule_count):
    return task_reschedule_count > 0


def call(o, bizdate):
    o.execute_sql(f"INSERT INTO stepped VALUES ('function', '{bizdate}')")


steps = {
    "shell": BashOperator(task_id="any", bash_command="echo {{ params.bizdate }} {{ tick.strftime('%d') }}"),
    "nap": Deferring(task_id="any", target_time="{{ logical_date }}"),
    "wait": WaitSensor(task_id="any", time_to_wait=timedelta(seconds=1), deferrable=True),
    "poke": PythonSensor(task_id="any", python_callable=poke, mode="reschedule", poke_interval=3),
    "call": call,
}
load_task_dags("stepping", steps=steps)
"""
FLOW = """
schedule = "manual"
timezone = "Asia/Shanghai"

[tasks]
shell = { step = "DIDE_SHELL" }
nap = { step = "CHECK" }
wait = { step = "CHECK" }
poke = { step = "CHECK" }
call = { step = "DI" }
node = { step = "pyodps", file = "node.py" }
iced = { frozen = true }
after_iced = { after = ["iced"] }
"""
NODE = """
key = "hunter2"
o.execute_sql("INSERT INTO stepped VALUES ('node', '%s')" % args["bizdate"])
"""
FILES = {
    "flow.toml": FLOW,
    "node.py": NODE,
    "iced.sql": "TRUNCATE TABLE stepped;",
    "after_iced.sql": "SELECT 1;",
}


def test_each_kind_of_step_runs_once_for_the_date_that_a_manual_run_is_given(up, dags, write_files):
    up.sql("CREATE TABLE stepped (who STRING, ds STRING)")
    staged = write_files({"loader.py": LOADER, **{f"stepping/{name}": text for name, text in FILES.items()}})
    folder = dags / "steps"
    shutil.copytree(staged, dags.parent / "steps")
    (dags.parent / "steps").rename(folder)
    run = up.trigger("stepping", bizdate="20260301")

    steps = ("shell", "nap", "wait", "poke", "call", "node")
    ended = {name: run.await_end(name) for name in (*steps, "iced", "after_iced")}
    assert [task["state"] for task in ended.values()] == [*["success"] * 6, "failed", "upstream_failed"]
    assert {task["try_number"] for task in ended.values()} == {0, 1}
    assert up.values("SELECT * FROM stepped") == [("function", "20260301"), ("node", "20260301")]
    for name, value in [("shell", "20260301 02"), ("nap", "woke for 20260301")]:
        assert up.api("GET", f"{run.path}/taskInstances/{name}/xcomEntries/return_value")["value"] == value
    for name in steps:
        assert [row["Outcome"] for row in up.sql(f"SHOW HISTORY FOR TASK {name}")] == ["Success"]
    assert "to thaw it" in run.log("iced")
    assert len(up.runs("stepping")) == 1

    user = User(str(up.http.base_url).rstrip("/"), up.user, up.password)
    page = user.page("/tasks/node")
    assert "a step of the kind pyodps" in page
    assert "hunter2" not in page
    assert "A run of the step" in user.page("/tasks/node/history")
    assert "stepping" in user.page("/")
    shutil.rmtree(folder)
    eventually(lambda: "stepping" not in up.statuses())
