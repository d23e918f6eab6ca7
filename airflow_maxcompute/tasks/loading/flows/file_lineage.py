"""Records a flow file's tables in its definition, since the scheduler sees only that."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from airflow_maxcompute.sql.analysis.lineage import outside_reads, short_name
from airflow_maxcompute.sql.exports import directives
from airflow_maxcompute.tasks.loading.flows.nodes import ParsedFile
from airflow_maxcompute.tasks.loading.flows.table_access import Footprint, lasting_writes
from airflow_maxcompute.tasks.model.definition import Lineage, Output


def lineage_of(text: ParsedFile, footprint: Footprint, derived: Mapping[str, Sequence[str]]) -> Lineage:
    spelling = footprint.spellings
    waited_for = {use.table for use in footprint.reads}
    inputs = {spelling[use.table] for use in outside_reads(footprint.uses) if use.table in waited_for}
    views = {
        table: tuple(dict.fromkeys(sources))
        for table in sorted(spelling[table] for table in waited_for)
        if (sources := derived.get(table) or derived.get(short_name(table)))
    }
    outputs = [Output(spelling[use.table], tuple(sorted(use.partition))) for use in lasting_writes(footprint)]
    named = sorted(directives(text.source)["extra_input"])
    return Lineage(tuple(sorted(inputs)), tuple(outputs), views, tuple(named))
