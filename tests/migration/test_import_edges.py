"""Every drawn edge holds after an import, with few keys, and each difference from the SQL is reported."""

import random

import pytest

from airflow_maxcompute.tasks.dependencies.warehouse import Warehouse
from tests.migration.imported import Imported, fills
from tests.migration.made_up_exports import Node, as_json, json_documents, workflow_document

HOURLY = "00 00 00-23/1 * * ?"


def test_after_is_written_only_where_the_sql_does_not_imply_it(tmp_path):
    excluding = fills("b", "a", after=["a"])
    excluding.code = f"--@exclude_input=a\n{excluding.code}"
    nodes = [
        fills("a"),
        excluding,
        fills("c", "b", after=["a", "b"]),
        fills("d", "a", after=["c"]),
        fills("e", "a"),
    ]
    result = Imported(tmp_path, nodes)
    assert result.settings()["tasks"] == {"d": {"after": ["c"]}}
    assert [result.parents(name) for name in "bcde"] == [{"a"}, {"b"}, {"a", "c"}, {"a"}]
    assert result.listed("read nothing that the other writes") == "c (a), d (c)"
    assert result.listed("whose table they read") == "e (a)"


@pytest.mark.parametrize("workflow", ["shop", "ads"])
def test_a_read_that_goes_against_the_drawn_order_gives_way(tmp_path, workflow):
    result = Imported(tmp_path, [fills("a", "b"), fills("b", "a", after=["a"], workflow=workflow)])
    assert result.section("a") == {"not_after": ["b"]}
    assert (result.parents("a"), "b (writes b)" in result.waits("a")) == (set(), False)
    assert result.listed("put it later") == "a (b)"


def test_files_that_share_a_table_keep_their_drawn_order(tmp_path):
    nodes = [
        Node("append", "INSERT INTO t SELECT 1;"),
        Node("read", "SELECT * FROM t;", ["append"]),
        Node("empty", "TRUNCATE TABLE t;", ["read"]),
    ]
    result = Imported(tmp_path, nodes)
    assert (result.parents("append"), result.parents("read")) == (set(), {"append"})
    assert "read" in result.parents("empty")


def test_a_reader_is_not_held_by_a_writer_that_never_runs_unless_that_was_drawn(tmp_path):
    nodes = [
        fills("old", state="Pause"),
        fills("below", "old", after=["old"]),
        fills("ended", end="2025-01-01"),
        fills("idle", state="Skip"),
        fills("free", "old", "below", "ended", "idle"),
    ]
    result = Imported(tmp_path, nodes)
    assert (result.parents("below"), result.parents("free")) == ({"old"}, set())
    assert result.listed("follows a frozen node") == "free (below, old)"


def test_an_inferred_wait_stands_for_a_drawn_one_only_if_it_is_as_strict(tmp_path):
    by_hour = "INSERT OVERWRITE TABLE hours PARTITION (ds = '${day}', hh = '${hh}') SELECT 1;"
    nodes = [
        Node("hours", by_hour, cron=HOURLY, parameters="day=$[yyyymmdd] hh=$[hh24]"),
        fills("days", cron="00 00 05 * * ?"),
        fills("undrawn"),
        fills("near", "hours", after=["hours"]),
        fills("implied", "days", after=["days"], workflow="ads"),
        fills("named", "hours", "undrawn", after=["hours"], workflow="ads"),
        fills("early", "hours", after=["days"], workflow="ads"),
    ]
    result = Imported(tmp_path, nodes)
    assert result.section("near")["after"] == ["hours"]
    assert ("wait_for" in result.section("implied", "ads"), result.waits("implied")) == (
        False,
        ["days (writes days)"],
    )
    assert result.section("named", "ads")["wait_for"] == ["hours", "undrawn"]
    # Naming the hourly writer would hold this one until 23:00.
    assert result.section("early", "ads")["wait_for"] == ["days"]
    assert result.listed("at a later time") == "early (hours)"


def test_an_interval_that_is_waited_for_keeps_a_record_of_its_ticks(tmp_path):
    result = Imported(
        tmp_path, [Node("often", cron="00 */5 * * * ?"), Node("a", after=["often"], workflow="ads")]
    )
    assert (result.settings()["schedule"], result.waits("a")) == ("USING CRON */5 * * * *", ["often"])


def test_edges_to_the_previous_cycle(tmp_path):
    nodes = [
        fills("a", previous=["self", "children"]),
        fills("b", after=["a"]),
        fills("c", after=["b"], workflow="ads"),
        fills("d", "b", previous=["b", "c"]),
    ]
    result = Imported(tmp_path, nodes)
    assert result.waits("a") == ["the previous cycle of a", "the previous cycle of b"]
    assert (result.waits("d"), result.parents("d")) == (
        ["the previous cycle of b", "the previous cycle of c"],
        set(),
    )


def test_edges_of_whole_workflows_join_their_last_and_first_nodes(tmp_path):
    files = json_documents([Node("a"), Node("b", after=["a"]), Node("c")])
    ads = workflow_document("ads", [Node("x", workflow="ads"), Node("y", after=["x"], workflow="ads")])
    depends = [{"type": "Normal", "output": "id_of_shop"}, {"type": "CrossCycleDependsOnSelf"}]
    ads["spec"]["dependencies"] = [{"nodeId": "id_of_ads", "depends": depends}]
    result = Imported(tmp_path, files | {"ads.json": as_json(ads)})
    assert (result.waits("x"), result.waits("y")) == (["b", "c", "the previous cycle of y"], [])


def test_a_step_stands_for_an_output_that_the_export_lacks(maxcompute, tmp_path):
    result = Imported(tmp_path, [Node("a", after=["crm.users"]), Node("b", after=["crm.users"]), Node("c")])
    assert [result.parents(name) for name in "abc"] == [{"wait_crm_users"}, {"wait_crm_users"}, set()]
    assert result.listed("not in the export") == "wait_crm_users (crm.users)"
    with pytest.raises(AssertionError, match="wait_crm_users"):
        maxcompute.load(result.folder)


def test_a_virtual_node_stays_unless_it_only_starts_its_cycle(tmp_path):
    nodes = [
        Node("start", "DROP TABLE t;", kind="VIRTUAL"),
        Node("a", after=["start"]),
        Node("done", None, ["a"], kind="VIRTUAL"),
        Node("gate", None, kind="VIRTUAL"),
        Node("hours", after=["gate"], cron=HOURLY),
    ]
    result = Imported(tmp_path, nodes)
    assert (result.loaded.virtual, result.waits("hours")) == ({"done", "gate"}, ["gate"])
    assert result.listed("as its root now does") == result.listed("text in a virtual node") == "start"


def test_manual_nodes_are_ordered_only_among_themselves(tmp_path):
    by_hand = {"workflow": "repair", "is_manual": True}
    nodes = [
        Node("a"),
        Node("x", after=["a"], previous=["self"], **by_hand),
        Node("y", after=["x"], **by_hand),
    ]
    result = Imported(tmp_path, nodes)
    assert (result.parents("x"), result.parents("y"), result.listed("a manual node")) == (
        set(),
        {"x"},
        "x (a, x)",
    )


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 40))])
def test_every_drawn_edge_holds_whatever_the_sql_reads(tmp_path, seed):
    chance, nodes = random.Random(seed), []
    forms = [
        "INSERT OVERWRITE TABLE {0} PARTITION (ds = '${{bizdate}}') SELECT n FROM {1};",
        "--@exclude_input={1}\nINSERT INTO {0} SELECT * FROM {1}, {2};",
        "DROP TABLE IF EXISTS {0}; CREATE TABLE {0} AS SELECT * FROM {1};",
        "TRUNCATE TABLE {0};",
    ]
    for index in range(25):
        code = chance.choice(forms).format(*(f"t{number}" for number in chance.sample(range(14), 3)))
        node = Node(
            f"n{index}", code, [each.name for each in chance.sample(nodes, min(index, chance.randrange(3)))]
        )
        node.cron = chance.choice([*[node.cron] * 5, "00 00 07 * * ?", "00 00 00-23/6 * * ?"])
        node.workflow, node.state = chance.choice("aab"), chance.choice([*["Normal"] * 12, "Pause", "Skip"])
        nodes.append(node)
    result = Imported(tmp_path, nodes)
    assert result.loaded.errors == []
    warehouse = Warehouse(result.loaded.graphs)
    for node in nodes:
        place = warehouse.find(node.name, "")
        upstream = {
            *warehouse.graphs[place.root].ancestors(node.name),
            *(n for _, n in warehouse.upstream_of(place)),
        }
        assert {*node.after} <= upstream
