"""What becomes of a node's schedule, parameters, settings and kind."""

import json

import pytest

from airflow_maxcompute.migration.exports.values import zone_of
from airflow_maxcompute.migration.importing.schedules import in_words, parse_cron
from airflow_maxcompute.tasks.model.schedules import parse_schedule
from tests.migration import made_up_exports as made_up
from tests.migration.imported import Imported, fills
from tests.migration.made_up_exports import Node, as_json, check_rule, sync, workflow_document


@pytest.mark.parametrize(
    ("cron", "schedule"),
    [
        ("00 05 02 * * ?", "daily at 02:05"),
        ("day", "daily at 00:00"),
        ("00 05 02 ? * 1-7 *", "daily at 02:05"),
        ("00 05 00 * * 2,5", "weekly on tue,fri at 00:05"),
        ("00 05 00 ? * 7", "weekly on sun at 00:05"),
        ("00 05 00 ? * 6,7,1", "weekly on mon,sat,sun at 00:05"),
        ("00 05 00 ? * MON-WED", "weekly on mon,tue,wed at 00:05"),
        ("00 00 06 15 * ?", "monthly on 15 at 06:00"),
        ("00 00 06 L * ?", "monthly on 31 at 06:00"),
        ("00 00 06 31 * ?", "USING CRON 0 6 31 * *"),
        ("00 00 06 1,L * ?", "USING CRON 0 6 1,l * *"),
        ("00 00 06 ? * 5L", "USING CRON 0 6 * * l5"),
        ("00 00 06 15 03 ?", "yearly on 03-15 at 06:00"),
        ("00 00 06 1 1,4,7,10 ?", "USING CRON 0 6 1 1-10/3 *"),
        ("00 00 00-23/1 * * ?", "hourly"),
        ("00 15 * * * ?", "hourly at :15"),
        ("00 00 00-23/6 * * ?", "USING CRON 0 */6 * * *"),
        ("00 00 08-18/1 * * ?", "USING CRON 0 8-18 * * *"),
        ("00 00/10 00-23 * * ?", "10 minutes"),
        ("00 00,30 * * * ?", "30 minutes"),
        ("00 * * * * ?", "1 minute"),
        ("00 05/10 * * * ?", "USING CRON 5-55/10 * * * *"),
        ("00 */7 00-23 * * ?", "USING CRON */7 * * * *"),
        ("00 */30 09-17 * * ?", "USING CRON 0,30 9-17 * * *"),
    ],
)
def test_a_cron_is_spelt_in_words_where_it_can_be(cron, schedule):
    assert (
        parse_schedule(in_words(parse_cron(cron).cron, "Asia/Shanghai")).text == parse_schedule(schedule).text
    )


def test_offsets_become_zones():
    texts = ["", "GMT+08:00", "GMT+9", "UTC-05:00", "GMT+05:30", "Europe/Berlin"]
    zones = ["Asia/Shanghai", "Asia/Shanghai", "Etc/GMT-9", "Etc/GMT+5", "Asia/Kolkata", "Europe/Berlin"]
    assert [*map(zone_of, texts)] == zones
    assert in_words(parse_cron("00 */20 * * * ?").cron, "Asia/Kolkata") == "USING CRON */20 * * * *"


def schedules(result):
    return {task: graph.schedule.text for graph in result.loaded.graphs for task in graph.tasks}


def test_nodes_share_a_cycle_only_if_that_starts_them_neither_early_nor_much_later(tmp_path):
    nodes = [Node(f"n{minute}", cron=f"00 {minute} 00 * * ?") for minute in range(0, 30, 4)]
    nodes += [
        Node("late", cron="00 00 05 * * ?", after=["n0"]),
        Node("after_late", cron="00 07 00 * * ?", after=["late"]),
        Node("clock", "SELECT '${at}';", cron="00 03 00 * * ?", parameters="at=$[hh24mi]"),
        Node("turning", "SELECT '${day}';", cron="00 05 00 * * ?", parameters="day=$[yyyymmdd-10/24/60]"),
        Node("built_in", "SELECT '${bdp.system.cyctime}';", cron="00 06 00 * * ?"),
    ]
    result = Imported(tmp_path, nodes)
    times = [schedules(result)[node.name].removeprefix("daily at ") for node in nodes]
    assert times == [*["00:28"] * 8, "05:00", "05:00", "00:03", "00:05", "00:06"]
    assert result.listed("share a cycle") == "after_late, n0, n12, n16, n20, n24, n4, n8"


def test_a_workflow_s_nodes_take_its_cycle_state_and_parameters(tmp_path):
    nodes = [
        Node(
            "a", "SELECT '${workflow.region}', '${region}', '${own}';", parameters="own=${workflow.region}_1"
        ),
        Node("b", more={"trigger": {"delaySeconds": 7200}}),
    ]
    script = {"parameters": [{"name": "region", "value": "cn", "scope": "Workflow"}]}
    trigger = {"type": "Scheduler", "cron": "00 00 03 * * ?", "timezone": "UTC", "recurrence": "Skip"}
    strategy = {"timeout": 90, "timeoutUnit": "MINUTES", "failureStrategy": "Break"}
    document = workflow_document(
        "shop", nodes, script=script, trigger=trigger, strategy=strategy, description="Sales"
    )
    result = Imported(tmp_path, {"shop.json": as_json(document)})
    assert result.task("a").parameters == {"workflow.region": "cn", "region": "cn", "own": "cn_1"}
    assert (schedules(result)["a"], schedules(result)["b"]) == ("daily at 03:00", "daily at 05:00")
    assert (result.settings()["timezone"], result.settings()["timeout"]) == ("UTC", "90 minutes")
    assert result.task("b").properties.dry_run
    assert (result.task("shop").comment, result.listed("first failure")) == ("Sales", "a, b")
    assert result.listed("workflow's schedule") == "a"


def test_a_node_in_another_zone_gets_a_flow_of_its_own(tmp_path):
    trigger = {"cron": "00 00 02 * * ?", "timezone": "Europe/Berlin"}
    result = Imported(tmp_path, [Node("a"), Node("b"), Node("c", after=["a"], more={"trigger": trigger})])
    assert result.settings("shop_europe_berlin")["timezone"] == "Europe/Berlin"
    assert result.waits("c") == ["a"]


def test_a_node_runs_only_within_its_own_dates(maxcompute, tmp_path):
    nodes = [
        Node("a"),
        Node("b", start="2026-01-02", end="2026-01-03"),
        Node("c", cron="00 00 02 * * ? 2027"),
    ]
    maxcompute.load(Imported(tmp_path, nodes).folder)
    maxcompute.advance("4 days")
    ran = {name: [run.outcome == "success" for run in maxcompute.runs(name)] for name in "abc"}
    assert ran == {"a": [True] * 4, "b": [False, True, True, False], "c": [False] * 4}


def test_hoisting_changes_no_task_s_settings(tmp_path):
    usual = {"retries": 3, "priority": 5, "parameters": "day=${yyyy-mm-dd} bizdate=$[yyyy-mm-dd-1]"}
    nodes = [
        *(Node(name, "SELECT '${day}${bizdate}';", more={"timeout": 2}, **usual) for name in "abcd"),
        Node("plain", "SELECT '${bizdate}';", parameters="bizdate=$bizdate"),
        Node("once", retries=3, rerun_mode="Denied", priority=2, more={"timeout": 86400}),
        Node("odd", more={"description": 'a "note"\x1b\\e\n', "datasets": [{"name": "x"}]}),
    ]
    result = Imported(tmp_path, nodes)
    tasks = [*map(result.task, ["a", "plain", "once"])]
    assert [
        (t.properties.schedule_strategy, t.properties.baseline, str(t.properties.timeout)) for t in tasks
    ] == [
        (3, 5, "2:00:00"),
        (0, 1, "None"),
        (0, 3, "1 day, 0:00:00"),
    ]
    assert [task.parameters["bizdate"] for task in tasks[:2]] == ["$[yyyy-mm-dd-1]", "${yyyymmdd}"]
    assert result.section("a") == {"params": {"bizdate": "$[yyyy-mm-dd-1]"}}
    assert result.task("odd").comment == 'a "note"\x1b\\e'
    lines = ["ban on reruns", "priority 2", "read as seconds", "read as hours", "setting datasets"]
    assert [*map(result.listed, lines)] == ["once", "once", "once", "a, b, c, d", "odd"]


def test_a_parameter_that_cannot_be_carried_stops_only_its_users_and_no_secret_is_shown(tmp_path):
    context = {"inputs": {"variables": [{"name": "bizdate", "type": "NodeOutput", "value": "${outputs}"}]}}
    nodes = [
        Node("job", "SELECT '${id}';", parameters="id=$jobid"),
        Node("undefined", "SELECT '${nowhere}';"),
        Node("assigned", "SELECT '${bizdate}';", more=context),
        Node("fine", parameters="password=hunter2$x access_key=hunter2${ id=1"),
    ]
    result = Imported(tmp_path, nodes)
    assert result.listed("is left out") == "fine (access_key), job (id=$jobid)"
    assert "${nowhere} has no value" in result.listed("undefined.sql:1:9")
    assert {task.name: task.properties.frozen for task in result.loaded.tasks if task.after} == {
        "assigned": True,
        "fine": False,
    }
    assert result.listed("looks like a secret") == "fine (password)"
    assert "hunter2" not in result.report


@pytest.mark.parametrize(
    "write", [made_up.folder_per_node, made_up.json_documents, made_up.assistant_package]
)
def test_other_nodes_keep_their_place_as_steps(tmp_path, write):
    nodes = [
        Node(
            "load",
            sync(("mysql", ["orders"]), ("odps", "ods")),
            kind="DI",
            parameters='-p"-Da=1 -Db=$bizdate"',
        ),
        fills("dwd", "ods", after=["load"]),
        Node("send", sync(("odps", "dwd"), ("mysql", "out")), ["dwd"], kind="DI"),
        Node("purge", "DELETE FROM dwd;", ["send"], kind="HOLOGRES_SQL"),
        Node("score", "print(args)", ["purge"], kind="PYODPS3"),
        Node("loop", None, kind="CONTROLLER_TRAVERSE", inner=[fills("each", "dwd")], after=["dwd"]),
        Node("script", "SELECT 1; SELECT 2;", kind="ODPS_SCRIPT"),
        Node("lost", None),
    ]
    result = Imported(tmp_path, write(nodes))
    assert result.loaded.problems == []
    assert result.section("load") == {
        "step": "DI",
        "file": "load.json",
        "writes": ["ods"],
        "params": {"a": "1", "b": "$bizdate"},
    }
    order = ["load", "dwd", "send", "purge", "score"]
    assert [result.parents(name) for name in order[1:]] == [{name} for name in order[:-1]]
    assert (result.task("purge").program.code, result.task("purge").body.text) == ("DELETE FROM dwd;", "")
    assert (result.task("score").program.kind, result.task("loop").tables_written) == ("pyodps", ["each"])
    assert result.files["shop/loop/each.txt"].decode() == nodes[5].inner[0].code
    assert result.task("script").hints == {"odps.sql.submit.mode": "script"}
    assert [*map(result.listed, ["- DI", "- HOLOGRES_SQL", "holds no code"])] == [
        "load, send",
        "purge",
        "lost",
    ]


def test_a_check_of_a_partition_is_a_wait_and_any_other_a_step(tmp_path):
    rules = {
        "own": check_rule("ods"),
        "theirs": check_rule("it's", tableGuid="odps.crm.users", stopStrategy=None),
        "ftp": check_rule("ods", dataSourceType="FTP"),
        "settled": check_rule("ods", condition={"kind": "LAST_MODIFIED"}),
    }
    result = Imported(tmp_path, [Node("a"), *(Node(name, rules[name], kind="CHECK_NODE") for name in rules)])
    wait = {"virtual": True, "wait_until": "partition_exists('ods', '${bizdate}')", "wait_timeout": "2 hours"}
    assert result.section("own") == wait
    assert result.task("theirs").properties.wait_until == "partition_exists('crm.users', '${bizdate}')"
    assert [*map(result.listed, ["- CHECK_NODE", "own limit"])] == ["ftp, settled", "theirs"]


def test_what_might_run_wrongly_is_frozen(tmp_path):
    branches = json.dumps([{"condition": "${day} == 1", "nodeoutput": "shop.choose"}])
    nodes = [
        Node("choose", branches, kind="CONTROLLER_BRANCH"),
        Node("monthly", after=["choose"]),
        Node("blank", "--odps sql\n", after=["monthly"]),
        Node("abroad", source="odps_sg"),
    ]
    result = Imported(tmp_path, nodes)
    assert [result.task(node.name).properties.frozen for node in nodes] == [False, True, False, True]
    lines = ["branch node", "data source odps_sg", "marked virtual"]
    assert [*map(result.listed, lines)] == ["monthly (${day} == 1)", "abroad", "blank"]
