"""Clients that we did not write, and a backend whose jobs take as long as a test likes."""

import threading
from dataclasses import replace

import requests
from odps import ODPS
from odps.accounts import CloudAccount

from airflow_maxcompute.backend import Instance, Outcome
from airflow_maxcompute.engine import Emulator
from airflow_maxcompute.errors import cancelled
from airflow_maxcompute.wire.address import Address


def entry(address: Address, **options) -> ODPS:
    keys = (address.access_id, address.secret)
    return ODPS(*keys, address.project, address.endpoint, overwrite_global=False, **options)


def send_signed(address: Address, method: str, path: str, *, tunnel=False, **request) -> requests.Response:
    """Send anything at all under a good signature. `path` follows the project's."""
    endpoint = address.endpoint.removesuffix("/api") if tunnel else address.endpoint
    url = f"{endpoint}/projects/{address.project}{path}"
    return _sign_and_send(address, endpoint, requests.Request(method, url, **request))


def read_counts(address: Address) -> dict[str, int]:
    root = address.endpoint.removesuffix("/api")
    reply = _sign_and_send(address, root, requests.Request("GET", f"{root}/counts"))
    reply.raise_for_status()
    return reply.json()


def _sign_and_send(address: Address, endpoint: str, request: requests.Request) -> requests.Response:
    prepared = request.prepare()
    CloudAccount(address.access_id, address.secret).sign_request(prepared, endpoint)
    with requests.Session() as session:
        session.trust_env = False
        return session.send(prepared, timeout=20)


class SlowEmulator(Emulator):
    """Every instance stays Running until `finish` is set, or it is stopped."""

    def __init__(self) -> None:
        super().__init__()
        self.finish = threading.Event()
        self.stopped: set[str] = set()

    def poll(self, instance_id: str, wait: float = 0) -> Instance:
        instance = super().poll(instance_id, wait)
        if instance_id in self.stopped:
            return replace(instance, outcome=Outcome.CANCELLED, error=cancelled("stopped"))
        if self.finish.wait(wait):
            return instance
        return Instance(instance_id, Outcome.RUNNING, instance.created)

    def stop(self, instance_id: str) -> None:
        self.stopped.add(instance_id)
