"""A loader's `keep`, and what a worker does about the logs on its own disk."""

import os
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest

from airflow_maxcompute.scheduling.keep import keep_of, keep_tags
from airflow_maxcompute.scheduling.old_logs import remove_logs_of_gone_runs, with_log_removal


@pytest.mark.parametrize(
    ("keep", "expected"),
    [
        (None, None),
        ("7 days", timedelta(days=7)),
        ("90 Seconds", timedelta(seconds=90)),
        (timedelta(weeks=2), timedelta(days=14)),
        (timedelta(days=400, microseconds=1), timedelta(days=400, hours=1)),
    ],
)
def test_a_keep_is_never_shortened_on_its_way_through_a_tag(keep, expected):
    assert keep_of(["maxcompute", *keep_tags(keep)]) == expected


@pytest.mark.parametrize("keep", [7, "7", "", "0 days", "a week", "999999 days", timedelta(-1), False])
def test_a_bad_keep_is_named(keep):
    with pytest.raises(ValueError, match=r"^keep is .*; give a duration such as '7 days'"):
        keep_tags(keep)


def test_a_users_own_callback_is_still_called():
    for own in (print, [print]):
        added = with_log_removal({"on_execute_callback": own, "owner": "li"})
        assert added == {"on_execute_callback": [print, remove_logs_of_gone_runs], "owner": "li"}


def test_a_worker_removes_no_logs_under_another_template(tmp_path, monkeypatch):
    monkeypatch.setenv("AIRFLOW__LOGGING__BASE_LOG_FOLDER", str(tmp_path))
    template = "dag_id={{ ti.dag_id }}/run_id={{ ti.run_id | replace(':', '-') }}/{{ try_number }}.log"
    monkeypatch.setenv("AIRFLOW__LOGGING__LOG_FILENAME_TEMPLATE", template)
    (logs := tmp_path / "dag_id=a" / "run_id=scheduled__2026-03-01T00-00-00").mkdir(parents=True)
    (mark := logs.with_name(".maxcompute-next-look")).touch()
    os.utime(mark, (0, 0))
    instance = SimpleNamespace(dag_id="a", get_dr_count=lambda dag_id, run_ids: 0)
    remove_logs_of_gone_runs({"ti": instance, "dag": SimpleNamespace(tags=keep_tags("7 days"))})
    assert logs.exists()


def test_a_worker_now_and_then_removes_the_logs_of_old_runs_that_airflow_has_no_more(tmp_path, monkeypatch):
    monkeypatch.setenv("AIRFLOW__LOGGING__BASE_LOG_FOLDER", str(tmp_path))
    now, folder, asked = datetime.now(UTC), tmp_path / "dag_id=a", []
    old = [f"scheduled__{(now - timedelta(days=days)).isoformat()}" for days in range(8, 108)]
    present, recent = {old[3], "by_hand"}, f"scheduled__{now.isoformat()}"
    for run_id in (*old, recent, "by_hand", "by_hand_too"):
        (folder / f"run_id={run_id}" / "task_id=a").mkdir(parents=True)

    (folder / "run_id=with" / "a slash" / "task_id=a").mkdir(parents=True)

    def count(dag_id, run_ids):
        asked.append(run_ids)
        return len(present.intersection(run_ids))

    def run_task():
        instance = SimpleNamespace(dag_id="a", get_dr_count=count)
        remove_logs_of_gone_runs({"ti": instance, "dag": SimpleNamespace(tags=keep_tags("7 days"))})

    run_task()
    assert asked == []
    os.utime(folder / ".maxcompute-next-look", (0, 0))
    run_task()
    assert {path.name.removeprefix("run_id=") for path in folder.glob("run_id=*")} == {
        *present,
        recent,
        "with",
    }
    assert len(asked) < 30
