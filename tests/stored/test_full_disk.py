"""A limit on the size of a process's files makes its writes fail as a full disk does."""

import errno
import os
import resource
import subprocess
import sys

import pyarrow as pa
import pytest

from airflow_maxcompute import Error, OperationalError, connect
from airflow_maxcompute.backend import Job, Outcome, run_job
from airflow_maxcompute.engine import Emulator
from airflow_maxcompute.engine.store import database
from airflow_maxcompute.tasks.running.runner import is_final
from airflow_maxcompute.tunnel import Target

pytestmark = pytest.mark.slow

CAUSE = os.strerror(errno.EFBIG)
SMALL_LOG = {"checkpoint_threshold": "256KB"}

# `serve`, which takes each new limit from its input.
SERVER = f"""
import resource, sys, threading
from airflow_maxcompute.cli.main import main
from airflow_maxcompute.engine.store import database

def obey():
    for line in sys.stdin:
        resource.setrlimit(resource.RLIMIT_FSIZE, (int(line), resource.RLIM_INFINITY))
        print("Limited")

if sys.argv[2] == "True":
    database._SETTINGS.update({SMALL_LOG})
threading.Thread(target=obey, daemon=True).start()
main(["serve", "--home", sys.argv[1]])
"""


class CrampedServer:
    def __init__(self, home, checkpoints_often):
        self.home = home
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        command = [sys.executable, "-c", SERVER, home, str(checkpoints_often)]
        self.process = subprocess.Popen(command, text=True, **pipes)
        assert self.process.stdout.readline().startswith("Ready")
        self.backend = connect(home).backend
        self.outcomes = {}

    def limit(self, size):
        print(size, file=self.process.stdin, flush=True)
        assert "Limited\n" in self.process.stdout

    def size(self, file):
        return (self.home / file).stat().st_size

    def error_of(self, sql):
        instance = self.backend.poll(self.backend.submit(Job(sql)))
        while not instance.terminated:
            instance = self.backend.poll(instance.id, wait=5)
        self.outcomes[instance.id] = instance.outcome
        return instance.error

    def crash_and_reopen(self):
        """Return the stored project, which must stand by every outcome that the server reported."""
        self.process.kill()
        self.log = self.process.communicate()[1]
        connection = connect(self.home)
        assert {each: connection.backend.poll(each).outcome for each in self.outcomes} == self.outcomes
        return connection


@pytest.fixture
def serve(tmp_path):
    servers = []

    def start(checkpoints_often=False):
        servers.append(CrampedServer(tmp_path, checkpoints_often))
        run_job(servers[0].backend, Job("CREATE TABLE t (batch BIGINT, noise STRING)"))
        return servers[0]

    yield start
    for server in servers:
        with server.process:
            server.process.kill()


def noise(rows):
    thousands = f"(SELECT explode(sequence(1, {rows // 1000})) AS a) x"
    pairs = f"{thousands} LATERAL VIEW explode(sequence(1, 1000)) y AS b"
    return f"SELECT md5(concat(a, '-', b)) AS noise FROM {pairs}"


def insert(batch, rows):
    return f"INSERT INTO t SELECT {batch}, noise FROM ({noise(rows)}) n"


def batches(backend):
    return dict(run_job(backend, Job("SELECT batch, count(*) FROM t GROUP BY batch")).rows)


def assert_names_the_cause(error):
    assert f"the emulator cannot use its files: {CAUSE}" in str(error)
    assert not is_final(error)


def test_a_statement_that_does_not_fit_fails_and_leaves_nothing(serve):
    server = serve()
    assert not server.error_of(insert(0, 1000))
    # Many rows go to the database's file as they are written, and few to its log as they commit.
    server.limit(server.size("emulator.duckdb"))
    assert_names_the_cause(server.error_of(insert(1, 300_000)))
    server.limit(server.size("emulator.duckdb.wal") + 10_000)
    assert_names_the_cause(server.error_of(insert(2, 1000)))
    server.limit(0)
    with pytest.raises(Error) as refused:
        server.error_of(insert(3, 1000))
    assert_names_the_cause(refused.value)

    server.limit(resource.RLIM_INFINITY)
    assert not server.error_of(insert(4, 1000))
    assert batches(server.backend) == {0: 1000, 4: 1000}
    with server.crash_and_reopen() as stored:
        assert batches(stored.backend) == {0: 1000, 4: 1000}


def test_a_stream_keeps_the_changes_that_did_not_fit(serve):
    server = serve()
    for sql in (
        "CREATE TABLE source (noise STRING NOT NULL PRIMARY KEY) TBLPROPERTIES ('transactional'='true')",
        "CREATE STREAM s ON TABLE source STRMPROPERTIES ('read_mode'='append')",
        f"INSERT INTO source {noise(1000)}",
    ):
        assert not server.error_of(sql)
    consume = "INSERT INTO t SELECT 1, noise FROM s"
    server.limit(server.size("emulator.duckdb.wal") + 10_000)
    assert_names_the_cause(server.error_of(consume))

    with server.crash_and_reopen() as stored:
        assert batches(stored.backend) == {}
        stored.cursor().execute(f"{consume}; {consume}")
        assert batches(stored.backend) == {1: 1000}


def test_outcomes_stay_true_when_checkpoints_fail_and_the_server_recovers(serve):
    server = serve(checkpoints_often=True)
    uses_python = "SELECT regexp_instr('abc', 'c')"
    assert not server.error_of(uses_python)
    assert not server.error_of(insert(0, 50_000))
    server.limit(server.size("emulator.duckdb"))
    written = {0: 50_000}
    # A large commit is the checkpoint itself. A small one is stored before the checkpoint that it sets off.
    for batch, rows in enumerate([100_000, *[1000] * 12], 1):
        try:
            error = server.error_of(insert(batch, rows))
        except Error as refusal:
            error = refusal
        if error:
            assert_names_the_cause(error)
        else:
            written[batch] = rows
    assert 1 not in written

    server.limit(resource.RLIM_INFINITY)
    assert not server.error_of(uses_python)
    assert batches(server.backend) == written
    with server.crash_and_reopen() as stored:
        assert batches(stored.backend) == written
    assert "Failed to create checkpoint" in server.log


FIRST_OPENING = """
import resource, sys
from airflow_maxcompute import OperationalError, connect

for size in (0, 100, 5000, 20_000):
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))
    try:
        connect(sys.argv[1])
    except OperationalError as error:
        print(error)
"""


def test_a_home_that_could_not_be_created_is_created_later(tmp_path):
    done = subprocess.run([sys.executable, "-Bc", FIRST_OPENING, tmp_path], capture_output=True, text=True)
    assert [CAUSE in line for line in done.stdout.splitlines()] == [True] * 4, done.stderr
    with connect(tmp_path) as connection:
        assert connection.cursor().execute("SHOW TABLES").fetchall() == []


@pytest.fixture
def failing_checkpoints(tmp_path, monkeypatch):
    """An emulator whose next commit of many rows is stored, and then fails in its checkpoint."""
    with Emulator(tmp_path) as emulator:
        run_job(emulator, Job("CREATE TABLE t (batch BIGINT, noise STRING)"))
    monkeypatch.setitem(database._SETTINGS, "checkpoint_threshold", "1MB")
    monkeypatch.setitem(database._SETTINGS, "auto_checkpoint_skip_wal_threshold", 10**9)
    monkeypatch.setitem(database._SETTINGS, "debug_checkpoint_abort", "before_header")
    with Emulator(tmp_path) as emulator:
        monkeypatch.undo()
        yield emulator


def test_a_statement_that_is_stored_succeeds_though_its_checkpoint_fails(failing_checkpoints, caplog):
    run_job(failing_checkpoints, Job(insert(1, 60_000)))
    assert "Checkpoint aborted" in caplog.text
    assert batches(failing_checkpoints) == {1: 60_000}


def test_an_upload_that_is_stored_succeeds_though_its_checkpoint_fails(failing_checkpoints, caplog):
    upload = failing_checkpoints.tunnel.open_upload(Target("t"))
    assert upload.load([pa.record_batch({"batch": [1] * 60_000, "noise": ["x" * 20] * 60_000})]) == 60_000
    assert "Checkpoint aborted" in caplog.text
    assert batches(failing_checkpoints) == {1: 60_000}


def test_no_outcome_is_given_while_the_file_cannot_be_opened_to_see(failing_checkpoints, monkeypatch):
    def no_room(*arguments, **options):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as full:
        full.setattr("duckdb.connect", no_room)
        instance_id = failing_checkpoints.submit(Job(insert(1, 60_000)))
        with pytest.raises(OperationalError, match=r"outcome of the instance .* cannot be read: .* No space"):
            failing_checkpoints.poll(instance_id, wait=60)
    assert failing_checkpoints.poll(instance_id).outcome is Outcome.SUCCESS
    assert batches(failing_checkpoints) == {1: 60_000}
