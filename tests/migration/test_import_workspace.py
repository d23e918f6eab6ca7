"""A made-up workspace of 300 nodes imports, passes `check`, and rehearses three days with the right rows.

Each table holds a number for each business date, which is a sum of its inputs' numbers. So a node that ran
too early, or not at all, leaves another number than plain Python does.
"""

import random
from functools import cache

import pytest

from airflow_maxcompute.cli.main import main
from tests.migration import made_up_exports as made_up
from tests.migration.imported import Imported
from tests.migration.made_up_exports import Node, check_rule, sync

pytestmark = pytest.mark.slow

# The ticks are on Thursday, Friday and Saturday.
TICK_DAYS = ["20260101", "20260102", "20260103"]
DATES = ["20251231", *TICK_DAYS[:2]]
SOURCES = [f"ods_{index}" for index in range(6)]
SIZE = 300
SCORE = """
with o.execute_sql(f"SELECT n FROM dw_0 WHERE ds = '{args['day']}'").open_reader() as rows:
    total = sum(int(row[0]) for row in rows) * int(args["factor"])
o.execute_sql(f"INSERT OVERWRITE TABLE score PARTITION (ds = '{args['day']}') SELECT {total}")
"""


def summing(name, base, reads, **fields):
    """Return a node that writes `base` plus what it reads: tables, or pairs of a table and a date."""
    pairs = [(each, "${bizdate}") if isinstance(each, str) else each for each in reads]
    rows = [f"SELECT {base}L AS n", *(f"SELECT n FROM {table} WHERE ds = '{day}'" for table, day in pairs)]
    total = f"SELECT sum(n) FROM ({' UNION ALL '.join(rows)}) t"
    return Node(name, f"INSERT OVERWRITE TABLE {name} PARTITION (ds = '${{bizdate}}')\n{total};\n", **fields)


def special_nodes():
    today, before = "today=$[yyyymmdd]", "before=${yyyymmdd-1}"
    append = "INSERT INTO {} PARTITION (ds = '${{today}}') {};".format
    script = (
        "@rows := SELECT n FROM dw_1 WHERE ds = '${bizdate}';\n"
        "INSERT OVERWRITE TABLE scripted PARTITION (ds = '${bizdate}') SELECT n + 1 FROM @rows;"
    )
    return [
        Node("start", None, kind="VIRTUAL", cron="00 00 00 * * ?"),
        *(
            Node(name, sync(("mysql", ["x"]), ("odps", name)), ["start"], f"00 {index * 5} 00 * * ?", "DI")
            for index, name in enumerate(SOURCES)
        ),
        Node("arrived", check_rule("feed", stopStrategy=None), kind="CHECK_NODE"),
        summing("fed", 1, ["feed"], after=["arrived"]),
        Node(
            "hours",
            append("hours", "SELECT ${hh}L"),
            cron="00 00 00-23/1 * * ?",
            parameters=f"{today} hh=$[hh24]",
        ),
        summing("all_hours", 0, [("hours", "${today}")], after=["hours"], parameters=today, workflow="ads"),
        Node("pings", append("pings", "SELECT 1L"), cron="00 00/30 * * * ?", parameters=today),
        Node(
            "pings_so_far",
            append("pings_so_far", "SELECT sum(n) FROM pings WHERE ds = '${today}'"),
            ["pings"],
            "00 00 08-09/1 * * ?",
            parameters=today,
        ),
        summing("weekly", 7, ["dw_2"], after=["dw_2"], cron="00 00 06 ? * 5"),
        summing("monthly", 30, ["dw_3"], after=["dw_3"], cron="00 00 06 3 * ?"),
        summing("after_both", 0, ["weekly", "monthly"], after=["weekly", "monthly"], workflow="ads"),
        summing(
            "running",
            0,
            ["dw_4", ("running", "${before}")],
            after=["dw_4"],
            previous=["self"],
            parameters=before,
        ),
        summing("opening", 1, [("closing", "${before}")], previous=["children"], parameters=before),
        summing("closing", 10, ["opening"], after=["opening"]),
        summing("behind", 0, [("all_hours", "${before}")], previous=["all_hours"], parameters=before),
        Node("wipe", "ALTER TABLE ods_0 DROP IF EXISTS PARTITION (ds > '0');", ["ods_0"], state="Pause"),
        summing("below_wipe", 1, [], after=["wipe"]),
        Node("idle", append("ods_1", "SELECT 999L"), state="Skip", parameters="today=$bizdate"),
        summing("below_idle", 1, [], after=["idle"]),
        summing("repair", 5, ["dw_5"], workflow="by_hand", is_manual=True),
        Node("score", SCORE, ["dw_0"], kind="PYODPS3", parameters="day=$bizdate factor=3", workflow="ads"),
        summing("scored", 0, ["score"], after=["score"], workflow="ads"),
        Node("scripted", script, ["dw_1"], kind="ODPS_SCRIPT"),
        Node("all_done", None, ["scored", "all_hours", "scripted"], kind="VIRTUAL", workflow="ads"),
        Node("notify", "echo $1", ["all_done"], kind="DIDE_SHELL", parameters="$bizdate", workflow="ads"),
        Node("purge", "DELETE FROM dw_0;", ["dw_0"], kind="HOLOGRES_SQL"),
    ]


def layers(count):
    """Return the nodes `dw_N`, in six workflows and at DataWorks' random times, and what each reads."""
    chance, nodes, reads = random.Random(16), [], {}
    for index in range(count):
        name = f"dw_{index}"
        reads[name] = chance.sample([*SOURCES, "fed", *reads][-40:], chance.randint(1, 3))
        hour = chance.choice([*[0] * 30, 4, 7])
        cron, workflow = f"00 {chance.randrange(30):02} {hour:02} * * ?", f"layer_{index * 6 // count}"
        node = summing(name, index, reads[name], after=reads[name], cron=cron, workflow=workflow, retries=3)
        node.code = f"--odps sql\n--@exclude_input={reads[name][0]}\n" * (index % 3 == 0) + node.code
        nodes.append(node)
    return nodes, reads


def loaded_from_outside(table, date):
    return int(date) % 1000 + (SOURCES.index(table) if table in SOURCES else 50)


def expected_rows(reads):
    @cache
    def number(table, date):
        if table not in reads:
            return (
                loaded_from_outside("feed", date) + 1 if table == "fed" else loaded_from_outside(table, date)
            )
        return int(table.removeprefix("dw_")) + sum(number(each, date) for each in reads[table])

    def daily(*numbers):
        return sorted(zip(DATES, numbers, strict=True))

    rows = {table: [(date, number(table, date)) for date in DATES] for table in (*SOURCES, "fed", *reads)}
    weekly, monthly = 7 + number("dw_2", DATES[1]), 30 + number("dw_3", DATES[2])
    scores = daily(*(3 * number("dw_0", date) for date in DATES))
    return rows | {
        "hours": [(day, hour) for day in TICK_DAYS for hour in range(24)],
        "all_hours": daily(*[sum(range(24))] * 3),
        "pings": [(day, 1) for day in TICK_DAYS for _ in range(48)],
        # An hourly tick waits for those of its own hour, so for 08:30 and 09:30.
        "pings_so_far": [(day, count) for day in TICK_DAYS for count in (18, 20)],
        "weekly": [(DATES[1], weekly)],
        "monthly": [(DATES[2], monthly)],
        "after_both": daily(0, weekly, monthly),
        "running": daily(*(sum(number("dw_4", date) for date in DATES[:count]) for count in (1, 2, 3))),
        "opening": daily(1, 12, 23),
        "closing": daily(11, 22, 33),
        "behind": daily(0, 276, 276),
        "below_wipe": [],
        "below_idle": daily(1, 1, 1),
        "repair": [],
        "score": scores,
        "scored": scores,
        "scripted": daily(*(number("dw_1", date) + 1 for date in DATES)),
    }


def test_a_workspace_imports_passes_check_and_rehearses_three_days(maxcompute, tmp_path, capsys):
    bulk, reads = layers(SIZE - len(special_nodes()))
    nodes, expected = [*special_nodes(), *bulk], expected_rows(reads)
    package = made_up.assistant_package(nodes)
    for table in (*expected, "feed"):
        ddl = made_up.escaped(f"CREATE TABLE {table} (n BIGINT) PARTITIONED BY (ds STRING);")
        package[f"src/tables/{table}.xml"] = f'<Table name="{table}"><ddl>{ddl}</ddl></Table>'
    result = Imported(tmp_path, made_up.zipped(package, tmp_path / "package.zip"))
    from_flowspec = Imported(tmp_path, made_up.folder_per_node(nodes)).files
    assert {name for name in from_flowspec if from_flowspec[name] != result.files[name]} == {
        "import-report.md"
    }
    assert main(["check", str(result.folder)]) == 0
    assert f"Tasks: {SIZE - 1}, errors: 0" in capsys.readouterr().out
    assert len(result.loaded.graphs) < 30

    def loader_of(table):
        return lambda bizdate: maxcompute.insert(table, [(loaded_from_outside(table, bizdate), bizdate)])

    notified = []
    steps = {"purge": lambda: None, "notify": lambda args: notified.append((args["1"], maxcompute.now.hour))}
    maxcompute.load(
        result.folder, at="2025-12-31 23:59", steps=steps | {name: loader_of(name) for name in SOURCES}
    )
    for day, date in enumerate(DATES, 1):
        maxcompute.advance(to=f"2026-01-0{day} 03:00", may_fail="wipe")
        loader_of("feed")(date)
        maxcompute.advance(to=f"2026-01-0{day} 23:59", may_fail="wipe")
    assert {
        table: sorted(maxcompute.sql(f"SELECT ds, n FROM {table} WHERE ds > '0'")) for table in expected
    } == expected
    assert notified == [(date, 23) for date in DATES]
    assert [run.outcome for run in maxcompute.runs("wipe")] == ["failed"] * 3
    maxcompute.sql("EXECUTE TASK by_hand")
    assert maxcompute.sql("SELECT ds, n - 5 FROM repair WHERE ds > '0'") == expected["dw_5"][-1:]
