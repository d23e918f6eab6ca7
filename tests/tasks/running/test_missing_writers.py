"""A flow's file does not succeed on a table whose writer has gone."""

import pytest

WRITE = "INSERT OVERWRITE TABLE mid PARTITION (ds='${bizdate}', src='%s') SELECT 1;"
WEB, APP = WRITE % "web", WRITE % "app"
READ = "INSERT INTO total SELECT count(*) FROM %s;"
VIEW = "CREATE OR REPLACE VIEW v AS SELECT * FROM mid;"
REBUILD = "INSERT OVERWRITE TABLE tmp SELECT 1;" + READ % "tmp"
SETTINGS = (
    'schedule = "daily at 02:00"\ntimezone = "UTC"\nparams.target = "mid"\nodps.sql.allow.fullscan = true'
)


@pytest.fixture
def edit(maxcompute, write_files):
    """Change the flow's files, of which None deletes one, and load it."""
    maxcompute.advance(to="2026-03-01 12:00")
    maxcompute.sql(f"""
        CREATE TABLE mid (n BIGINT) PARTITIONED BY (ds STRING, src STRING); {VIEW}
        CREATE TABLE total (n BIGINT); CREATE TABLE tmp (n BIGINT)""")
    folder = write_files({"f/flow.toml": SETTINGS, "f/web.sql": WEB, "f/reader.sql": READ % "mid"})

    def edit(files):
        for name, sql in files.items():
            path = folder / "f" / f"{name}.sql"
            path.unlink() if sql is None else path.write_text(sql)
        maxcompute.load(folder)

    return edit


def reader_succeeds(maxcompute):
    maxcompute.advance("1 day", may_fail=True)
    run = maxcompute.runs("reader")[-1]
    assert run.outcome == "success" or "task web, which wrote it, is missing" in str(run.error)
    return run.outcome == "success"


@pytest.mark.parametrize(
    "files",
    [
        {"app": APP},
        {"ddl": VIEW, "reader": READ % "v"},
        {"../views": VIEW, "reader": READ % "v"},
        {"web": WEB + VIEW, "reader": READ % "v"},
        {"reader": READ % "${target}"},
        {"reader": READ % "mid" + WRITE % "all"},
        {"reader": "--@extra_input=mid\n" + READ % "v"},
        {"reader": "--@extra_input=web\nSELECT 1"},
        {"web": "--@extra_output=mid\nSELECT 1"},
    ],
)
def test_a_reader_fails_without_its_writer(maxcompute, edit, files):
    edit(files)
    edit({"web": None})
    assert not reader_succeeds(maxcompute)


def test_a_when_is_a_read(maxcompute, edit, write_files):
    write_files({"f/flow.toml": SETTINGS + "\n[tasks.reader]\nwhen = \"max_pt('mid') > ''\""})
    edit({"reader": "SELECT 1"})
    edit({"web": None})
    assert not reader_succeeds(maxcompute)


@pytest.mark.parametrize(
    ("edits", "is_filled"),
    [
        ([{"web": "-- nothing"}], False),
        ([{"web": None, "site": WEB}], True),
        ([{"web": None}, {"site": WRITE % "site"}], True),
        ([{"web": None, "app": APP + WEB}], True),
        ([{"web": None, "app": None, "both": APP + WEB}], True),
        ([{"web": None}, {"web": WEB}], True),
        ([{"web": None, "app": None}, {"app": APP}], False),
        ([{"web": None, "app": None, "phone": APP}], False),
        ([{"web": None}, {"app": WRITE % "phone"}], False),
    ],
)
def test_only_a_file_that_takes_over_fills_the_table(maxcompute, edit, edits, is_filled):
    for files in [{"app": APP}, *edits]:
        edit(files)
    assert reader_succeeds(maxcompute) == is_filled


@pytest.mark.parametrize(
    "files",
    [
        {"web": REBUILD, "reader": REBUILD},
        {"reader": WEB + READ % "mid"},
    ],
)
def test_a_file_that_took_no_rows_from_the_writer_goes_on(maxcompute, edit, files):
    edit(files)
    edit({"web": None})
    assert reader_succeeds(maxcompute)


@pytest.mark.parametrize("name", ["reader", "f"])
def test_a_waiver_outlasts_the_next_version(maxcompute, edit, name):
    edit({"app": APP, "ddl": VIEW, "reader": READ % "v"})
    edit({"web": None})
    maxcompute.sql(f"ALTER TASK {name} WAIVE")
    edit({"other": "SELECT 1"})
    assert reader_succeeds(maxcompute)


def test_a_writer_in_another_cycle_is_missing_only_once_it_is_deleted(maxcompute, edit, write_files):
    edit({})
    write_files({"f/flow.toml": SETTINGS + '\n[tasks.web]\nschedule = "daily at 01:00"'})
    edit({})
    assert reader_succeeds(maxcompute)
    write_files({"f/flow.toml": SETTINGS})
    edit({"web": None})
    maxcompute.advance("1 day")
    assert (
        "web, the writer of mid, which is missing"
        in maxcompute.records("DESC EXTENDED TASK reader")[0]["Now"]
    )
    maxcompute.sql("ALTER TASK reader WAIVE")
    assert reader_succeeds(maxcompute)
