"""`up` on a home whose `airflow.cfg` the user wrote."""

import pytest

from tests.live.rehearsal import COMMAND, Rehearsal

pytestmark = pytest.mark.slow

TASK = """
CREATE TABLE log (n BIGINT);
CREATE TASK from_file SCHEDULE = 'yearly on 02-29' AS INSERT INTO log SELECT 1;
"""


def test_tasks_run_under_settings_written_before_the_first_start(write_files):
    home = write_files({"airflow/airflow.cfg": "[api]\ninstance_name = Mine\n"}, "home")
    with Rehearsal([*COMMAND, "up", write_files({"a.sql": TASK}), "--port", 0], home) as up:
        assert up.trigger("from_file").await_end("from_file")["state"] == "success"
        assert up.values("SELECT n FROM log") == [(1,)]
        assert up.http.get("/ui/config").json()["instance_name"] == "Mine"
