"""Flows on a real scheduler."""

import shutil
from pathlib import Path

import pytest

from tests.live.rehearsal import eventually
from tests.live.user import User
from tests.tasks.loading.test_flows import SKIPPING

pytestmark = pytest.mark.slow

DEMO = Path(__file__).parents[2] / "dags" / "tasks" / "nightly"


def test_the_demo_flow_runs_on_its_schedule_and_its_files_are_tasks_like_any_other(up, dags):
    folder = Path(shutil.copytree(DEMO, dags.parent / "ranking"))
    settings = (folder / "flow.toml").read_text()
    (folder / "flow.toml").write_text("start_date = 2999-01-01\n" + settings)
    folder = folder.rename(dags / "tasks" / "ranking")
    eventually(lambda: "ads_city_rank" in up.statuses())
    up.sql("INSERT INTO ods_order PARTITION (ds='20260301') VALUES (1, 1, 30, 'paid'), (2, 3, 50, 'paid')")

    one_night = "start_date = 2026-03-02\nend_date = 2026-03-02\ncatchup = true\n"
    (folder / "flow.toml").write_text(one_night + settings)
    (run,) = eventually(lambda: up.runs("ranking", state="success"), seconds=180)
    assert run["run_type"] == "scheduled"
    assert up.values("SELECT * FROM ads_city_rank") == [(1, "Frankfurt", 50), (2, "Hangzhou", 30)]
    assert len(up.sql("SHOW HISTORY FOR TASK dwd_paid_order_di")) == 5
    logs = [file.read_text() for file in (up.home / "airflow" / "logs" / "dag_id=ranking").rglob("*.log")]
    assert sum("no other file of its flow" in log for log in logs) >= 5
    assert not any("the rest of the flow" in log for log in logs)

    up.sql("ALTER TASK ads_city_rank SUSPEND")
    assert up.statuses()["ads_city_rank"] == "SUSPENDED"
    user = User(str(up.http.base_url).rstrip("/"), up.user, up.password)
    assert "dws/dws_city_revenue_1d.sql" in user.page("/tasks/dws_city_revenue_1d")
    assert "sends no SQL itself" in user.page("/tasks/ranking")

    shutil.rmtree(folder)
    eventually(lambda: "ranking" not in up.statuses())


def test_a_skip_passes_only_to_the_files_that_need_the_skipped_one(up, dags):
    folder = dags.parent / "skipping"
    folder.mkdir()
    for name, text in SKIPPING.items():
        (folder / name).write_text(text)
    folder = folder.rename(dags / "tasks" / "skipping")
    run = up.trigger("skipping")
    states = [run.await_end(name)["state"] for name in ("skipper", "stranger", "then_reader")]
    assert states == ["skipped", "success", "skipped"]
    shutil.rmtree(folder)
    eventually(lambda: "skipping" not in up.statuses())
