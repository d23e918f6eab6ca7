"""What a run read and wrote, for the OpenLineage provider. Import this only where that is installed."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any
from urllib.parse import urlsplit

from airflow.providers.openlineage.extractors import OperatorLineage
from airflow.providers.openlineage.utils.utils import DagRunInfo
from openlineage.client.event_v2 import Dataset
from openlineage.client.facet_v2 import sql_job

from airflow_maxcompute.provider_info import CONNECTION_TYPE
from airflow_maxcompute.sql.analysis.lineage import tables_read, tables_written
from airflow_maxcompute.sql.jobs import Step
from airflow_maxcompute.sql.split import split
from airflow_maxcompute.tasks.model.masking import Secrets, masked_properties
from airflow_maxcompute.tasks.running.streams import full_name
from airflow_maxcompute.wire.address import Address


def lineage_of(steps: Iterable[Step], address: Address, secrets: Secrets) -> OperatorLineage[Dataset, Any]:
    jobs = [step.job for step in steps]
    sql = "\n;\n".join(job.sql for job in jobs)
    statements = split(sql)
    hints = {flag: value for job in jobs for flag, value in job.hints.items()}
    namespace = f"{CONNECTION_TYPE}://{urlsplit(address.endpoint).hostname}"

    def datasets(names: Iterable[str]) -> list[Dataset]:
        full_names = dict.fromkeys(full_name(name, address.project, hints) for name in names)
        return [Dataset(namespace, name) for name in map(secrets.hide, full_names)]

    return OperatorLineage(
        inputs=datasets(tables_read(statements)),
        outputs=datasets(tables_written(statements)),
        job_facets={"sql": sql_job.SQLJobFacet(query=secrets.hide(sql))},
    )


def mask_run_conf() -> None:
    """Mask a run's conf in the OpenLineage provider's facets, since it may override a secret parameter.

    That provider's redactor misses the conf, and `DagRunInfo.casts` is the only way to change those facets.
    """
    DagRunInfo.casts["conf"] = lambda run: run.conf and _masked_conf(run.conf)


def _masked_conf(conf: Mapping[str, object]) -> dict[str, object]:
    texts = {key: str(value) for key, value in conf.items() if value is not None}
    return {**conf, **{key: shown for key, shown in masked_properties(texts).items() if shown != texts[key]}}
