"""A flow's file that has lost its SQL must not let its readers run on nothing."""

import os

import pytest

from airflow_maxcompute.tasks.loading.folder import read_folder

FILES = {
    "load.sql": "INSERT OVERWRITE TABLE mid SELECT * FROM source",
    "reader.sql": "INSERT OVERWRITE TABLE result SELECT * FROM mid",
    "last.sql": "SELECT * FROM result",
    "other.sql": "SELECT 1",
}


@pytest.fixture
def flow(write_files):
    def write(changes, settings=""):
        files = {name: text for name, text in (FILES | changes).items() if text is not None}
        return write_files({"flow.toml": 'schedule = "hourly"\n' + settings, **files}, "f")

    return write


def running(path):
    whole, share = read_folder(path), read_folder(path, only="f")
    assert whole.graphs == share.graphs
    return {task.name for task in whole.tasks} - {"f"}


@pytest.mark.parametrize(
    "remains",
    [
        "",
        "\ufeff \r\n;\r\n",
        "--odps sql\n-- INSERT OVERWRITE TABLE mid SELECT * FROM source",
        "/* later */",
        "SET odps.sql.allow.fullscan=true; USE SCHEMA sales;",
        "BEGIN SET a.b=1; END",
        "--odps sql\n--@extra_output=mid",
    ],
)
def test_an_emptied_file_is_an_error_that_holds_up_its_readers(flow, remains):
    path = flow({"load.sql": remains})
    (error,) = read_folder(path).errors
    assert (error.location.file, running(path)) == (str(path / "load.sql"), {"other"})
    assert "reader.sql" in error.message
    assert "virtual = true under [tasks.load]" in error.message


@pytest.mark.parametrize(
    "changes",
    [
        {"other.sql": "CREATE TABLE IF NOT EXISTS mid (n INT)"},
        {
            "other.sql": "CREATE VIEW v AS SELECT * FROM mid",
            "reader.sql": "CREATE TABLE result AS FROM v SELECT *",
        },
        {"reader.sql": "UPDATE mid SET n = 1; INSERT INTO result SELECT 1"},
        {"load.sql": None, "mid.sql": "", "other.sql": "INSERT INTO mid SELECT 1"},
    ],
)
def test_a_reader_is_found_however_its_table_is_reached(flow, changes):
    assert running(flow({"load.sql": ""} | changes)) == {"other"}


def test_an_emptied_file_holds_up_those_that_name_it(flow):
    path = flow(
        {"load.sql": "", "reader.sql": "INSERT INTO result SELECT 1"}, "tasks.reader.after = ['load']"
    )
    assert running(path) == {"other"}


@pytest.mark.parametrize("remains", ["TODO", b"\0" * 64, "-- 订单".encode("gbk")])
def test_a_bad_file_with_no_trace_of_sql_holds_up_its_readers(flow, remains):
    assert running(flow({"load.sql": remains})) == {"other"}


def test_a_link_to_a_missing_file_holds_up_its_readers(flow):
    path = flow({"load.sql": None})
    (path / "load.sql").symlink_to("gone")
    assert running(path) == {"other"}


def test_a_folder_that_cannot_be_listed_stops_its_flow(flow, monkeypatch):
    path, scandir = flow({"load.sql": None, "dwd/load.sql": FILES["load.sql"]}), os.scandir

    def deny(folder):
        if folder == str(path / "dwd"):
            raise PermissionError(13, "Permission denied", folder)
        return scandir(folder)

    monkeypatch.setattr(os, "scandir", deny)
    assert running(path) == set()


@pytest.mark.parametrize("settings", ["[tasks.load]", "tasks.reader.after = ['load']"])
def test_a_missing_file_that_the_settings_name_stops_the_flow(flow, settings):
    assert running(flow({"load.sql": None}, settings)) == set()


def test_a_table_that_is_made_afresh_needs_a_file_that_fills_it(flow):
    tables = {"tables.sql": "DROP TABLE IF EXISTS mid; CREATE TABLE mid (n INT)"}
    path = flow(tables)
    assert read_folder(path).problems == []
    (path / "load.sql").unlink()
    (error,) = read_folder(path).errors
    assert ("mid is always empty here" in error.message, running(path)) == (True, {"other", "tables"})


@pytest.mark.parametrize(
    ("changes", "settings"),
    [
        ({"start.sql": "--odps sql"}, "[tasks.start]\nvirtual = true\n[tasks.load]\nafter = ['start']"),
        ({"end.sql": ""}, "[tasks.end]\nafter = ['last']"),
        ({"sync.sql": "--@extra_output=source\n"}, ""),
        ({"spare.sql": "", "load.sql": "INSERT OVERWRITE TABLE mid SELECT 1"}, ""),
        ({"spare.sql": ""}, "[tasks.load]\nnot_after = 'source'"),
        ({"tables.sql": "CREATE TABLE IF NOT EXISTS source (n INT)"}, ""),
        (
            {"tables.sql": "DROP TABLE IF EXISTS source; CREATE EXTERNAL TABLE source (n INT) LOCATION 'x'"},
            "",
        ),
    ],
)
def test_virtual_nodes_and_tables_from_outside_are_fine(flow, changes, settings):
    path = flow(changes, settings)
    assert (read_folder(path).problems, len(running(path))) == ([], len(FILES | changes))


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ("tasks.load.virtual = true", "but has SQL to run"),
        ("tasks.load.virtual = 'maybe'", "give true or false"),
        ("virtual = true", "move it under [tasks.NAME]"),
    ],
)
def test_a_wrong_mark_is_refused(flow, settings, cause):
    (error,) = read_folder(flow({}, settings)).errors
    assert cause in error.message
