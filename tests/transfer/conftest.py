import pytest

from airflow_maxcompute.remote.backend import RemoteBackend
from tests.served import emulator, server  # noqa: F401 - fixtures
from tests.transfer.prompt import Prompt


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def sql(emulator):  # noqa: F811
    return Prompt(emulator)


@pytest.fixture(params=["in process", "served"])
def either(request, emulator, server):  # noqa: F811
    return Prompt(RemoteBackend(server.address) if request.param == "served" else emulator)
