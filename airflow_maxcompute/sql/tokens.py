"""MaxCompute's lexical rules: comments, quotes, escapes and names."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum
from functools import cached_property
from typing import NamedTuple

from airflow_maxcompute.errors import DatabaseError, Location, parse_error

_RESERVED = """
    AND CASE CAST CHAR COLUMN CROSS DISTINCT DIV ELSE END EXTENDED FROM FUNCTION HAVING IF JOIN NOT ON OR
    PRESERVE SELECT THEN VARCHAR WHEN WHERE
"""
RESERVED_WORDS = frozenset(_RESERVED.split())
"""The only keywords that need backquotes to be names. The manual lists more, which the grammar allows."""


@dataclass(frozen=True)
class Source:
    """SQL text, and the file that it came from."""

    text: str
    file: str | None = None

    @cached_property
    def _line_starts(self) -> list[int]:
        return [0, *(match.end() for match in re.finditer(r"\r\n?|\n", self.text))]

    def locate(self, offset: int) -> Location:
        line = bisect_right(self._line_starts, offset)
        return Location(line, offset - self._line_starts[line - 1] + 1, self.file)


class Kind(Enum):
    WORD = "word"
    NUMBER = "number"
    STRING = "string"
    QUOTED_NAME = "quoted_name"
    VARIABLE = "variable"
    SYMBOL = "symbol"
    CODE = "code"
    """Java or Python, from `#CODE` to `#END CODE`."""
    ROWS = "rows"
    """Many rows of VALUES that hold only constants. `split` makes these, and `tokenize` none."""


class Token(NamedTuple):
    kind: Kind
    text: str
    start: int
    key: str
    """What keywords and symbols are matched against: a word in upper case, a sign in ASCII."""

    @property
    def end(self) -> int:
        return self.start + len(self.text)


class UnfinishedError(Exception):
    """Marks, as an error's cause, text that more input could complete."""


def unfinished(detail: str, location: Location) -> DatabaseError:
    error = parse_error(detail, location)
    error.__cause__ = UnfinishedError()
    return error


_COMMENT = r"--[^\r\n]*+ | /\*.*?\*/"
# A `${parameter}` is part of the word that it touches, as in `tmp_${bizdate}`.
_WORD = r"""(?P<word>(?:\w++|\$\{[^{}\s'";]*+\})++)"""
_ENCLOSED = r"""
    (?P<string>'(?:[^'\\]++|\\.)*+' | "(?:[^"\\]++|\\.)*+" | [Rr]'\(.*?\)' | [Rr]"\(.*?\)")
  | (?P<quoted_name>`(?:[^`]++|``)*+`)
  | (?P<code>(?i:\#CODE\s*+\(.*?\#END\sCODE))
  | (?P<unclosed>['"`]|[Rr]['"]\(|/\*|(?i:\#CODE(?=\s*+\()))
"""
_TOKEN = re.compile(
    rf"""
    (?:[\s\ufeff]++ | {_COMMENT})*+
    (?: (?P<number>(?:\d++\.?\d*+|(?<![\w`)\]])\.\d++)(?:[eE][+-]?\d++)?(?i:BD|[LSYDF])?(?!\w|\$\{{))
      | {_ENCLOSED}
      | {_WORD}
      | (?P<variable>@\w++)
      | (?P<symbol><=>|<>|[<>=!:]=|\|\||&&|->|::|.)
      | \Z
    )
    """,
    re.VERBOSE | re.DOTALL,
)
_TOKEN_THAT_MAY_HOLD_A_PARAMETER = re.compile(
    rf"""
    (?: [^\w'"`$/\#@-]++ | (?![Rr]['"]\()\w++(?!\$) | @\w++ | {_COMMENT} | - | '(?:[^'\\$]++|\\[^$])*+' )*+
    (?:{_ENCLOSED} | {_WORD} | . | \Z)
    """,
    re.VERBOSE | re.DOTALL,
)
_KINDS: dict[str | None, Kind] = {kind.value: kind for kind in Kind}
_FULL_WIDTH = {"\uff0c": ",", "\uff1b": ";", "\uff08": "(", "\uff09": ")"}
"""What a Chinese input method types, and MaxCompute's lexer takes for the plain signs."""
_UNCLOSED = {
    "'": ("string", "'"),
    '"': ("string", '"'),
    "R'(": ("raw string", ")'"),
    'R"(': ("raw string", ')"'),
    "`": ("quoted name", "`"),
    "/*": ("comment", "*/"),
    "#CODE": ("code", "#END CODE"),
}


def tokenize(source: Source) -> list[Token]:
    """Return the tokens of `source`, without its comments."""
    return list(_tokens(_TOKEN, source))


def tokens_from(source: Source, start: int) -> Iterator[Token]:
    return _tokens(_TOKEN, source, start)


def tokens_with_parameters(source: Source) -> list[Token]:
    """Return only the tokens that hold a `${`. This is much faster than `tokenize`."""
    found = _tokens(_TOKEN_THAT_MAY_HOLD_A_PARAMETER, source) if "${" in source.text else ()
    return [token for token in found if "${" in token.text]


def _tokens(pattern: re.Pattern[str], source: Source, offset: int = 0) -> Iterator[Token]:
    for match in pattern.finditer(source.text, offset):
        if (group := match.lastgroup) is None:
            continue
        text, start = match[group], match.start(group)
        if group == "unclosed":
            what, closer = _UNCLOSED[text.upper()]
            raise unfinished(f"this {what} is never closed; end it with {closer}", source.locate(start))
        key = text.upper() if group == "word" else _FULL_WIDTH.get(text, text) if group == "symbol" else text
        # NamedTuple's own constructor would add a third to the time.
        yield tuple.__new__(Token, (_KINDS[group], text, start, key))


_ESCAPE = re.compile(r"\\(u[0-9a-fA-F]{4}|[01][0-7]{2}|00|.)", re.DOTALL)
# As in Hive, LIKE's wildcards keep their backslash: on the service, 'axb' LIKE 'a\%b' is false.
_ESCAPED = {"0": "\0", "b": "\b", "n": "\n", "r": "\r", "t": "\t", "Z": "\x1a", "%": r"\%", "_": r"\_"}
_ESCAPES = str.maketrans({"\\": "\\\\", "'": "\\'", ";": "\\;", "\n": "\\n", "\r": "\\r"})
# MaxCompute refuses a digit straight after \000, so that digit is written in octal too.
_ZERO_AND_DIGIT = re.compile(r"\0[0-9]?")


def _unescape(match: re.Match[str]) -> str:
    escape = match[1]
    if len(escape) == 1:
        return _ESCAPED.get(escape, escape)
    return chr(int(escape[1:], 16) if escape[0] == "u" else int(escape, 8))


def is_raw(literal: str) -> bool:
    """Tell whether a string literal is an `R'(…)'`, which has no escapes."""
    return literal[0] in "Rr"


def string_value(literal: str) -> str:
    """Return the text that a quoted string literal stands for."""
    if is_raw(literal):
        return literal[3:-2]
    text = _ESCAPE.sub(_unescape, literal[1:-1]) if "\\" in literal else literal[1:-1]
    # Two \u escapes may spell one character.
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def quote_string(text: str) -> str:
    """Return the literal that stands for `text`."""
    return f"'{_ZERO_AND_DIGIT.sub(_in_octal, text.translate(_ESCAPES))}'"


def _in_octal(match: re.Match[str]) -> str:
    return "".join(f"\\{ord(character):03o}" for character in match[0])


def quote_name(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"


_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")


def printable(text: str) -> str:
    """Spell out control characters, which a terminal would obey."""
    return _CONTROL.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def quote_dotted(name: str) -> str:
    """Quote each part of a name such as `project.table`."""
    return ".".join(quote_name(part.strip("`")) for part in name.split("."))
