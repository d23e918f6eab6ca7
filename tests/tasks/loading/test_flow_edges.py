"""Which edges a flow keeps, whatever its directives say, and how few it needs."""

import pytest

from airflow_maxcompute.tasks.loading.folder import read_folder
from tests.tasks.loading.test_flows import DAILY, copy, flow, parents

__all__ = ["flow"]


def excluding(table, source, target):
    return f"--@exclude_input={table}\n{copy(source, target)}"


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"a": excluding("y", "y", "x"), "b": copy("x", "y")}, {"a": "", "b": "a"}),
        ({"a": copy("y", "x"), "b": "--@exclude_output=y\n" + copy("x", "y")}, {"a": "", "b": "a"}),
        # Only the edge on the cycle goes, and not the one from the table's other writer.
        (
            {"a": excluding("y", "y", "x"), "b": copy("x", "y"), "c": copy("w", "y")},
            {"a": "c", "b": "a", "c": ""},
        ),
    ],
)
def test_an_excluded_edge_gives_way_only_on_a_cycle(flow, files, expected):
    assert (parents(folder := flow(**files)), folder.problems) == (expected, [])


def test_a_cycle_of_excluded_edges_asks_which_is_meant(flow):
    files = {"a": excluding("y", "y", "x"), "b": excluding("x", "x", "y")}
    assert [('not_after = ["a"]' in each.message, each.severity) for each in flow(**files).problems] == [
        (True, "warning")
    ]
    settled = flow("[tasks.a]\nnot_after = ['b']", **files)
    assert (parents(settled), settled.problems) == ({"a": "", "b": "a"}, [])


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ("[tasks.r]\nnot_after = ['a']", "b"),
        ("[tasks.r]\nnot_after = 'A.sql'", "b"),
        ("[tasks.r]\nnot_after = ['shop.T']", ""),
        ("not_after = ['t']", ""),
        ("not_after = ['t']\n[tasks.r]\nnot_after = []", "a b"),
    ],
)
def test_not_after_removes_an_edge(flow, settings, expected):
    folder = flow(settings, a=copy("x", "t"), b=copy("y", "t"), r=copy("t", "z"))
    assert (parents(folder)["r"], folder.problems) == (expected, [])


def test_a_misspelt_not_after_is_an_error_and_removes_nothing(flow):
    folder = flow("[tasks.r]\nnot_after = ['writre']", writer=copy("x", "t"), r=copy("t", "z"))
    assert parents(folder)["r"] == "writer"
    assert [(each.location.line, "did you mean writer?" in each.message) for each in folder.errors] == [
        (4, True)
    ]


@pytest.mark.parametrize(
    ("settings", "directive", "writer", "expected"),
    [
        ("", "--@exclude_input=t\n", copy("x", "t"), ["w"]),
        ("", "--@exclude_input=t\n", copy("z", "t"), []),
        ("not_after = ['w']", "", copy("x", "t"), []),
        ("not_after = ['t']", "", copy("x", "t"), []),
    ],
)
def test_the_same_holds_between_flows(write_files, settings, directive, writer, expected):
    files = {"one/flow.toml": DAILY, "one/w.sql": writer, "two/flow.toml": DAILY + settings}
    folder = read_folder(write_files({**files, "two/r.sql": directive + copy("t", "z")}))
    [reader] = (task for task in folder.tasks if task.name == "r")
    assert ([each.task for each in reader.lineage.writers], folder.problems) == (expected, [])


@pytest.mark.parametrize(
    ("frozen", "expected"),
    [
        ("TRUNCATE TABLE t", {"old": "", "new": "", "r": "new"}),
        (copy("x", "t"), {"old": "", "new": "", "r": "new"}),
        ("INSERT OVERWRITE TABLE t PARTITION (ds='2') SELECT 1", {"old": "", "new": "", "r": "new old"}),
    ],
)
def test_a_frozen_file_holds_up_only_those_that_would_miss_its_rows(flow, frozen, expected):
    assert (
        parents(flow("[tasks.old]\nfrozen = true", old=frozen, new=copy("x", "t"), r=copy("t", "z")))
        == expected
    )


@pytest.mark.parametrize(
    ("new", "settings"),
    [
        (copy("t", "t"), ""),
        (copy("x", "bak.t"), ""),
        ("INSERT INTO t PARTITION (ds='1') SELECT 1", ""),
        (copy("x", "t"), "dry_run = true"),
        (copy("x", "t"), "schedule = 'manual'"),
    ],
)
def test_only_a_scheduled_overwrite_succeeds_a_frozen_file(flow, new, settings):
    files = {"old": copy("x", "t"), "new": new, "r": copy("t", "z")}
    assert "old" in parents(flow(f"[tasks.old]\nfrozen = true\n[tasks.new]\n{settings}", **files))["r"]


def test_a_ring_of_excluded_edges_between_flows_asks_which_is_meant(write_files):
    files = {"one/a.sql": excluding("y", "y", "x"), "two/b.sql": excluding("x", "x", "y")}
    folder = read_folder(write_files({"one/flow.toml": DAILY, "two/flow.toml": DAILY, **files}))
    assert [(each.severity, "not_after" in each.message) for each in folder.problems] == [("warning", True)]


def test_not_after_takes_a_path(write_files):
    files = {"f/ods/w-1.sql": copy("x", "t"), "f/r.sql": copy("t", "z")}
    folder = read_folder(
        write_files({"f/flow.toml": DAILY + "[tasks.r]\nnot_after = 'ods/w-1.sql'", **files})
    )
    assert (parents(folder)["r"], folder.problems) == ("", [])


WRITERS = {f"w{number}": f"INSERT INTO log SELECT * FROM source{number}" for number in range(30)}
READERS = {f"r{number}": f"INSERT INTO report{number} SELECT * FROM log" for number in range(30)}


def test_many_writers_and_readers_meet_at_a_join(flow):
    resets = {
        f"p{number}": f"INSERT OVERWRITE TABLE log PARTITION (k={number}) SELECT 1" for number in range(30)
    }
    [graph] = flow("not_after = 'source0'", **WRITERS, **READERS, **resets).graphs
    assert sum(len(task.after) for task in graph.tasks.values()) < 2 * len(graph.tasks)
    assert all({*WRITERS, *resets} <= {*graph.ancestors(name)} for name in READERS)
    assert all({*resets} <= {*graph.ancestors(name)} for name in WRITERS)


def test_a_join_loses_no_edge_to_a_cycle_or_to_not_after(flow):
    back = {"w0": "INSERT INTO log SELECT * FROM report0", "r0": "--@exclude_input=log\n" + READERS["r0"]}
    [graph] = flow("[tasks.r1]\nnot_after = ['w1']", **WRITERS | READERS | back).graphs
    joined = {name for name in READERS if "nightly_log_ready" in graph.tasks[name].after}
    missing = {name: WRITERS.keys() - graph.tasks[name].after for name in READERS.keys() - joined}
    assert missing == {"r0": {"w0"}, "r1": {"w1"}}
