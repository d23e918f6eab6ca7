"""The text that DESC and SHOW print, read as rows. The emulator and the client both read it here.

Text that lacks the expected layout stays one cell, as does that of any other statement.
"""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from typing import Any, NamedTuple

from airflow_maxcompute.backend import Column, Result, Row
from airflow_maxcompute.errors import InterfaceError
from airflow_maxcompute.sql.column_types import parse_type
from airflow_maxcompute.sql.split import Statement

TEXT_COLUMN = Column("_c0", "STRING")

_RULE = r"\+-+\+\n"
_BOX_COLUMNS = re.compile(
    rf".*^\| Native Columns: *\|\n{_RULE}(?P<heading>[^\n]*)\n{_RULE}(?>(?P<native>(?:\|.*?\n)??){_RULE})"
    rf"(?:\| Partition Columns: *\|\n{_RULE}(?P<partition>\|.*?\n){_RULE})?"
    r"(?!\| Partition Columns)(?P<rest>.*)",
    re.DOTALL | re.MULTILINE,
)
_NAME_AND_TYPE = r"\| (?P<name>[^|\n]+?) *\| (?P<type>(?:`[^`]*`|[^|`\n])+?) *\|"
_LABEL = r"[^|\n]*\|"
_DEFAULT = r""" (?P<default>(?>'(?:[^'\\\n]|\\.)*'|"(?:[^"\\\n]|\\.)*"|[^|])*?) *\|"""
# A comment may hold bars and line breaks, so it ends only where the next column starts.
_COMMENT = rf" ?(?P<comment>.*?) *\|\n(?=\Z|\| [^|\n]+\|{_LABEL})"
_CELL_PATTERNS = {
    "Label": _LABEL,
    "ExtendedLabel": _LABEL,
    "Nullable": r" (?P<nullable>true|false) *\|",
    "isPrimaryKey": r" (?P<key>true|false) *\|",
    "DefaultValue": _DEFAULT,
}
_TRUTHS = {"true": True, "false": False}
_PRIMARY_KEY = re.compile(r"^\| Primarykey: *\[(.*)] *\|$", re.IGNORECASE | re.MULTILINE)
_LABELLED = re.compile(r"""^[|"\t ]*(\w+(?: \w+)*)(?:"? *:|\t|  )[\t "]*([^|"\n]*)""", re.MULTILINE)
_CELLS: dict[str, Callable[[str], Any]] = {"STRING": str, "BIGINT": int, "DATETIME": datetime.fromisoformat}


@dataclass(frozen=True)
class Printout(Result):
    """The result of a statement that prints text."""

    text: str = field(kw_only=True)


class Layout(NamedTuple):
    columns: Mapping[str, str]
    read: Callable[[str], list[Row]]
    """Raises a ValueError for text that has another layout."""


def layout_of(statement: Statement) -> Layout | None:
    """Return None for a statement that is not a DESC or a SHOW."""
    if statement.tokens[0].key not in ("DESC", "DESCRIBE", "SHOW", "SETPROJECT"):
        return None
    keys = ["DESC" if token.key == "DESCRIBE" else token.key for token in statement.tokens]
    if keys[0] == "SETPROJECT" and keys[1:]:
        return None
    if keys[0] == "DESC":
        name = keys[2:] if keys[1:2] == ["EXTENDED"] and keys[2:] else keys[1:]
        if len(name) % 2 and set(name[1::2]) <= {"."}:
            return _COLUMNS
    return next((layout for words, layout in _LAYOUTS.items() if statement.starts_with(*words.split())), TEXT)


def read_printout(layout: Layout | None, text: str, timezone: str) -> Printout:
    layout = layout or TEXT
    try:
        rows = layout.read(text.replace("\r\n", "\n")) if text.strip() else []
    except (ValueError, InterfaceError):
        return Printout([TEXT_COLUMN], [(text,)], timezone, text=text)
    return Printout([Column(*column) for column in layout.columns.items()], rows, timezone, text=text)


def _read_columns(text: str) -> list[Row]:
    """Read a row for each column in DESC's box. A cell that only DESC EXTENDED prints may be NULL."""
    box = _BOX_COLUMNS.fullmatch(text.rstrip() + "\n")
    if box is None:
        raise ValueError("no list of columns")
    listed = _PRIMARY_KEY.search(box["rest"])
    keys = [key.strip() for key in listed[1].split(",")] if listed else None
    rows: list[Row] = []
    for column in _all_of(_column_line(box["heading"]), box["native"]):
        nullable = _TRUTHS.get(column.get("nullable", ""))
        default = None if column.get("default", "NULL").upper() == "NULL" else column["default"]
        # The manual's layout has no cell for the key, and may list it below the columns.
        is_listed = column["name"] in keys if keys else (False if nullable else None)
        is_key = _TRUTHS.get(column.get("key", ""), is_listed)
        rows.append((column["name"], _type(column), nullable, default, is_key, False, column["comment"]))
    for column in _all_of(_column_line("Field Type Comment"), box["partition"] or ""):
        rows.append((column["name"], _type(column), None, None, False, True, column["comment"]))
    return rows


def _column_line(heading: str) -> re.Pattern[str]:
    match heading.replace("|", " ").split():
        case ["Field", "Type", *others, "Comment"] if len(_CELL_PATTERNS.keys() & others) == len(others):
            cells = "".join(_CELL_PATTERNS[name] for name in others)
            return re.compile(_NAME_AND_TYPE + cells + _COMMENT, re.DOTALL)
    raise ValueError("another heading")


def _type(column: Mapping[str, str]) -> str:
    return str(parse_type(column["type"]))


def _all_of(pattern: re.Pattern[str], text: str) -> list[dict[str, str]]:
    matches = list(pattern.finditer(text))
    if sum(len(match[0]) for match in matches) != len(text):
        raise ValueError("a line is not a column")
    return [match.groupdict() for match in matches]


def _lines(columns: Mapping[str, str], line: str, heading: str = "") -> Layout:
    """Return the layout of text that has a row on each line. The cells are the groups of `line`."""

    def read(text: str) -> list[Row]:
        lines = [each for each in text.split("\n") if each.strip()]
        if heading and not re.fullmatch(heading, lines.pop(0)):
            raise ValueError("another heading")
        return [row(each) for each in lines]

    def row(text: str) -> Row:
        if not (match := re.fullmatch(line, text)):
            raise ValueError("another kind of line")
        return tuple(_CELLS[of](cell) for of, cell in zip(columns.values(), match.groups(), strict=True))

    return Layout(columns, read)


def _read_labelled(columns: Mapping[str, str], needed: str, text: str) -> list[Row]:
    """Read one row from text with a label and its value on each line. A missing value is NULL."""
    head, *parameters = re.split(r"^Parameters\s+(?={)", text, maxsplit=1, flags=re.MULTILINE)
    given = [*_LABELLED.findall(head)]
    if parameters:
        given += json.JSONDecoder().raw_decode(parameters[0])[0].items()
    values = {_plain(label): str(value).strip() for label, value in reversed(given)}
    cells = dict.fromkeys(columns)
    for name, of in columns.items():
        with suppress(KeyError, ValueError):
            cells[name] = _CELLS[of](values[name.lower()])
    if cells[needed] is None:
        raise ValueError(f"no {needed}")
    return [tuple(cells.values())]


def _plain(label: str) -> str:
    return re.sub("[ _]", "", label.lower()).replace("reference", "ref")


def _labelled(columns: Mapping[str, str], needed: str) -> Layout:
    return Layout(columns, partial(_read_labelled, columns, needed))


TEXT = Layout(dict([TEXT_COLUMN]), lambda text: [(text,)])
_COLUMNS = Layout(
    {
        "Field": "STRING",
        "Type": "STRING",
        "Nullable": "BOOLEAN",
        "Default": "STRING",
        "PrimaryKey": "BOOLEAN",
        "Partition": "BOOLEAN",
        "Comment": "STRING",
    },
    _read_columns,
)
_OBJECT = {"Name": "STRING", "Project": "STRING", "CreateTime": "DATETIME", "LastModifiedTime": "DATETIME"}
_STREAM = {
    **_OBJECT,
    "OffsetVersion": "BIGINT",
    "RefTableProject": "STRING",
    "RefTableName": "STRING",
    "RefTableId": "STRING",
    "RefTableVersion": "BIGINT",
    "ReadMode": "STRING",
    "Comment": "STRING",
}
_HISTORY = {
    "ObjectType": "STRING",
    "ObjectId": "STRING",
    "ObjectName": "STRING",
    "Version": "BIGINT",
    "Time": "DATETIME",
    "Operation": "STRING",
}
_LAYOUTS = {
    **dict.fromkeys(("DESC STREAM", "DESCRIBE STREAM"), _labelled(_STREAM, "OffsetVersion")),
    **dict.fromkeys(("DESC SCHEMA", "DESCRIBE SCHEMA"), _labelled({**_OBJECT, "Comment": "STRING"}, "Name")),
    **dict.fromkeys(
        ("SHOW TABLES", "SHOW VIEWS", "SHOW MATERIALIZED VIEWS"), _lines({"Name": "STRING"}, r"\S+:(\w+)")
    ),
    **dict.fromkeys(("SHOW SCHEMAS", "SHOW STREAMS"), _lines({"Name": "STRING"}, r"(?:\S+:)?(\w+)")),
    **dict.fromkeys(
        ("SHOW FLAGS", "SETPROJECT"), _lines({"flag": "STRING", "value": "STRING"}, r"(\S+?)=(.*)")
    ),
    "SHOW COLUMNS": _COLUMNS,
    "SHOW PARTITIONS": _lines({"Partition": "STRING"}, r"(\w+=.*)"),
    "SHOW HISTORY FOR TABLE": _lines(
        _HISTORY,
        r"(\w+)\s+(\w+)\s+(\w+)\s+(\d+)\s+(\S+ \S+)\s+(\S.*?)\s*",
        r"ObjectType\s+ObjectId\s+ObjectName\s+VERSION\(LSN\)\s+Time\s+Operation\s*",
    ),
    "SHOW CREATE": Layout({"Statement": "STRING"}, lambda text: [(text.strip(),)]),
}
