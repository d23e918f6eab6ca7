"""Several processes on one home, with a server and with none."""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from airflow_maxcompute import OperationalError, connect, home_lock
from airflow_maxcompute.engine import Emulator
from airflow_maxcompute.server import Server
from airflow_maxcompute.wire.address import write_server_file

WRITER = """
import sys
from airflow_maxcompute import connect
from airflow_maxcompute.backend import Job

home, writer, fate = sys.argv[1:]
for batch in range(5):
    rows = f"SELECT {writer}, {batch}, n FROM (SELECT explode(sequence(1, 5)) AS n) five"
    with connect(home) as connection:
        if batch == 2 and fate == "killed":
            many = " ".join(f"LATERAL VIEW explode(sequence(1, 300)) many_{x} AS {x}" for x in "ab")
            slow = f"SELECT 0, 2, n FROM ({rows}) five {many} GROUP BY n HAVING max(md5(concat(a, b))) > ''"
            print(connection.backend.submit(Job(f"INSERT INTO t {slow}")), flush=True)
            sys.stdin.read()
        connection.cursor().execute(f"INSERT INTO t {rows}")
"""


@pytest.fixture
def start():
    with ExitStack() as processes:

        def start_python(*arguments):
            pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
            process = processes.enter_context(
                subprocess.Popen([sys.executable, *arguments], text=True, **pipes)
            )
            processes.callback(process.kill)
            return process

        yield start_python


def command(home, *arguments):
    return "-m", "airflow_maxcompute", *arguments, "--home", home


def batch_sizes(home):
    with connect(home) as connection:
        cursor = connection.cursor().execute("SELECT writer, batch, count(*) FROM t GROUP BY writer, batch")
        return {(writer, batch): size for writer, batch, size in cursor}


@pytest.mark.slow
@pytest.mark.parametrize("is_served", [True, False])
def test_writers_and_a_reader_share_a_home_though_one_writer_is_killed(tmp_path, start, is_served):
    if is_served:
        assert start(*command(tmp_path, "serve")).stdout.readline().startswith("Ready")
    with connect(tmp_path) as connection:
        connection.cursor().execute("CREATE TABLE t (writer INT, batch INT, n INT)")
    victim, *others = writers = [
        start("-c", WRITER, tmp_path, str(writer), "spared" if writer else "killed") for writer in range(4)
    ]

    def read_meanwhile():
        seen = set()
        while any(writer.poll() is None for writer in writers):
            seen.update(batch_sizes(tmp_path).values())
        return seen

    with ThreadPoolExecutor() as threads:
        sizes_seen = threads.submit(read_meanwhile)
        interrupted = victim.stdout.readline().strip()
        victim.kill()
        assert interrupted, victim.stderr.read()
        assert [writer.wait() and writer.stderr.read() for writer in others] == [0, 0, 0]
        assert sizes_seen.result() == {5}

    # A server carries on with what a dead client had submitted.
    with connect(tmp_path) as connection:
        connection.cursor().execute(f"WAIT {interrupted}")
        has_landed = not connection.backend.poll(interrupted).error
    assert has_landed or not is_served
    expected = {(writer, batch): 5 for writer in range(4) for batch in range(5 if writer else 2 + has_landed)}
    assert batch_sizes(tmp_path) == expected
    count = start(*command(tmp_path, "sql", "--format=json", "-e", "SELECT count(*) AS n FROM t"))
    assert json.loads(count.stdout.read()) == [{"n": 5 * len(expected)}]


@pytest.mark.slow
def test_serve_waits_for_a_short_command_but_not_for_another_server(tmp_path, start):
    with connect(tmp_path):
        server = start(*command(tmp_path, "serve"))
        assert server.stderr.readline().startswith("Waiting for another connection to close")
    assert server.stdout.readline().startswith("Ready")
    second = start(*command(tmp_path, "serve"))
    assert (second.wait(), "a server already runs on" in second.stderr.read()) == (1, True)


def test_a_waiting_connection_uses_the_server_that_appears(tmp_path):
    with ThreadPoolExecutor() as threads, Emulator(tmp_path) as emulator:
        waiting = threads.submit(connect, tmp_path)
        with pytest.raises(TimeoutError):
            waiting.result(0.2)
        with Server(emulator, timezone=emulator.timezone) as server:
            write_server_file(tmp_path, server.address)
            assert waiting.result().backend.address == server.address


def test_the_wait_has_an_end(tmp_path, monkeypatch):
    monkeypatch.setattr(home_lock, "PATIENCE_SECONDS", 0.1)
    with connect(tmp_path), ThreadPoolExecutor() as threads:
        for waiting in [threads.submit(connect, tmp_path) for _ in range(2)]:
            with pytest.raises(
                OperationalError, match="already open; close it, or share it by running `serve`"
            ):
                waiting.result()
