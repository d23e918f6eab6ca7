import signal
from datetime import UTC, datetime

from airflow.sdk import BaseNotifier

from airflow_maxcompute.scheduling.notifications import AlertSender
from airflow_maxcompute.tasks.model.alert_kinds import AlertKind
from airflow_maxcompute.tasks.model.properties import parse_properties
from airflow_maxcompute.tasks.state.alerts import Alert
from tests.mail import Mailbox


def alert(kind=AlertKind.FAILED, detail="<b>{{ 1 + 1 }}</b>"):
    return Alert(kind, "t", datetime(2026, 3, 1, tzinfo=UTC), detail)


class Recorder(BaseNotifier):
    template_fields = ("text",)

    def __init__(self):
        super().__init__()
        self.text, self.sent, self.timers = "{{ alert.kind }}: {{ alert.detail }}", [], []

    def notify(self, context):
        self.sent.append(self.text)
        self.timers.append(signal.getitimer(signal.ITIMER_REAL)[0])


def test_mail_carries_an_errors_markup_as_text(add_connection):
    with Mailbox() as mailbox:
        add_connection("smtp_default", **mailbox.connection)
        assert AlertSender(parse_properties({"email": "a@example.com; b@example.com"}), [], {})(alert())
    (message,) = mailbox.messages
    assert (message["To"], message["Subject"]) == (
        "a@example.com, b@example.com",
        "MaxCompute task t has failed",
    )
    assert "&lt;b&gt;{{ 1 + 1 }}&lt;/b&gt;" in message.get_body().get_content()


def test_a_notifier_gets_each_alert_afresh_though_the_mail_server_is_down(add_connection, closed_port):
    add_connection("smtp_default", conn_type="smtp", host="127.0.0.1", port=closed_port)
    recorder = Recorder()
    send = AlertSender(parse_properties({"email": "a@example.com"}), [recorder], {})
    assert [send(alert()), send(alert(AlertKind.START)), send(alert(AlertKind.RECOVERED, ""))] == [
        True,
        False,
        True,
    ]
    assert recorder.sent == ["failed: <b>{{ 1 + 1 }}</b>", "recovered: "]


def test_delivery_does_not_count_towards_the_tasks_timeout():
    recorder = Recorder()
    previous = signal.setitimer(signal.ITIMER_REAL, 1000)
    AlertSender(parse_properties({}), [recorder], {})(alert())
    remaining, _ = signal.setitimer(signal.ITIMER_REAL, *previous)
    assert (recorder.timers, round(remaining, -2)) == ([0], 1000)
