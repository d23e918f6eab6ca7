"""One-time work that a tick needs, done before the workers fork rather than in every task instance."""

from __future__ import annotations

from importlib import import_module

from airflow_maxcompute.assets import table_asset
from airflow_maxcompute.remote.transport import warm_up
from airflow_maxcompute.sql.conditions import check_condition
from airflow_maxcompute.sql.split import split

# Our own modules, and those that Airflow, requests and the standard library import only at first use.
_MODULES = (
    "airflow_maxcompute.scheduling.loader",
    "airflow_maxcompute.remote.backend",
    "encodings.idna",
    "encodings.utf_8_sig",
    "jinja2.ext",
    "netrc",
)


def preload() -> None:
    for module in _MODULES:
        import_module(module)
    warm_up()
    # For the first asset with a URI, Airflow imports the asset handlers of all installed providers.
    table_asset("t")
    check_condition(split("stream_has_data('s')")[0])
