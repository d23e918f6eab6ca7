"""Each kind of request, as it goes on the wire, beside what PyODPS sends for the same purpose."""

import json
from dataclasses import replace
from urllib.parse import parse_qsl, urlsplit

import pytest

from airflow_maxcompute.backend import Job, wait_for
from airflow_maxcompute.remote.backend import RemoteBackend
from airflow_maxcompute.sql.flags import WHEN_CHECK
from airflow_maxcompute.wire import documents
from tests.faults import Reply

# These differ each time. The last two only let the service trace PyODPS's own retries.
UNCOMPARED = {
    "Authorization",
    "Date",
    "Content-Length",
    "odps-tunnel-retry-trace-id",
    "odps-tunnel-retry-index",
}
SCRIPT = {"odps.sql.submit.mode": "script"}


def tree(node):
    """The elements in order. What each client makes up, and PyODPS's report of its versions, is left out."""
    if node.tag == "Property":
        name, value = node.findtext("Name"), node.findtext("Value")
        settings = json.loads(value) if name == "settings" else {}
        return name, {flag: text for flag, text in settings.items() if not flag.startswith("PYODPS_")}
    if node.tag == "Merge":
        node.find("Name").text = "made up"
    return node.tag, node.attrib, [tree(child) for child in node] or node.text


def shape(call):
    target = urlsplit(call.target)
    query = sorted(parse_qsl(target.query, keep_blank_values=True))
    headers = {name: value for name, value in call.headers.items() if name not in UNCOMPARED}
    body = (
        tree(documents.parse(call.body))
        if call.body.startswith(b"<")
        else call.body and json.loads(call.body)
    )
    return call.method, target.path, query, headers, body


@pytest.fixture
def sent(proxy):
    """Return the last request of a kind that a function makes."""

    def last(kind, make):
        proxy.calls.clear()
        make()
        return shape([call for call in proxy.calls if call.kind == kind or call.has(kind)][-1])

    return last


@pytest.mark.parametrize(
    ("sql", "hints", "priority", "connection"),
    [
        ("SELECT 1", {}, None, {}),
        ("\n SELECT '<a>&amp;\"', '中';\n", {"odps.sql.timezone": "UTC"}, 0, {}),
        ("SELECT 1", {}, 3, {"schema": "default", "quota_name": "night"}),
        ("@a := SELECT 1 AS n;\nSELECT * FROM @a;", SCRIPT, None, {}),
        ("CREATE TABLE IF NOT EXISTS same (n BIGINT)", {}, None, {}),
        ("ALTER TABLE same PARTITION (ds = 7) COMPACT MAJOR", {}, None, {}),
        ("alter table same compact minor", {}, None, {}),
        ("ALTER TABLE same MERGE SMALLFILES", {}, 4, {}),
    ],
)
def test_a_submission(proxy, sent, sql, hints, priority, connection):
    remote = RemoteBackend(replace(proxy.address, **connection))
    options = {"hints": dict(hints), "priority": priority, "unique_identifier_id": sql[:20]}
    theirs = sent("submit", lambda: remote.odps.run_sql(sql.replace("MAJOR", "major"), **options))
    assert sent("submit", lambda: remote.submit(Job(sql, hints, priority, sql[:20]))) == theirs


def test_a_condition_differs_only_by_its_tasks_comment(remote, sent):
    ours = sent("submit", lambda: remote.submit(Job("SELECT true", {WHEN_CHECK: "true"})))
    assert ours == sent("submit", lambda: remote.odps.run_sql("SELECT true", comment=f"{WHEN_CHECK}=true"))


@pytest.mark.parametrize(
    ("kind", "ours", "theirs"),
    [
        ("status", lambda remote, id: remote.poll(id), lambda instance: instance.reload()),
        ("status", lambda remote, id: remote.poll(id, 1), lambda instance: instance.reload(blocking=True)),
        ("taskstatus", lambda remote, id: remote.poll(id), lambda instance: instance.get_task_statuses()),
        ("source", RemoteBackend.job, lambda instance: instance.get_sql_query()),
        ("instancesummary", RemoteBackend.compute_seconds, lambda instance: instance.get_task_summary()),
        ("sign_bearer_token", RemoteBackend.logview, lambda instance: instance.get_logview_address(hours=1)),
    ],
)
def test_a_question_about_an_instance(remote, sent, kind, ours, theirs):
    instance_id = wait_for(remote, remote.submit(Job("SELECT 1"))).id
    expected = sent(kind, lambda: theirs(remote.odps.get_instance(instance_id)))
    assert sent(kind, lambda: ours(remote, instance_id)) == expected


def test_reading_what_a_task_printed(remote, sent):
    instance_id = remote.submit(Job("SELECT * FROM missing"))
    ours = sent("result", lambda: remote.poll(instance_id, 10))
    assert ours == sent("result", remote.odps.get_instance(instance_id).get_task_results)


def test_a_stop(remote, proxy, sent):
    instance_id = remote.submit(Job("SELECT 1"))
    proxy.inject("stop", lambda _: Reply(202, {}, b""), times=2)
    assert sent("stop", lambda: remote.stop(instance_id)) == sent(
        "stop", remote.odps.get_instance(instance_id).stop
    )


@pytest.mark.parametrize("kind", ["service", "downloads", "data"])
def test_a_download(remote, sent, kind):
    instance_id = wait_for(remote, remote.submit(Job("SELECT array(1.5BD) UNION ALL SELECT array(2.5BD)"))).id
    theirs = sent(
        kind, lambda: list(remote.odps.get_instance(instance_id).open_reader(tunnel=True, limit=False))
    )
    assert sent(kind, lambda: list(remote.result(instance_id).rows)) == theirs
