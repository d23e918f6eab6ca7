"""Signatures, bad requests and the Logview page."""

import time
from dataclasses import replace
from email.utils import formatdate

import pytest
import requests
from odps import errors

from airflow_maxcompute.backend import Job
from airflow_maxcompute.server.exchange import MAX_BODY_BYTES
from tests.server.clients import entry, send_signed

SIGNING = [{}, {"region_name": "cn-hangzhou"}, {"sts_token": "temporary"}]


def job(task: str, head: str = "") -> str:
    return f"<Instance><Job>{head}<Tasks>{task}</Tasks></Job></Instance>"


def settings(value: str) -> str:
    config = f"<Config><Property><Name>settings</Name><Value>{value}</Value></Property></Config>"
    return job(f"<SQL>{config}<Query>SELECT 1;</Query></SQL>")


@pytest.mark.parametrize("signing", SIGNING)
def test_good_signatures_pass(server, signing):
    assert next(entry(server.address, **signing).execute_sql("SELECT 1").open_reader())[0] == 1


@pytest.mark.parametrize("signing", SIGNING)
@pytest.mark.parametrize(
    ("key", "code"), [("access_id", "AccessKeyIdNotFound"), ("secret", "SignatureNotMatch")]
)
def test_wrong_keys_are_refused(server, signing, key, code):
    with pytest.raises(errors.ODPSError) as raised:
        entry(replace(server.address, **{key: "wrong"}), **signing).run_sql("SELECT 1")
    assert (raised.value.status_code, raised.value.code) == (403, code)


@pytest.mark.parametrize("path", ["/api/projects/local", "/projects/local/instances/1?data"])
@pytest.mark.parametrize("authorization", ["", "Bearer token", "ODPS é"])
def test_unsigned_requests_are_refused(server, path, authorization):
    url = server.address.endpoint.removesuffix("/api") + path
    reply = requests.get(url, headers={"Authorization": authorization})
    assert (reply.status_code, errors.parse_response(reply).code) == (403, "MissingArgument")


def test_a_signature_covers_the_query(server):
    signed = send_signed(server.address, "GET", "", params={"a": "b c+d", "x-odps-e": "中"})
    assert signed.ok
    assert requests.get(signed.url + "&more", headers=signed.request.headers).status_code == 403


@pytest.mark.parametrize("skew", [-1000, 1000, None])
def test_a_stale_date_is_refused(server, skew):
    date = formatdate(time.time() + skew, usegmt=True) if skew else "soon"
    reply = send_signed(server.address, "GET", "", headers={"Date": date})
    assert isinstance(errors.parse_response(reply), errors.RequestTimeTooSkewed)


@pytest.mark.parametrize(
    "body",
    [
        "",
        "<Instance>",
        b"\xff\xfe\x00",
        '<?xml version="1.0" encoding="nonsense"?><a/>',
        "<Instance/>",
        '<!DOCTYPE a [<!ENTITY q "SELECT 1;">]>' + job("<SQL><Query>&q;</Query></SQL>"),
        job(""),
        job("<SQL/>"),
        job("<Merge/>"),
        job("<SQL><Query>SELECT 1;</Query></SQL>", "<Priority>high</Priority>"),
        job("<SQL><Query>SELECT 1;</Query></SQL>", "<Priority>10</Priority>"),
        settings("{"),
        settings("[]"),
        pytest.param(settings("[" * 100_000), id="deep"),
    ],
)
def test_malformed_submissions_are_refused(server, body):
    reply = send_signed(server.address, "POST", "/instances", data=body)
    assert reply.status_code == 400
    assert errors.parse_response(reply).code in ("InvalidArgument", "SchemaParseError")


@pytest.mark.parametrize("chunked", [False, True])
def test_oversized_submissions_are_refused(server, chunked):
    body = b" " * (MAX_BODY_BYTES + 1)
    reply = send_signed(server.address, "POST", "/instances", data=iter([body]) if chunked else body)
    assert reply.status_code == 413


@pytest.mark.parametrize(
    "query", [{"rowrange": "(-1,2)"}, {"rowrange": ""}, {"columns": "nope"}, {"downloadid": "other-whole"}]
)
def test_malformed_downloads_are_refused_in_json(server, odps, query):
    path = f"/instances/{odps.execute_sql('SELECT 1').id}"
    session = send_signed(server.address, "POST", f"{path}?downloads", tunnel=True).json()
    good = {"data": "", "downloadid": session["DownloadID"], "rowrange": "(0,5)"}

    assert send_signed(server.address, "GET", path, tunnel=True, params=good).ok
    reply = send_signed(server.address, "GET", path, tunnel=True, params=good | query)
    assert (reply.status_code, reply.json()["Code"]) == (400, "InvalidArgument")


def test_text_that_xml_cannot_carry_breaks_no_reply(server, odps, emulator):
    instance = odps.get_instance(emulator.submit(Job("SELECT * FROM `\x01\ufffe`")))
    with pytest.raises(errors.NoSuchTable, match="\x01\ufffe"):
        instance.wait_for_success()
    assert instance.get_sql_query() == "SELECT * FROM `\ufffd\ufffd`"
    assert errors.parse_response(send_signed(server.address, "GET", "/instances/%01")).code == "NoSuchObject"


def test_logview_shows_the_instance_escaped(odps):
    instance = odps.run_sql("SELECT '<script>' FROM `<b>`")
    instance.wait_for_completion()

    page = requests.get(instance.get_logview_address()).text

    assert all(part in page for part in (instance.id, "Failed", "+08:00", "&lt;script&gt;", "ODPS-0130131"))
    assert "<script>" not in page
    assert "<b>" not in page


def test_a_logview_token_opens_one_instance_for_a_time(odps):
    first, second = odps.run_sql("SELECT 1"), odps.run_sql("SELECT 2")
    link = first.get_logview_address()

    expired = second.get_logview_address(hours=-1)
    for bad in (link.replace(first.id, second.id), link.partition("&token")[0], link + "é", expired):
        assert requests.get(bad).status_code == 403
    assert requests.post(link).status_code == 405


@pytest.mark.parametrize("body", ["", "[]", '{"policy": {"Statement": [{"Resource": "everything"}]}}'])
def test_malformed_grants_are_refused(server, body):
    assert (
        send_signed(server.address, "POST", "/authorization?sign_bearer_token", data=body).status_code == 400
    )
