import re
import shutil
from pathlib import Path

import pytest

from airflow_maxcompute.wire.address import find_server
from tests.faults import FaultProxy
from tests.live.rehearsal import COMMAND, Rehearsal
from tests.live.same_airflow import SameAirflow
from tests.mail import Mailbox

SWALLOWED = r".*(?:error (?:while )?calling listener|failed to fetch run info|could not complete a parse).*"


@pytest.fixture(scope="package")
def dags(tmp_path_factory):
    return Path(shutil.copytree(Path(__file__).with_name("dags"), tmp_path_factory.mktemp("live") / "dags"))


@pytest.fixture(scope="package")
def up(dags):
    """One real Airflow for all the tests here, started in an environment that points at production."""
    production = {
        "AIRFLOW_CONN_PRODUCTION": "odps://id:secret@127.0.0.1:9/sales",
        "AIRFLOW__DATABASE__SQL_ALCHEMY_CONN": "postgresql://127.0.0.1:9/airflow",
        "AIRFLOW__SECRETS__BACKEND": "no.such.Backend",
        "ALIBABA_CLOUD_ACCESS_KEY_SECRET": "production",
    }
    command = [*COMMAND, "up", dags / "tasks", "--dags", dags, "--templates", dags / "templates", "--port", 0]
    with Rehearsal(command, dags.parent / "home", production) as rehearsal:
        yield rehearsal
    # Airflow only logs what a listener or a timetable raises.
    for log in (rehearsal.home / "logs").glob("*.log"):
        swallowed = re.findall(SWALLOWED, log.read_text(errors="replace"), re.IGNORECASE)
        assert not swallowed, f"{log}: {swallowed[0]}"


@pytest.fixture
def proxy(up):
    """The connection `faulty` reaches the emulator through this."""
    with FaultProxy(find_server(up.home)) as proxy:
        up.add_connection("faulty", proxy.address)
        yield proxy
        up.api("DELETE", "connections/faulty")


@pytest.fixture(scope="package")
def airflow(up, dags):
    return SameAirflow(up, dags)


@pytest.fixture
def mailbox(up):
    with Mailbox() as mailbox:
        up.api("POST", "connections", json={"connection_id": "smtp_default", **mailbox.connection})
        yield mailbox
        up.api("DELETE", "connections/smtp_default")
