"""HASH, and SAMPLE, which chooses rows by a hash."""

from __future__ import annotations

from airflow_maxcompute.engine.compiler.scope import is_constant
from airflow_maxcompute.engine.functions.registry import Call, scalar
from airflow_maxcompute.engine.semantics.casts import cast
from airflow_maxcompute.engine.semantics.overflow import wrapped
from airflow_maxcompute.engine.types import BIGINT, BINARY, BOOLEAN, INT, STRING, VOID
from airflow_maxcompute.engine.values import Value, comma_separated, literal, render
from airflow_maxcompute.errors import invalid_argument_type, semantic_error


@scalar("hash", "ANY...")
def _hash(call: Call) -> Value:
    """Compile HASH. MaxCompute's algorithm is not published, but this one gives the manual's examples."""
    result = INT if call.context.hive_compatible else BIGINT
    terms = comma_separated([_hash_term(call, argument) for argument in call.arguments])
    return Value(wrapped(_polynomial(f"[{terms}]"), result), result)


def _hash_term(call: Call, value: Value) -> Value:
    if value.type.is_complex or value.type == BINARY:
        raise invalid_argument_type(f"HASH cannot take {value.type}")
    if value.type.is_integer or value.type == BOOLEAN:
        return render(BIGINT, "coalesce($0::BIGINT, 0)", value)
    codes = "list_transform(regexp_extract_all($0, '(?s).'), lambda letter: unicode(letter))"
    template = f"coalesce({wrapped(_polynomial(codes), BIGINT)}, 0)"
    return render(BIGINT, template, cast(call.context, value, STRING))


def _polynomial(terms: str) -> str:
    step = f"lambda total, term: (total * 31 + term) & {2**64 - 1}"
    return f"list_reduce({terms}::HUGEINT[], {step}, 0::HUGEINT)"


@scalar("sample", "BIGINT, BIGINT=1 -> BOOLEAN")
@scalar("sample", "BIGINT, BIGINT, ANY... -> BOOLEAN")
def _sample(call: Call) -> str | Value:
    if not all(map(is_constant, call.nodes[:2])):
        raise semantic_error("the first two arguments of SAMPLE must be constants")
    portions, chosen = call.constant(0), call.constant(1)
    if portions is None or chosen is None:
        return literal(None, BOOLEAN)
    if not 1 <= chosen <= portions:
        raise semantic_error(f"SAMPLE cannot choose portion {chosen} of {portions}")
    for column in call.arguments[2:]:
        if column.type == VOID or column.type.is_complex:
            raise invalid_argument_type(f"SAMPLE cannot sample by {column.type}")
    # A NULL is sent to any portion, so that many of them cause no skew.
    key = " || ',' || ".join(f"${index}::VARCHAR" for index in range(2, len(call.arguments))) or "NULL"
    return f"md5_number_lower(coalesce({key}, uuid()::VARCHAR)) % {portions} = {chosen - 1}"
