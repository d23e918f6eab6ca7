"""Mathematical functions. Outside its domain a function gives NULL."""

from __future__ import annotations

import math

from airflow_maxcompute.engine.compiler.arithmetic import negate, remainder
from airflow_maxcompute.engine.functions.registry import Call, placeholders, scalar
from airflow_maxcompute.engine.semantics.conversions import unify
from airflow_maxcompute.engine.semantics.overflow import finite
from airflow_maxcompute.engine.types import BIGINT, DOUBLE, INT
from airflow_maxcompute.engine.values import Value, fail, render
from airflow_maxcompute.errors import invalid_value

for _name in ("atan", "cbrt", "cos", "sin", "tan", "tanh"):
    scalar(_name, "DOUBLE -> DOUBLE", f"{_name}($0)")

scalar("abs", "NUMBER -> $0", "abs($0)")
scalar("positive", "NUMBER -> $0", "$0")
scalar("atan2", "DOUBLE, DOUBLE -> DOUBLE", "atan2($0, $1)")
scalar("e", "-> DOUBLE", f"'{math.e}'")
scalar("pi", "-> DOUBLE", "pi()")
scalar("isnan", "DOUBLE -> BOOLEAN", "coalesce(isnan($0), false)")
scalar("factorial", "INTEGER -> BIGINT", "CASE WHEN $0 BETWEEN 0 AND 20 THEN factorial($0::INT) END")
scalar("sqrt", "DOUBLE -> DOUBLE", "CASE WHEN $0 >= 0 THEN sqrt($0) END")
scalar("ln", "DOUBLE -> DOUBLE", "CASE WHEN $0 > 0 THEN ln($0) END")

# MaxCompute computes these, and COT, in just this way, which shows in the last digit.
scalar("degrees", "DOUBLE -> DOUBLE", "$0 * 180 / pi()")
scalar("radians", "DOUBLE -> DOUBLE", "$0 * pi() / 180")
scalar("log2", "DOUBLE -> DOUBLE", "CASE WHEN $0 > 0 THEN ln($0) / ln(2) END")
scalar("log10", "DOUBLE -> DOUBLE", "CASE WHEN $0 > 0 THEN ln($0) / ln(10) END")
scalar("log", "DOUBLE, DOUBLE -> DOUBLE", "CASE WHEN $0 > 0 AND $0 <> 1 AND $1 > 0 THEN ln($1) / ln($0) END")


@scalar("acos asin", "DOUBLE -> DOUBLE")
def _arc(call: Call) -> str:
    outside = "'NaN'::DOUBLE" if call.context.hive_compatible else "NULL"
    return f"CASE WHEN abs($0) > 1 THEN {outside} ELSE {call.name}($0) END"


@scalar("cosh exp sinh", "DOUBLE -> DOUBLE")
@scalar("pow power", "DOUBLE, DOUBLE -> DOUBLE")
def _unbounded(call: Call) -> Value:
    result = render(DOUBLE, f"{call.name}({placeholders(call)})", *call.arguments)
    return finite(call.context, result, call.name)


@scalar("cot", "DOUBLE -> DOUBLE")
def _cotangent(call: Call) -> Value:
    return finite(call.context, render(DOUBLE, "cos($0) / sin($0)", *call.arguments), call.name)


@scalar("negative", "NUMBER -> $0")
def _negative(call: Call) -> Value:
    return negate(call.context, call.arguments[0])


scalar("sign", "DOUBLE -> DOUBLE", "sign($0)")


@scalar("sign", "DECIMAL")
def _sign_of_decimal(call: Call) -> Value:
    result = INT if call.context.hive_compatible else BIGINT
    return render(result, f"sign($0)::{result}", *call.arguments)


@scalar("pmod", "NUMBER, NUMBER")
def _positive_remainder(call: Call) -> Value:
    rest = remainder(call.scope, *call.arguments)
    rest, divisor = unify(call.context, [rest, call.arguments[1]], call.name)
    template = f"(CASE WHEN sign($0) = - sign($1) THEN $0 + $1 ELSE $0 END)::{rest.type}"
    return render(rest.type, template, rest, divisor)


@scalar("width_bucket", "NUMBER, NUMBER, NUMBER, INTEGER")
def _width_bucket(call: Call) -> Value:
    *numbers, count = call.arguments
    numbers = unify(call.context, numbers, call.name)
    wide = "::HUGEINT" if numbers[0].type.is_integer else ""
    invalid = fail(invalid_value, "WIDTH_BUCKET needs a maximum above its minimum, and at least one bucket")
    template = f"""
        CASE WHEN $0 IS NULL OR $1 IS NULL OR $2 IS NULL OR $3 IS NULL THEN NULL
        WHEN $2 <= $1 OR $3 <= 0 THEN {invalid}
        WHEN $0 < $1 THEN 0
        WHEN $0 >= $2 THEN $3::BIGINT + 1
        ELSE floor(($3 * ($0{wide} - $1))::DOUBLE / ($2{wide} - $1)::DOUBLE)::BIGINT + 1 END
    """
    return render(BIGINT, template, *numbers, count)
