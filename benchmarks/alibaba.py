"""A busy 10-second task, beside the same work done with the Alibaba provider's hook and operator."""

import json
from collections.abc import Iterator

from airflow_maxcompute.wire.address import find_server
from benchmarks.busy import MOST, TICKS
from benchmarks.busy_tasks import TASKS, our_tasks, peer_tasks
from benchmarks.figures import Figure

_PRELUDE = """
from airflow.providers.alibaba.cloud.hooks.maxcompute import MaxComputeHook
from airflow.providers.alibaba.cloud.operators.maxcompute import MaxComputeSQLOperator

def has_work(n):
    with MaxComputeHook().get_client().execute_sql(f"SELECT table_exists('out_{n}')").open_reader() as rows:
        return rows[0][0]
"""
_TASKS = (
    "ShortCircuitOperator(task_id='check', python_callable=has_work, op_args=[n]) >> "
    "MaxComputeSQLOperator(task_id='insert', sql=f'INSERT INTO out_{n} VALUES (1)')"
)


def figures(*, bare: bool = False, postgres: bool = False) -> Iterator[Figure]:
    with our_tasks(MOST, bare=bare, postgres=postgres) as kinds:
        ours = kinds["insert"].measure(TASKS, TICKS)
        our_most = kinds["insert"].most_sustained(ours, TICKS)
    with peer_tasks("alibaba", TASKS, _TASKS, _PRELUDE, bare=bare, postgres=postgres) as tasks:
        address = find_server(tasks.up.home)
        keys = {"access_key_id": address.access_id, "access_key_secret": address.secret}
        extra = json.dumps({**keys, "project": address.project, "endpoint": address.endpoint})
        connection = {"connection_id": "maxcompute_default", "conn_type": "maxcompute", "extra": extra}
        tasks.up.api("POST", "connections", json=connection)
        peer = tasks.measure(TASKS, TICKS)
        peer_most = tasks.most_sustained(peer, TICKS)
    ratio = peer.cpu.total() / ours.cpu.total()
    yield Figure(
        "CPU a tick",
        f"{ours.cpu.total() * 1000:.0f} ms, {ratio:.1f}x less",
        f"Alibaba: {peer.cpu.total() * 1000:.0f} ms",
        "2.5x less",
        ratio >= 2.5,
    )
    yield Figure(
        "Most busy tasks sustained", str(our_most), f"Alibaba: {peer_most}", "2x", our_most >= 2 * peer_most
    )
