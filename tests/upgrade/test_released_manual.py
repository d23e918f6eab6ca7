"""The SQL, Python and TOML that the released manual shows still work."""

import shutil
from contextlib import closing
from pathlib import Path

import pytest
from airflow.sdk import DAG

from airflow_maxcompute import load_task_dags
from airflow_maxcompute.testing.rehearsal import Rehearsal
from airflow_maxcompute.wire.address import write_server_file
from tests.docs.code_blocks import blocks, run_test
from tests.upgrade.released import extract


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    folder = tmp_path_factory.mktemp("released")
    extract(folder, "README.md", "docs", "dags")
    return folder


@pytest.fixture
def examples(released):
    return lambda page, language: blocks((released / page).read_text(encoding="utf-8"), language)


def test_the_readmes_task_file(maxcompute, write_files, examples):
    maxcompute.load(write_files({"sales.sql": examples("README.md", "sql")[0]}))
    maxcompute.insert("sales", [(1, 100)])
    maxcompute.advance("10 seconds")
    assert maxcompute.sql("SELECT * FROM sales_facts") == [(1, 100)]


def test_the_task_language(cursor, examples):
    cursor.execute("SET odps.sql.periodic.task.enabled=true")
    for sql in examples("docs/tasks.md", "sql"):
        cursor.execute(sql)
    assert [row[4] for row in cursor] == ["Success"]


def test_the_fixture(released, examples):
    for example in [examples("README.md", "python")[1], *examples("docs/testing.md", "python")]:
        with closing(Rehearsal(released)) as maxcompute:
            run_test(example, maxcompute)


def test_the_flow_file(released, examples, maxcompute, tmp_path):
    folder = shutil.copytree(released / "dags" / "tasks" / "nightly", tmp_path / "nightly")
    (folder / "flow.toml").write_text(examples("docs/dataworks.md", "toml")[0], encoding="utf-8")
    maxcompute.load(folder)
    maxcompute.advance("1 day")
    assert [run.outcome for run in maxcompute.runs("ads_city_rank")] == ["success"]


def test_the_driver_and_pyodps(examples, server, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    write_server_file(tmp_path / "airflow" / "maxcompute", server.address)
    exec("\n".join(examples("docs/emulator.md", "python")), names := {})
    assert not names["odps"].exist_table("t")


def test_the_dag_code(released, examples):
    names = {
        "__file__": str(Path(released, "dags", "loader.py")),
        "DAG": DAG,
        "load_task_dags": load_task_dags,
        "SlackWebhookNotifier": lambda text: print,  # Slack's provider is not installed.
    }
    loading, *by_hand = examples("docs/airflow.md", "python")
    assert "nightly" in [dag.dag_id for dag in eval(loading, names)]
    with DAG("by_hand") as dag:
        exec("\n".join(by_hand), names)
    assert dag.task_ids == ["load", "changes", "table"]
