"""Keys from Alibaba's credentials library. It is only ever pointed at a stand-in on loopback."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from airflow_maxcompute.backend import Job, NotSentError, run_job
from airflow_maxcompute.errors import InterfaceError
from airflow_maxcompute.hooks import MaxComputeHook


class Issuer(HTTPServer):
    """Gives the emulator's keys, with a new token each time."""

    def __init__(self, address):
        super().__init__(("127.0.0.1", 0), Handler)
        self.issued = 0
        self.fields = {
            "Code": "Success",
            "AccessKeyId": address.access_id,
            "AccessKeySecret": address.secret,
            "Expiration": "2999-01-01T00:00:00Z",
        }


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.issued += 1
        self.send_response_only(200)
        self.end_headers()
        self.wfile.write(
            json.dumps({**self.server.fields, "SecurityToken": f"token{self.server.issued}"}).encode()
        )


@pytest.fixture
def issuer(proxy, add_connection, monkeypatch, request):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with Issuer(proxy.address) as issuer:
        threading.Thread(target=issuer.serve_forever, args=(0.02,), daemon=True).start()
        uri = f"http://127.0.0.1:{issuer.server_port}/{request.node.originalname}?key=private"
        extra = {"credentials": {"type": "credentials_uri", "credentials_uri": uri}}
        add_connection(host=proxy.address.endpoint, schema=proxy.address.project, extra=extra)
        yield issuer
        issuer.shutdown()


def tokens(proxy):
    return {call.headers.get("authorization-sts-token") for call in proxy.calls} - {None}


def test_hooks_share_the_roles_keys(issuer, proxy, monkeypatch):
    monkeypatch.setenv("ODPS_STS_ACCESS_KEY_ID", "someone-else")
    assert MaxComputeHook().get_first("SELECT array(1)") == ([1],)
    assert MaxComputeHook().backend.odps.execute_sql("SELECT 1").is_successful()
    assert (issuer.issued, tokens(proxy)) == (1, {"token1"})


def test_keys_that_are_refused_are_fetched_again(issuer, proxy):
    proxy.refuse("submit", 403, "AccessKeyIdNotFound")
    run_job(MaxComputeHook().backend, Job("SELECT 1"))
    assert (len(proxy.submissions), tokens(proxy)) == (1, {"token1", "token2"})


def test_an_issuer_that_fails_is_named_and_its_reply_is_masked(issuer, proxy):
    del issuer.fields["Expiration"]
    with pytest.raises(NotSentError, match="the credentials_uri credentials gave no keys") as raised:
        MaxComputeHook().backend.submit(Job("SELECT 1"))
    assert not any(secret in str(raised.value) for secret in (proxy.address.secret, "token", "private"))
    assert proxy.calls == []


@pytest.mark.parametrize(
    ("extra", "message"),
    [
        ({}, "access_id is blank"),
        ({"credentials": "default"}, "with one of ecs_ram_role"),
        ({"credentials": {"role_name": "etl"}}, "with one of ecs_ram_role"),
        ({"credentials": {"type": "credentials_uri", "url": "x"}}, "not usable.*'url'"),
    ],
)
def test_no_role_is_tried_unless_it_is_named(add_connection, proxy, extra, message):
    add_connection(host=proxy.address.endpoint, schema=proxy.address.project, extra=extra)
    with pytest.raises(InterfaceError, match=message):
        MaxComputeHook().get_first("SELECT 1")
