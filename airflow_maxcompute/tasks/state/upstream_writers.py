"""Remembers which tasks of other graphs wrote a flow's tables, so that its files wait if those go missing.

The waits are inferred from the files that are there, so they cannot show that one is broken or deleted.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from airflow_maxcompute.sql.analysis.lineage import may_be_among
from airflow_maxcompute.tasks.model.definition import Writer
from airflow_maxcompute.tasks.model.graph import TaskGraph
from airflow_maxcompute.tasks.state.journal import Journal, Store
from airflow_maxcompute.tasks.state.shared_records import shared_record

_SUFFIX = ".upstream"


@dataclass
class UpstreamWriters:
    present: dict[str, list[Writer]] = field(default_factory=dict)
    """By the file that reads their tables."""
    lost: dict[str, list[Writer]] = field(default_factory=dict)
    """Those that have gone, until another task writes the table or someone waives them."""

    def follow(self, flow: TaskGraph) -> None:
        lineages = {name: task.lineage for name, task in flow.tasks.items() if task.lineage}
        for name, lineage in lineages.items():
            before = self.present.get(name, [])
            taken_over = [writer.table for writer in lineage.writers if writer not in before]
            self.lost[name] = [
                writer
                for writer in dict.fromkeys([*self.lost.get(name, []), *before])
                if writer not in lineage.writers
                and may_be_among(writer.table, lineage.inputs)
                and writer.table not in taken_over
            ]
            self.present[name] = list(lineage.writers)
        self.lost = {name: writers for name, writers in self.lost.items() if writers}
        self.present = {name: writers for name, writers in self.present.items() if writers}

    def waive(self, names: Iterable[str]) -> bool:
        """Let these files, and the other readers of the same tables, go on. Tell whether any had to wait."""
        waived = {writer for name in names for writer in self.lost.get(name, [])}
        kept = {name: [each for each in writers if each not in waived] for name, writers in self.lost.items()}
        self.lost = {name: writers for name, writers in kept.items() if writers}
        return bool(waived)


def read_lost_writers(graph_store: Store, root: str) -> Mapping[str, Sequence[Writer]]:
    return shared_record(graph_store, root + _SUFFIX, UpstreamWriters).lost


def upstream_journal(graph_store: Store, root: str) -> Journal[UpstreamWriters]:
    return Journal(graph_store, root + _SUFFIX, UpstreamWriters)
