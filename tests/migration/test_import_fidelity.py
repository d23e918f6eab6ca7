"""An imported node runs when it did, with the values that it had. Otherwise it is frozen, or reported."""

import json

import pytest

from airflow_maxcompute.errors import Error
from airflow_maxcompute.migration.exports.values import split_parameters
from airflow_maxcompute.migration.exports.workspace import Guess
from airflow_maxcompute.migration.importing.schedules import in_words, parse_cron
from tests.migration import made_up_exports as made_up
from tests.migration.imported import Imported, fills
from tests.migration.made_up_exports import Node, as_json, check_rule, document, sync, workflow_document

NIGHTLY = {"type": "Scheduler", "cron": "00 00 02 * * ?"}
slow = pytest.mark.slow


def to_decide(result):
    return result.report.partition("## To decide")[2].partition("\n## ")[0]


@pytest.mark.parametrize(
    ("cron", "schedule"),
    [
        ("00 */10 08-08 * * ?", "USING CRON */10 8 * * *"),
        ("00 30 23-23/1 * * ?", "daily at 23:30"),
        ("00 00 02 ? * 1-1", "weekly on mon at 02:00"),
        ("00 00 02 15W * ?", "USING CRON 0 2 15w * *"),
    ],
)
def test_a_cron_keeps_its_ticks(cron, schedule):
    assert in_words(parse_cron(cron).cron, "Asia/Shanghai") == schedule


@pytest.mark.parametrize(
    ("text", "clear", "unclear"),
    [
        ("bizdate = $[yyyymmdd-2] a= 1 b =2", {"bizdate": "$[yyyymmdd-2]", "a": "1", "b": "2"}, {}),
        ("a= b = 1 c= d=2", {"a": "", "b": "1", "c": "", "d": "2"}, {}),
        ("a\uff1d1\u3000b=2", {"a": "1", "b": "2"}, {}),
        ("t=$[yyyy-mm-dd hh24:mi] v=a','b", {"t": "$[yyyy-mm-dd hh24:mi]", "v": "a','b"}, {}),
        ("$bizdate x a=1 -v", {"1": "$bizdate", "2": "x", "a": "1", "3": "-v"}, {}),
        ("city=Hong Kong a=1", {"a": "1"}, {"city": "Hong Kong"}),
        ('city="Hong Kong"', {}, {"city": '"Hong Kong"'}),
        ("a=1 a=2 b=1;c=2", {}, {"a": "2", "b": "1;c=2"}),
    ],
)
def test_a_string_of_parameters_is_read_as_meant_or_marked(text, clear, unclear):
    found = split_parameters(text)
    assert found == clear | unclear
    assert {name for name in found if isinstance(found[name], Guess)} == unclear.keys()


@slow
def test_an_unclear_parameter_freezes_only_its_user(tmp_path):
    nodes = [
        Node("a", "SELECT '${city}';", parameters="city=Hong Kong"),
        Node("b", "SELECT '${bizdate}';", parameters="bizdate = $[yyyymmdd-2] unused=x y"),
    ]
    result = Imported(tmp_path, made_up.assistant_package(nodes))
    assert (result.task("a").properties.frozen, result.task("b").properties.frozen) == (True, False)
    assert result.section("b")["params"]["bizdate"] == "$[yyyymmdd-2]"
    assert result.listed("unclear") == "a (city)"


def test_a_named_data_source_among_unnamed_ones_is_frozen_and_holds_no_undrawn_reader(tmp_path):
    result = Imported(tmp_path, [fills("other", source="finance"), fills("own", "other", source="")])
    assert (result.section("other"), result.section("own")) == ({"frozen": True}, {"not_after": ["other"]})


@slow
def test_a_writer_that_starts_later_does_not_skip_an_undrawn_reader(maxcompute, tmp_path):
    result = Imported(tmp_path, [fills("planned", start="2030-01-01"), fills("report", "planned")])
    maxcompute.sql(
        "".join(f"CREATE TABLE {t} (n BIGINT) PARTITIONED BY (ds STRING);" for t in ("planned", "report"))
    )
    maxcompute.load(result.folder, at="2026-03-01 12:00")
    maxcompute.advance("1 day")
    assert [str(run.outcome) for run in maxcompute.runs("report")] == ["success"]
    assert result.listed("starts later") == "report (planned)"


@slow
def test_the_children_of_an_expired_node_stop_in_any_flow(tmp_path):
    nodes = [
        fills("old", end="2025-01-01"),
        fills("live"),
        fills("near", after=["old"]),
        fills("far", after=["old"], workflow="ads"),
        fills("free", "near"),
    ]
    result = Imported(tmp_path, nodes)
    assert result.section("near")["when"] == "'${gmtdate}' <= '20250101'"
    assert (result.settings("ads")["end_date"], result.parents("free")) == ("2025-01-01", set())
    assert "far (old on 2025-01-01), near (old on 2025-01-01)" in to_decide(result)


@pytest.mark.parametrize("other", [Node("c", "print(args)", kind="PYODPS3"), Node("c", "SELECT '$mode';")])
def test_no_task_gets_the_parameters_of_others(tmp_path, other):
    result = Imported(tmp_path, [*(Node(name, parameters="mode=full") for name in "ab"), other])
    assert ["mode" in result.task(name).properties.parameters for name in "abc"] == [True, True, False]


def test_a_manual_node_in_a_scheduled_workflow_stays_manual(tmp_path):
    workflow = workflow_document("shop", [Node("a"), Node("wipe", is_manual=True)], trigger=NIGHTLY)
    result = Imported(tmp_path, {"shop.json": as_json(workflow)})
    assert (result.section("wipe"), result.listed("only by hand")) == ({"schedule": "manual"}, "wipe")


@slow
def test_two_descriptions_of_a_node_add_up_or_are_refused(tmp_path):
    def export(parameters):
        listed = Node("a", state="Pause", parameters="x=1", retries=2)
        return {
            "shop/shop.spec.json": as_json(workflow_document("shop", [listed], trigger=NIGHTLY)),
            "shop/a/a.spec.json": as_json(document([Node("a", parameters=parameters)], kind="Node")),
        }

    result = Imported(tmp_path, export("y=2"))
    assert result.section("a") == {"frozen": True, "params": {"x": "1", "y": "2"}}
    assert result.settings()["schedule_strategy"] == 2
    with pytest.raises(Error, match="describes this node too, with another value of x"):
        Imported(tmp_path, export("x=2"))


@slow
def test_nodes_without_ids_stay_apart_with_their_own_edges(tmp_path):
    files = made_up.flow_files([Node("first")])
    for region, after in (("cn", ["first"]), ("us", [])):
        spec = document([Node("load", after=after, parameters=f"r={region}", more={"outputs": {}})])
        del spec["spec"]["nodes"][0]["id"]
        spec["spec"]["flow"][0]["nodeId"] = "load"
        files[f"Business Flow/shop/{region}/load.flow"] = as_json(spec)
    result = Imported(tmp_path, files)
    loads = [task.name for task in result.loaded.tasks if "load" in task.name]
    found = {result.task(name).properties.parameters["r"]: result.parents(name) for name in loads}
    assert found == {"cn": {"first"}, "us": set()}


@slow
def test_each_table_is_written_or_reported(tmp_path):
    tables = [
        {"name": "u", "ddl": "CREATE TABLE p1.u (a BIGINT);"},
        {"name": "u", "ddl": "CREATE TABLE p2.u (b STRING);"},
        {"name": "inline", "script": {"content": "CREATE TABLE inline (a BIGINT);"}},
        {"name": "holo", "engineType": "HOLO", "ddl": "CREATE TABLE holo (a BIGINT);"},
        {"name": "bare"},
    ]
    result = Imported(tmp_path, {"t.json": json.dumps({"kind": "Table", "spec": {"tables": tables}})})
    written = {path.name for path in (result.folder / "tables").iterdir()}
    assert written == {"u.sql", "u_2.sql", "inline.sql", "holo.txt"}
    assert (result.listed("Another engine"), result.listed("without DDL")) == ("tables/holo.txt", "bare")


@slow
def test_only_this_project_has_the_root_and_the_nodes_without_outputs(tmp_path):
    def waiting(name, output):
        return Node(name, more={"inputs": {"nodeOutputs": [{"data": output}]}})

    nodes = [
        Node("users", more={"outputs": {}}),
        waiting("a", "category_root"),
        waiting("b", "crm.users"),
        waiting("c", "shop.users"),
    ]
    result = Imported(tmp_path, nodes)
    assert [*map(result.parents, "abc")] == [{"wait_category_root"}, {"wait_crm_users"}, {"users"}]


@slow
def test_a_check_for_an_unknown_partition_is_a_step(tmp_path):
    result = Imported(tmp_path, [Node("c", check_rule("ods", partitions=[]), kind="CHECK_NODE")])
    assert result.section("c")["step"] == "CHECK_NODE"


@slow
def test_secrets_are_named_and_never_shown(tmp_path):
    parameters = "lost=mysql://u:ab$hunter2@h/${yyyyMMddHH} url=mysql://u:hunter2@h/db id=LTAI5thunter2abcd"
    nodes = [Node("a", parameters=parameters), Node("b", '{"password": "hunter2"}', kind="DI"), Node("c")]
    ddl = "CREATE EXTERNAL TABLE u (a BIGINT) STORED AS ORC LOCATION 'oss://id:hunter2@oss.example/b/';"
    table = json.dumps({"kind": "Table", "spec": {"tables": [{"name": "u", "ddl": ddl}]}})
    result = Imported(tmp_path, made_up.json_documents(nodes) | {"u.json": table})
    assert result.listed("looks like a secret") == "a (url, id)"
    assert result.listed("seem to hold") == "tables/u.txt, shop/b.json"
    assert "hunter2" not in result.report


@slow
def test_code_in_gbk_loads_and_a_faulty_file_gets_no_empty_after(tmp_path):
    nodes = [
        Node("a", "SELECT '杭州';"),
        Node("p", "print('杭州')", kind="PYODPS3"),
        Node("bad", "SELECT '${x}';"),
    ]
    files = made_up.folder_per_node(nodes)
    files |= {name: text.encode("gbk") for name, text in files.items() if name.endswith((".sql", ".py"))}
    result = Imported(tmp_path, files)
    assert (result.section("a"), result.section("bad")) == ({"encoding": "gb18030"}, {})
    assert (len(result.loaded.errors), result.listed("GB18030")) == (1, "a, p")


@slow
def test_an_output_is_taken_for_a_table_only_if_it_is_read(tmp_path):
    outputs = {"outputs": {"nodeOutputs": [{"data": "shop.my_alias"}, {"data": "shop.scores"}]}}
    result = Imported(tmp_path, [Node("p", "pass", kind="PYODPS3", more=outputs), fills("r", "scores")])
    assert (result.section("p")["writes"], result.listed("taken to write")) == (
        ["shop.scores"],
        "p (shop.scores)",
    )


@slow
@pytest.mark.parametrize(
    ("table", "partition", "writes", "left_out"),
    [
        ("ods", "ds=${myDay},area=CN", ["ods/ds=${myDay}/area=CN"], None),
        ("ODS_${myDay}", None, ["ods_${myDay}"], None),
        ("ods", "ds=${nowhere}", ["ods"], "s (ods/ds=${nowhere})"),
        ("ods", "ds=$bizdate", ["ods"], "s (ods/ds=$bizdate)"),
        ("ods_${nowhere}", None, None, "s (ods_${nowhere})"),
    ],
)
def test_a_step_names_only_what_its_parameters_fill(tmp_path, table, partition, writes, left_out):
    code = sync(("mysql", "t"), ("odps", table), partition)
    result = Imported(tmp_path, [Node("s", code, kind="DI", parameters="myDay=${yyyymmdd}")])
    assert (result.section("s").get("writes"), result.loaded.errors) == (writes, [])
    assert (result.listed("not plain") if "not plain" in result.report else None) == left_out


@slow
def test_an_undrawn_edge_that_delays_a_node_is_reported_with_the_time(tmp_path):
    nodes = [
        fills("late", cron="00 00 23 * * ?", workflow="ods"),
        fills("early", cron="00 00 01 * * ?", workflow="ods"),
        fills("r", "late", "early"),
    ]
    result = Imported(tmp_path, nodes)
    assert result.listed("start later than before") == "r (late at 23:00)"
    assert "23:00" in to_decide(result)


@slow
def test_a_child_of_a_weekly_node_waits_for_its_parents_on_its_days_off(maxcompute, tmp_path):
    weekly, ran = "00 00 05 ? * 1", []
    nodes = [
        Node("load", "true", kind="DIDE_SHELL", cron="00 00 05 * * ?", workflow="ods"),
        Node("week", after=["load"], cron=weekly),
        Node("week2", after=["week"], cron=weekly),
        Node("child", "true", ["week2"], kind="DIDE_SHELL", cron="00 10 00 * * ?"),
    ]
    steps = {"load": lambda: ran.append("load"), "child": lambda: ran.append("child")}
    maxcompute.load(Imported(tmp_path, nodes).folder, at="2026-03-03 12:00", steps=steps)
    maxcompute.advance("2 days")
    assert ran == ["load", "child"] * 2
