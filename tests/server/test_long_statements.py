"""Once a long statement has ended, nothing keeps what was made of it."""

import gc
from contextlib import suppress

import pytest

from airflow_maxcompute.backend import Job, run_job
from airflow_maxcompute.errors import Error
from airflow_maxcompute.remote.backend import RemoteBackend
from airflow_maxcompute.sql.tokens import Source


@pytest.mark.parametrize(("last_row", "stored"), [("('a')", 1001), ("(DATE '2025-02-30')", 0), ("(,)", 0)])
def test_no_cache_or_error_keeps_its_tokens(server, last_row, stored):
    backend, cell = RemoteBackend(server.address), "long statement " * 10
    run_job(backend, Job("CREATE OR REPLACE TABLE t (a STRING)"))
    with suppress(Error):
        run_job(backend, Job("INSERT INTO t VALUES " + f"('{cell}'), " * 1000 + last_row))
    assert list(run_job(backend, Job("SELECT count(*) FROM t")).rows) == [(stored,)]
    gc.collect()
    assert not any(type(each) is Source and cell in each.text for each in gc.get_objects())
