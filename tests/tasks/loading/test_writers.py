import pytest

from airflow_maxcompute.tasks.loading.folder import read_folder
from airflow_maxcompute.tasks.model.definition import Writer

DAILY = 'schedule = "daily at 02:00"\ntimezone = "Asia/Shanghai"\n'
FILL = "INSERT OVERWRITE TABLE t PARTITION (ds='${bizdate}') SELECT * FROM src;"
READ = "INSERT OVERWRITE TABLE report SELECT * FROM t;"
APPEND = "INSERT INTO t SELECT 1;"
UPDATE = "UPDATE t SET n = 1;"
REFILL = "INSERT OVERWRITE TABLE t PARTITION (ds='1') SELECT * FROM t;"


@pytest.fixture
def writers(write_files):
    def read(w, r=READ, more=None):
        files = {"a/flow.toml": DAILY, "a/w.sql": w, "b/flow.toml": DAILY, "b/r.sql": r}
        folder = read_folder(write_files(files | (more or {})))
        return {task.name: task.lineage.writers for task in (*folder.tasks, *folder.held) if task.lineage}

    return read


@pytest.mark.parametrize(
    ("w", "r", "tables"),
    [
        (FILL, READ, ["t"]),
        (FILL + FILL, "SELECT * FROM Shop.T", ["shop.t"]),
        ("INSERT INTO other.t SELECT 1", "SELECT * FROM shop.t", []),
        ("CREATE TABLE t_${bdp.system.bizdate} AS SELECT 1", "SELECT * FROM t_${bizdate}", ["t_${bizdate}"]),
        (FILL, "--@exclude_input=t\n" + READ, ["t"]),
        ("--@exclude_output=t\n" + FILL, READ, ["t"]),
        ("--@extra_output=t\nSELECT 1", READ, ["t"]),
        (FILL, "--@extra_input=t\nSELECT 1", ["t"]),
        (FILL, "--@extra_input=shop.w\nSELECT 1", [""]),
        (FILL + "DROP TABLE t", READ, []),
        (FILL, "DROP TABLE IF EXISTS t; CREATE TABLE t AS SELECT 1;" + READ, []),
        (FILL + "CREATE VIEW v AS SELECT * FROM t", "SELECT * FROM v", ["t"]),
        (FILL + "CREATE VIEW v AS SELECT * FROM t", "--@exclude_input=t\nSELECT * FROM v", ["t"]),
        (FILL, UPDATE, ["t"]),
        (REFILL, UPDATE, ["t"]),
        (UPDATE, UPDATE, []),
        (REFILL, REFILL, []),
        (APPEND, UPDATE, []),
        (APPEND, READ + APPEND, ["t"]),
        (FILL + "\nnot SQL", READ, ["t"]),
    ],
)
def test_a_file_knows_who_writes_its_tables(writers, w, r, tables):
    found = writers(w, r)
    assert [(each.task, each.table) for each in found["r"]] == [("w", table) for table in tables]
    assert not found.get("w")


@pytest.mark.parametrize(
    ("value", "w", "expected"),
    [
        ("${yyyy-mm-dd}", "INSERT INTO t PARTITION (ds='${p}') SELECT '${cyctime}'", True),
        ("$[yyyymmdd-1]", "INSERT INTO t PARTITION (ds='${p}') SELECT 1", True),
        ("$[yyyymmdd]", "INSERT INTO t PARTITION (ds='${p}') SELECT '${bizdate}'", False),
        ("${yyyymmdd-1}", "INSERT INTO t PARTITION (ds='${p}') SELECT '${bizdate}'", False),
        ("$[hh24]", "INSERT INTO t PARTITION (hh='${p}', ds) SELECT '${bizdate}'", True),
        ("$[yyyymmdd-1/24]", "INSERT INTO t PARTITION (ds) SELECT '${bizdate}', '${p}'", False),
        ("1", "INSERT INTO t SELECT ${p}", False),
    ],
)
def test_whether_a_write_addresses_the_business_date(writers, value, w, expected):
    found = writers(w, more={"a/flow.toml": f'{DAILY}params.p = "{value}"'})
    assert found["r"] == (Writer("w", "t", expected),)


def test_only_other_graphs_with_a_ledger_count(writers):
    tasks = f"""
        CREATE TASK often SCHEDULE = '10 seconds' AS {APPEND}
        CREATE TASK nightly SCHEDULE = 'daily at 01:00' AS SELECT 1;
        CREATE TASK child AFTER nightly TASKPROPERTIES ('output_table' = 't') AS SELECT 1;"""
    found = writers(APPEND, more={"t.sql": tasks, "b/own.sql": FILL, "a/flow.toml": 'schedule = "5 minutes"'})
    assert found["r"] == (Writer("child", "t"),)


def test_held_files_write_and_read(writers):
    broken = {f"{flow}/bad_{flow}.sql": "INSERT INTO src SELECT 1;\nnot SQL" for flow in "ab"}
    found = writers(FILL, READ + "SELECT * FROM src", broken)
    assert found["r"] == (Writer("bad_a", "src"), Writer("w", "t", True))


def test_a_secret_in_a_name_is_not_filled_in(writers):
    settings = {f"{flow}/flow.toml": DAILY + 'params.token = "hunter2"' for flow in "ab"}
    found = writers("INSERT INTO t_${token} SELECT 1", "SELECT * FROM t_${token}", settings)
    assert found["r"] == (Writer("w", "t_${token}"),)
