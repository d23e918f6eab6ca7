"""The project's resources on the REST endpoint, and the facts about it that are asked for once."""

from __future__ import annotations

import json
import logging
import threading
import time
from functools import cached_property
from typing import Any
from urllib.parse import quote, urlencode, urlsplit
from xml.etree.ElementTree import Element

from cachetools import LRUCache
from odps.core import LOGVIEW_HOST_DEFAULT
from odps.errors import BaseODPSError
from odps.utils import get_default_logview_endpoint

from airflow_maxcompute.backend import DEFAULT_TIMEZONE, ROW_LIMIT, Job
from airflow_maxcompute.remote import failures
from airflow_maxcompute.remote.transport import Transport
from airflow_maxcompute.sql.flags import TIMEZONE
from airflow_maxcompute.wire import documents

log = logging.getLogger(__name__)

_PROPERTIES_SECONDS = 60
_LOGVIEW_SECONDS = 10
# Long enough to retry after a connection reset, and no longer, since no job should wait for a link.
_LOGVIEW_PATIENCE_SECONDS = 2
# Whoever has the link can read the job's SQL and hints. PyODPS asks for 30 days.
_LOGVIEW_HOURS = 1


def _holds_an_outcome(reply: Any) -> bool:
    has_times = all(reply.headers.get(f"x-odps-{event}-time") for event in ("start", "end"))
    return has_times and documents.parse(reply.content).find("Tasks/Task/Result") is not None


class Project:
    def __init__(self, rest: Transport) -> None:
        self.rest = rest
        self.address = rest.address
        self.path = f"/projects/{quote(self.address.project, safe='')}"
        self._known: tuple[float, dict[str, str] | None] | None = None
        self._immediate_replies: LRUCache[str, Any] = LRUCache(maxsize=32)
        self._lock = threading.Lock()

    def instance_path(self, instance_id: str) -> str:
        return f"{self.path}/instances/{quote(instance_id, safe='')}"

    def post_job(self, job: Job) -> str:
        """Send a job as it is, and return its instance id. Call it within `rest.offer` or `rest.persist`."""
        document = documents.serialize(documents.element("Instance", documents.job_element(job)))
        headers = {"Content-Type": "application/xml"}
        reply = self.rest.send("post", f"{self.path}/instances", data=document, headers=headers)
        instance_id = str(reply.headers["Location"].rsplit("/", 1)[1])
        if reply.status_code == 200 and _holds_an_outcome(reply):
            with self._lock:
                self._immediate_replies[instance_id] = reply
        return instance_id

    def answer(self, instance_id: str) -> Any:
        """Return the reply to a submission, if the job ended within it, as DDL, DESC and SHOW do."""
        with self._lock:
            return self._immediate_replies.get(instance_id)

    def ask_instance(self, instance_id: str, action: str) -> Element:
        if action in ("taskstatus", "result") and (answer := self.answer(instance_id)):
            return documents.parse(answer.content)
        path = self.instance_path(instance_id)
        return self.rest.persist(lambda: documents.parse(self.rest.send("get", path, action=action).content))

    @property
    def timezone(self) -> str:
        if (known := self._properties) is None:
            return self._assumed_timezone
        return known.get(TIMEZONE) or DEFAULT_TIMEZONE

    @cached_property
    def _assumed_timezone(self) -> str:
        log.warning(
            "This account may not describe project %s, so its times are read as %s. "
            "If that is not its zone, give the connection a timezone.",
            self.address.project,
            DEFAULT_TIMEZONE,
        )
        return DEFAULT_TIMEZONE

    @property
    def row_limit(self) -> int | None:
        """How many rows of a result may be read without the right to download it, if the project tells."""
        if (known := self._properties) is None:
            return None
        limit = known.get("READ_TABLE_MAX_ROW", "")
        return min(int(limit), ROW_LIMIT) if limit.isdecimal() else ROW_LIMIT

    @property
    def _properties(self) -> dict[str, str] | None:
        """The project's properties, or None if the account may not read them.

        They are cached only briefly, since SETPROJECT can change the time zone.
        """
        known = self._known
        if known is None or time.monotonic() > known[0] + _PROPERTIES_SECONDS:
            known = self._known = time.monotonic(), self.read_properties()
        return known[1]

    def forget_properties(self) -> None:
        self._known = None

    def read_properties(self) -> dict[str, str] | None:
        def read() -> dict[str, str] | None:
            try:
                reply = self.rest.send("get", self.path, params={"properties": "all"})
            except BaseODPSError as error:
                # An account may run SQL in a project that it may not describe.
                if failures.is_denial(error):
                    return None
                raise
            return documents.read_properties(documents.parse(reply.content), "Properties")

        return self.rest.persist(read)

    @cached_property
    def tunnel(self) -> Transport:
        endpoint = self.address.tunnel_endpoint or self.rest.persist(self._find_tunnel)
        return Transport(self.rest.keys, self.rest.patience, tunnel=endpoint)

    def _find_tunnel(self) -> str:
        host = self.rest.send("get", f"{self.path}/tunnel", action="service").text.strip()
        return f"{urlsplit(self.address.endpoint).scheme}://{host}"

    def logview(self, instance_id: str) -> str:
        token = self.rest.persist(lambda: self._grant_token(instance_id), _LOGVIEW_PATIENCE_SECONDS)
        query = {"h": self.address.endpoint, "p": self.address.project, "i": instance_id, "token": token}
        return f"{self._logview_host}/logview/?{urlencode(query, safe=':/=,')}"

    @cached_property
    def _logview_host(self) -> str:
        def ask() -> str:
            try:
                return str(self.rest.send("get", "/logview/host", seconds=_LOGVIEW_SECONDS).text.strip())
            except BaseODPSError:
                return ""

        fallback: str = get_default_logview_endpoint(LOGVIEW_HOST_DEFAULT, self.address.endpoint)
        return self.rest.persist(ask, _LOGVIEW_PATIENCE_SECONDS) or fallback

    def _grant_token(self, instance_id: str) -> str:
        resource = f"acs:odps:*:projects/{self.address.project}/instances/{instance_id}"
        statement = {"Action": ["odps:Read"], "Effect": "Allow", "Resource": resource}
        policy = {"Statement": [statement], "Version": "1"}
        reply = self.rest.send(
            "post",
            f"{self.path}/authorization",
            action="sign_bearer_token",
            data=json.dumps({"expires_in_hours": _LOGVIEW_HOURS, "policy": policy}),
            headers={"Content-Type": "application/json"},
            seconds=_LOGVIEW_SECONDS,
            # At DEBUG, PyODPS logs the body of every reply that is not streamed.
            stream=True,
        )
        return documents.parse(reply.content).findtext("Result", "")
