"""Stream tasks on a 10-second schedule, of which the first few are fed, and what they delivered."""

import math
import os
import tempfile
import time
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from airflow_maxcompute.backend import Job, wait_for
from airflow_maxcompute.remote.backend import RemoteBackend
from airflow_maxcompute.tasks.state.checks import CHECK_SUFFIX
from airflow_maxcompute.wire.address import find_server
from benchmarks.running import TICK, Up, query, rehearsal, sleep_until, tick_named
from tests.live.rehearsal import eventually

START_SECONDS = 1800

# Often enough that every tick finds a row, although a write to a keyed table takes up to 8 s.
_FEED_SECONDS = 2
_DRAIN_TICKS = 9

_ARRIVALS = "CREATE TABLE arrivals (task BIGINT, id BIGINT, tick STRING, millis BIGINT);"
_SOURCE = "CREATE TABLE {0} (id BIGINT NOT NULL PRIMARY KEY) TBLPROPERTIES ('transactional'='true');"
_STREAM = "CREATE STREAM stream_{0} ON TABLE {1} VERSION AS OF 1 STRMPROPERTIES ('read_mode'='append');"
_TASK = """
CREATE TASK task_{0} SCHEDULE='10 seconds' TASKPROPERTIES ('timezone'='UTC')
WHEN stream_has_data('stream_{0}')
AS INSERT INTO arrivals SELECT {0}, id, '${{cyctime}}', to_millis(getdate()) FROM stream_{0};"""

# Airflow loads only the files that name it and a DAG.
_PEERS = "# airflow\nfrom benchmarks._bare_watchers import bare_dags\nbare_dags({}, {}, {!a})\n"


class Deliveries(NamedTuple):
    fed: int
    """Each row counts once for each task that must deliver it."""
    delivered: int
    lost: Counter[str]
    """By task."""
    doubled: int
    lags: dict[tuple[int, float], float]
    """Seconds from tick to commit, by task and tick."""

    @property
    def once(self) -> bool:
        return not (self.lost or self.doubled)

    def __str__(self) -> str:
        lost = ", ".join(f"{count} lost by {task}" for task, count in self.lost.items()) or "0 lost"
        return f"{self.fed:,} fed, {self.delivered:,} delivered, {lost}, {self.doubled} doubled"


@dataclass
class StreamTasks:
    up: Up
    folder: Path
    busy: int
    all_watched: float = math.nan
    """When a triggerer had taken the last watcher."""
    fed: list[str] = field(default_factory=list)
    """The instance that wrote each row."""

    def __post_init__(self) -> None:
        self._backend = RemoteBackend(find_server(self.up.home))

    @property
    def peers_switch(self) -> Path:
        """The peers, if there are any, run on each tick while this file exists."""
        return _switch_beside(self.folder)

    def feed_until(self, end: float) -> None:
        """Send one job a row, which asks no WHEN and opens no session. Do not wait for them to end."""
        while time.time() < end:
            self.fed.append(self._backend.submit(Job(f"INSERT INTO fed VALUES ({len(self.fed)})")))
            sleep_until(min(end, math.floor(time.time() / _FEED_SECONDS + 1) * _FEED_SECONDS))

    def deliveries(self) -> Deliveries:
        """Wait for the last rows. This opens download sessions, so read the server's counts before."""
        for instance_id in self.fed:
            wait_for(self._backend, instance_id)
        expected = Counter((task, row) for task in range(self.busy) for row in range(len(self.fed)))
        deadline = time.time() + _DRAIN_TICKS * TICK
        while True:
            arrivals = self.up.values("SELECT task, id, tick, millis FROM arrivals")
            found = Counter(row[:2] for row in arrivals)
            if found >= expected or time.time() > deadline:
                break
            time.sleep(TICK / 2)
        commits = {(task, tick_named(tick)): millis / 1000 for task, _, tick, millis in arrivals}
        lags = {(task, tick): commit - tick for (task, tick), commit in commits.items()}
        lost = Counter(f"task_{task}" for task, _ in expected - found)
        doubled = (found - expected).total()
        return Deliveries(expected.total(), found.total(), lost, doubled, lags)


def _switch_beside(folder: Path) -> Path:
    return folder.with_name("peers_run")


@contextmanager
def stream_tasks(
    idle: int,
    busy: int,
    *,
    bare: bool,
    postgres: bool,
    made_by_sql: Collection[int] = (),
    has_peers: bool = False,
) -> Iterator[StreamTasks]:
    """Yield them once each has been checked. The busy ones have their streams on one table.

    :param has_peers: Whether to add a DAG with a bare trigger and an empty task for each busy task.
    """
    sources = ["fed"] * busy + [f"unfed_{number}" for number in range(idle)]
    tables = map(_SOURCE.format, dict.fromkeys(sources))
    streams = (_STREAM.format(number, source) for number, source in enumerate(sources))
    with tempfile.TemporaryDirectory() as scratch:
        home, folder = Path(scratch, "home"), Path(scratch, "tasks")
        folder.mkdir()
        for number in set(range(len(sources))) - set(made_by_sql):
            (folder / f"{number}.sql").write_text(_TASK.format(number))
        objects = "".join([_ARRIVALS, *tables, *streams])
        if has_peers:
            (dags := home / "airflow" / "dags").mkdir(parents=True)
            (dags / "peers.py").write_text(_PEERS.format(busy, TICK, str(_switch_beside(folder))))
        paths = filter(None, [str(Path(__file__).parents[1]), os.environ.get("PYTHONPATH")])
        settings = {"PYTHONPATH": os.pathsep.join(paths)}
        with rehearsal(home, objects, [folder], bare=bare, postgres=postgres, settings=settings) as up:
            for number in made_by_sql:
                up.sql(_TASK.format(number))
            taken = "SELECT count(*) FROM trigger WHERE triggerer_id IS NOT NULL AND classpath LIKE ?"
            eventually(lambda: query(up, taken, "%WhenWatcher")[0][0] >= len(sources), START_SECONDS)
            all_watched = time.time()
            checked = "SELECT count(*) FROM asset_state_store WHERE key LIKE ?"
            eventually(lambda: query(up, checked, f"%{CHECK_SUFFIX}") == [(len(sources),)], START_SECONDS)
            yield StreamTasks(up, folder, busy, all_watched)
