"""Faults under steady writes, and then the count of what they cost."""

import math
import random
import shutil
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import pairwise
from pathlib import Path

import httpx

from airflow_maxcompute import Error
from airflow_maxcompute.backend import Job, run_job
from airflow_maxcompute.remote.backend import RemoteBackend
from airflow_maxcompute.wire.address import find_server
from tests.cluster.cluster import Cluster
from tests.cluster.compose import LocalCompose
from tests.cluster.soak.dated import DATED, DatedTicks, minute_after, stamps_of, tick_of
from tests.cluster.soak.saboteur import Saboteur
from tests.cluster.soak.witness import Witness, dag_of
from tests.cluster.soak.writer import Writer
from tests.live.rehearsal import eventually

STAMPING = ("retried", "not_retried", "deferred")
FREQUENT = ("watched", "parent", "staging", "staging_parent", *STAMPING)
DAGS = (*FREQUENT, DATED)
COPIES = ("source", "copied_by_watched", "copied_by_child", "copied_by_staging", "copied_by_staging_child")
TASKS = {*FREQUENT, "child", "staging_child", "stamp"} - {"deferred"}
_RECOVERY_SECONDS = 300
# Without a lull, the next faults would strike a cluster that had little but restarts under way.
_FAULTS_BETWEEN_LULLS = 25
_LULL_SECONDS = 30


@dataclass
class Findings:
    faults: Counter
    at_a_write: int
    rows: int
    stamps: int
    ticks: int
    failed_ticks: list
    """Those of the dated task that were reported as failed, and that we cleared."""
    instances: int
    awaited_orphans: int
    runs: Counter
    seconds_to_recover: float
    lost: list
    duplicated: list
    overlaps: list
    stalled: list
    bad_dates: list

    @property
    def harm(self):
        return {
            name: found
            for name in ("lost", "duplicated", "overlaps", "stalled", "bad_dates")
            if (found := getattr(self, name))
        }


def run_trial(faults, seed, output, bare=False):
    chance = random.Random(seed)
    with LocalCompose(Path(__file__).with_name("dags"), output) as compose:
        cluster = Cluster(compose)
        address = find_server(cluster.home)
        if not bare:
            # Only now, or `apply` would wait over a second for each table and stream.
            compose.restart_with("emulator", "--service-conditions")
        with Witness(address) as witness:
            cluster.add_connection("witnessed", witness.address)
            saboteur = Saboteur(compose, witness, chance)
            with Writer(address, random.Random(seed)) as writer:
                eventually(
                    lambda: witness.instances.keys() >= {*FREQUENT} and cluster.dag(DATED), seconds=180
                )
                first_tick = minute_after(datetime.now(UTC))
                for number in range(1, faults + 1):
                    print(f"{datetime.now(UTC):%T} fault {number}: {saboteur.strike()}", flush=True)
                    if number % _FAULTS_BETWEEN_LULLS == 0 and number < faults:
                        time.sleep(_LULL_SECONDS)
                        _report_progress(address)
                calm = datetime.now(UTC)
                stalled = _await(lambda: _stalled(cluster, calm))
                seconds_to_recover = (datetime.now(UTC) - calm).total_seconds()
            witness.stop_holding()  # So that the backlog of ticks is made up quickly.
            dated = DatedTicks(cluster, first_tick, end=max(first_tick, datetime.now(UTC)))
            failed_ticks, lost_ticks = _repair(dated)
            bad_dates = _await(dated.bad_dates)
            _await(lambda: _compare_copies(cluster, writer.rows)[0])
            runs = {dag: cluster.all_runs(dag) for dag in DAGS}
            stamps = Counter(cluster.values("SELECT * FROM stamps"))
            lost, duplicated = _compare_copies(cluster, writer.rows)
            shutil.copytree(compose.path("scheduler", "/logs"), output / "task-logs", symlinks=True)
            return Findings(
                saboteur.injected,
                saboteur.at_a_write,
                len(writer.rows),
                stamps.total(),
                len(dated.ticks),
                failed_ticks,
                sum(map(len, witness.instances.values())),
                len(witness.awaited_orphans),
                Counter(run["state"] for each in runs.values() for run in each),
                seconds_to_recover,
                lost_ticks + lost + [stamp for stamp in _owed_stamps(runs) if stamp not in stamps],
                duplicated + [stamp for stamp, times in stamps.items() if times > 1],
                witness.overlaps + _overlaps_in_history(cluster),
                stalled,
                bad_dates,
            )


def _report_progress(address):
    # Not through the home, which we would open ourselves while the emulator is dead.
    counts = [f"SELECT '{table}', count(*) FROM {table}" for table in COPIES]
    counts.append("SELECT concat('ticks of ', dag), count(*) FROM stamps WHERE step = 2 GROUP BY dag")
    try:
        done = dict(sorted(run_job(RemoteBackend(address), Job(" UNION ALL ".join(counts))).rows))
    except Error as error:
        done = f"unknown ({error})"
    print(f"{datetime.now(UTC):%T} done so far: {done}", flush=True)


def _repair(dated):
    """Clear the ticks that are reported as failed. Return them, and the ticks that are lost."""
    unreported = _await(dated.unreported)
    failed = dated.failed()
    for tick, run_id in failed.items():
        print(f"The tick {tick} is reported as failed; clearing its run", flush=True)
        dated.clear(run_id)
    unrepaired = _await(lambda: [tick for tick in dated.incomplete() if tick in failed])
    return list(failed), [(DATED, str(tick)) for tick in unreported + unrepaired]


def _await(find_faults):
    """Return no faults as soon as there are none, or those that remain once they stop getting fewer."""
    deadline, found, fewest = time.monotonic() + _RECOVERY_SECONDS, ["no answer"], math.inf
    while time.monotonic() < deadline:
        with suppress(Error, AssertionError, httpx.TransportError):
            if not (found := find_faults()):
                break
            if len(found) < fewest:
                deadline, fewest = time.monotonic() + _RECOVERY_SECONDS, len(found)
        time.sleep(2)
    return found


def _stalled(cluster, since):
    query = {"state": "success", "start_date_gte": since.isoformat()}
    path = "dags/~/dagRuns/~/taskInstances"
    return [
        task
        for task in TASKS
        if not cluster.api("GET", path, params={**query, "task_id": task})["task_instances"]
    ]


def _compare_copies(cluster, written):
    lost, duplicated, expected = [], [], Counter(written)
    rows = cluster.values(
        " UNION ALL ".join(f"SELECT '{table}', id, payload FROM {table}" for table in COPIES)
    )
    for table in COPIES:
        found = Counter(row[1:] for row in rows if row[0] == table)
        lost += [(table, row) for row in expected - found]
        duplicated += [(table, row) for row in found - expected]
    return lost, duplicated


def _owed_stamps(runs):
    """A run that has ended must have written both of its rows, unless it failed and had no retries."""
    for dag in STAMPING:
        for run in runs[dag]:
            if run["state"] == "success" or (run["state"] == "failed" and dag != "not_retried"):
                yield from stamps_of(dag, tick_of(run))


def _overlaps_in_history(cluster):
    rows = cluster.values(
        "SELECT start_time, end_time, inst_id, operation_text FROM information_schema.tasks_history "
        "WHERE start_time IS NOT NULL AND operation_text LIKE 'INSERT %/*%'"
    )
    assert rows
    by_dag = {dag: [row for row in rows if dag_of(row[3]) == dag] for dag in DAGS}
    return [
        (one[2], other[2]) for each in by_dag.values() for one, other in pairwise(each) if other[0] < one[1]
    ]
