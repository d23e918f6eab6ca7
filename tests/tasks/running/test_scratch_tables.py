"""No date is worked out from the rows that another date has left."""

from datetime import UTC, datetime

import pytest

from airflow_maxcompute.backend import Job, run_job
from airflow_maxcompute.tasks.loading.folder import read_folder
from airflow_maxcompute.tasks.running.plan import Plan
from airflow_maxcompute.tasks.running.scratch_tables import place_after_other_runs

TABLES = [
    "CREATE TABLE tmp (d STRING)",
    "CREATE TABLE days (d STRING)",
    "CREATE TABLE p (d STRING) PARTITIONED BY (ds STRING)",
    "CREATE VIEW v AS SELECT d FROM tmp",
]
PROPERTIES = """TASKPROPERTIES ('timezone'='UTC', 'param.scratch'='tmp', 'param.db'='local',
    'param.before'='${yyyymmdd-1}')"""
FILL = "INSERT OVERWRITE TABLE %s SELECT '${bizdate}'"
DATED = FILL % "p PARTITION (ds='${bizdate}')"
DYNAMIC = FILL % "p PARTITION (ds)"
OWN_DATE = "p WHERE ds='${bizdate}'"
COPY = "INSERT INTO days SELECT d FROM %s"


def root(body):
    return f"CREATE TASK t SCHEDULE='daily at 02:00' {PROPERTIES} AS BEGIN {body}; END;"


@pytest.fixture(name="project")
def project_(maxcompute):
    maxcompute.advance(to="2026-03-01 12:00")
    maxcompute.sql(";".join(TABLES))
    return maxcompute


def made_up(project):
    project.sql("ALTER TASK c SUSPEND")
    project.advance("2 days")
    project.sql("ALTER TASK c RESUME")
    project.advance("1 second")
    states = [state for _, state, *_ in project.sql("SHOW DATES FOR TASK c")]
    return [day for (day,) in project.sql("SELECT d FROM days")], states[-1]


@pytest.mark.parametrize(
    ("fill", "read"),
    [
        (FILL % "tmp", "v"),
        (FILL % "tmp" + "; CREATE OR REPLACE VIEW w AS SELECT d FROM tmp", "w"),
        (FILL % "${scratch}", "tmp"),
        (FILL % "${db}.tmp", "${scratch}"),
        (FILL % "p PARTITION (ds='${db}')", "p WHERE ds='local'"),
        (DYNAMIC + ", 'all'", "p WHERE ds='all'"),
        (DYNAMIC + ", substr('${bizdate}', 1, 6)", "p WHERE ds='202603'"),
        (DATED + ";" + FILL % "p PARTITION (ds='${before}')", OWN_DATE),
        (DATED, "p WHERE ds=max_pt('p')"),
    ],
)
def test_an_overwritten_date_is_missing(project, fill, read):
    project.sql(f"{root(fill)} CREATE TASK c AFTER t {PROPERTIES} AS {COPY % read}")
    assert made_up(project) == (["20260302"], "MISSING")


@pytest.mark.parametrize(
    ("fill", "read"),
    [
        (DATED, OWN_DATE),
        (DYNAMIC + ", '${bizdate}' AS ds", OWN_DATE),
        (FILL % "tmp" + ";" + DYNAMIC + ", d FROM tmp WHERE d = '${bizdate}'", OWN_DATE),
        ("CREATE TABLE tmp_${bizdate} AS SELECT '${bizdate}' d", "tmp_${bizdate}"),
        (DATED + "; CREATE OR REPLACE VIEW w AS SELECT * FROM p", "w WHERE ds='${bizdate}'"),
    ],
)
def test_an_intact_date_is_made_up(project, fill, read):
    project.sql(f"{root(fill)} CREATE TASK c AFTER t {PROPERTIES} AS {COPY % read}")
    assert made_up(project) == (["20260301", "20260302"], "SUCCEEDED")


@pytest.mark.parametrize(
    ("child", "state"),
    [
        (COPY % "v", "MISSING"),
        (FILL % "tmp" + ";" + COPY % "v", "SUCCEEDED"),
        (COPY % OWN_DATE + " UNION ALL SELECT d FROM outside", "SUCCEEDED"),
    ],
)
def test_a_flow_knows_its_views(project, write_files, child, state):
    project.sql("CREATE TABLE outside (d STRING)")
    files = {"f/t.sql": f"{FILL % 'tmp'}; {DATED}", "f/c.sql": child, "views.sql": TABLES[-1]}
    settings = 'schedule = "daily at 02:00"\ntimezone = "UTC"\ntasks.c.after = ["t"]'
    project.load(write_files({**files, "f/flow.toml": settings}))
    assert made_up(project)[1] == state


@pytest.mark.parametrize(
    ("body", "place"),
    [
        (["SELECT 1", FILL % "tmp", COPY % "v"], 1),
        ([FILL % "tmp", "CREATE OR REPLACE VIEW w AS SELECT d FROM tmp", COPY % "w"], 0),
        ([FILL % "tmp", "INSERT OVERWRITE TABLE p PARTITION (ds='x') SELECT d FROM tmp", COPY % "p"], 0),
        ([FILL % "p PARTITION (ds='${db}')", COPY % "p"], 0),
        ([DATED, "INSERT INTO p PARTITION (ds='${bizdate}') SELECT 'x'"], 0),
        ([FILL % "tmp", COPY % "p"], 1),
        ([DATED, COPY % OWN_DATE], 1),
        (["INSERT INTO tmp SELECT 'x'", COPY % "tmp"], 1),
    ],
)
def test_where_a_run_goes_on_whose_last_statement_failed(emulator, write_files, body, place):
    for sql in TABLES:
        run_job(emulator, Job(sql))
    [graph] = read_folder(write_files({"t.sql": root(";".join(body))})).graphs
    plan = Plan(graph, "t", datetime(2026, 3, 2, 2, tzinfo=UTC))
    assert place_after_other_runs(plan, emulator, len(body) - 1) == place
