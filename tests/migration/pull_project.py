"""A stand-in for production: an emulator named `shop`, served on loopback behind the proxy."""

import json
from datetime import UTC, datetime

import pytest

from airflow_maxcompute.backend import Job, run_job
from airflow_maxcompute.dbapi import Connection
from airflow_maxcompute.engine import Emulator
from airflow_maxcompute.migration.pull.pulling import pull
from airflow_maxcompute.migration.pull.rehearsing import apply_with_pulled
from airflow_maxcompute.remote.backend import RemoteBackend
from airflow_maxcompute.sql.split import split
from airflow_maxcompute.tasks.loading.folder import read_folder
from airflow_maxcompute.tasks.loading.pulled import read_pulled
from airflow_maxcompute.wire import documents
from airflow_maxcompute.wire.documents import element
from tests.faults import Reply

NOW = datetime(2026, 3, 10, 4, tzinfo=UTC)
DAILY = 'schedule = "daily at 02:00"\ntimezone = "Asia/Shanghai"\n'


class Production:
    def __init__(self, emulator, proxy):
        self.emulator, self.proxy = emulator, proxy

    def run(self, sql):
        for statement in split(sql):
            run_job(self.emulator, Job(statement.text))

    def pull(self, folder, hints=None, **options):
        return pull(folder, RemoteBackend(self.proxy.address, patience=0), hints or {}, NOW, **options)

    def describes(self, table, kind, **facts):
        """Answer for a table that the emulator cannot have, with the fields that Alibaba's SDKs read."""
        body = element("Table", element("Type", kind), element("Schema", json.dumps(facts), format="Json"))
        reply = Reply(200, {}, documents.serialize(body))
        self.proxy.inject(f"/api/projects/shop/tables/{table}", lambda _: reply, 2)


@pytest.fixture
def emulator():
    with Emulator(project="shop") as emulator:
        yield emulator


@pytest.fixture
def production(emulator, proxy):
    return Production(emulator, proxy)


@pytest.fixture
def rehearse():
    """Set a fresh emulator up for a folder, and return a function that runs SQL there."""
    with Emulator() as emulator:

        def query(sql):
            cursor = Connection(emulator).cursor().execute(sql)
            return cursor.fetchall() if cursor.description else None

        def set_up(folder, **params):
            pulled, own = read_pulled(folder), read_folder(folder, timezone="UTC", params=params).declarations
            pulled.configure(emulator)
            findings = apply_with_pulled(emulator, {}, pulled, own)
            query.failures = [str(each) for each in findings if each.verdict.is_failure]
            return query

        yield set_up


def pulled_names(folder):
    return [".".join(each.name) for each in read_pulled(folder).declarations]
