"""Calls `preload` in the processes that fork tries. Every process loads this module, so it stays light."""

from __future__ import annotations

import sys
from importlib.util import find_spec

from airflow.configuration import conf


def preload_if_enabled(**_: object) -> None:
    if conf.getboolean("maxcompute", "preload", fallback=True):
        from airflow_maxcompute.scheduling.preload import preload

        preload()


def preload_when_celery_starts() -> None:
    """Call this as the command line is read. A Celery worker loads no plugin until it has forked a try.

    If the worker is launched another way, nothing is preloaded and its tasks only start slower.
    """
    if sys.argv[1:3] == ["celery", "worker"] and find_spec("celery"):
        from celery.signals import celeryd_init

        celeryd_init.connect(preload_if_enabled)  # Celery logs what a receiver raises, and starts anyway.
