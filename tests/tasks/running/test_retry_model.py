"""Tries of one run under random mixes of faults. However they fall, it ends as run, with each row once."""

import random
from itertools import count

import pytest

from airflow_maxcompute import Error
from airflow_maxcompute.backend import Job, UnreachableError, run_job
from airflow_maxcompute.remote import resends
from tests.tries import Tries, WorkerDied, graph_of

TABLES = [
    "CREATE TABLE log (n BIGINT)",
    "CREATE TABLE src (id BIGINT NOT NULL PRIMARY KEY) TBLPROPERTIES ('transactional'='true')",
    "CREATE STREAM s ON TABLE src STRMPROPERTIES ('read_mode'='append')",
    "INSERT INTO src VALUES (1)",
]
RUNS = 40
FAULTY_TRIES = 6


class FaultyProject:
    """An instance may fail, a reply may be lost, and one submission may meet both."""

    def __init__(self, emulator, chance):
        self.rate = 0
        self._emulator, self._chance = emulator, chance
        self._instances = {}

    def __getattr__(self, name):
        return getattr(self._emulator, name)

    def strikes(self):
        return self._chance.random() < self.rate

    def submit(self, job):
        if job.key is None or job.key not in self._instances:
            sent = Job("SELECT failif(true, 'a passing fault')") if self.strikes() else job
            self._instances[job.key] = self._emulator.submit(sent)
        if self.strikes():
            raise UnreachableError("no answer")
        return self._instances[job.key]


class MortalStore:
    def __init__(self, store, life):
        self.get, self._store, self._life = store.get, store, life

    def set(self, key, value):
        if next(self._life):
            raise WorkerDied
        self._store.set(key, value)


@pytest.mark.slow
@pytest.mark.parametrize("when", ["", "WHEN true", "WHEN stream_has_data('s')"])
def test_a_run_that_ends_has_each_of_its_rows_once(emulator, monkeypatch, when):
    monkeypatch.setattr(resends, "SUBMIT_TRIES", 1)
    for sql in TABLES:
        run_job(emulator, Job(sql))
    chance = random.Random(1)
    tries = Tries(FaultyProject(emulator, chance))
    for run in range(RUNS):
        body = "; ".join(f"INSERT INTO log VALUES ({2 * run + step})" for step in (0, 1))
        clauses = f"SCHEDULE='1 minute' TASKPROPERTIES ('schedule_strategy'='20') {when}"
        graph = graph_of(f"CREATE TASK t {clauses} AS BEGIN {body}; END")
        for number in count(1):
            is_faulty = number <= FAULTY_TRIES
            tries.backend.rate, death = 0.4 * is_faulty, chance.randrange(20)
            life = (is_faulty and write >= death for write in count())
            tick = tries.tick(
                graph, run=str(run), number=number, wrap=lambda store, life=life: MortalStore(store, life)
            )
            try:
                assert tick.run().kind == "ran"
                break
            except (Error, WorkerDied):
                assert is_faulty
    assert sorted(run_job(emulator, Job("SELECT n FROM log")).rows) == [(n,) for n in range(2 * RUNS)]
