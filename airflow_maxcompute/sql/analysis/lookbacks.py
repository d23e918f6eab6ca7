"""Works out how far before its date parameters a statement's filter on a partition column may reach."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from datetime import timedelta

from airflow_maxcompute.sql.brackets import depths
from airflow_maxcompute.sql.split import Statement
from airflow_maxcompute.sql.tokens import Kind, Token

UNBOUNDED = timedelta(days=366 * 100)

_DAY = timedelta(days=1)
_UNITS = {"y": 366 * _DAY, "mm": 31 * _DAY, "mo": 31 * _DAY, "d": _DAY, "h": _DAY / 24, "mi": _DAY / 1440}
_SHIFTS = {"DATEADD": None, "DATE_ADD": _DAY, "DATE_SUB": _DAY, "ADD_MONTHS": 31 * _DAY}
_CONVERSIONS = ("CAST", "DATE_FORMAT", "REGEXP_REPLACE", "REPLACE", "TO_CHAR", "TO_DATE")
# These stand for the present as a date parameter does.
_PRESENT = ("CURRENT_DATE", "CURRENT_TIMESTAMP", "GETDATE", "MAX_PT", "NOW")
_JOINTS = (".", "+", "-", "||")
_LOWER_BOUNDS = (">", ">=")
_UPPER_BOUNDS = ("<", "<=")
_CLOSED_BOUNDS = ("=", "BETWEEN", "IN", "LIKE")


def lookback(statement: Statement, column: str, dates: Collection[str]) -> timedelta:
    """Return how far the rows that are read may lie before the parameters' dates. In doubt, UNBOUNDED.

    Which table a comparison belongs to is not known, so the furthest one counts for all.

    :param dates: The date parameters, each as `${name}` in lower case.
    """
    comparisons = list(_comparisons(statement.tokens, column))
    operators = [operator for operator, _ in comparisons]
    if sum(map(operators.count, _UPPER_BOUNDS)) > sum(map(operators.count, _LOWER_BOUNDS)):
        return UNBOUNDED
    reaches = (_reach(operand, dates) for operator, operand in comparisons if operator not in _UPPER_BOUNDS)
    return max(reaches, default=UNBOUNDED)


def _comparisons(tokens: Sequence[Token], column: str) -> Iterator[tuple[str, Sequence[Token]]]:
    """Yield each operator that follows the column, with its operand, but not in a PARTITION or a join."""
    in_partition_clause = False
    for index, token in enumerate(tokens):
        in_partition_clause = token.key == "PARTITION" or (
            in_partition_clause and token.key not in (")", "BY")
        )
        if in_partition_clause or token.kind is Kind.STRING or token.text.strip("`").lower() != column:
            continue
        before, after = tokens[max(index - 2, 0) : index], tokens[index + 1 :]
        if after and after[0].key in (*_LOWER_BOUNDS, *_UPPER_BOUNDS, *_CLOSED_BOUNDS):
            if not _is_column(operand := _operand(after[1:])):
                yield after[0].key, operand
        elif len(before) == 2 and before[0].kind is Kind.STRING and before[1].key == "=":
            yield "=", before[:1]


def _operand(tokens: Sequence[Token]) -> Sequence[Token]:
    """Return the expression that the tokens begin with."""
    levels = depths(token.key for token in tokens)
    for index, (token, depth) in enumerate(zip(tokens, levels, strict=True)):
        goes_on = index == 0 or token.key in ("(", ")", *_JOINTS) or tokens[index - 1].key in _JOINTS
        if depth < 0 or not (depth or goes_on):
            return tokens[:index]
    return tokens


def _is_column(operand: Sequence[Token]) -> bool:
    names = (each for each in operand if each.key != ".")
    return all(
        each.kind in (Kind.WORD, Kind.QUOTED_NAME) and "${" not in each.text and each.key not in _PRESENT
        for each in names
    )


def _reach(operand: Sequence[Token], dates: Collection[str]) -> timedelta:
    text = "".join(token.text.lower() for token in operand)
    if not (any(date in text for date in dates) or any(token.key in _PRESENT for token in operand)):
        return UNBOUNDED
    total = timedelta()
    for index, token in enumerate(operand):
        is_call = token.kind is Kind.WORD and [each.key for each in operand[index + 1 : index + 2]] == ["("]
        is_arithmetic = token.key in ("+", "-") and index and operand[index - 1].key != ","
        if is_call and token.key in _SHIFTS:
            total += _shift(token.key, _arguments(operand[index + 2 :]))
        elif (
            is_arithmetic
            or token.key == "SELECT"
            or (is_call and token.key not in (*_CONVERSIONS, *_PRESENT))
        ):
            return UNBOUNDED
    return min(total, UNBOUNDED)


def _arguments(tokens: Sequence[Token]) -> list[str]:
    """Return the text of each argument of a call, given the tokens after its opening bracket."""
    arguments = [""]
    for token, depth in zip(tokens, depths(token.key for token in tokens), strict=True):
        if depth < 0:
            break
        if depth == 0 and token.key == ",":
            arguments.append("")
        else:
            arguments[-1] += token.text.strip("'\"").lower()
    return arguments


def _shift(function: str, arguments: list[str]) -> timedelta:
    _, count, name = [*arguments, "", ""][:3]
    unit = _SHIFTS[function] or next((unit for start, unit in _UNITS.items() if name.startswith(start)), None)
    digits = count.lstrip("+-")
    return (
        min(int(digits) * unit, UNBOUNDED) if unit and digits.isdecimal() and len(digits) < 6 else UNBOUNDED
    )
