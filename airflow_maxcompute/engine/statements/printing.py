"""The layouts in which MaxCompute prints the answers to DESC and SHOW."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence

from airflow_maxcompute.backend import Result
from airflow_maxcompute.engine.context import Context
from airflow_maxcompute.engine.store.catalog import TableColumn
from airflow_maxcompute.engine.types import DataType
from airflow_maxcompute.sql.printouts import layout_of, read_printout

_WIDTH = 97
_RULE = f"+{'-' * (_WIDTH + 2)}+"
_PLAIN = {"Field": 15, "Type": 10, "Label": 5, "Comment": 0}
_EXTENDED = {
    "Field": 8,
    "Type": 6,
    "Label": 5,
    "ExtendedLabel": 13,
    "Nullable": 8,
    "isPrimaryKey": 12,
    "DefaultValue": 12,
    "Comment": 0,
}


def printed(context: Context, lines: Iterable[str]) -> Result:
    """Make a result of printed lines. Its rows are parsed from the text, as for a real project's printout."""
    text = "".join(f"{line}\n" for line in lines)
    return read_printout(layout_of(context.statement), text, context.timezone.key)


def box(*sections: Sequence[str]) -> list[str]:
    lines = [_RULE]
    for section in sections:
        lines += [*(f"| {line:<{_WIDTH}} |" for line in section), _RULE]
    return [*lines, ""]


def labelled(values: Mapping[str, object], width: int = 26, mark: str = ":") -> list[str]:
    return [f"{label}{mark}".ljust(width) + str(value) for label, value in values.items()]


def column_sections(columns: Sequence[TableColumn], extended: bool = False) -> list[list[str]]:
    widths = _EXTENDED if extended else _PLAIN
    native = [_line(_cells(column), widths) for column in columns if not column.is_partition]
    sections = [["Native Columns:"], [_line({name: name for name in widths}, widths)], native]
    key_widths = {name: width for name, width in _PLAIN.items() if name != "Label"}
    keys = [_line(_cells(column), key_widths) for column in columns if column.is_partition]
    return [*sections, ["Partition Columns:"], keys] if keys else sections


def type_text(data_type: DataType) -> str:
    return str(data_type).replace("STRUCT<", "struct<")


def _cells(column: TableColumn) -> dict[str, str]:
    return {
        "Field": column.name,
        "Type": type_text(column.type),
        "Label": "null",
        "ExtendedLabel": "null",
        "Nullable": str(column.nullable).lower(),
        "isPrimaryKey": str(column.is_key).lower(),
        "DefaultValue": column.default or "null",
        # A line of a comment must not pass for a line of the box.
        "Comment": re.sub(r"\n(?=[|+])", "\n ", column.comment),
    }


def _line(cells: Mapping[str, str], widths: Mapping[str, int]) -> str:
    return " | ".join(cells[name].ljust(width) for name, width in widths.items())
