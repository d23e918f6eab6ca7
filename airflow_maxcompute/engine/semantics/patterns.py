r"""MaxCompute's regular expressions (PCRE; Java's for some functions in Hive mode), for our two engines.

DuckDB's RE2 is fast and never backtracks, so it gets each pattern that it is known to read as PCRE does.
The `regex` package gets the rest, under a time limit. In both, `\d`, `\w`, `\s`, `\b` and the POSIX
classes are ASCII only, and `$` is the very end of the text.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from airflow_maxcompute.errors import invalid_value, not_emulated

_SECONDS_FOR_A_VALUE = 3
# Both engines write counted repeats out in full.
_RE2_MAX_SIZE = 1000
_MAX_SIZE = 200_000

_CODE_POINT = r"\\x\{([0-9a-fA-F]{1,6})\}|\\u([0-9a-fA-F]{4})"
_SPELLED_OUT = re.compile(rf"\\Q(.*?)(?:\\E|\Z)|{_CODE_POINT}|\\.", re.DOTALL)
_CLASS = r"\[\^?+\]?+(?:\[:\^?[a-z]+:\]|\\.|[^\]\\])*+\]"
_COUNT = r"\{(\d{1,9})(?:,(\d{0,9}))?\}"
_TOKEN = re.compile(
    rf"{_CLASS}|\\[pPk][{{<]\w*[}}>]|\\x[0-9a-fA-F]{{2}}|\\.|\(\?[a-zA-Z-]*[:)]|\(\?|(?:[*+?]|{_COUNT})[?+]?|.",
    re.DOTALL,
)
_PLAIN_ESCAPE = r"\\(?:x[0-9a-fA-F]{2}|[dDwWsStnrf]|[ -/:-@\[-`{-~])"
_PORTABLE = re.compile(
    rf"""{_PLAIN_ESCAPE} | \\[bB] | \(\?: | \(\?i\) | (?:[*+?]|{_COUNT})\?? | [^\\]
    | \[ (?! .*(?:\\[dDwWsS]|:\])-[^\]] | .*-(?:\\[dDwWsS]|\[:) )
      (?:\[:(?:alnum|alpha|ascii|blank|cntrl|digit|graph|lower|print|punct|space|upper|xdigit):\]
        | {_PLAIN_ESCAPE} | [^\\\[])+ \]""",
    re.VERBOSE | re.DOTALL,
)
_ASCII_ONLY = re.compile(r"\\[dDwWsSbB]|\[:")
_PYTHON_SPELLINGS = {r"\z": r"\Z", r"\Z": r"(?=\n?\Z)", r"\v": r"[\n-\r\x85\u2028\u2029]", "{": r"\{"}
# The vertical tab is a space for Java and Python, but not for MaxCompute and RE2. These go inside a class,
# and have a class at each end so that a hyphen beside them makes no range.
_SPACES_WITH_TAB = {r"\s": "[:space:]", r"\S": "[:^space:]"}
_SPACES_WITHOUT_TAB = {r"\s": r"[:blank:]\n\f\r[:blank:]", r"\S": r"\S\x0b\S"}


@dataclass(frozen=True)
class Pattern:
    compiled: Any
    for_re2: str | None
    """The pattern as RE2 spells it, if RE2 finds the same first match."""
    may_match_nothing: bool
    """Whether a match may be empty. After such a match, RE2 and `regex` find different next matches."""

    @property
    def groups(self) -> int:
        return int(self.compiled.groups)

    def matches(self, text: str) -> Iterator[re.Match[str]]:
        found: Iterator[re.Match[str]] = self.compiled.finditer(text, timeout=_SECONDS_FOR_A_VALUE)
        return found

    def split(self, text: str, limit: int | None = None) -> list[str]:
        """Cut at up to `limit` matches. An empty match at either end cuts nothing off."""
        parts: list[str] = []
        start = 0
        for match in self.matches(text):
            if len(parts) != limit and (match[0] or start < match.start() < len(text)):
                parts.append(text[start : match.start()])
                start = match.end()
        return [*parts, text[start:]]


@lru_cache(maxsize=256)
def compile_pattern(text: str, java: bool = False) -> Pattern:
    import regex  # type: ignore[import-untyped]

    if not text:
        raise invalid_value("a regular expression cannot be empty")
    try:
        tokens = [token[0] for token in _TOKEN.finditer(_SPELLED_OUT.sub(_spell_plainly, text))]
        size = _written_out_size(tokens)
        if size > _MAX_SIZE:
            raise not_emulated("a regular expression with repeat counts this large")
        if java and any(token[0] == "[" and re.search(r"&&|(?<!\\)\[", token[1:]) for token in tokens):
            raise not_emulated("a class within a class, in a regular expression in Hive-compatible mode")
        spellings = dict(_PYTHON_SPELLINGS)
        if not java and not any(re.match(r"\(\?[a-zA-Z]*m", token) for token in tokens):
            spellings["$"] = r"\Z"
        spaced = tokens if java else [_respelt(token, _SPACES_WITHOUT_TAB) for token in tokens]
        python = [spellings.get(token) or _for_python(token) for token in spaced]
        compiled = regex.compile("".join(python), regex.VERSION0 | regex.ASCII, cache_pattern=False)
    except (regex.error, ValueError, RecursionError, OverflowError) as error:
        reason = getattr(error, "msg", "it cannot be read")
        raise invalid_value(f"{text[:200]!r} is not a valid regular expression: {reason}") from None
    portable = size <= _RE2_MAX_SIZE and all(map(_PORTABLE.fullmatch, tokens))
    if not portable or (java and "$" in tokens):
        return Pattern(compiled, None, may_match_nothing=True)
    for_re2 = "".join(_respelt(token, _SPACES_WITH_TAB) if java else token for token in tokens)
    return Pattern(compiled, for_re2, _may_match_nothing(tokens))


def _spell_plainly(match: re.Match[str]) -> str:
    r"""Rewrite `\Q…\E` and code points as characters that both engines take literally."""
    quoted, code = match[1], match[2] or match[3]
    if code and 0xD800 <= int(code, 16) <= 0xDFFF:
        raise not_emulated("a surrogate code point in a regular expression")
    if quoted is None and code is None:
        return match[0]
    characters = chr(int(code, 16)) if code else quoted
    return "".join(rf"\x{ord(each):02x}" if each.isascii() else each for each in characters)


def _for_python(token: str) -> str:
    if token.startswith(r"\k<"):
        return f"(?P={token[3:-1]})"
    needs_unicode = re.search(r"\\[pP]", token) or not (token.isascii() or _ASCII_ONLY.search(token))
    return f"(?u:{token})" if needs_unicode else token


def _respelt(token: str, classes: Mapping[str, str]) -> str:
    if token in classes:
        return f"[{classes[token]}]"
    return re.sub(r"\\.", lambda escape: classes.get(escape[0], escape[0]), token)


def _opens_group(token: str) -> bool:
    return token[0] == "(" and token[-1] != ")"


def _written_out_size(tokens: Sequence[str]) -> int:
    totals, last = [0], 0
    for token in tokens:
        if _opens_group(token):
            totals.append(0)
            continue
        if count := re.match(_COUNT, token):
            added = last * (max(int(count[1]), int(count[2] or 0), 1) - 1)
            last += added
        else:
            added = last = max(totals.pop(), 1) if token == ")" and len(totals) > 1 else 1
        totals[-1] += added
    return sum(totals)


def _may_match_nothing(tokens: Sequence[str]) -> bool:
    # For each open group: which items of its present branch may be empty, and whether an earlier branch may.
    branches: list[list[bool]] = [[]]
    earlier = [False]
    for token in tokens:
        if _opens_group(token):
            branches.append([])
            earlier.append(False)
        elif token == "|":
            earlier[-1] |= all(branches[-1])
            branches[-1] = []
        elif token == ")":
            group = earlier.pop() | all(branches.pop())
            branches[-1].append(group)
        elif re.match(r"[*?]|\{0+[,}]", token):
            branches[-1][-1:] = [True]
        elif not re.match(rf"\+|{_COUNT}", token):
            branches[-1].append(token in ("^", "$", r"\b", r"\B", "(?i)"))
    return earlier[0] or all(branches[0])
