"""Prints a result's rows as a table, CSV or JSON."""

from __future__ import annotations

import csv
import json
import math
import sys
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

import msgspec
from tabulate import tabulate

from airflow_maxcompute.backend import Result
from airflow_maxcompute.cli.boxes import draw_box
from airflow_maxcompute.sql.printouts import TEXT_COLUMN, Printout
from airflow_maxcompute.sql.tokens import printable
from airflow_maxcompute.transfer.formulas import NULL, guarded

MAX_TABLE_ROWS = 10_000

_COLUMN_WIDTH = 10
_JSON = msgspec.json.Encoder(decimal_format="number")


def print_result(result: Result, output_format: str, sql: str, project: str) -> None:
    if output_format == "json":
        _print_json(result)
    elif output_format == "csv":
        _print_csv(result)
    else:
        print(draw_box(result, sql, project) or _as_printed(result) or _table(result))
        if len(result.rows) > MAX_TABLE_ROWS:
            note = f"These are {MAX_TABLE_ROWS:,} of {len(result.rows):,} rows; --format csv prints all."
            print(note, file=sys.stderr)


def _json(value: Any) -> str:
    return _JSON.encode(_jsonable(value)).decode()


def _jsonable(value: Any) -> Any:
    match value:
        case dict():
            return {_cell_text(key, "null"): _jsonable(item) for key, item in value.items()}
        case list():
            return [_jsonable(item) for item in value]
        case float() if not math.isfinite(value):
            return json.dumps(value)
    return value


def _cell_text(value: Any, null: str) -> str:
    match value:
        case None:
            return null
        case bool() | list() | dict():
            return _json(value)
        case bytes():
            return value.decode(errors="backslashreplace")
        case Decimal():
            text = f"{value:f}"
            return text.rstrip("0").rstrip(".") if "." in text else text
    return str(_jsonable(value))


def _as_printed(result: Result) -> str | None:
    """Return the text of a result that is only printed text, with its line breaks. Otherwise return None."""
    if isinstance(result, Printout) and list(result.columns) == [TEXT_COLUMN]:
        return "\n".join(map(printable, result.text.expandtabs().splitlines()))
    return None


def _table(result: Result) -> str:
    rows = [[printable(_cell_text(value, "NULL")) for value in row] for row in result.rows[:MAX_TABLE_ROWS]]
    headers = [printable(column.name).ljust(_COLUMN_WIDTH) for column in result.columns]
    return tabulate(rows, headers, "pretty", stralign="left", disable_numparse=True, preserve_whitespace=True)


def _print_csv(result: Result) -> None:
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(_csv_cell(column.name) for column in result.columns)
    writer.writerows(map(_csv_cell, row) for row in result.rows)


def _csv_cell(value: Any) -> str:
    text = _cell_text(value, NULL)
    return guarded(text) if isinstance(value, str | bytes) else text


def _print_json(result: Result) -> None:
    names = _distinct([column.name for column in result.columns])
    sys.stdout.write("[")
    for index, row in enumerate(result.rows):
        sys.stdout.write(("," if index else "") + _json(dict(zip(names, row, strict=True))))
    print("]")


def _distinct(names: Sequence[str]) -> list[str]:
    """Number the repeats of a column name, since a JSON object can hold each key only once."""
    distinct: dict[str, None] = {}
    for name in names:
        key, number = name, 1
        while key in distinct:
            number += 1
            key = f"{name}{number}"
        distinct[key] = None
    return list(distinct)
