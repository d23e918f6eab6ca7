"""Assertions and finalizers in a folder, as the commands see them."""

import json

import pytest

from airflow_maxcompute.tasks.loading.folder import read_folder

DAILY = 'schedule = "daily at 02:00"\ntimezone = "Asia/Shanghai"\n'


def writer(table):
    return f"""CREATE TABLE IF NOT EXISTS {table} (id BIGINT) PARTITIONED BY (ds STRING);
        INSERT OVERWRITE TABLE {table} PARTITION (ds='${{bizdate}}') SELECT 1;"""


@pytest.fixture
def flow(write_files):
    def write(settings):
        files = {"n/a.sql": writer("x"), "n/b.sql": writer("y"), "n/flow.toml": DAILY + settings}
        return write_files({**files, "z.sql": "CREATE TASK z FINALIZE n AS SELECT 1;"})

    return write


def test_assertions_go_to_files_and_order_them(flow):
    folder = read_folder(
        flow("""when = "true"
            warn.everywhere = "SELECT 1 WHERE false"
            [tasks.a.assert]
            known = "SELECT id FROM x WHERE ds = '${bizdate}' AND id NOT IN (SELECT id FROM y)"
            [tasks.b]
            warn.everywhere = ""
        """)
    )
    (graph,) = folder.graphs
    assert (folder.problems, graph.finalizer) == ([], "z")
    keys = {name: [*task.properties.assertions] for name, task in graph.tasks.items()}
    assert keys == {"n": [], "a": ["warn.everywhere", "assert.known"], "b": [], "z": []}
    assert ([*graph.tasks["a"].after], graph.tasks["a"].lineage.inputs) == (["b"], ("y",))


@pytest.mark.parametrize(
    ("line", "message"), [('assert.a = "DELETE FROM x"', "one query"), ('warn = "SELECT 1"', "needs a name")]
)
def test_a_bad_assertion_is_an_error_on_its_line(flow, line, message):
    (error,) = [each for each in read_folder(flow(f"[tasks.a]\n{line}")).errors if message in each.message]
    assert error.location.line == 4


def test_check_compiles_assertions_and_render_prints_them(run, flow):
    folder = flow("[tasks.a]\nassert.typo = \"SELECT nope FROM x WHERE ds = '${bizdate}'\"")
    report = json.loads(run("check", folder, "--format", "json").out)
    tasks = {task["name"]: task for task in report["tasks"]}
    assert (tasks["a"]["assertions"], tasks["z"]["schedule"]) == (["assert.typo"], "finalizes n")
    assert [each["message"].partition(":")[0] for each in report["problems"]] == [
        "'assert.typo' does not compile"
    ]
    rendered = run("render", folder, "a", "--at", "2026-03-02T02:00:00+08:00").out
    assert rendered.endswith("give no rows:\nSELECT nope FROM x WHERE ds = '20260301' LIMIT 6;\n")
