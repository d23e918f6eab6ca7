"""A loader's `keep`, with no command run."""

import os

import pytest

from tests.live.rehearsal import eventually

pytestmark = pytest.mark.slow

LOADER = "from airflow_maxcompute import load_task_dags  # An Airflow DAG file.\n"


def test_old_runs_go_with_their_logs_and_the_tasks_totals_stay(up, dags):
    (dags / "kept_tasks").mkdir()
    (dags / "kept_tasks" / "aged.sql").write_text("CREATE TASK aged SCHEDULE='yearly on 02-29' AS SELECT 1;")
    (loader := dags / "kept_loader.py").write_text(
        f"{LOADER}load_task_dags('kept_tasks', timezone='UTC', keep='1 second')"
    )
    eventually(lambda: up.statuses().get("aged") == "ACTIVE")
    up.sql("EXECUTE TASK aged")
    # As on a worker's own disk: the scheduler has removed this run, and could not reach its folder.
    logs = up.home / "airflow/logs/dag_id=aged"
    (logs / "run_id=manual__2020-01-01T00:00:00+00:00").mkdir()
    os.utime(logs / ".maxcompute-next-look", (0, 0))
    up.sql("EXECUTE TASK aged")

    eventually(lambda: len(up.runs("aged")) == 1)
    assert [path.name for path in logs.glob("run_id=*")] == [f"run_id={up.runs('aged')[0]['dag_run_id']}"]
    assert (len(up.sql("SHOW HISTORY FOR TASK aged")), up.describe("aged")["Instances"]) == (1, "2")
    loader.write_text(LOADER)
    eventually(lambda: up.dag("aged")["is_stale"])
