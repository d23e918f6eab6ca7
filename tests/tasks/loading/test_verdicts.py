"""A second `check` compiles only what an edit bears on, and says what a first one would."""

import random

import pytest

from airflow_maxcompute.engine import Emulator
from airflow_maxcompute.tasks.loading.folder import read_folder
from airflow_maxcompute.tasks.loading.hazards import find_hazards
from airflow_maxcompute.tasks.loading.hazards.verdicts import Verdicts

SETTINGS = {"f/flow.toml": 'schedule = "daily at 02:00"\ntimezone = "UTC"'}
CHOICES = {
    "a": [
        "CREATE TABLE IF NOT EXISTS a (n BIGINT, s STRING)",
        "CREATE TABLE IF NOT EXISTS a (n BIGINT)",
        "SELECT 1",
    ],
    "b": [
        f"DROP TABLE IF EXISTS b; CREATE TABLE b AS SELECT {each} FROM a" for each in ("*", "n + 1 n", "n m")
    ],
    "c": ["CREATE OR REPLACE VIEW c AS SELECT * FROM b", "CREATE OR REPLACE VIEW c AS SELECT n FROM a"],
    "d": [
        "SELECT n FROM c",
        "SELECT s FROM c",
        "SELECT n FROM b; ALTER TABLE b ADD COLUMNS (s STRING); SELECT s FROM b",
    ],
    "e": [f"CREATE SQL FUNCTION twice({each}) AS @n * 2" for each in ("@n BIGINT", "@n BIGINT, @m BIGINT")],
    "g": [
        "SELECT twice(n) FROM a",
        "DROP TABLE IF EXISTS t; CREATE TABLE t LIKE b; INSERT INTO t (n) SELECT 1",
    ],
}


def check(path):
    with Verdicts.of(path) as verdicts:
        return find_hazards(read_folder(path), verdicts=verdicts)


@pytest.fixture
def sent(monkeypatch):
    jobs, submit = [], Emulator.submit
    monkeypatch.setattr(Emulator, "submit", lambda self, job: jobs.append(job.sql) or submit(self, job))
    return jobs


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 6))])
def test_after_any_edits_the_findings_are_those_of_a_first_check(write_files, seed):
    draw = random.Random(seed)
    files = {f"f/{name}.sql": texts[0] for name, texts in CHOICES.items()}
    for name in draw.choices([*CHOICES], k=20 if seed else 5):
        files[f"f/{name}.sql"] = draw.choice(CHOICES[name])
        path = write_files(SETTINGS | files)
        assert check(path) == find_hazards(read_folder(path)), files


def test_an_edit_that_keeps_a_tables_columns_compiles_neither_its_readers_nor_what_its_input_came_from(
    write_files, sent
):
    def link(number, value):
        return (
            f"DROP TABLE IF EXISTS t{number}; CREATE TABLE t{number} AS SELECT {value} n FROM t{number - 1}"
        )

    files = {f"f/t{number}.sql": link(number, "n") for number in range(1, 6)}
    check(write_files(SETTINGS | files | {"f/t0.sql": "CREATE TABLE IF NOT EXISTS t0 (n BIGINT)"}))
    sent.clear()
    assert check(write_files({"f/t3.sql": link(3, "n + 1")})) == ([], [])
    assert {sql for sql in sent if "t1" in sql or "t4" in sql} == set()
    assert any("n + 1" in sql for sql in sent)


def test_the_cache_holds_no_sql_and_may_be_damaged(write_files, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    path = write_files(SETTINGS | {"f/a.sql": "SELECT 'hunter2'; SELECT hunter2"})
    first = check(path)
    [file] = (tmp_path / "cache").rglob("*.json")
    assert "hunter2" not in file.read_text()
    file.write_text("[1")
    assert (check(path), len(first.warnings)) == (first, 1)


@pytest.mark.parametrize("column", ["current_timestamp()", "named_struct('select', 1)"])
def test_a_table_of_any_type_is_there_for_an_edited_reader(write_files, column):
    maker = (
        f"SET odps.sql.type.system.odps2=false; DROP TABLE IF EXISTS t; CREATE TABLE t AS SELECT {column} a"
    )
    check(write_files(SETTINGS | {"f/t.sql": maker, "f/r.sql": "SELECT a FROM t"}))
    warnings = check(write_files({"f/r.sql": "SELECT missing FROM t"})).warnings
    assert any("column missing" in each.message for each in warnings)
