"""Steady writes to the source table, and the ledger of what they were."""

import threading
import time
from contextlib import suppress
from itertools import count

from airflow_maxcompute import Error
from airflow_maxcompute.backend import Job, run_job
from airflow_maxcompute.remote.backend import RemoteBackend

_ROWS_A_SECOND = 20


class Writer:
    def __init__(self, address, chance):
        self.rows = []
        self._backend = RemoteBackend(address)
        self._chance = chance
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._write, daemon=True)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *exception):
        self._stopping.set()
        self._thread.join(120)

    def _write(self):
        ids, began = count(), time.monotonic()
        while not self._stopping.wait(1):
            # By the clock, since one insert may take many seconds.
            due = int((time.monotonic() - began) * _ROWS_A_SECOND) - len(self.rows)
            rows = [(next(ids), self._chance.randbytes(8).hex()) for _ in range(due)]
            while not self._insert(rows):
                time.sleep(0.5)
            self.rows += rows

    def _insert(self, rows):
        # Only the missing rows, so that an insert whose outcome was lost can simply be sent again.
        values = f"VALUES {', '.join(map(repr, rows))} AS v (id, payload)"
        with suppress(Error):
            run_job(
                self._backend,
                Job(f"INSERT INTO source SELECT * FROM {values} LEFT ANTI JOIN source s ON v.id = s.id"),
            )
            return True
        return False
