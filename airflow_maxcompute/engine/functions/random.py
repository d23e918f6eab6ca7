"""Random numbers and ids."""

from __future__ import annotations

import uuid

import pyarrow as pa

from airflow_maxcompute.engine.functions.registry import Call, scalar
from airflow_maxcompute.engine.store.database import PythonFunction

# The generator of java.util.Random, whose numbers the manual prints.
_MULTIPLIER, _INCREMENT, _MODULUS = 0x5DEECE66D, 11, 2**48

scalar("rand", "-> DOUBLE", "random()")
scalar("uuid", "-> STRING", "uuid()")
scalar("unique_id", "-> STRING", "uuid() || '_1'")


@scalar("rand", "BIGINT -> DOUBLE")
def _seeded(call: Call) -> str:
    seed, transaction = call.constant(0) or 0, call.context.transaction
    transaction.require(_DRAW)
    # Each call counts its own rows. The sequence goes when the transaction's cursor closes.
    draws = f"draws_{uuid.uuid4().hex}"
    transaction.execute(f"CREATE TEMP SEQUENCE {draws}")
    return f"{_DRAW.name}({seed}, nextval('{draws}'))"


def _state(seed: int, steps: int) -> int:
    """Return the generator's state after `steps` steps. Its increments add up as a geometric series."""
    power = pow(_MULTIPLIER, steps, _MODULUS * (_MULTIPLIER - 1))
    return (power * (seed ^ _MULTIPLIER) + _INCREMENT * ((power - 1) // (_MULTIPLIER - 1))) % _MODULUS


def _draw(seeds: pa.Array, positions: pa.Array) -> pa.Array:
    numbers, state, following = [], 0, None
    for seed, position in zip(seeds.to_pylist(), positions.to_pylist(), strict=True):
        if position != following:
            state = _state(seed, 2 * (position - 1))
        high = (state * _MULTIPLIER + _INCREMENT) % _MODULUS
        state, following = (high * _MULTIPLIER + _INCREMENT) % _MODULUS, position + 1
        numbers.append(((high >> 22 << 27) + (state >> 21)) / 2**53)
    return pa.array(numbers, pa.float64())


_DRAW = PythonFunction("draw_numbers", _draw, ("BIGINT", "BIGINT"), "DOUBLE")
