"""What a flow's files say about their order: in SQL, in DataWorks' directives, and in flow.toml."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

from airflow_maxcompute.sql.analysis.lineage import derived_objects, may_be_among, short_name, through_views
from airflow_maxcompute.sql.analysis.table_uses import Action, Use, table_uses
from airflow_maxcompute.sql.exports import directives
from airflow_maxcompute.sql.split import Statement, split
from airflow_maxcompute.sql.tokens import Source
from airflow_maxcompute.tasks.loading.flows.cycles import Cycle
from airflow_maxcompute.tasks.loading.flows.layout import task_name
from airflow_maxcompute.tasks.loading.flows.order import Node
from airflow_maxcompute.tasks.loading.flows.settings import Section
from airflow_maxcompute.tasks.loading.flows.table_access import Activity, footprint_of
from airflow_maxcompute.tasks.model.declarations import Declaration
from airflow_maxcompute.tasks.model.properties import PARAMETER_PREFIX, is_assertion
from airflow_maxcompute.tasks.model.schedules import Manual
from airflow_maxcompute.tasks.model.table_names import Resolver


class ParsedFile(NamedTuple):
    source: Source
    statements: list[Statement]
    uses: list[Use]
    section: Section
    is_salvaged: bool = False


def views_and_streams(
    texts: Mapping[str, ParsedFile], declared: Sequence[Declaration]
) -> dict[str, list[str]]:
    definitions = [statement for each in declared for statement in split(each.step.job.sql)]
    return derived_objects([*definitions, *(each for text in texts.values() for each in text.statements)])


def nodes_of(
    texts: Mapping[str, ParsedFile], derived: Mapping[str, Sequence[str]], cycles: Mapping[str, Cycle]
) -> dict[str, Node]:
    statements = [statement for text in texts.values() for statement in text.statements]
    functions = {name for statement in statements if (name := _function_created(statement))}
    nodes = {}
    for name, text in texts.items():
        given, resolve = directives(text.source), Resolver(parameters_of(text.section))
        uses = [
            *(Use(Action.READ, table, place) for table, place in given["extra_input"].items()),
            *through_views(table_uses(filter(None, [text.section.clauses.condition])), derived),
            *through_views(text.uses, derived),
            *(_function_uses(text.statements, functions) if functions else ()),
            *(Use(Action.WRITE, table, place) for table, place in given["extra_output"].items()),
        ]
        if output := text.section.properties.get("output_table"):
            uses.append(Use(Action.APPEND, output.value.lower(), output.location))
        uses += _assertion_reads(text.section, uses, derived, resolve)
        footprint = footprint_of(uses, given, resolve, text.section.not_after or ())
        # In DataWorks a node's own name is among its outputs.
        named = {short_name(table): place for table, place in given["extra_input"].items()}
        after = {parent: place for parent, place in named.items() if parent in texts and parent != name}
        # What a bad file reads is only a guess, so it gives way on a cycle, and no valid file is blamed.
        settles_cycles = text.is_salvaged or text.section.after is not None
        nodes[name] = Node(
            text.source.file or name,
            replace(footprint, activity=_activity(text.section, cycles[name])),
            after | (text.section.after or {}),
            settles_cycles,
            cycles[name].name,
            {*map(task_name, text.section.not_after or ())},
        )
    return nodes


def _activity(section: Section, cycle: Cycle) -> Activity:
    switches = {key for key, given in section.properties.items() if given.value.strip().lower() == "true"}
    if "frozen" in switches:
        return Activity.FROZEN
    is_manual = cycle.schedule.value.strip().lower() == Manual.text
    return Activity.IDLE if is_manual or "dry_run" in switches else Activity.SCHEDULED


def parameters_of(section: Section) -> dict[str, str]:
    return {
        key.removeprefix(PARAMETER_PREFIX): given.value
        for key, given in section.properties.items()
        if key.startswith(PARAMETER_PREFIX)
    }


def _assertion_reads(
    section: Section, uses: Sequence[Use], derived: Mapping[str, Sequence[str]], resolve: Resolver
) -> list[Use]:
    """Return what a file's assertions read of others' tables. Its own rows are no input of the file."""
    reads = [
        use._replace(location=given.location)
        for key, given in section.properties.items()
        if is_assertion(key)
        for use in through_views(table_uses(split(given.value)), derived)
    ]
    changes = (use for use in uses if use.action not in (Action.READ, Action.REFER, Action.DEFINE))
    own = {resolve(use.table) for use in changes} if reads else set()
    return [use for use in reads if not may_be_among(resolve(use.table), own)]


def _function_created(statement: Statement) -> str | None:
    keys = [token.key.strip("`").upper() for token in statement.tokens[:9]]
    if keys[0] != "CREATE" or "FUNCTION" not in keys[:5] or keys[1] == "TEMPORARY":
        return None
    return next(
        (key for key in keys[keys.index("FUNCTION") + 1 :] if key not in ("IF", "NOT", "EXISTS")), None
    )


def _function_uses(statements: Sequence[Statement], functions: set[str]) -> Iterator[Use]:
    """Yield each definition and call of a function as a use, so that it orders files as a table does.

    The name gets brackets, to keep it apart from a table of the same name.
    """
    for statement in statements:
        if name := _function_created(statement):
            yield Use(Action.DEFINE, f"{name}()", statement.location)
        for token, following in pairwise(statement.tokens):
            if following.key == "(" and token.key in functions:
                yield Use(Action.REFER, f"{token.key}()", statement.location)
