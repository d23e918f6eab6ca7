import time
from collections.abc import Callable, Iterator

import pytest
import tenacity

from airflow_maxcompute.remote.backend import RemoteBackend
from tests.faults import FaultProxy
from tests.served import emulator, server  # noqa: F401 - fixtures


@pytest.fixture
def remote(proxy: FaultProxy) -> RemoteBackend:
    return RemoteBackend(proxy.address)


@pytest.fixture
def pauses(monkeypatch):
    """The seconds for which the client would have slept between tries."""
    slept = []
    monkeypatch.setattr(tenacity.nap.time, "sleep", slept.append)
    return slept


@pytest.fixture
def set_host_zone() -> Iterator[Callable[[str], None]]:
    with pytest.MonkeyPatch.context() as patch:

        def set_zone(name: str) -> None:
            patch.setenv("TZ", name)
            time.tzset()

        yield set_zone
    time.tzset()
