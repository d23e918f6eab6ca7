import json
import runpy
from datetime import UTC, datetime

import pytest

import airflow_maxcompute
from airflow_maxcompute.cli.up.private_airflow import PrivateAirflow
from airflow_maxcompute.tasks.loading.folder import read_folder
from airflow_maxcompute.tasks.model.definition import Writer
from airflow_maxcompute.tasks.model.masked_tasks import masked_tasks
from airflow_maxcompute.tasks.running.plan import Plan

DAILY = 'schedule = "daily at 02:00"\ntimezone = "Asia/Shanghai"\n'
TICK = datetime(2026, 3, 1, tzinfo=UTC)
SECRET = "hunter2hunter2"
STREAMING = """
    CREATE TABLE ${project}.orders (id BIGINT NOT NULL PRIMARY KEY) TBLPROPERTIES ('transactional'='true');
    CREATE TABLE ${project}.copied_${env} (id BIGINT);
    CREATE STREAM ${project}.s_${env} ON TABLE ${project}.orders VERSION AS OF 1
      STRMPROPERTIES ('read_mode'='append');
    CREATE VIEW v AS SELECT id, '${env}' AS env FROM ${project}.copied_${env};
    CREATE TASK t SCHEDULE = '10 seconds' TASKPROPERTIES ('PARAM.env' = 'prod')
    WHEN stream_has_data('${project}.s_${env}')
    AS INSERT INTO ${project}.copied_${env} SELECT id FROM ${project}.s_${env};
"""
FLOW = {
    "f/flow.toml": DAILY + 'odps.sql.note = "${env}"\nparams.env = "prod"\n[tasks.b]\nparams.env = "own"',
    "f/b.sql": "CREATE TABLE IF NOT EXISTS t_${env} (n BIGINT); INSERT OVERWRITE TABLE t_${env} SELECT 1",
    "f/a.sql": "SELECT * FROM t_dev",
}


def test_the_fixture_runs_a_folder_with_given_values(maxcompute, write_files):
    maxcompute.load(write_files({"t.sql": STREAMING}), params={"project": "local", "env": "dev"})
    maxcompute.insert("orders", [(1,)])
    maxcompute.advance("30 seconds")
    assert maxcompute.sql("SELECT * FROM v") == [(1, "dev")]


@pytest.mark.parametrize("only", [None, "f"])
def test_they_reach_a_flows_order_tables_and_hints(write_files, only):
    folder = read_folder(write_files(FLOW), only=only, params={"env": "dev"})
    (graph,) = folder.graphs
    assert [*graph.tasks["a"].after] == ["b"]
    assert Plan(graph, "a", TICK).steps()[0].job.hints == {"odps.sql.note": "dev"}
    (table,) = folder.declarations
    assert (table.name, table.step.job.hints) == (("t_dev",), {"odps.sql.note": "dev"})


def test_they_reach_the_waits_through_another_flows_view(write_files):
    files = {
        **{f"{flow}/flow.toml": DAILY for flow in "fg"},
        "f/w.sql": "INSERT INTO ${project}.t SELECT 1; CREATE VIEW v AS SELECT * FROM ${project}.t",
        "g/r.sql": "SELECT * FROM v",
    }
    reader = read_folder(write_files(files), params={"project": "dev"}).graphs[1].tasks["r"]
    assert reader.lineage.writers == (Writer("w", "${project}.t"),)


def test_a_date_cannot_fill_a_declaration(write_files):
    folder = read_folder(write_files({"t.sql": "\nCREATE TABLE t_${d} (n INT)"}), params={"d": "${yyyymmdd}"})
    (error,) = folder.errors
    assert (error.location.line, error.location.column, "only during a run" in error.message) == (2, 16, True)


def test_a_secret_is_masked_where_it_is_used_and_absent_elsewhere(write_files):
    sql = """
        CREATE TASK x SCHEDULE = '1 minute' AS BEGIN SET my.password=${p}; SELECT 1; END;
        CREATE TASK y SCHEDULE = '1 minute' AS SELECT 1;"""
    folder = read_folder(write_files({"t.sql": sql, **FLOW}), params={"p": SECRET})
    assert len(folder.graphs) == 3
    assert SECRET not in repr([masked_tasks(graph.tasks) for graph in folder.graphs])
    (graph,) = (graph for graph in folder.graphs if graph.name == "x")
    assert Plan(graph, "x", TICK).steps()[0].job.hints["my.password"] == SECRET


@pytest.mark.parametrize("command", ["check", "apply"])
@pytest.mark.parametrize(
    "sql", ["CREATE VIEW v AS SELECT ${token}", "CREATE TABLE t_${token}_${pwd} (n INT)"]
)
def test_no_message_shows_a_secret_of_a_declaration(run, write_files, command, sql):
    values = ["--param", f"token={SECRET}", "--param", f"pwd={SECRET}!"]
    done = run(command, write_files({"t.sql": sql}), *values)
    assert "***" in done.out + done.err
    assert SECRET not in done.out + done.err


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"a b": "1"}, "cannot name a parameter"),
        ({1: "1"}, "cannot name a parameter"),
        ({"param.a": "1"}, "without 'param.'"),
        ({"a": None}, "a is None"),
        ({"a": ["x"]}, "a is a list"),
        ({"a": "${nonsense}"}, "bad date expression"),
        (["a=1"], "give a dict"),
    ],
)
def test_bad_names_and_values_are_refused(tmp_path, params, message):
    with pytest.raises(ValueError, match=message):
        read_folder(tmp_path, params=params)


def test_the_commands_take_them(run, write_files):
    folder = write_files(FLOW)
    assert "INSERT OVERWRITE TABLE t_dev" in run("render", folder, "b", "--param", "env=dev").out
    assert "Created table t_dev" in run("apply", folder, "--param", "env=x", "--param", "env=dev").out
    checked = run("check", folder, "--param", "env=dev", "--param", "evn=dev", "--format", "json")
    assert [each["message"] for each in json.loads(checked.out)["problems"]] == [
        "no file uses the parameter evn"
    ]


def test_ups_loader_passes_them_on_without_showing_them(tmp_path, monkeypatch):
    calls, params = [], {"token": SECRET, "city": "杭州"}
    monkeypatch.setitem(vars(airflow_maxcompute), "load_task_dags", lambda *_, **given: calls.append(given))
    airflow = PrivateAirflow(tmp_path, tmp_path, None, "c", 1, 2, params=params)
    airflow.write_loader()
    runpy.run_path(str(loader := airflow.dags / "loader.py"))
    assert calls[0]["params"] == params
    assert SECRET not in loader.read_text()


@pytest.mark.parametrize(
    ("sql", "options", "is_warned"),
    [
        ("INSERT OVERWRITE TABLE prod.t SELECT 1", [], True),
        ("DROP TABLE IF EXISTS prod.t", [], True),
        ("INSERT OVERWRITE TABLE prod.t SELECT 1 -- noqa", [], False),
        ("INSERT OVERWRITE TABLE t SELECT * FROM prod.t", [], False),
        ("INSERT OVERWRITE TABLE ${p}.t SELECT 1", [], False),
        ("INSERT OVERWRITE TABLE ${p}.t SELECT 1", ["--project", "dev"], True),
        ("INSERT OVERWRITE TABLE ${p}.t SELECT 1", ["--project", "dev", "--param", "p=dev"], False),
        ("INSERT OVERWRITE TABLE Prod.t SELECT 1", ["--project", "PROD"], False),
        ("CREATE TABLE IF NOT EXISTS prod.t (n INT)", ["--project", "dev"], True),
        ("SET odps.namespace.schema=true; INSERT OVERWRITE TABLE prod.t SELECT 1", [], False),
        ("SET odps.namespace.schema=true; INSERT OVERWRITE TABLE prod.s.t SELECT 1", [], True),
    ],
)
def test_check_warns_of_a_write_to_another_project(run, write_files, sql, options, is_warned):
    done = run("check", write_files({"f/flow.toml": DAILY + 'params.p = "prod"', "f/a.sql": sql}), *options)
    assert (done.status, done.out.count("in the project prod")) == (0, is_warned)
