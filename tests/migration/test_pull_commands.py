# ruff: noqa: F401, F811 - the fixtures are imported
import argparse
import logging

import pytest

from airflow_maxcompute import connect
from airflow_maxcompute.cli.airflow_commands import get_commands
from airflow_maxcompute.cli.up.applier import Applier
from airflow_maxcompute.cli.up.edit_watch import EditWatch
from airflow_maxcompute.tasks.loading.pending_edits import AppliedEdits
from airflow_maxcompute.tasks.loading.pulled import read_pulled
from airflow_maxcompute.wire.address import write_server_file
from tests.migration.pull_project import DAILY, emulator, production

FILES = {
    "own.sql": "CREATE TABLE own (n BIGINT)",
    "pulled.ddl": "USE prod; SETPROJECT odps.sql.timezone=UTC; CREATE TABLE theirs (n BIGINT);",
}


@pytest.fixture
def airflow(capsys, monkeypatch):
    """Run a command of `airflow maxcompute` in this process."""
    monkeypatch.setenv("_AIRFLOW_PROCESS_CONTEXT", "server")

    def run(name, *arguments):
        [command] = [each for each in get_commands()[0].subcommands if each.name == name]
        parser = argparse.ArgumentParser()
        for option in command.args:
            option.add_to_parser(parser)
        with pytest.raises(SystemExit) as ended:
            command.func(parser.parse_args([*map(str, arguments)]))
        return ended.value.code, *capsys.readouterr()

    yield run
    logging.disable(logging.NOTSET)


@pytest.mark.slow
def test_pull_then_apply_on_the_emulator(airflow, hook, production, write_files, run, home):
    production.run("CREATE TABLE t AS SELECT 7L AS n")
    folder = write_files({"flow.toml": DAILY, "f.sql": "SELECT n FROM ${p}.t, missing"})
    status, out, err = airflow("pull", folder, "--rows", 3, "--param", "p=shop")
    assert (status, "Pulled shop.t\n" in out, "shop.missing" in err) == (1, True, True)
    assert run("apply", folder, "--param", "p=shop").status == 0
    with connect(home) as connection:
        assert connection.cursor().execute("SELECT n FROM shop.t").fetchall() == [(7,)]
    assert "from 1 to 10000" in airflow("pull", folder, "--rows", 10001)[2]


def test_apply_sends_nothing_pulled_to_an_endpoint_even_on_loopback(airflow, hook, proxy, write_files):
    status, _, err = airflow("apply", write_files(FILES))
    sent = b" ".join(call.body + call.target.encode() for call in proxy.calls)
    assert (status, b"CREATE TABLE own" in sent, "only for the emulator" in err) == (0, True, True)
    assert [word for word in (b"theirs", b"SETPROJECT", b"prod") if word in sent] == []


def test_apply_uses_it_on_the_local_connection(airflow, add_connection, server, emulator, home, write_files):
    write_server_file(home, server.address)
    add_connection(host="local", schema="shop")
    status, out, _ = airflow("apply", write_files(FILES))
    assert (status, "Created table theirs" in out, emulator.timezone) == (0, True, "UTC")


@pytest.mark.slow
def test_a_dry_run_sets_no_flag(run, home, write_files):
    assert "Would create table theirs" in run("apply", write_files(FILES), "--dry-run").out
    with connect(home) as connection:
        assert connection.backend.timezone == "Asia/Shanghai"


def test_up_follows_an_edit_of_the_file(write_files, tmp_path):
    folder, applier = write_files(FILES), Applier()
    watch = EditWatch(AppliedEdits(folder, tmp_path / "record"), tmp_path / "dags")
    with connect() as project:

        def apply():
            applier.adopt(project, read_pulled(folder))
            findings = applier.apply(project, [], watch.poll())
            return [finding.verdict.name for finding in findings]

        assert (apply(), apply()) == (["CREATED"], [])
        edited = FILES["pulled.ddl"].replace("UTC", "Asia/Tokyo") + "CREATE TABLE more (n BIGINT)"
        write_files({"pulled.ddl": edited})
        assert apply() == ["SAME", "CREATED"]
        found = project.cursor().execute("SELECT count(*), hour(from_unixtime(0)) FROM prod.more").fetchall()
        assert found == [(0, 9)]
