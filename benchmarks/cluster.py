"""The compose file's Celery cluster, for sizing: what each component needs for busy and for idle tasks."""

import re
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import psutil
import psycopg

from airflow_maxcompute.cli.up.private_airflow import PrivateAirflow
from benchmarks.busy_tasks import (
    EMPTY_TASK,
    LOADER,
    BusyTasks,
    peer_file,
    task_files,
    task_objects,
    write_files,
)
from benchmarks.databases import Postgres
from benchmarks.figures import Figure
from benchmarks.running import TICK, cpu_by_component, processes_by_component, query
from benchmarks.stream_tasks import StreamTasks
from tests.cluster.cluster import Cluster
from tests.cluster.compose import SERVICES, LocalCompose
from tests.live.rehearsal import eventually

TICKS = 3

_START_SECONDS = 600
# Out of step with the ticks, so that some samples fall within their runs.
_SAMPLE_SECONDS = 3
_TUNING = re.compile(r"__(TRIGGERER|WORKERS)__|__SCHEDULER__(MAX_DAGRUNS|SCHEDULER_IDLE)|__MIN_FILE_PROCESS")
"""The settings of `up` that the manual suggests for many 10-second tasks."""

_IDLE_LOADER = "from airflow_maxcompute import load_task_dags\nload_task_dags('idle', timezone='UTC')"
_IDLE_OBJECTS = """
CREATE TABLE unfed_{0} (id BIGINT NOT NULL PRIMARY KEY) TBLPROPERTIES ('transactional'='true');
CREATE STREAM quiet_{0} ON TABLE unfed_{0} STRMPROPERTIES ('read_mode'='append');"""
_IDLE_TASK = """
CREATE TASK idle_{0} SCHEDULE='10 seconds' WHEN stream_has_data('quiet_{0}')
AS INSERT INTO out_0 SELECT id FROM quiet_{0};"""


class _Cluster(Cluster):
    """It is measured in the same ways as `up`. Its API server also serves the execution API."""

    def __init__(self, compose: LocalCompose, database: Postgres) -> None:
        super().__init__(compose)
        self.database = database
        self.task_logs = compose.path("worker-1", "/logs")

    def parse(self, file: str) -> None:
        """Ask for a parse, since only one makes watchers."""
        columns = "dag_priority_parsing_request (id, bundle_name, relative_fileloc)"
        query(self, f"INSERT INTO {columns} VALUES (?, 'dags-folder', ?) ON CONFLICT DO NOTHING", file, file)


@processes_by_component.register
def _services(cluster: _Cluster) -> dict[str, list[psutil.Process]]:
    found = {}
    for name, service in SERVICES.items():
        if "healthcheck" in service:
            with suppress(psutil.NoSuchProcess):
                leader = psutil.Process(cluster.compose.pid(name))
                component = "workers" if name.startswith("worker-") else name
                found.setdefault(component, []).extend([leader, *leader.children(recursive=True)])
    return found


class _Peaks(NamedTuple):
    megabytes: Counter[str]
    """A page that processes share is divided among them."""
    connections: Counter[str]


def figures(*, idle: int = 1000, busy: int = 10, minutes: int = 5) -> Iterator[Figure]:
    """Measure the cluster at rest, and then what each load adds.

    :param busy: At least the workers' eight slots, or some would run their first task while it is measured.
    :param minutes: Of the idle tasks. Five take in a parse, and a run of the retention DAG.
    """
    files = {"busy.py": LOADER, "peer.py": peer_file("empty", busy, EMPTY_TASK), **task_files("stream", busy)}
    with _cluster({"idle.py": "# An Airflow DAG file, so far empty.", **files}) as cluster:
        cluster.sql(task_objects(busy))
        count = "SELECT count(*) FROM dag WHERE dag_id NOT LIKE '%.%'"
        eventually(lambda: query(cluster, count) == [(2 * busy,)], _START_SECONDS)
        logs = list(cluster.compose.output.glob("worker-*.log"))
        eventually(lambda: all(" ready." in log.read_text() for log in logs), _START_SECONDS)
        # The retention DAG runs at once.
        eventually(lambda: query(cluster, "SELECT id FROM dag_run WHERE state = 'success'"), _START_SECONDS)
        with _peaks(cluster) as peaks:
            base = _cores(cluster, TICKS * TICK)
        yield from _by_component("No task: cores", base, ".3f")
        yield from _peak_figures("No task", peaks)
        yield from _busy(cluster, busy, base)
        yield from _idle(cluster, idle, minutes, base)


def _busy(cluster: _Cluster, count: int, base: Counter[str]) -> Iterator[Figure]:
    empty = BusyTasks(cluster, "empty", count).measure(count, TICKS)
    feed_until = StreamTasks(cluster, cluster.compose.path("scheduler", "/dags/tasks"), count).feed_until
    tasks = BusyTasks(cluster, "stream", count, feed_until)
    tasks.unpause(count)
    cluster.parse("busy.py")
    _await_watchers(cluster, count)
    with _peaks(cluster) as peaks:
        ours = tasks.measure(count, TICKS)
    yield Figure(f"{count} busy tasks: ticks run", f"{ours.share_run:.0%}", f"Empty: {empty.share_run:.0%}")
    millis = [
        Counter({name: 1000 * (window.cpu[name] - base[name] / window.runs_per_second) for name in base})
        for window in (ours, empty)
    ]
    yield from _by_component("Each busy tick: more CPU, ms", millis[0], ".0f", millis[1])
    yield from _by_component("Each busy tick: database, bytes", ours.tables, ",.0f", empty.tables)
    yield from _peak_figures(f"{count} busy tasks", peaks)


def _idle(cluster: _Cluster, count: int, minutes: int, base: Counter[str]) -> Iterator[Figure]:
    query(cluster, "UPDATE dag SET is_paused = true WHERE dag_id LIKE 'stream%'")
    cluster.sql("".join(map(_IDLE_OBJECTS.format, range(count))))
    files = {f"idle/{number}.sql": _IDLE_TASK.format(number) for number in range(count)}
    write_files(cluster.compose.path("scheduler", "/dags"), {**files, "idle.py": _IDLE_LOADER})
    for file in ("busy.py", "idle.py"):
        cluster.parse(file)
    _await_watchers(cluster, count)
    time.sleep(3 * TICK)  # A watcher's first check costs more than its later ones.
    with _peaks(cluster) as peaks:
        cores = _cores(cluster, minutes * 60)
    [(runs,)] = query(cluster, "SELECT count(*) FROM dag_run WHERE dag_id LIKE 'idle%'")
    yield Figure(f"{count:,} idle tasks: runs", str(runs), "", "0", runs == 0)
    more = Counter({name: (cores[name] - base[name]) * 1000 / count for name in base})
    yield from _by_component("Each 1,000 idle tasks: more cores", more, ".3f")
    yield from _peak_figures(f"{count:,} idle tasks", peaks)


def _await_watchers(cluster: _Cluster, count: int) -> None:
    running = "SELECT count(*) FROM trigger WHERE triggerer_id IS NOT NULL"
    eventually(lambda: query(cluster, running)[0][0] >= count, _START_SECONDS)


@contextmanager
def _cluster(files: Mapping[str, str]) -> Iterator[_Cluster]:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        write_files(folder / "dags", files)
        of_up = PrivateAirflow(folder, folder, None, "unused", 0, 0).environment
        settings = {name: value for name, value in of_up.items() if _TUNING.search(name)}
        with LocalCompose(folder / "dags", folder / "output", settings) as compose:
            password = compose.path("postgres", "/secrets/postgres").read_text()
            url = f"postgresql://airflow:{password}@127.0.0.1:{compose.ports['5432']}/airflow"
            with psycopg.connect(url, autocommit=True) as connection:
                yield _Cluster(compose, Postgres(url, connection))


def _cores(cluster: _Cluster, seconds: float) -> Counter[str]:
    before = cpu_by_component(cluster)
    time.sleep(seconds)
    return Counter({name: (now - before[name]) / seconds for name, now in cpu_by_component(cluster).items()})


@contextmanager
def _peaks(cluster: _Cluster) -> Iterator[_Peaks]:
    """Sample each component until the block ends, and keep its most."""
    peaks, done, port = _Peaks(Counter(), Counter()), threading.Event(), int(cluster.compose.ports["5432"])

    def sample() -> None:
        while not done.wait(_SAMPLE_SECONDS):
            for name, processes in processes_by_component(cluster).items():
                megabytes, ports = 0.0, set()  # By port, since a fork has its parent's connections too.
                for process in processes:
                    with suppress(psutil.NoSuchProcess):
                        megabytes += process.memory_full_info().pss / 2**20
                        ports |= {each.laddr for each in process.net_connections() if port in each.raddr}
                peaks.megabytes[name] = max(peaks.megabytes[name], megabytes)
                peaks.connections[name] = max(peaks.connections[name], len(ports))

    (sampler := threading.Thread(target=sample)).start()
    try:
        yield peaks
    finally:
        done.set()
        sampler.join()


def _peak_figures(load: str, peaks: _Peaks) -> Iterator[Figure]:
    yield from _by_component(f"{load}: most memory, MB", peaks.megabytes, ",.0f")
    yield from _by_component(f"{load}: most database connections", peaks.connections, "d")


def _by_component(
    work: str, ours: Counter[str], form: str, empty: Counter[str] | None = None
) -> Iterator[Figure]:
    yield Figure(work, format(ours.total(), form), f"Empty: {empty.total():{form}}" if empty else "")
    for name in sorted({*ours, *(empty or ())}):
        if ours[name] or (empty and empty[name]):
            yield Figure(f"- {name}", format(ours[name], form), format(empty[name], form) if empty else "")
