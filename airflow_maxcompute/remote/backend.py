"""The `Backend` for a project behind an endpoint."""

from __future__ import annotations

import logging
import threading
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from cachetools import LRUCache
from odps.errors import InvalidStateSetting

from airflow_maxcompute.backend import Instance, Job, Result
from airflow_maxcompute.errors import DatabaseError, Error, parse_error
from airflow_maxcompute.remote import documents, status
from airflow_maxcompute.remote.address import Address
from airflow_maxcompute.remote.documents import element
from airflow_maxcompute.remote.expectations import Expectation, expectation_of
from airflow_maxcompute.remote.keys import Keys
from airflow_maxcompute.remote.project import Project
from airflow_maxcompute.remote.results import read_result
from airflow_maxcompute.remote.submission import prepare
from airflow_maxcompute.remote.transport import Transport, open_entry

if TYPE_CHECKING:
    from airflow_maxcompute.tunnel.protocol import Tunnel

log = logging.getLogger(__name__)

_XML = {"Content-Type": "application/xml"}


class RemoteBackend:
    """Runs jobs on real MaxCompute or on the emulator's server. Making one sends nothing.

    :param patience: For how many seconds a submission rides out throttling, and any other request also
        resets and server errors.
    :param reread: Gives the address as it is now. It is asked when the keys are refused, as expired ones are.
    """

    def __init__(
        self, address: Address, *, patience: float = 60, reread: Callable[[], Address] | None = None
    ) -> None:
        self.address = address
        self._rest = Transport(Keys(address, reread), patience)
        self._project = Project(self._rest)
        # Spares `result` a request for the text of a job that was submitted from here.
        self._expectations: LRUCache[str, Expectation] = LRUCache(maxsize=256)
        self._lock = threading.Lock()

    @property
    def project(self) -> str:
        return self.address.project

    @cached_property
    def odps(self) -> Any:
        """PyODPS's entry object for the project."""
        return open_entry(self.address)

    @property
    def tunnel(self) -> Tunnel:
        # Imported late: a worker that only submits SQL has no use for it.
        from airflow_maxcompute.remote.tunnel import RemoteTunnel

        return RemoteTunnel(self._project)

    def submit(self, job: Job) -> str:
        """Send a job once. After an UnreachableError it may be running, so resend it under the same key."""
        outgoing = prepare(job, self.address)
        expectation = expectation_of(outgoing)
        document = documents.serialize(element("Instance", documents.job_element(outgoing)))

        def post() -> str:
            reply = self._rest.send("post", f"{self._project.path}/instances", data=document, headers=_XML)
            return str(reply.headers["Location"].rsplit("/", 1)[1])

        try:
            instance_id = self._rest.offer(post)
        except Error as error:
            raise _explained(error, expectation) from error.__cause__
        with self._lock:
            self._expectations.setdefault(instance_id, expectation)
        return instance_id

    def poll(self, instance_id: str, wait: float = 0) -> Instance:
        instance = status.poll(self._project, instance_id, wait)
        if instance.error and (expectation := self._known_expectation(instance_id)):
            return replace(instance, error=_explained(instance.error, expectation))
        return instance

    def result(self, instance_id: str) -> Result | None:
        expectation = self._known_expectation(instance_id) or expectation_of(
            prepare(self.job(instance_id), self.address)
        )
        return read_result(self._project, instance_id, expectation)

    def stop(self, instance_id: str) -> None:
        path = self._project.instance_path(instance_id)
        document = documents.serialize(element("Instance", element("Status", "Terminated")))

        def put() -> None:
            try:
                self._rest.send("put", path, data=document, headers=_XML, seconds=30)
            except InvalidStateSetting:
                log.debug("Instance %s had already terminated", instance_id)

        self._rest.persist(put)

    def job(self, instance_id: str) -> Job:
        try:
            return documents.read_job(self._project.ask_instance(instance_id, "source"))
        except ValueError as error:
            raise DatabaseError(f"cannot read the job of instance {instance_id}: {error}") from error

    def compute_seconds(self, instance_id: str) -> float | None:
        return status.read_compute_seconds(self._project, instance_id)

    def logview(self, instance_id: str) -> str | None:
        """Return the link, or None if the project grants no token: no job should fail for want of one."""
        try:
            return self._project.logview(instance_id)
        except Error as error:
            log.warning("No Logview link for instance %s: %s", instance_id, error)
            return None

    def _known_expectation(self, instance_id: str) -> Expectation | None:
        with self._lock:
            return self._expectations.get(instance_id)


def _explained(error: Error, expectation: Expectation) -> Error:
    if error.code != parse_error.code or not (verb := expectation.console_command):
        return error
    advice = f"on real MaxCompute, {verb} is a command of odpscmd and not SQL, so run it there"
    return type(error)(f"{error.message}; {advice}", code=error.code, location=error.location)
