"""Which files of a flow run, and what is said of the others."""

import json
from datetime import datetime

import pytest

from airflow_maxcompute.sql.flags import SUBMIT_MODE
from airflow_maxcompute.tasks.loading.folder import read_folder

DAILY = 'schedule = "daily at 02:00"\ntimezone = "Asia/Shanghai"\n'
CHINESE = "-- 城市\nINSERT OVERWRITE TABLE t SELECT '杭州', '𠀀'"
SPEC = json.dumps({"version": "1.1.0", "kind": "CycleWorkflow", "spec": {"nodes": [{"name": "a"}]}})


@pytest.fixture
def flow(tmp_path):
    def read(files, settings="", **options):
        for name, content in {"flow.toml": DAILY + settings, **files}.items():
            (path := tmp_path / "f" / name).parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_folder(tmp_path / "f", "f" / tmp_path.relative_to(tmp_path), **options)

    return read


def tasks(folder):
    return {task.name: task for task in folder.tasks if task.name != task.flow}


def said(folder):
    return {problem.location.file.removeprefix("f/"): problem.message for problem in folder.problems}


@pytest.mark.parametrize("suffix", [".SQL", ".osql", ".hql", ".ms", ".sql.txt", ".SQL.TXT"])
def test_sql_under_any_of_its_suffixes_is_a_task_and_takes_its_place(flow, suffix):
    files = {f"w{suffix}": "INSERT OVERWRITE TABLE t SELECT 1", "r.sql": "SELECT * FROM t"}
    folder = flow(files, f'[tasks."w{suffix}"]\nbaseline = 7')
    writer, reader = tasks(folder)["w"], tasks(folder)["r"]
    assert (folder.problems, [*reader.after], writer.properties.baseline) == ([], ["w"], 7)
    assert (SUBMIT_MODE in writer.flags) == (suffix == ".ms")


def test_a_task_file_that_notepad_saved_is_read(write_files):
    folder = read_folder(write_files({"t.sql.txt": "CREATE TASK t SCHEDULE = '1 minute' AS SELECT 1"}))
    assert [task.name for task in folder.tasks] == ["t"]


def test_a_copy_under_another_suffix_does_not_run_beside_its_original(flow):
    folder = flow({"a.sql": "SELECT 1", "a.sql.txt": "SELECT 2"})
    assert [task.body.text for task in tasks(folder).values()] == ["SELECT 1"]
    assert "it has the name of f/a.sql" in said(folder)["a.sql.txt"]


@pytest.mark.parametrize(
    "name",
    [
        "clean.py",
        "load.sh",
        "sync.json",
        "report.txt",
        "test_load.py",
        "a.ddl",
        "api.spec.yaml",
        "dwd/no_suffix",
    ],
)
def test_a_file_that_may_be_a_node_is_named(flow, name):
    folder = flow({"a.sql": "SELECT 1", name: "x"})
    assert ([*tasks(folder)], folder.errors) == (["a"], [])
    assert "this file does not run" in said(folder)[name]


def test_data_notes_tests_and_the_loader_are_not_named(flow):
    names = ["rows.csv", "README.md", "README", "a.sql~", "a.sql.bak", "Thumbs.db", ".DS_Store"]
    loader = {"loader.py": "load_task_dags('.')", "test_a.py": "def test_a(maxcompute): ..."}
    assert flow({"a.sql": "SELECT 1", **dict.fromkeys(names, "x"), **loader}).problems == []


@pytest.mark.parametrize(
    "patterns",
    [
        '["scratch/", "*.py", "old_*"]',
        '["scratch\\\\*", "./x.py", "**/old_*.sql"]',
        '["*", "!/a.sql"]',
        '"scratch/, x.py, dwd"',
    ],
)
def test_ignored_files_neither_run_nor_are_named(flow, patterns):
    others = {"scratch/a.sql": "DROP TABLE t", "scratch/flow.toml": DAILY, "dwd/old_b.sql": "?", "x.py": ""}
    folder = flow({"a.sql": "SELECT 1", **others}, f"ignore = {patterns}")
    assert (folder.problems, [task.name for task in folder.tasks]) == ([], ["f", "a"])


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("a.schedule.json", ""),
        ("a.spec.json", ""),
        ("a.flow", ""),
        ("SPEC.FORMAT", ""),
        ("src/workflows/w/workflow.xml", ""),
        ("anything.json", ""),
        ("a.schedule.json", 'ignore = ["*.json"]'),
    ],
)
def test_nothing_runs_in_a_flow_that_holds_an_export(flow, name, settings):
    folder = flow({"a.sql": "TRUNCATE TABLE t", name: SPEC}, settings)
    assert folder.tasks == []
    assert [f"f/{name}" in each.message and "import EXPORT" in each.message for each in folder.errors] == [
        True
    ]


def test_an_export_may_lie_in_an_ignored_folder(flow):
    export = {"export/a.sql": "TRUNCATE TABLE t", "export/a.schedule.json": SPEC}
    assert flow({"a.sql": "SELECT 1", **export}, 'ignore = "export/"').problems == []


def test_an_export_with_no_flow_toml_points_to_import(write_files):
    folder = read_folder(write_files({"a/a.sql": "SELECT 1", "a/a.schedule.json": SPEC}))
    assert any("import EXPORT" in error.message for error in folder.errors)


@pytest.mark.parametrize(
    ("saved", "named"),
    [("gb18030", "gbk"), ("gb18030", "GB2312"), ("gb18030", "cp936"), ("utf-16", "utf-16")],
)
def test_a_flow_names_its_encoding(flow, saved, named):
    files = {"a.sql": CHINESE.encode(saved), "b.sql": CHINESE}
    folder = flow(files, f'encoding = "{named}"\n[tasks.b]\nencoding = "utf8"')
    assert [task.body.text for task in tasks(folder).values()] == [CHINESE.partition("\n")[2]] * 2


@pytest.mark.parametrize(
    ("content", "settings", "cause"),
    [
        (CHINESE.encode("gb18030"), "", 'add encoding = "gbk"'),
        # These bytes are valid GBK too, for other characters.
        ("SELECT '杭州'".encode(), 'encoding = "gbk"', "this file is UTF-8"),
        ("SELECT '25°C'".encode(), 'encoding = "gbk"', "this file is UTF-8"),
        ("SELECT 1".encode("utf-8-sig"), 'encoding = "gbk"', "this file is UTF-8"),
        (CHINESE.encode("utf-16"), 'encoding = "gbk"', "not text in its flow's encoding"),
        (b"SELECT 1", 'encoding = "base64"', "give an encoding such as"),
        (b"SELECT 1", 'encoding = "ansi"', "give an encoding such as"),
    ],
)
def test_a_file_in_another_encoding_is_not_misread(flow, content, settings, cause):
    folder = flow({"a.sql": content}, settings)
    assert (tasks(folder), [cause in error.message for error in folder.errors]) == ({}, [True])


STEPS = """
[tasks.sync]
step = "DI"
writes = ["ods"]
[tasks.push]
step = "HOLOGRES_SQL"
reads = ["dwd"]
[tasks.score]
step = "PyODPS"
after = ["clean"]
"""
STEP_FILES = {
    "clean.sql": "INSERT OVERWRITE TABLE dwd SELECT * FROM ods",
    "other.sql": "SELECT * FROM elsewhere",
    "push.sql": "DELETE FROM holo WHERE x::int > 0",
    "py/score.py": "print(args)",
}


def test_steps_take_their_place_and_their_files_are_not_sent(flow):
    found = tasks(folder := flow(STEP_FILES, STEPS))
    assert folder.problems == []
    assert {name: [*found[name].after] for name in ("clean", "push", "score")} == {
        "clean": ["sync"],
        "push": ["clean"],
        "score": ["clean"],
    }
    assert (found["push"].body.text, found["push"].program.code) == ("", STEP_FILES["push.sql"])


def test_an_unbound_step_holds_up_just_its_descendants(flow):
    folder = flow(STEP_FILES, STEPS, bound=["push"])
    assert ([*tasks(folder)], {task.name for task in folder.held}) == (["other"], {"clean", "push", "score"})
    assert ["step sync is not bound" in error.message for error in folder.errors] == [True]


@pytest.mark.parametrize(
    ("files", "settings", "bound", "cause"),
    [
        ({}, '[tasks.s]\nstep = "pyodps"', None, "has no code"),
        ({"s.py": "print 'two'"}, '[tasks.s]\nstep = "pyodps"', None, "not Python 3"),
        ({}, '[tasks.s]\nstep = "DI"\nfile = "gone.json"', None, "cannot be read"),
        (
            {"s.sql": "SELECT 1", "x.sh": ""},
            '[tasks.s]\nstep = "sh"\nfile = "x.sh"',
            None,
            "of this name too",
        ),
        ({"s.sql": "SELECT 1"}, '[tasks.s]\nwrites = ["t"]', None, "not SQL; add step"),
        ({}, '[tasks.s]\nstep = "DI"\nwrites = "a b"', None, "no table's name"),
        ({}, '[tasks.s]\nstep = "DI"\nwrites = "${table}"', None, "${table} has no value"),
        ({}, '[tasks.s]\nstep = "DI"\nwrites = "t/ds=$bizdate"', None, "$bizdate has no value"),
        ({}, '[tasks.sync]\nstep = "DI"', ["sync", "snyc"], "did you mean sync?"),
    ],
)
def test_a_bad_step_is_an_error(flow, files, settings, bound, cause):
    assert [cause in error.message for error in flow(files, settings, bound=bound).errors] == [True]


@pytest.mark.parametrize("key", ['"del.sql"', '"holo/del.sql"', "del"])
def test_a_file_that_a_step_names_in_any_way_is_not_sent_as_sql(flow, key):
    folder = flow({"holo/del.sql": "DELETE FROM t"}, f'[tasks.{key}]\nstep = "HOLO"')
    assert [(task.body.text, task.program.code) for task in tasks(folder).values()] == [("", "DELETE FROM t")]


@pytest.mark.parametrize("text", ["$do_date", "$start_date", "$day", "$dt"])
def test_a_shells_date_variable_is_not_sent_as_text(flow, text):
    assert [text in error.message for error in flow({"a.sql": f"SELECT '{text}'"}).errors] == [True]


def test_a_backslash_in_a_raw_string_hides_no_parameter(flow):
    [task] = tasks(flow({"a.sql": r"SELECT R'(C:\${bizdate})', '$os', '$time', '$update'"})).values()
    assert task.body.fill(task.values(datetime(2026, 3, 2))).startswith(r"SELECT 'C:\\20260301'")
