# ruff: noqa: F401, F811 - the fixture is imported
import pytest

from airflow_maxcompute.errors import Error
from airflow_maxcompute.tasks.loading.folder import read_folder
from airflow_maxcompute.tasks.loading.pulled import read_pulled
from tests.migration.pull_project import DAILY, pulled_names, rehearse


def test_the_services_own_ddl_may_be_pasted_in_and_saved_on_windows(write_files, rehearse):
    text = (
        "\ufeffUSE Shop;\r\n"
        "CREATE TABLE IF NOT EXISTS shop.t(a STRING COMMENT '\\'甲\\'',`b` DECIMAL(9,2))\r\n"
        "PARTITIONED BY (ds STRING) STORED AS ALIORC "
        "TBLPROPERTIES ('columnar.nested.type'='true',\r\n\t 'comment'='表') LIFECYCLE 30;\r\n"
    )
    query = rehearse(write_files({"pulled.ddl": text}))
    assert (query.failures, query("SELECT a, b FROM t WHERE ds = '1'")) == ([], [])


def test_the_folders_own_declaration_wins_however_it_is_spelled(write_files, rehearse):
    pulled = "USE shop; SETPROJECT odps.sql.type.system.odps2=false; CREATE TABLE t (theirs BIGINT)"
    folder = write_files({"pulled.ddl": pulled, "t.sql": "CREATE TABLE shop.t (own INT)"})
    assert [row[:2] for row in rehearse(folder)("DESC t")] == [("own", "BIGINT")]


def test_a_flow_does_not_take_the_file_for_its_own(write_files):
    files = {"flow.toml": DAILY, "a.sql": "SELECT 1", "pulled.ddl": "CREATE TABLE IF NOT EXISTS t (n BIGINT)"}
    folder = read_folder(
        write_files(files | {"pulled.rows/t/rows.parquet": b"", "pulled.rows/.gitignore": "*"})
    )
    assert (folder.problems, folder.declarations) == ([], [])


def test_which_files_count(write_files, rehearse):
    folder = write_files(
        {
            "pulled.ddl": "CREATE TABLE top (n BIGINT); CREATE VIEW v AS SELECT * FROM of_a_sibling",
            "bare/inner/a.sql": "",
            "own/pulled.ddl": "CREATE TABLE top (other BIGINT); CREATE TABLE below (n BIGINT)",
            "repository/.git/HEAD": "",
            "repository/flow/a.sql": "",
        }
    )
    assert pulled_names(folder / "own") == ["top", "below"]
    assert pulled_names(folder / "repository" / "flow") == []
    assert rehearse(folder / "bare" / "inner").failures == []
    query = rehearse(folder)
    assert (len(query.failures), query("SELECT n FROM top UNION ALL SELECT n FROM below")) == (1, [])


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"pulled.ddl": "\nINSERT INTO t VALUES (1)"}, r"pulled.ddl:2:1: .*INSERT INTO cannot stand"),
        ({"pulled.ddl": "CREATE TABLE t (n BIGINT)\nCREATE TABLE u (n BIGINT)"}, r"pulled.ddl:2:1: .*;"),
        ({"pulled.ddl": "-- 表".encode("gbk")}, "pulled.ddl:1:4: .*UTF-8"),
        ({"pulled.ddl": "\nSETPROJECT odps.sql.timezone=Mars"}, "pulled.ddl:2:1: .*give a zone"),
        ({"a/pulled.ddl": "USE a", "b/pulled.ddl": "USE b"}, "project is b here, and a at .*a/pulled.ddl:1"),
    ],
)
def test_a_fault_has_its_place(write_files, rehearse, files, message):
    with pytest.raises(Error, match=message):
        rehearse(write_files(files))


def test_tables_made_under_the_projects_name_before_the_pull_are_not_hidden(write_files, rehearse):
    query = rehearse(write_files({"t.sql": "CREATE TABLE shop.t (n BIGINT)"}))
    with pytest.raises(Error, match="start with a new home"):
        rehearse(write_files({"pulled.ddl": "USE shop"}))
    assert query("SELECT * FROM shop.t") == []
