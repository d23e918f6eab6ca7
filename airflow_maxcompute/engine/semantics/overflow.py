"""What becomes of a number that does not fit: an error in strict mode, else NULL, or what Hive does."""

from __future__ import annotations

from airflow_maxcompute.engine.context import Context
from airflow_maxcompute.engine.types import DataType
from airflow_maxcompute.engine.values import Value, fail, render
from airflow_maxcompute.errors import Failure, data_overflow


def is_strict(context: Context) -> bool:
    return not context.hive_compatible and context.flag("odps.sql.udf.strict.mode", default=True)


def fail_if_strict(context: Context, failure: Failure, detail: str, culprit: str | None = None) -> str:
    return fail(failure, detail, culprit) if is_strict(context) else "NULL"


def wrapped(wide: str, target: DataType) -> str:
    """Return SQL for the low bits of a wider integer, read as a signed number."""
    half = target.integer_range.stop
    return f"(((({wide})::HUGEINT + {half}) & {2 * half - 1}) - {half})::{target.duckdb}"


def narrowed(context: Context, exact: str, target: DataType) -> str:
    """Return SQL that puts an integer into an integer type, or any number into a DECIMAL."""
    if is_strict(context):
        return f"({exact})::{target.duckdb}"
    if context.hive_compatible and target.is_integer:
        return wrapped(exact, target)
    return f"TRY_CAST({exact} AS {target.duckdb})"


def finite(context: Context, result: Value, operation: str) -> Value:
    """Check the result of floating-point arithmetic. Only Hive lets it be infinite or NaN."""
    if context.hive_compatible:
        return result
    otherwise = fail_if_strict(context, data_overflow, f"the result of {operation} is not a finite number")
    return render(result.type, f"CASE WHEN NOT isfinite($0) THEN {otherwise} ELSE $0 END", result)
