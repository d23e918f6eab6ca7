"""Reads the JSON that sync, check and branch nodes have for code. Other shapes show nothing."""

from __future__ import annotations

import json
import re
from datetime import timedelta
from typing import Any, NamedTuple

from airflow_maxcompute.migration.exports.workspace import MAXCOMPUTE, Node
from airflow_maxcompute.sql.tokens import quote_string
from airflow_maxcompute.tasks.model.properties import USUAL_WAIT_TIMEOUT, spell_duration


class Awaited(NamedTuple):
    condition: str
    timeout: str
    is_timeout_assumed: bool


def synced_tables(node: Node) -> tuple[list[str], list[str]]:
    """Return the MaxCompute tables that a sync node reads, and those it writes, with their partition."""
    rules = _object(_parsed(node))
    ends = [(step.get("category"), step) for step in _objects(rules.get("steps"))]
    # The older form has one object for each end.
    ends += [(side, _object(end)) for side, end in _object(rules.get("configuration")).items()]
    reads, writes = list[str](), list[str]()
    for side, end in ends:
        if str(end.get("stepType") or end.get("plugin")).lower() in MAXCOMPUTE:
            given = _object(end.get("parameter"))
            tables = given["table"] if isinstance(given.get("table"), list) else [given.get("table")]
            names = [each for each in tables if isinstance(each, str)]
            if side == "reader":
                reads += names
            else:
                writes += [name + _partition(given.get("partition")) for name in names]
    return reads, writes


def _partition(given: object) -> str:
    """Turn `ds='${bizdate}',hh=00` into `/ds=${bizdate}/hh=00`."""
    parts = re.split("[,/]", re.sub(r"""['"\s]""", "", given)) if isinstance(given, str) else []
    return "".join(f"/{part}" for part in parts if part)


def awaited_table(node: Node, main_source: str) -> Awaited | None:
    """Return what a check node waits for, if that is just for a MaxCompute table or partition to exist."""
    rule = _object(_parsed(node))
    kind = _object(rule.get("condition")).get("kind")
    engine, _, qualified = str(rule.get("tableGuid") or "").partition(".")
    is_ours = str(rule.get("dataSourceType") or engine).lower() in MAXCOMPUTE
    source = rule.get("dataSource") or node.data_source or main_source
    # The project's name differs between development and production, so one's own is better left out.
    is_own = source == main_source and qualified.partition(".")[0] in ("", source)
    table = (rule.get("table") or qualified.partition(".")[2]) if is_own else qualified
    values = [each.get("value") for each in _objects(rule.get("partitions")) if kind == "PARTITION_EXISTS"]
    if not (is_ours and table and (values or kind == "TABLE_EXISTS")):
        return None
    if not all(isinstance(each, str) and each for each in (table, *values)):
        return None
    arguments = ", ".join(quote_string(str(each)).replace("\\$", "$") for each in (table, *values))
    limit = _limit(_object(_object(rule.get("stopStrategy")).get("config")))
    condition = f"{'partition' if values else 'table'}_exists({arguments})"
    return Awaited(condition, spell_duration(limit or USUAL_WAIT_TIMEOUT), limit is None)


def branches_of(node: Node) -> list[tuple[str, str]]:
    """Return each branch's output and condition."""
    rules = _parsed(node)
    branches = _objects(rules) or _objects(_object(_object(rules).get("branch")).get("branches"))
    return [
        (
            str(each.get("nodeoutput") or _object(each.get("output")).get("data") or each.get("output")),
            str(each.get("condition") or each.get("when") or ""),
        )
        for each in branches
    ]


def _limit(config: dict[str, Any]) -> timedelta | None:
    numbers = {key: int(text) for key in config if re.fullmatch("[1-9][0-9]{0,3}", text := str(config[key]))}
    # No public sample shows what the number of attempts is called.
    attempts = [number for key, number in numbers.items() if re.search("(?i)loop|times|count", key)]
    if len(attempts) != 1 or "intervalInMinute" not in numbers:
        return None
    return min(timedelta(minutes=numbers["intervalInMinute"] * attempts[0]), USUAL_WAIT_TIMEOUT)


def _parsed(node: Node) -> object:
    try:
        return json.loads(node.text, parse_int=str)
    except (ValueError, RecursionError):
        return None


def _object(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _objects(value: object) -> list[dict[str, Any]]:
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []
