"""What each graph of a flow with several cycles must know of the others, and what it must not."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace

from airflow_maxcompute.tasks.loading.flows.nodes import ParsedFile, parameters_of
from airflow_maxcompute.tasks.loading.flows.order import Node
from airflow_maxcompute.tasks.loading.flows.table_access import lasting_writes
from airflow_maxcompute.tasks.loading.given_parameters import without_parameters
from airflow_maxcompute.tasks.model.definition import Output, TaskDefinition
from airflow_maxcompute.tasks.model.masking import is_secret_name
from airflow_maxcompute.tasks.model.table_names import Resolver


def aware_of_other_cycles(
    tasks: Iterable[TaskDefinition],
    texts: Mapping[str, ParsedFile],
    nodes: Mapping[str, Node],
    secret: Collection[str],
) -> Iterator[TaskDefinition]:
    """:param secret: The parameters that any file of the flow uses as a secret."""
    outputs = {name: _outputs(texts[name], node, secret) for name, node in nodes.items()}
    for task in tasks:
        elsewhere = {
            name: written
            for name, written in (outputs.items() if task.name == task.flow else ())
            if written and nodes[name].graph != task.name
        }
        # A graph is masked by itself, so it cannot tell that another cycle uses a parameter as a secret.
        yield without_parameters(replace(task, other_cycles=elsewhere), secret)


def _outputs(text: ParsedFile, node: Node, secret: Collection[str]) -> tuple[Output, ...]:
    given = parameters_of(text.section)
    resolve = Resolver({name: given[name] for name in given if not (name in secret or is_secret_name(name))})
    return tuple(
        Output(resolve(node.footprint.spellings[use.table]), tuple(sorted(map(resolve, use.partition))))
        for use in lasting_writes(node.footprint)
    )
