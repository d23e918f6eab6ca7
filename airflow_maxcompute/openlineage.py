"""What a run read and wrote, for the OpenLineage provider. Import this only where that is installed."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any
from urllib.parse import urlsplit

from airflow.providers.openlineage.extractors import OperatorLineage
from openlineage.client.event_v2 import Dataset
from openlineage.client.facet_v2 import sql_job

from airflow_maxcompute.provider_info import CONNECTION_TYPE
from airflow_maxcompute.remote.address import Address
from airflow_maxcompute.sql.jobs import Step
from airflow_maxcompute.sql.lineage import tables_read, tables_written
from airflow_maxcompute.sql.split import split
from airflow_maxcompute.tasks.masking import Secrets


def lineage_of(steps: Iterable[Step], address: Address, secrets: Secrets) -> OperatorLineage[Dataset, Any]:
    sql = "\n;\n".join(step.job.sql for step in steps)
    statements = split(sql)
    namespace = f"{CONNECTION_TYPE}://{urlsplit(address.endpoint).hostname}"

    def datasets(names: Iterable[str]) -> list[Dataset]:
        full_names = (name if "." in name else f"{address.project}.{name}" for name in names)
        return [Dataset(namespace, name) for name in map(secrets.hide, full_names)]

    return OperatorLineage(
        inputs=datasets(tables_read(statements)),
        outputs=datasets(tables_written(statements)),
        job_facets={"sql": sql_job.SQLJobFacet(query=secrets.hide(sql))},
    )
