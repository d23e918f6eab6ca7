"""`up` on a home whose `airflow.cfg` the user wrote: its DAGs come from git, and it caches Variables."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from airflow_maxcompute import Error
from tests.live.git_bundle import git
from tests.live.rehearsal import COMMAND, Rehearsal, eventually

pytestmark = pytest.mark.slow

SETTINGS = """
[api]
instance_name = Mine
[secrets]
use_cache = True
[dag_processor]
dag_bundle_storage_path = {clones}
dag_bundle_config_list = {bundles}
"""
FILES = {
    "from_files.py": """
import os
from airflow.sdk import get_parsing_context
from airflow_maxcompute import load_task_dags

if get_parsing_context().dag_id == "offloaded":  # Stands for a worker with settings of its own.
    os.environ["AIRFLOW__WORKERS__STATE_STORE_BACKEND"] = "no.such.Backend"
load_task_dags("tasks")
""",
    "from_sql.py": "from airflow_maxcompute import load_task_dags\nload_task_dags()\n",
    "tasks/a.sql": """
CREATE TABLE log (task STRING, n BIGINT);
CREATE TASK from_file SCHEDULE = 'yearly on 02-29' AS INSERT INTO log SELECT 'from_file', 1;
CREATE TASK offloaded SCHEDULE = 'yearly on 02-29' AS INSERT INTO log SELECT 'offloaded', 1;
CREATE TASK retried SCHEDULE = 'yearly on 02-29'
TASKPROPERTIES ('schedule_strategy' = '9', 'retry_delay' = '2 seconds')
AS INSERT INTO log SELECT 'retried', CAST('three' AS BIGINT);
""",
}


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    folder = tmp_path_factory.mktemp("repository")
    (folder / "tasks").mkdir()
    for name, text in FILES.items():
        (folder / name).write_text(text)
    git(folder, "init", "--initial-branch=main")
    git(folder, "add", ".")
    git(folder, "commit", "--message=Add tasks")
    return folder


@pytest.fixture(scope="module")
def up(repository, tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    source = {"repo_url": str(repository), "tracking_ref": "main", "refresh_interval": 1}
    bundles = [{"name": "git", "classpath": "tests.live.git_bundle.GitBundle", "kwargs": source}]
    (home / "airflow").mkdir()
    (home / "airflow/airflow.cfg").write_text(
        SETTINGS.format(clones=home / "clones", bundles=json.dumps(bundles))
    )
    command = [*COMMAND, "up", repository / "tasks", "--port", 0]
    with Rehearsal(command, home, {"PYTHONPATH": str(Path(__file__).parents[2])}) as up:
        yield up


def commit(repository, old, new):
    file = repository / "tasks/a.sql"
    file.write_text(file.read_text().replace(old, new))
    git(repository, "commit", "--all", "--message=Edit a task")


def logged(up, task):
    return [n for (n,) in up.values(f"SELECT n FROM log WHERE task = '{task}'")]


def in_database(up, statement, *parameters):
    with closing(sqlite3.connect(up.home / "airflow/airflow.db", timeout=20)) as database, database:
        return database.execute(statement, parameters).fetchall()


def test_settings_written_before_the_first_start_are_used(up):
    assert up.http.get("/ui/config").json()["instance_name"] == "Mine"


def test_the_first_task_made_by_sql_gets_its_dag_and_follows_each_change(up):
    eventually(lambda: up.dag("maxcompute_loader.from_sql.made-by-sql"))
    up.sql("CREATE TASK by_sql SCHEDULE = 'yearly on 02-29' AS INSERT INTO log SELECT 'by_sql', 1")
    up.sql("DROP TASK by_sql")
    up.sql(
        "CREATE TASK by_sql SCHEDULE = 'yearly on 02-29' COMMENT 'new' AS INSERT INTO log SELECT 'by_sql', 2"
    )
    assert up.dag("by_sql")["description"] == "new"
    up.sql("EXECUTE TASK by_sql")
    assert logged(up, "by_sql") == [2]


def test_a_cleared_run_sends_the_latest_sql_even_if_an_earlier_release_had_it_pinned(up, repository):
    run = up.trigger("from_file")
    eventually(lambda: up.runs("from_file", state="success"))
    first = git(repository, "rev-parse", "HEAD")
    assert up.dag("from_file")["bundle_version"] == first
    assert up.runs("from_file")[0]["bundle_version"] is None
    assert in_database(up, "SELECT expires_at FROM task_state_store WHERE dag_id = 'from_file'") == [(None,)]

    in_database(up, "UPDATE dag_run SET bundle_version = ? WHERE dag_id = 'from_file'", first)
    commit(repository, "'from_file', 1", "'from_file', 2")
    eventually(lambda: up.dag("from_file")["bundle_version"] != first)
    up.api("POST", f"{run.path}/clear", json={"dry_run": False, "run_on_latest_version": False})
    assert run.await_end("from_file")["state"] == "success"
    assert logged(up, "from_file") == [1, 2]


def test_a_retry_sends_the_mended_statement(up, repository):
    run = up.trigger("retried")
    run.await_state("retried", "up_for_retry")
    commit(repository, "'three'", "'3'")
    assert run.await_end("retried")["state"] == "success"
    assert logged(up, "retried") == [3]


def test_a_worker_with_an_unsupported_setting_names_it_and_sends_nothing(up):
    run = up.trigger("offloaded")
    ended = run.await_end("offloaded")
    assert (ended["state"], ended["try_number"]) == ("failed", 1)
    assert "cannot run with [workers] state_store_backend" in run.log("offloaded")
    assert logged(up, "offloaded") == []


def test_a_task_whose_status_is_a_reference_is_not_listed_as_active(up):
    eventually(lambda: up.runs("offloaded", state="failed") or not up.runs("offloaded"))
    (asset,) = up.api("GET", "assets", params={"name_pattern": "maxcompute.state.offloaded"})["assets"]
    reference = {"value": {"__airflow_state_ref__": "s3://state/health"}}
    up.api("PUT", f"assets/{asset['id']}/state-store/offloaded.health", json=reference)
    statuses = up.statuses()
    assert (statuses["offloaded"], statuses["from_file"]) == ("QUARANTINED", "ACTIVE")
    with pytest.raises(Error, match=r"\[workers\] state_store_backend"):
        up.describe("offloaded")
