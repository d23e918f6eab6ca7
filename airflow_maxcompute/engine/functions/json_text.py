"""JSON that is held in a STRING: picking values out of it, and converting it to and from complex types."""

from __future__ import annotations

import json
import re
from contextlib import suppress
from datetime import datetime
from functools import lru_cache
from typing import Any

from sqlglot import exp

from airflow_maxcompute.engine.context import Context
from airflow_maxcompute.engine.functions.registry import Call, scalar, table
from airflow_maxcompute.engine.functions.rowwise import in_python
from airflow_maxcompute.engine.functions.string import one_row
from airflow_maxcompute.engine.semantics.casts import cast
from airflow_maxcompute.engine.semantics.json_documents import (
    EVERY,
    MISSING,
    Number,
    as_text,
    follow,
    parse_path,
    read,
    write,
)
from airflow_maxcompute.engine.semantics.time_casts import TIME_PATTERNS
from airflow_maxcompute.engine.types import (
    BOOLEAN,
    JSON,
    STRING,
    TIMESTAMP,
    TIMESTAMP_NTZ,
    VOID,
    DataType,
    type_from_tree,
)
from airflow_maxcompute.engine.values import Query, Value, literal, quote, render
from airflow_maxcompute.errors import Error, invalid_argument_type, not_emulated, semantic_error
from airflow_maxcompute.sql.parser.dialect import parse_schema
from airflow_maxcompute.sql.split import split

# DuckDB takes trailing commas and NaN, and rewrites numbers such as 1.50 and 1e3.
_BEFORE_A_NUMBER = r"(?:^|[:,\[])\s*"
_TOO_LENIENT = rf",\s*[\]}}]|{_BEFORE_A_NUMBER}-?(?i:nan|inf)"
_REWRITTEN = rf"{_BEFORE_A_NUMBER}(?:-0[^.]|-?(?:\d+\.\d+0\b|[\d.]+[eE]|\d*\.\d{{9}}|\d{{7,}}\.|0\.0000))"


def _pick(text: str, path: str) -> str | None:
    steps = parse_path(path)
    return None if steps is None else as_text(follow(read(text), steps))


def _pick_legacy(text: str, path: str) -> str | None:
    steps = parse_path(path)
    if steps is None or "['" in path or max(text, default="") > "\uffff":
        return None
    found = follow(read(text, legacy=True), steps)
    return write(found)[1:-1] if isinstance(found, str) else as_text(found)


def _picked(context: Context, text: Value, path: Value) -> Value:
    steps = parse_path(path.constant) if isinstance(path.constant, str) else None
    if steps is None or EVERY in steps or any(re.search(r'["\\*\0]|^$', str(step)) for step in steps):
        return in_python(context, _pick, STRING, text, path)
    native = "".join(f"[{step}]" if isinstance(step, int) else f'."{step}"' for step in steps)
    exact = in_python(context, _pick, STRING, Value("$0", STRING), path)
    at_path = f"($0, {quote('$' + native)})"
    found = f"json_extract_string{at_path}"
    # Most texts are screened only once. A number that would be rewritten matters only if it is picked.
    template = f"""
        CASE WHEN NOT regexp_matches($0, {quote(f"{_TOO_LENIENT}|{_REWRITTEN}")})
            THEN CASE WHEN json_valid($0) THEN {found} END
        WHEN regexp_matches($0, {quote(_TOO_LENIENT)}) OR NOT json_valid($0) THEN {exact.sql}
        WHEN json_type{at_path} IN ('DOUBLE', 'ARRAY', 'OBJECT') OR {found} = '0' THEN {exact.sql}
        ELSE {found} END
    """
    return render(STRING, template, text)


@scalar("get_json_object", "STRING, STRING -> STRING")
def _get_json_object(call: Call) -> Value:
    if call.context.flag("odps.sql.udf.getjsonobj.new", default=True):
        return _picked(call.context, *call.arguments)
    return in_python(call.context, _pick_legacy, STRING, *call.arguments)


@table("json_tuple", "STRING, STRING...")
def _json_tuple(call: Call) -> Query:
    text, *keys = call.arguments
    paths = [
        literal(f"$.{key.constant}", STRING) if key.constant else render(STRING, "'$.' || $0", key)
        for key in keys
    ]
    return one_row([_picked(call.context, text, path) for path in paths])


@lru_cache(maxsize=64)
def _schema(text: str) -> tuple[DataType, exp.Expr]:
    """Return the type, and its tree, which alone keeps the case of the field names."""
    is_type = re.match(r"\s*(?:array|map|struct)\s*<", text, re.IGNORECASE)
    try:
        [statement] = split(text if is_type else f"STRUCT<{text}>")
        tree = parse_schema(statement)
        return type_from_tree(tree), tree
    except (Error, ValueError):
        example = "ARRAY<BIGINT>, MAP<STRING, STRING> or a BIGINT, b STRING"
        raise semantic_error(f"FROM_JSON takes a schema such as {example}, not {text[:200]!r}") from None


def _fit(document: Any, wanted: DataType, tree: exp.Expr) -> Any:
    """Return what DuckDB can cast to the type, or MISSING. Items that do not fit are left out."""
    parts = tree.expressions
    match wanted.name, document:
        case _, None:
            return None
        case "ARRAY", list():
            items = (_fit(item, wanted.items[0], parts[0]) for item in document)
            return [item for item in items if item is not MISSING]
        case "MAP", dict():
            entries = ((key, _fit(item, wanted.items[1], parts[1])) for key, item in document.items())
            return {key: item for key, item in entries if item is not MISSING}
        case "STRUCT", dict():
            fields = zip(wanted.field_names, wanted.items, parts, strict=True)
            fitted = (
                (name, _fit(document.get(part.name), item, part.args["kind"])) for name, item, part in fields
            )
            return {name: None if item is MISSING else item for name, item in fitted}
    return _fit_scalar(document, wanted)


def _fit_scalar(document: Any, wanted: DataType) -> Any:
    match document:
        case _ if wanted == STRING:
            return as_text(document)
        case bool() if wanted == BOOLEAN:
            return document
        case Number(text) if wanted.is_integer:
            return (
                text if re.fullmatch(r"-?\d{1,19}", text) and int(text) in wanted.integer_range else MISSING
            )
        case Number(text) if wanted.is_numeric:
            return text
        case str() if wanted.is_text:
            cut = document[: wanted.sizes[0]]
            return cut.rstrip(" ") if wanted.name == "CHAR" else cut
        case str() if wanted.name == "BINARY":
            return "".join(rf"\x{byte:02x}" for byte in document.encode())
        case str() if wanted.is_temporal and re.fullmatch(TIME_PATTERNS[wanted.name], document):
            with suppress(ValueError):
                datetime.fromisoformat(document)
                return document
    return MISSING


def _fitted(text: str, schema: str) -> str | None:
    document = read(text)
    fitted = MISSING if document is MISSING else _fit(document, *_schema(schema))
    return None if fitted is None or fitted is MISSING else json.dumps(fitted)


def _is_readable(wanted: DataType) -> bool:
    return (
        wanted != JSON
        and (wanted.name != "MAP" or wanted.items[0].is_text)
        and all(map(_is_readable, wanted.items))
    )


@scalar("from_json", "STRING, STRING")
def _from_json(call: Call) -> Value:
    schema = call.constant(1) or ""
    wanted, _ = _schema(schema)
    if not _is_readable(wanted):
        raise not_emulated("FROM_JSON to JSON, or to a MAP whose keys are not text")
    fitted = in_python(call.context, _fitted, STRING, call.arguments[0], literal(schema, STRING))
    # DuckDB cannot read a TIMESTAMP as we hold it.
    plain = wanted.replace(TIMESTAMP, STRING).replace(TIMESTAMP_NTZ, STRING)
    return cast(call.context, render(plain, f"$0::JSON::{plain.duckdb}", fitted), wanted)


def as_json(context: Context, value: Value) -> Value:
    """Return the JSON text of any value, or NULL for NULL."""
    given = value.type

    def inner(sql: str, item: DataType) -> str:
        return as_json(context, Value(sql, item)).sql

    def enclosed(brackets: str, members: str) -> Value:
        text = f"'{brackets[0]}' || concat_ws(',', {members}) || '{brackets[1]}'"
        return render(STRING, f"invoke(lambda whole: CASE WHEN whole IS NOT NULL THEN {text} END, $0)", value)

    if given.name == "ARRAY":
        return enclosed(
            "[]", f"list_transform(whole, lambda item: coalesce({inner('item', given.items[0])}, 'null'))"
        )
    if given.name == "MAP":
        key = cast(context, Value("item.key", given.items[0]), STRING).sql
        member = f"{inner(key, STRING)} || ':' || coalesce({inner('item.value', given.items[1])}, 'null')"
        return enclosed("{}", f"list_transform(map_entries(whole), lambda item: {member})")
    if given.name == "STRUCT":
        members = (
            f"{quote(write(name.lower()) + ':')} || {inner(f'struct_extract_at(whole, {place})', item)}"
            for place, (name, item) in enumerate(zip(given.field_names, given.items, strict=True), 1)
        )
        return enclosed("{}", ", ".join(members))
    if given in (JSON, BOOLEAN, VOID):
        return render(STRING, "$0::VARCHAR", value)
    text = cast(context, value, STRING)
    return text if given.is_numeric else render(STRING, "to_json($0)::VARCHAR", text)


@scalar("to_json", "ANY -> STRING")
def _to_json(call: Call) -> Value:
    [value] = call.arguments
    if not value.type.is_complex and value.type != VOID:
        raise invalid_argument_type(f"TO_JSON takes an ARRAY, a MAP or a STRUCT, not {value.type}")
    return as_json(call.context, value)
