"""The manual's examples run, and its tables are true."""

import re
import runpy
import shutil
from datetime import datetime
from itertools import count
from pathlib import Path

import pytest

from airflow_maxcompute.cli.commands import standalone_commands
from airflow_maxcompute.tasks.date_expressions import expand
from airflow_maxcompute.tasks.folder import read_folder
from airflow_maxcompute.tasks.ledger import TickState
from airflow_maxcompute.tasks.schedules import parse_schedule

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def page(name):
    return (ROOT / "docs" / name).read_text(encoding="utf-8")


def blocks(text, language):
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


def table(text, heading):
    """Return, for each row of the table under a heading, the code spans of each cell."""
    rows = re.search(rf"\| {re.escape(heading)} \|.*\n.*\n((?:\|.*\n)+)", text)[1].splitlines()
    return [[re.findall(r"`(.+?)`", cell) for cell in row.split("|")[1:]] for row in rows]


def test_the_task_languages_examples_run(cursor):
    cursor.execute("SET odps.sql.periodic.task.enabled=true")
    for sql in blocks(page("tasks.md"), "sql"):
        cursor.execute(sql)
    assert [row[4] for row in cursor] == ["Success"]
    cursor.execute("INSERT INTO orders VALUES (1, 20000, '1'); EXECUTE TASK find_large_orders")
    assert cursor.execute("SELECT id FROM large_orders").fetchall() == [(1,)]


def test_the_staging_example_runs(maxcompute):
    maxcompute.sql(*blocks(page("runs.md"), "sql"))
    maxcompute.insert("events", [(1,)])
    maxcompute.advance("10 seconds")
    assert maxcompute.sql("SELECT id FROM facts") == [(1,)]


def test_each_state_of_a_tick_is_in_the_table():
    assert [state for states, *_ in table(page("runs.md"), "State") for state in states] == list(TickState)


def test_each_schedule_in_the_table_is_one():
    schedules = [text.strip("'") for texts, *_ in table(page("tasks.md"), "SCHEDULE") for text in texts]
    assert len({parse_schedule(text).text for text in schedules}) == len(schedules) > 10


def test_each_date_expression_gives_the_printed_value():
    for expressions, values, *_ in table(page("tasks.md"), "Expression in `param.NAME`"):
        assert {expand(text, datetime(2026, 3, 1, 2, 30)) for text in expressions} == set(values)


def test_the_drivers_example_runs():
    exec(blocks(page("emulator.md"), "python")[0], {})


@pytest.mark.parametrize("example", blocks(page("testing.md"), "python"), ids=count())
def test_the_fixtures_examples_pass(maxcompute, example):
    exec(example, names := {})
    [test] = [names[name] for name in names if name.startswith("test_")]
    test(maxcompute)


def test_the_readme_shows_the_demos_test():
    shown = blocks((ROOT / "README.md").read_text(encoding="utf-8"), "python")
    assert (ROOT / "tests" / "test_nightly_flow.py").read_text(encoding="utf-8") in shown


def test_the_flow_file_in_the_manual_fits_the_demo(tmp_path):
    folder = shutil.copytree(ROOT / "dags" / "tasks" / "nightly", tmp_path / "nightly")
    (folder / "flow.toml").write_text(blocks(page("dataworks.md"), "toml")[0], encoding="utf-8")
    content = read_folder(folder)
    assert (content.problems, content.tasks[-1].parameters["week_start"]) == ([], "${yyyymmdd-13}")


@pytest.mark.parametrize("command", standalone_commands(), ids=lambda command: command.name)
def test_each_command_is_documented_with_its_options(command):
    usage = re.search(rf"`airflow-maxcompute {command.name} .*`", page("commands.md"))[0]
    flags = [option.flags[0] for option in command.options if option.flags[0].startswith("-")]
    assert [flag for flag in flags if flag not in usage] in ([], ["--home"])


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)
def test_links_lead_somewhere(path):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", path.read_text(encoding="utf-8")):
        linked = path.parent / target if target else path
        assert linked.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings
            ]


def test_the_function_table_is_current():
    generator = runpy.run_path(ROOT / "docs" / "function_table.py")
    assert generator["current_page"]() == page("emulator.md"), "run `make docs`"
