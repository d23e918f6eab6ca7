"""1,000 stream tasks on a 10-second schedule: all idle, and then ten of them fed on every tick."""

import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.figures import Figure
from benchmarks.running import TICK, cpu_seconds, next_tick, p95, query, sleep_until
from tests.live.rehearsal import COMMAND, Rehearsal, eventually

TASKS = 1000
FED = 10
TICKS = 6
# Long enough to take in a parse, and a run of the retention DAG.
STEADY_TICKS = 30

_TASK = """
CREATE TABLE source_{0} (id BIGINT NOT NULL PRIMARY KEY) TBLPROPERTIES ('transactional'='true');
CREATE STREAM stream_{0} ON TABLE source_{0} VERSION AS OF 1 STRMPROPERTIES ('read_mode'='append');
CREATE TASK task_{0} SCHEDULE='10 seconds' WHEN stream_has_data('stream_{0}')
AS INSERT INTO arrivals SELECT {0}, id, to_millis(getdate()) FROM stream_{0};"""


def figures() -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "tasks")
        folder.mkdir()
        (folder / "arrivals.sql").write_text(
            "CREATE TABLE arrivals (task BIGINT, tick BIGINT, millis BIGINT)"
        )
        for number in range(TASKS):
            (folder / f"{number}.sql").write_text(_TASK.format(number))
        with Rehearsal([*COMMAND, "up", folder, "--port", 0], Path(scratch, "home")) as up:
            checked = "SELECT count(*) FROM asset_state_store WHERE key LIKE '%.when'"
            eventually(lambda: query(up, checked) == [(TASKS,)], seconds=240)
            yield _idle(up, "1,000 idle tasks, just started", TICKS)
            yield _idle(up, "The next five minutes", STEADY_TICKS)
            yield _fed(up)


def _idle(up: Rehearsal, name: str, ticks: int) -> Figure:
    before = cpu_seconds(up)
    time.sleep(ticks * TICK)
    cores = (cpu_seconds(up) - before) / (ticks * TICK)
    dags = [dag for (dag,) in query(up, "SELECT dag_id FROM dag_run")]
    runs = sum(not dag.startswith("maxcompute_retention.") for dag in dags)
    measured = f"{runs} DAG runs beside {len(dags) - runs} of the retention DAG, {cores:.2f} cores"
    return Figure(name, measured, f"{TASKS * ticks:,} ticks", "0 runs, 0.5 cores", runs == 0 and cores <= 0.5)


def _fed(up: Rehearsal) -> Figure:
    first = next_tick() + TICK
    ticks = [int(first + index * TICK) for index in range(TICKS)]
    for tick in ticks:
        sleep_until(tick - 2)
        up.sql(";".join(f"INSERT INTO source_{number} VALUES ({tick})" for number in range(FED)))
    sleep_until(ticks[-1] + 2 * TICK)
    arrivals = up.values("SELECT task, tick, millis FROM arrivals")
    once = [row[:2] for row in arrivals] == [(number, tick) for number in range(FED) for tick in ticks]
    lag = p95([millis / 1000 - tick for _, tick, millis in arrivals])
    measured = f"{'every row once' if once else 'ROWS LOST OR DOUBLED'}, p95 {lag:.1f} s"
    return Figure(
        "The same, 10 fed each tick", measured, f"{FED * TICKS} rows", "once, p95 5 s", once and lag <= 5
    )
