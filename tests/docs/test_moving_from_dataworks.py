"""The migration page, followed from a made-up export to its rehearsal, its loader and its first night."""

# ruff: noqa: F401, F811 - the fixtures are imported
import runpy
import shlex
from contextlib import closing

import pytest

from airflow_maxcompute.cli.main import main
from airflow_maxcompute.testing.rehearsal import Rehearsal
from tests.docs.code_blocks import blocks, page, run_test
from tests.migration.made_up_exports import Node, folder_per_node, sync, zipped
from tests.migration.pull_project import emulator, production
from tests.migration.test_pull_commands import airflow

PAGE = page("move-from-dataworks.md", "how-to")
TOTALS = """--@exclude_input=ods_orders
INSERT OVERWRITE TABLE ads_totals PARTITION (ds = '${bizdate}')
SELECT sum(cents) FROM ods_orders WHERE ds = '${bizdate}';"""
SYNC = sync(("mysql", ["orders"]), ("odps", "ods_orders"), "ds='${bizdate}'")
NODES = [
    Node("sync_orders", SYNC, kind="DI", workflow="sales", parameters="bizdate=$bizdate"),
    Node("ads_totals", TOTALS, ["sync_orders"], workflow="sales", parameters="bizdate=$bizdate"),
]


def test_from_an_export_to_a_first_night(airflow, hook, production, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    zipped(folder_per_node(NODES), tmp_path / "export.zip")
    production.run(
        "CREATE TABLE ods_orders (id BIGINT, cents BIGINT) PARTITIONED BY (ds STRING);"
        "CREATE TABLE ads_totals (cents BIGINT) PARTITIONED BY (ds STRING)"
    )
    importing, pulling, checking, looking = map(shlex.split, blocks(PAGE, "sh"))
    assert main(importing[1:]) == 0
    settings = tmp_path / "dags/warehouse/sales/flow.toml"
    assert 'writes = ["ods_orders/ds=${bizdate}"]' in settings.read_text()
    assert airflow(*pulling[2:])[0] == 0
    assert main([*checking[1:], "--strict"]) == 0
    assert "Not compiled" not in capsys.readouterr().out

    loader, rehearsal = blocks(PAGE, "python")
    (tmp_path / "dags/loader.py").write_text(loader.replace("load_task_dags(", "dags = load_task_dags("))
    [dag] = runpy.run_path(str(tmp_path / "dags/loader.py"))["dags"]
    assert dag.get_task("ads_totals").upstream_task_ids == {"sync_orders"}
    with closing(Rehearsal(tmp_path)) as project:
        run_test(rehearsal, project)

    settings.write_text('start_date = "2026-03-05"\n' + settings.read_text())
    with closing(Rehearsal(tmp_path)) as project:
        project.load("dags/warehouse", at="2026-03-04 01:00", steps={"sync_orders": lambda: None})
        project.advance("2 days")
        dates = project.records(looking[-1].partition(";")[0])
        assert [(row["BizDate"], row["State"]) for row in dates] == [("20260304", "SUCCEEDED")]
