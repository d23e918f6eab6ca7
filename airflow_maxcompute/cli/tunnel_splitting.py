"""Finds the tunnel commands among SQL statements.

A command's words are split as a shell does, so `--scan` and `/*.csv` are not comments.
"""

from __future__ import annotations

import re
import shlex
from typing import NamedTuple

from airflow_maxcompute.errors import Error, Location, parse_error
from airflow_maxcompute.sql.split import is_complete, split
from airflow_maxcompute.sql.tokens import Source

_OPENING = re.compile(r"(?:^|(?<=;)|(?<=\*/))[ \t\ufeff]*+(tunnel)(?=[\s;]|\Z)", re.IGNORECASE | re.MULTILINE)
_ARGUMENTS = re.compile(r"""(?:[^;"']++|"[^"\n]*+"|'[^'\n]*+')*+""")


class Command(NamedTuple):
    arguments: str
    location: Location
    is_open: bool
    """Whether the text ended before the command's semicolon, so that more lines could continue it."""

    @property
    def words(self) -> list[str]:
        lexer = shlex.shlex(self.arguments, posix=True)
        # A backslash belongs to a Windows path, or to an escape such as \t.
        lexer.whitespace_split, lexer.escape, lexer.commenters = True, "", ""
        try:
            return list(lexer)
        except ValueError:
            raise parse_error('a quote is never closed; put a path that holds \' inside ""') from None


def separate(text: str, file: str | None = None) -> list[str | Command]:
    """Return the commands, and the SQL around them, padded so that errors keep their places."""
    source, pieces, start = Source(text, file), list[str | Command](), 0
    for opening in _OPENING.finditer(text):
        if opening.start(1) < start or not _starts_statement(text[start : opening.end()]):
            continue
        pieces.append(_padded(source, start, opening.start(1)))
        arguments = _ARGUMENTS.match(text, opening.end())
        end = arguments.end() if arguments else len(text)
        # Before the end of the text, only a semicolon or an unclosed quote stops the arguments. The semicolon
        # is dropped, and the quote is kept so that `words` reports it.
        written = text[opening.end() : end + 1].removesuffix(";")
        pieces.append(Command(written, source.locate(opening.start(1)), is_open=end == len(text)))
        start = end + 1
    return [*pieces, _padded(source, start, len(text))]


def is_ready(text: str) -> bool:
    """Tell whether text typed at a prompt is ready to run."""
    *earlier, sql = separate(text)
    last = earlier[-1] if earlier else None
    return not (isinstance(last, Command) and last.is_open) and is_complete(
        sql if isinstance(sql, str) else ""
    )


def _starts_statement(text: str) -> bool:
    """Tell whether the word that ends `text` is outside any comment, string or other statement."""
    try:
        statements = split(text)
    except Error:
        return False
    return bool(statements) and statements[-1].tokens[0].end == len(text)


def _padded(source: Source, start: int, end: int) -> str:
    place = source.locate(start)
    return "\n" * (place.line - 1) + " " * (place.column - 1) + source.text[start:end]
