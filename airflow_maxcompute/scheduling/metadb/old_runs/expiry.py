"""Has the scheduler remove the runs that are older than their loader's `keep`, a little at each heartbeat."""

from __future__ import annotations

import logging
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

from airflow.models.dag import DagTag
from airflow.utils.session import create_session
from sqlalchemy import select

from airflow_maxcompute.scheduling.keep import KEEP_TAG_PREFIX, keep_of
from airflow_maxcompute.scheduling.metadb.old_runs.removal import removal_steps

# The scheduler does nothing else meanwhile. No step is begun after this long.
_MOST_SECONDS = 0.25
_LONGEST_PAUSE = timedelta(minutes=10)
_LONG_AGO = datetime.min.replace(tzinfo=UTC)

log = logging.getLogger(__name__)


@dataclass
class Expiry:
    _steps: Iterator[int] | None = None
    _keeps: dict[str, timedelta] = field(default_factory=dict)
    """By DAG, for the pass that is under way."""
    _ended: datetime = _LONG_AGO

    def sweep(self) -> None:
        """Go on with the pass that is under way, or begin one if it is time. This never raises."""
        try:
            self._sweep(datetime.now(UTC), time.monotonic() + _MOST_SECONDS)
        except Exception:
            self._steps, self._ended = None, datetime.now(UTC)
            log.exception("The MaxCompute provider could not remove old runs")  # The next pass tries again.

    def _sweep(self, now: datetime, end: float) -> None:
        with create_session(scoped=False) as session:
            tags = select(DagTag.name).where(DagTag.name.startswith(KEEP_TAG_PREFIX))
            keeps = {tag: keep for tag in session.scalars(tags.distinct()) if (keep := keep_of([tag]))}
            if not keeps or (
                self._steps is None and now - self._ended < min(_LONGEST_PAUSE, *keeps.values())
            ):
                return
            tagged = session.execute(select(DagTag.dag_id, DagTag.name).where(DagTag.name.in_(keeps))).all()
        by_dag = {dag_id: keeps[tag] for dag_id, tag in sorted(tagged, key=lambda row: keeps[row.name])}
        # A pass may take hours, and must not go on under a `keep` that has been raised or taken away.
        if self._steps is None or any(by_dag.get(dag_id) != keep for dag_id, keep in self._keeps.items()):
            self._keeps = by_dag
            self._steps = removal_steps({dag_id: now - keep for dag_id, keep in by_dag.items()})
        for _ in self._steps:
            if time.monotonic() > end:
                return
        self._steps, self._ended = None, now
