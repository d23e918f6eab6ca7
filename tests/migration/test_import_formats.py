"""Each format gives the same flows, and a bad export or folder is refused by name, with nothing written."""

import errno
import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from airflow_maxcompute.cli.main import main
from airflow_maxcompute.errors import Error
from airflow_maxcompute.migration.exports import files as export_files
from airflow_maxcompute.migration.importing import import_export
from tests.migration import made_up_exports as made_up
from tests.migration.imported import Imported, fills
from tests.migration.made_up_exports import Node, as_json, document, saved, zipped

ODD_SQL = "\ufeff--odps sql 订单 😀 ]]>\r\nSELECT 'a\\n\\\\u0041', \"&lt;\" FROM ods WHERE 1 < 2;\t\r\n\n"
NODES = [
    Node("start", "", kind="VIRTUAL", cron="00 10 00 * * ?"),
    fills("ods", after=["start"], cron="00 20 00 * * ?", retries=3, parameters="day=${yyyy-mm-dd} n=010"),
    Node("订单", ODD_SQL, ["ods"], "00 05 00 * * ?", previous=["self"], retries=3, priority=7),
    Node("notify", "echo $1", ["订单"], "00 00 06 ? * 1", "DIDE_SHELL", parameters="$bizdate", state="Pause"),
    Node("rank", after=["订单"], workflow="ads", start="2026-03-01", end="2027-01-31", state="Skip"),
    Node("repair", workflow="by_hand", is_manual=True),
]
SHOP = """\
schedule = "daily at 00:20"
timezone = "Asia/Shanghai"
schedule_strategy = 3
retry_delay = "3 minutes"

[tasks.notify]
step = "DIDE_SHELL"
file = "notify.sh"
schedule = "weekly on mon at 06:00"
frozen = true
after = ["订单"]
schedule_strategy = 0
params.1 = "$bizdate"

[tasks.ods]
params.day = "${yyyy-mm-dd}"
params.n = "010"

[tasks."订单"]
baseline = 7
wait_for_previous = true
"""
ADS = """\
schedule = "daily at 02:00"
timezone = "Asia/Shanghai"
start_date = "2026-03-01"
end_date = "2027-01-31"

[tasks.rank]
dry_run = true
wait_for = ["订单"]
"""
ONE = as_json(document([Node("a")]))


@pytest.mark.parametrize("is_zipped", [pytest.param(False, marks=pytest.mark.slow), True])
@pytest.mark.parametrize("write", made_up.FORMATS)
def test_each_format_gives_the_same_files(tmp_path, write, is_zipped):
    result = Imported(tmp_path, zipped(write(NODES), tmp_path / "a.zip") if is_zipped else write(NODES))
    assert {name: content.decode() for name, content in result.files.items()} == {
        "import-report.md": result.report,
        "shop/flow.toml": SHOP,
        "shop/ods.sql": NODES[1].code,
        "shop/订单.sql": ODD_SQL,
        "shop/notify.sh": "echo $1",
        "ads/flow.toml": ADS,
        "ads/rank.sql": "SELECT 1;",
        "by_hand/flow.toml": 'schedule = "manual"\ntimezone = "Asia/Shanghai"\n',
        "by_hand/repair.sql": "SELECT 1;",
    }
    assert "To mend" not in result.report
    assert "belong to no node" not in result.report


def test_the_command_prints_the_report_that_it_saves(tmp_path, capsys):
    export = saved(made_up.flow_files([Node("a"), Node("b")]), tmp_path / "export")
    (tmp_path / "tasks/.git").mkdir(parents=True)
    arguments = ["import", str(next(export.rglob("a.flow"))), str(tmp_path / "tasks")]
    assert main(arguments) == 0
    assert (tmp_path / "tasks/import-report.md").read_text() in capsys.readouterr().out
    assert [path.name for path in tmp_path.glob("tasks/*/*.sql")] == ["a.sql"]
    assert main(arguments) == 1
    assert "never overwrites" in capsys.readouterr().err


def test_references_are_followed_and_yaml_values_stay_text(tmp_path):
    text = """
        kind: CycleWorkflow
        spec:
          variables: [{id: v, name: code, value: 010}, {id: w, name: country, value: no}]
          triggers: [{id: t, type: Scheduler, cron: "00 30 04 * * ?", startTime: 2026-01-05T00:00:00}]
          scripts:
            - {id: a, path: /sql/one.sql, runtime: {command: ODPS_SQL},
               parameters: ["{{v}}", "{{variables.w}}"]}
          nodes:
            - {id: a, script: "{{scripts.a}}", trigger: "{{t}}", inputs: null}
            - {id: b, trigger: "{{t}}"}
            - {id: theirs, reference: {output: crm.users}}
          flow: [{nodeId: "{{b}}", depends: [{nodeId: "{{a}}"}, {nodeId: "{{theirs}}"}]}]
    """
    result = Imported(tmp_path, {"shop.yaml": text, "sql/one.sql": "SELECT '${code}';"})
    assert result.task("a").properties.parameters == {"code": "010", "country": "no"}
    assert result.parents("b") == {"a", "wait_crm_users"}
    assert (result.settings()["schedule"], result.settings()["start_date"]) == (
        "daily at 04:30",
        "2026-01-05",
    )


@pytest.mark.parametrize("encoding", ["gbk", "utf-8"])
def test_a_zip_may_have_unmarked_names_and_the_litter_of_macos(tmp_path, encoding):
    name = "业务".encode(encoding)
    stand_in = "x" * len(name)
    litter = {"__MACOSX/._a.flow": b"\0\5\26", f"{stand_in}/.DS_Store": b"\0"}
    path = zipped({f"{stand_in}/a.json": ONE.replace("业务流程", "top"), **litter}, tmp_path / "a.zip")
    path.write_bytes(path.read_bytes().replace(stand_in.encode(), name))
    result = Imported(tmp_path, path)
    assert {*result.files} == {"业务/a.sql", "业务/flow.toml", "import-report.md"}
    assert "belong to no node" not in result.report


@pytest.mark.skipif(sys.platform != "linux", reason="other systems take only names in Unicode")
def test_a_folder_may_have_the_gbk_names_that_unzip_leaves(tmp_path):
    folder = os.fsdecode("业务".encode("gbk"))
    assert "业务/a.sql" in Imported(tmp_path, {f"{folder}/a.json": ONE.replace("业务流程", "top")}).files


@pytest.mark.slow
def test_a_name_that_the_locale_cannot_write_is_refused(tmp_path):
    export = saved(made_up.json_documents([Node("订单")]), tmp_path / "export")
    command = [sys.executable, "-m", "airflow_maxcompute", "import", export, tmp_path / "tasks"]
    ascii_only = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    done = subprocess.run(command, env=os.environ | ascii_only, capture_output=True, text=True)
    is_refused = "set LC_ALL=C.UTF-8" in done.stderr and not (tmp_path / "tasks").exists()
    assert is_refused if sys.platform == "linux" else done.returncode == 0


def test_sql_in_another_encoding_is_copied_as_it_is_and_reported(tmp_path):
    code = "SELECT '订单';".encode("gbk")
    result = Imported(
        tmp_path, made_up.flow_files([Node("a")]) | {"Business Flow/shop/MaxCompute/a.sql": code}
    )
    assert result.files["shop/a.sql"] == code
    assert (result.loaded.errors, result.listed("not UTF-8")) == ([], "a")


def test_no_name_leads_out_of_the_folder_or_is_taken_twice(tmp_path):
    names = ["../../up", "/etc/x", "A-b", "a_b", "self", "长" * 99, "..", "shop", "shop_flow_daily_0200"]
    nodes = [Node(name, f"SELECT {index};") for index, name in enumerate(names)]
    twin = made_up.workflow_document("../x", [Node("a_b", workflow="x")])
    result = Imported(tmp_path, made_up.json_documents(nodes) | {"x.json": as_json(twin)})
    tasks = {task.name for task in result.loaded.tasks if task.name != task.flow}
    assert tasks == {Path(name).stem for name in result.files if name.endswith(".sql")}
    assert (len(tasks), result.loaded.problems) == (len(names) + 1, [])
    assert all(path.is_relative_to(result.folder) for path in tmp_path.rglob("*.sql"))
    assert "x_a_b (a_b)" in result.listed("These have new names")


def test_a_second_copy_of_a_workflow_is_pointed_out(tmp_path):
    (text,) = made_up.json_documents([Node("a")]).values()
    result = Imported(tmp_path, {"shop.json": text, "shop (1).json": text})
    assert result.listed("the same output").count("shop.a") == 2


def test_a_package_s_tables_are_carried_and_the_rest_is_named(tmp_path):
    ddl = "CREATE TABLE ods (n BIGINT) PARTITIONED BY (ds STRING);\n"
    files = made_up.assistant_package([fills("ods")]) | {
        "src/tables/ods.xml": f'<Table name="ods"><ddl>{made_up.escaped(ddl)}</ddl></Table>',
        "src/tables/holo.xml": '<Table name="holo"><ddl>BEGIN; CALL set_table_property();</ddl></Table>',
        "src/datasources/PRD_crm.xml": '<Datasource password="hunter2"/>',
        "notes.docx": "",
    }
    others = '<Resources><Resource name="udf.jar"/></Resources><Functions><Function name="mask"/></Functions>'
    files = {name: text.replace("<Nodes>", others + "<Nodes>") for name, text in files.items()}
    result = Imported(tmp_path, files)
    assert (result.files["tables/ods.sql"].decode(), result.loaded.problems) == (ddl, [])
    kinds = ["kept as text", "- Resources", "Functions", "Data sources", "belong to no node"]
    assert [*map(result.listed, kinds)] == ["tables/holo.txt", "udf.jar", "mask", "PRD_crm", "notes.docx"]


def changed(**fields):
    return {"a.json": as_json(document([Node("a", more=fields)]))}


def timed(cron, **more):
    return changed(trigger={"type": "Scheduler", "cron": cron, **more})


ALIASES = "kind: Node\nl0: &l0 [a, a]\n" + "".join(f"l{n + 1}: &l{n + 1} [*l{n}, *l{n}]\n" for n in range(60))
BAD_EXPORTS = {
    "holds no DataWorks node": {"a.sql": "SELECT 1;"},
    r"a.json:1:\d+: this is not valid JSON": {
        "a.json": json.dumps(document([Node("a")]))[:-9],
        "b.json": ONE,
    },
    "a.flow: this is not FlowSpec": {"a.flow": "{}"},
    "a.json: this is not UTF-8": {"a.json": ONE.encode("gbk")},
    "a.json: this is nested too deeply": {"a.json": "[" * 100_000},
    "a.yaml:1:7: this is not valid YAML": {"a.yaml": "kind: ]"},
    "a.yaml: .* once its aliases are written out": {"a.yaml": ALIASES},
    "a.yaml: YAML's merge key": {"a.yaml": "kind: Node\nx: &x {a: 1}\nspec: {<<: *x}"},
    "workflow.xml: .*DOCTYPE": {"workflow.xml": '<!DOCTYPE a [<!ENTITY b "c">]><Workflow>&b;</Workflow>'},
    "node a: its Code is not escaped": {
        "workflow.xml": r'<Workflow><Nodes><Node name="a"><Code>SELECT "\d"</Code></Node></Nodes></Workflow>'
    },
    "workflow.xml: .*line 1": {"workflow.xml": "<Workflow><Nodes>"},
    "node a: recurrence is 'Paused'": changed(recurrence="Paused"),
    "node a: rerunTimes is 'many'": changed(rerunTimes="many"),
    "a.json: script must hold an object": changed(script="a.sql"),
    r"node a: trigger refers to \{\{t\}\}": changed(trigger="{{t}}"),
    "node a: the cron .* needs six fields": timed("0 2 * * *"),
    "node a: no time matches": timed("00 00 25 * * ?"),
    "node a: .* both a day and a weekday": timed("00 00 02 1 * 1"),
    "node a: the time zone is 'Beijing'": timed("00 00 02 * * ?", timezone="Beijing"),
    "node a: endTime is '01/02/2026'": timed("00 00 02 * * ?", endTime="01/02/2026"),
    "wait for each other: [ab], [ab]": made_up.json_documents(
        [Node("a", after=["b"]), Node("b", after=["a"])]
    ),
    "a.hql and a.sql": {"a.flow": ONE, "a.sql": "", "a.hql": ""},
    "what 'c' waits for, but no node has that id": {
        "a.json": as_json(
            document([Node("a"), Node("b")], flow=[{"nodeId": "c", "depends": [{"output": "x"}]}])
        )
    },
}


@pytest.mark.parametrize("message", BAD_EXPORTS)
def test_a_bad_export_is_refused_by_name(tmp_path, message):
    with pytest.raises(Error, match=message):
        import_export(saved(BAD_EXPORTS[message], tmp_path / "export"), tmp_path / "new/tasks")
    assert not (tmp_path / "new").exists()


@pytest.mark.parametrize("name", ["../a.json", "/a.json", "a\\..\\..\\a.json"])
def test_a_zip_that_points_outside_is_refused(tmp_path, name):
    with pytest.raises(Error, match="points outside the zip"):
        import_export(zipped({name: ONE}, tmp_path / "a.zip"), tmp_path / "tasks")
    assert [path.name for path in tmp_path.iterdir()] == ["a.zip"]


def test_a_zip_that_is_cut_short_damaged_or_too_large_is_refused(tmp_path, monkeypatch):
    path = zipped({"a.json": ONE, "b.json": " " * 5000}, tmp_path / "a.zip")
    whole = path.read_bytes()
    for content, message in [
        (whole[:-30], "not a whole zip"),
        (whole[:60] + b"xx" + whole[62:], "cannot be read"),
    ]:
        (tmp_path / "b.zip").write_bytes(content)
        with pytest.raises(Error, match=message):
            import_export(tmp_path / "b.zip", tmp_path / "tasks")
    with zipfile.ZipFile(tmp_path / "c.zip", "w", zipfile.ZIP_BZIP2) as archive:
        archive.writestr("a.json", ONE)
    with pytest.raises(Error, match="unpack it"):
        import_export(tmp_path / "c.zip", tmp_path / "tasks")
    for limit, value in [("MAX_FILE_BYTES", 4000), ("MAX_TOTAL_BYTES", 5500), ("MAX_FILES", 1)]:
        with monkeypatch.context() as patch:
            patch.setattr(export_files, limit, value)
            with pytest.raises(Error, match="export fewer nodes"):
                import_export(path, tmp_path / "tasks")


def test_a_link_in_an_export_is_not_followed(tmp_path):
    export = saved({"a.flow": ONE}, tmp_path / "export")
    (export / "a.sql").symlink_to(saved({"private": "x"}, tmp_path) / "private")
    with pytest.raises(Error, match=r"a\.sql: this is a link"):
        import_export(export, tmp_path / "tasks")


def test_a_folder_that_is_a_file_or_in_a_flow_is_refused(tmp_path):
    saved({"a.json": ONE, "flow/flow.toml": ""}, tmp_path)
    for folder, message in [("a.json", "cannot be the folder"), ("flow/new", "inside the flow")]:
        with pytest.raises(Error, match=message):
            import_export(tmp_path / "a.json", tmp_path / folder)


def test_a_full_disk_leaves_nothing_behind(tmp_path, monkeypatch):
    export, real_open = saved({"a.json": ONE}, tmp_path / "export"), Path.open

    def failing_open(path, *arguments, **keywords):
        if path.name == "import-report.md":
            raise OSError(errno.ENOSPC, "No space left on device")
        return real_open(path, *arguments, **keywords)

    monkeypatch.setattr(Path, "open", failing_open)
    with pytest.raises(Error, match="No space left on device; nothing was imported"):
        import_export(export, tmp_path / "new/tasks")
    assert not (tmp_path / "new").exists()
