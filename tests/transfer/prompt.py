"""The `sql` command, on an emulator in this process or behind its server, and the files that it reads."""

from argparse import Namespace
from pathlib import Path

import pytest

from airflow_maxcompute.cli.sql import run_sql
from airflow_maxcompute.dbapi import Connection
from airflow_maxcompute.errors import Error


class Prompt:
    def __init__(self, backend):
        self.backend = backend

    def __call__(self, text=None, file=None, script=None):
        arguments = Namespace(execute=text, file=file, script=script, instance_priority=None, format="csv")
        run_sql(arguments, lambda: Connection(self.backend))

    def create(self, definition):
        self(f"DROP TABLE IF EXISTS t; CREATE TABLE t {definition}")

    def rows(self, sql="SELECT * FROM t"):
        return Connection(self.backend).cursor().execute(sql).fetchall()

    def error(self, *arguments, **options):
        with pytest.raises(Error) as raised:
            self(*arguments, **options)
        return str(raised.value)


def save(content, name="a.csv"):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
