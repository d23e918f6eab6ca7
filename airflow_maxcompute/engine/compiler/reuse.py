"""Using what was compiled for one job in another, for as long as compiling again would give the same.

The catalog, the clock and the transaction each note in a `Basis` what the compiler asks of them. A new use of
anything else must call `Context.note_unrepeatable`, and one of an object's `PROGRESS` needs `Catalog.pin`.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from airflow_maxcompute.engine.compiler.sources import readable_version
from airflow_maxcompute.engine.context import Context
from airflow_maxcompute.engine.store.basis import Basis
from airflow_maxcompute.engine.store.catalog import Name, Stream

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Reusable(Generic[T]):
    product: T
    basis: Basis
    functions: frozenset[str]
    """The Python functions that DuckDB had. It loses them when a home is opened again after a fault."""
    read: Sequence[Name]
    written: Sequence[Name]
    streams: Sequence[Name]

    @classmethod
    def of(cls, context: Context, compile_it: Callable[[], T]) -> Reusable[T]:
        footprint, transaction = context.footprint, context.transaction
        reads, writes = len(footprint.read), len(footprint.written)
        with transaction.recording() as basis:
            product = compile_it()
        read, written = footprint.read[reads:], footprint.written[writes:]
        return cls(product, basis, transaction.functions, read, written, [*context.streams_read])

    def holds(self, context: Context) -> bool:
        basis, transaction = self.basis, context.transaction
        return (
            basis.is_repeatable
            and (self.functions is transaction.functions or self.functions <= transaction.functions)
            and basis.matches(transaction.definitions)
            and all(ask(context) == answer for ask, answer in basis.answers)
        )

    def replay(self, context: Context) -> Callable[[str], str]:
        """Do to a job what compiling would have done. Return what brings the product's SQL up to date."""
        for name in self.written:
            context.transaction.claim(name)
        context.footprint.written += self.written
        context.footprint.read += self.read
        for name in self.streams:
            context.streams_read[name] = readable_version(context, context.get(name, Stream))
        fragments = {old: write(context) for old, write in self.basis.fragments.items()}

        def refresh(sql: str) -> str:
            for old, new in fragments.items():
                sql = sql.replace(old, new)
            return sql

        return refresh
