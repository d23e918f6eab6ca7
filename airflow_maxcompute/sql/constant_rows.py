"""The rows of a long VALUES that hold only constants. A run of them is one token.

Such rows name no table, function or parameter, and always parse. So only the compiler looks inside, and a
statement of megabytes has few tokens for every other reader.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

from airflow_maxcompute.sql.tokens import Kind, Source, Token, tokenize, tokens_from

MAX_UNFOLDED = 1024
"""Rows that start within this many characters of VALUES keep their own tokens."""

Cell = tuple[str, str, str, str]
"""Brackets and CAST, a minus or a time's type, the literal, and what closes them: ("CAST(", "-", "1", …)."""

_FLAGS = re.VERBOSE | re.DOTALL | re.IGNORECASE | re.ASCII
_NUMBER = r"(?:\d++\.?\d*+|\.\d++)(?:E[+-]?\d++)?(?:BD|[LSYDF])?"
# Left out: a `${parameter}`, an octal escape, which may be malformed, and a vertical tab, which a cast takes
# for a space only in a literal.
_STRING = "|".join(rf"{mark}(?:[^{mark}\\$\v]++|\\(?!0|u000B)[^$\v]|\$(?!\{{))*+{mark}" for mark in "'\"")
_TIME = "DATETIME|DATE|TIMESTAMP_NTZ|TIMESTAMP"
_WORD = "NULL|TRUE|FALSE"
_TYPE = rf"""
    (?:DECIMAL|VARCHAR|CHAR) \s*+ \( \s*+ \d++ \s*+ (?:, \s*+ \d++ \s*+)? \)
  | STRING|BIGINT|INT|SMALLINT|TINYINT|DOUBLE|FLOAT|DECIMAL|BOOLEAN|BINARY|{_TIME}
"""
_LITERAL = rf"(?:{_STRING} | (?:-\s*+)?{_NUMBER} | {_WORD} | (?:{_TIME})\s*+(?:{_STRING}))"
_OPERAND = rf"(?:{_LITERAL} | \( \s*+ {_LITERAL} \s*+ \))"
_CONSTANT = rf"(?>{_OPERAND} | CAST \s*+ \( \s*+ {_OPERAND} \s++ AS \s++ (?:{_TYPE}) \s*+ \))"
_ROW = rf"\( (?: \s*+ {_CONSTANT} \s*+ (?:,(?!\s*+\))|(?=\))) )++ \)"
# These are left for `re` to compile at first use, which most processes never come to.
_RUN = rf"{_ROW} (?: \s*+ , \s*+ {_ROW})*+"
_CELL = rf"""
    \s*+ ((?:CAST|[\s(])*+) (-|{_TIME}|) \s*+ ({_STRING}|{_NUMBER}|{_WORD}) ((?:[^,(]++|\([^)]*+\))*+) ,?
"""


def tokenize_with_runs(source: Source) -> list[Token]:
    """As `tokenize`, but with a token of the kind ROWS for each run of constant rows."""
    if len(source.text) <= MAX_UNFOLDED or "VALUES" not in source.text.upper():
        return tokenize(source)
    tokens: list[Token] = []
    remaining = tokens_from(source, 0)
    while token := next(remaining, None):
        tokens.append(token)
        if token.key == "(" and len(tokens) > 1 and tokens[-2].key == "VALUES":
            remaining = _read_rows(source, tokens, remaining)
    return tokens


def _read_rows(source: Source, tokens: list[Token], remaining: Iterator[Token]) -> Iterator[Token]:
    """Go on from `VALUES (` to the token that ends the rows. Return the tokens that remain after it."""
    unfolded_until, depth = tokens[-2].end + MAX_UNFOLDED, 1
    match_run = re.compile(_RUN, _FLAGS).match
    while token := next(remaining, None):
        may_fold = not depth and token.start > unfolded_until and tokens[-1].key == ","
        if may_fold and (run := match_run(source.text, token.start)):
            tokens.append(Token(Kind.ROWS, text := run[0], token.start, text))
            remaining = tokens_from(source, run.end())
            continue
        tokens.append(token)
        if token.key == ";" or (not depth and token.key not in ("(", ",")):
            break
        depth += (token.key == "(") - (token.key == ")")
    return remaining


def rows_in(run: str) -> Iterator[tuple[re.Match[str], list[Cell]]]:
    """Yield each row of a run, and its cells."""
    find_cells = re.compile(_CELL, _FLAGS).findall
    for row in re.finditer(_ROW, run, _FLAGS):
        yield row, find_cells(run, row.start() + 1, row.end() - 1)
