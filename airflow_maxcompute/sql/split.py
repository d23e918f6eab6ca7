"""The one place where SQL text is cut into statements."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from dataclasses import dataclass

from cachetools import TTLCache, cached

from airflow_maxcompute.errors import Location, ProgrammingError, parse_error
from airflow_maxcompute.sql.brackets import closing_index
from airflow_maxcompute.sql.constant_rows import tokenize_with_runs
from airflow_maxcompute.sql.tokens import Source, Token, UnfinishedError, tokenize, unfinished

MAX_BLOCK_DEPTH = 50

_MAX_CACHED_CHARACTERS = 2**16
_MAX_CACHED_TOKENS = 2**18
_OPERATORS = (
    *("AND", "OR", "NOT", "IS", "IN", "BETWEEN", "LIKE", "RLIKE"),
    *("=", "==", "!=", "<>", "<", "<=", ">", ">=", "<=>", "+", "-", "*", "/", "%", "||"),
)
_BODY_OPENERS = ("BEGIN", "SELECT", "WITH", "INSERT", "UPDATE", "DELETE", "MERGE", "CREATE", "DROP", ";", "")


@dataclass(frozen=True)
class Statement:
    """A run of at least one token, without its closing semicolon."""

    source: Source
    tokens: Sequence[Token]

    @property
    def text(self) -> str:
        """The statement as written, inner comments included."""
        return self.source.text[self.tokens[0].start : self.tokens[-1].end]

    @property
    def location(self) -> Location:
        return self.source.locate(self.tokens[0].start)

    @property
    def keys(self) -> list[str]:
        """What the statement says without its layout, even within a run of rows."""
        return [token.key for token in tokenize(Source(self.text))]

    def starts_with(self, *keys: str) -> bool:
        tokens = self.tokens
        return tokens[0].key == keys[0] and tuple(token.key for token in tokens[: len(keys)]) == keys


def split(text: str, file: str | None = None) -> list[Statement]:
    """Cut SQL into statements. A `BEGIN … END` block, or an IF with its branches, is one statement."""
    return list((_split_recent if len(text) <= _MAX_CACHED_CHARACTERS else _split)(text, file))


def _split(text: str, file: str | None) -> Sequence[Statement]:
    source = Source(text, file)
    return split_tokens(source, tokenize_with_runs(source))


def _weight(statements: Sequence[Statement]) -> int:
    """Count the tokens, and at least as many as would take the room of the longest text."""
    return max(sum(len(statement.tokens) for statement in statements), 2**10)


# Each layer that a job passes through splits its text again, and so does each tick for its batches of WHEN.
_split_recent = cached(TTLCache(_MAX_CACHED_TOKENS, 120, getsizeof=_weight), lock=threading.Lock())(_split)


def split_tokens(source: Source, tokens: Sequence[Token]) -> list[Statement]:
    """Cut a run of tokens, such as the inside of a block, into statements."""
    splitter = _Splitter(source, tokens)
    statements = []
    start = splitter.skip_semicolons(0)
    while start < len(tokens):
        end = splitter.statement_end(start, depth=0, in_block=False)
        statements.append(Statement(source, tokens[start:end]))
        start = splitter.skip_semicolons(end)
    return statements


def split_branches(statement: Statement) -> list[tuple[Statement | None, Statement]]:
    """Cut an IF into its conditions, and their bodies. ELSE has no condition."""
    return _Splitter(statement.source, statement.tokens).branches()


def is_complete(text: str) -> bool:
    """Tell whether text typed at a prompt is ready to run: it ends a statement, or cannot be mended."""
    source = Source(text)
    try:
        tokens = tokenize_with_runs(source)
        split_tokens(source, tokens)
    except ProgrammingError as error:
        return not isinstance(error.__cause__, UnfinishedError)
    return not tokens or tokens[-1].key == ";"


class _Splitter:
    """Finds where statements end. BEGIN and IF count only where a statement can start."""

    def __init__(self, source: Source, tokens: Sequence[Token]) -> None:
        self._source = source
        self._tokens = tokens
        self._keys = [*(token.key for token in tokens), "", ""]

    def skip_semicolons(self, index: int) -> int:
        while self._keys[index] == ";":
            index += 1
        return index

    def statement_end(self, start: int, depth: int, in_block: bool) -> int:
        if depth > MAX_BLOCK_DEPTH:
            detail = f"blocks are nested more than {MAX_BLOCK_DEPTH} deep; flatten them"
            raise parse_error(detail, self._locate(start - 1))
        if self._keys[start] == "BEGIN":
            return self._block_end(start, depth)
        if self._opens_if(start):
            return self._if_end(start, depth, in_block)
        if self._keys[start] == "LOOP" and self._keys[start + 1].startswith("@"):
            return self.statement_end(self._body_start(start + 3), depth + 1, in_block)
        return self._plain_end(start, depth, in_block)

    def branches(self) -> list[tuple[Statement | None, Statement]]:
        branches: list[tuple[Statement | None, Statement]] = []
        start = 0
        while True:
            condition = None
            if self._opens_if(start):
                opening, start = start + 1, self._condition_end(start + 1)
                if start == opening:
                    raise parse_error("expected a condition after IF", self._locate(start - 1))
                condition = Statement(self._source, self._tokens[opening:start])
            end = self.statement_end(start, depth=0, in_block=False)
            if end == start:
                raise parse_error("expected a statement, or BEGIN, after this", self._locate(start - 1))
            branches.append((condition, Statement(self._source, self._tokens[start:end])))
            start = self.skip_semicolons(end) + 1
            if start > len(self._tokens):
                return branches

    def _opens_if(self, index: int) -> bool:
        return self._keys[index] == "IF"

    def _condition_end(self, start: int) -> int:
        """Find the end of a condition. It need not be in brackets, nor end with those that it begins with."""
        if self._keys[start] != "(":
            return self._body_start(start)
        end = self._bracket_end(start)
        return self._body_start(end) if self._keys[end] in _OPERATORS else end

    def _body_start(self, index: int) -> int:
        """Skip an expression, up to the statement that follows it."""
        keys = self._keys
        while keys[index] not in _BODY_OPENERS and keys[index + 1] != ":=":
            index = self._bracket_end(index) if keys[index] == "(" else index + 1
        return index

    def _plain_end(self, start: int, depth: int, in_block: bool) -> int:
        keys = self._keys
        may_open_body = keys[start] in ("CREATE", "FUNCTION")
        brackets = cases = 0
        for index in range(start, len(self._tokens)):
            key = keys[index]
            if key == ";":
                return index
            if key in ("(", ")"):
                brackets += 1 if key == "(" else -1
            elif brackets or keys[index - 1] == ".":
                continue
            elif key == "END" and in_block and not cases:
                return index
            elif key in ("CASE", "END"):
                cases += 1 if key == "CASE" else -1
            elif key == "AS" and may_open_body:
                if keys[index + 1] == "BEGIN":
                    return self._block_end(index + 1, depth)
                may_open_body = False
        return len(self._tokens)

    def _block_end(self, begin: int, depth: int) -> int:
        index = self.skip_semicolons(begin + 1)
        while self._keys[index] != "END":
            if index == len(self._tokens):
                raise unfinished("this BEGIN is never closed; end the block with END", self._locate(begin))
            index = self.skip_semicolons(self.statement_end(index, depth + 1, in_block=True))
        return index + 1

    def _if_end(self, start: int, depth: int, in_block: bool) -> int:
        # A loop, so that a long ELSE IF chain does not count as nesting.
        while self._opens_if(start):
            end = self.statement_end(self._condition_end(start + 1), depth + 1, in_block)
            following = self.skip_semicolons(end)
            if self._keys[following] != "ELSE":
                return end
            start = following + 1
        return self.statement_end(start, depth + 1, in_block)

    def _bracket_end(self, opening: int) -> int:
        if (closing := closing_index(self._keys, opening + 1)) is None:
            raise unfinished("this bracket is never closed; add )", self._locate(opening))
        return closing + 1

    def _locate(self, index: int) -> Location:
        return self._source.locate(self._tokens[index].start)
