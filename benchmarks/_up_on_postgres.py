"""The command line, after the address of a PostgreSQL for `up`, which takes none from its user."""

import sys

from airflow_maxcompute.cli.main import main
from airflow_maxcompute.cli.up.private_airflow import PrivateAirflow

url, *arguments = sys.argv[1:]
on_sqlite = PrivateAirflow.environment.fget


def on_postgres(airflow: PrivateAirflow) -> dict[str, str]:
    settings = {name: value for name, value in on_sqlite(airflow).items() if "__SQL_ALCHEMY_" not in name}
    return {**settings, "AIRFLOW__DATABASE__SQL_ALCHEMY_CONN": url}


PrivateAirflow.environment = property(on_postgres)
raise SystemExit(main(arguments))
