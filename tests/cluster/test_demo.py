"""The demo on the compose file's topology: PostgreSQL, Redis, and two Celery workers with their own homes."""

import json
import shutil
import subprocess
import time
from contextlib import suppress
from datetime import datetime, timedelta
from functools import partial
from pathlib import Path
from urllib.parse import quote

import psutil
import pytest

from airflow_maxcompute.cli.up import process_trees
from airflow_maxcompute.wire.address import find_server
from tests.cluster import warehouse
from tests.cluster.cluster import Cluster
from tests.cluster.compose import ROOT, SERVICES, LocalCompose
from tests.faults import FaultProxy
from tests.live.rehearsal import Run, eventually
from tests.live.user import User
from tests.mail import Mailbox

pytestmark = [pytest.mark.cluster, pytest.mark.timeout(600)]

LASTING = [name for name, service in SERVICES.items() if "healthcheck" in service]


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    dags = shutil.copytree(ROOT / "dags", tmp_path_factory.mktemp("cluster") / "dags")
    shutil.copytree(Path(__file__).with_name("dags"), dags, dirs_exist_ok=True)
    with LocalCompose(dags, dags.parent / "output", {"AIRFLOW__MAXCOMPUTE__RESEND_WINDOW": "10"}) as compose:
        yield Cluster(compose)


def test_compose_accepts_the_file_and_publishes_only_on_loopback():
    compose = ["docker-compose"] if shutil.which("docker-compose") else ["docker", "compose"]
    subprocess.run([*compose, "config", "--quiet"], cwd=ROOT, check=True)
    ports = [port for service in SERVICES.values() for port in service.get("ports", [])]
    assert ports == ["127.0.0.1:8900:8900", "127.0.0.1:8080:8080"]


def test_every_health_check_passes(cluster):
    hosts = set()
    for service in LASTING:
        eventually(lambda service=service: cluster.compose.is_healthy(service))
        for process in cluster.compose.processes(service):
            with suppress(psutil.NoSuchProcess):
                hosts |= {each.laddr.ip for each in process.net_connections() if each.status == "LISTEN"}
    assert hosts == {"127.0.0.1"}


def test_a_worker_has_imported_pyodps_before_it_forks_a_try(cluster):
    eventually(lambda: cluster.compose.is_healthy("worker-1"))
    libraries = psutil.Process(cluster.compose.pid("worker-1")).memory_maps()
    assert any("/odps/" in library.path for library in libraries)


def test_the_demo_runs_on_both_workers(cluster):
    eventually(lambda: cluster.values("SELECT sum(orders) FROM revenue")[0][0])
    eventually(lambda: cluster.runs("review_large_orders", state="success"), seconds=150)
    cluster.sql("EXECUTE TASK nightly")
    assert len(cluster.values("SELECT * FROM dim_city")) == 3
    for worker in ("worker-1", "worker-2"):
        assert "succeeded in" in (cluster.compose.output / f"{worker}.log").read_text()
    cluster.sql("ALTER TASK place_orders SUSPEND")
    eventually(
        lambda: (
            cluster.values("SELECT count(*) FROM orders") == cluster.values("SELECT sum(orders) FROM revenue")
        )
    )


def test_task_statements_and_pages(cluster):
    sql = """
        SET odps.sql.periodic.task.enabled=true;
        CREATE TASK typed SCHEDULE='yearly on 02-29' AS SELECT count(1) FROM revenue;
        EXECUTE TASK typed; SHOW HISTORY FOR TASK typed
    """
    done = cluster.compose.execute("scheduler", f'airflow maxcompute sql --format json -e "{sql}"')
    (entry,) = json.loads(done.stdout.splitlines()[-1])
    assert entry["Outcome"] == "Success"
    (run,) = cluster.runs("typed")
    assert entry["InstanceId"] in Run(cluster, "typed", run["dag_run_id"]).log("typed")

    user = User(str(cluster.http.base_url).rstrip("/"), cluster.user, cluster.password)
    for path, text in {
        "/": "update_revenue",
        "/?q=revenue&status=ACTIVE": "update_revenue",
        "/tasks/update_revenue": "stream_has_data",
        "/tasks/typed/history": entry["InstanceId"],
        f"/tasks/typed/instances/{entry['InstanceId']}?run={quote(run['dag_run_id'])}": "Succeeded",
        "/streams": "new_orders",
        "/priorities": "Priorit",
    }.items():
        assert text in user.page(path)
    user.post("/tasks/typed/suspend")
    assert cluster.statuses()["typed"] == "SUSPENDED"
    cluster.sql("DROP TASK typed")
    assert (
        "Removed runs"
        in cluster.compose.execute("scheduler", "airflow maxcompute clean --keep '1 second'").stdout
    )
    eventually(
        lambda: cluster.compose.execute("scheduler", "airflow maxcompute health", check=False).returncode == 0
    )


def test_sensors_wait_for_what_the_alibaba_providers_operator_creates(cluster):
    address = find_server(cluster.home)
    keys = {"access_key_id": address.access_id, "access_key_secret": address.secret}
    extra = json.dumps({"project": address.project, "endpoint": address.endpoint, **keys})
    cluster.api(
        "POST", "connections", json={"connection_id": "alibaba", "conn_type": "maxcompute", "extra": extra}
    )
    waiting, states = (
        cluster.trigger("sensors"),
        {"poke": "running", "reschedule": "up_for_reschedule", "defer": "deferred"},
    )
    for sensor, state in states.items():
        waiting.await_state(sensor, state)

    run = cluster.trigger("alibaba")
    assert [run.await_end(task)["state"] for task in ("create", "fail")] == ["success", "failed"]
    assert "ODPS-0130131" in run.log("fail")
    assert cluster.values("SELECT n FROM awaited") == [(42,)]
    assert [waiting.await_end(sensor)["state"] for sensor in states] == ["success"] * 3


def test_a_reply_lost_past_the_resend_window_is_unknown_alerts_once_and_is_not_sent_again(cluster):
    with Mailbox() as mailbox, FaultProxy(find_server(cluster.home)) as proxy:
        cluster.api("POST", "connections", json={"connection_id": "smtp_default", **mailbox.connection})
        cluster.add_connection("lossy", proxy.address)
        cluster.sql("CREATE TABLE payments (n BIGINT)")
        # The first try's resends never arrive, and the second try comes too late.
        proxy.drop_submit_reply()
        proxy.inject("submit", lambda call: None, times=4)
        dags = cluster.compose.path("scheduler", "/dags")
        (dags / "lossy").mkdir()
        (dags / "lossy" / "pay.sql").write_text("""
            CREATE TASK pay SCHEDULE='10 seconds'
            TASKPROPERTIES ('schedule_strategy'='3', 'retry_delay'='15 seconds', 'email'='oncall@example.com')
            AS INSERT INTO payments VALUES (1)""")
        with (dags / "loader.py").open("a") as loader:
            loader.write('load_task_dags("lossy", conn_id="lossy")\n')

        eventually(lambda: cluster.dag("pay").get("is_paused"), seconds=180)
        eventually(lambda: not cluster.runs("pay", state=["queued", "running"]))
        assert cluster.values("SELECT n FROM payments") == [(1,)]
        assert len(proxy.submissions) == 1
        assert sum(call.kind == "submit" for call in proxy.calls) <= 5
        (mail,) = mailbox.messages
        assert "UNKNOWN" in mail.get_body().get_content()


def test_a_repair_survives_kills_and_holds_up_neither_the_night_nor_a_worker(cluster):
    *past, tonight = warehouse.business_dates()
    cluster.sql(
        "".join(f"CREATE TABLE {name} (n BIGINT) PARTITIONED BY (ds STRING);" for name in warehouse.LAYERS)
    )
    rows = ", ".join(f"({day}, '{day}')" for day in [*past, tonight])
    cluster.sql(f"INSERT INTO r_ods PARTITION (ds) VALUES {rows}")
    night = (warehouse.local_now() + timedelta(seconds=95)).replace(second=0, microsecond=0)
    warehouse.deploy(cluster, "warehouse", warehouse.layered_flows(night) | warehouse.waiting_flows())
    eventually(lambda: "r_ads" in cluster.statuses())

    def backfill():
        return cluster.sql("SHOW BACKFILLS")[0]

    def kill(*services):
        process_trees.kill(
            [process for service in services for process in cluster.compose.processes(service)]
        )

    time.sleep(max(0, (night - warehouse.local_now()).total_seconds() - 10))
    cluster.sql(f"BACKFILL TASK r_dwd FROM '{past[0]}' TO '{past[-1]}'")
    nights = [
        eventually(partial(cluster.runs, flow, run_type="scheduled", state="success"))[0]
        for flow in warehouse.FLOWS
    ]
    assert backfill()["State"] == "RUNNING"
    starts = [
        datetime.fromisoformat(run["queued_at"])
        for run in cluster.runs(warehouse.FLOWS[0], run_type="manual")
    ]
    assert not [start for start in starts if night < start < datetime.fromisoformat(nights[0]["start_date"])]

    eventually(
        lambda: cluster.api("GET", "dags/~/dagRuns/~/taskInstances", params={"state": "running"})[
            "total_entries"
        ]
    )
    kill("worker-1", "worker-2", "scheduler")
    eventually(lambda: backfill()["Detail"] == "42 succeeded", seconds=300)
    assert cluster.values("SELECT ds, n FROM r_ads WHERE ds > ''") == [
        (day, int(day) + 3) for day in [*past, tonight]
    ]
    for layer in warehouse.LAYERS[1:]:
        assert [entry["Outcome"] for entry in cluster.sql(f"SHOW HISTORY FOR TASK {layer}")].count(
            "Success"
        ) == 15

    for flow in warehouse.WAITING_FLOWS:
        assert "waits for never" in cluster.describe(f"{flow}_99")["Waiting"]
        path = f"dags/{flow}/dagRuns/~/taskInstances"
        untried = cluster.api("GET", path, params={"state": "skipped", "try_number": 0, "limit": 1})
        assert untried["total_entries"] == 100
