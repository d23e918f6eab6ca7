"""Finds what was meant as a parameter and is not one, such as `'$bizdate'`, lest it be sent as typed.

JSON paths, regular expressions and prices hold dollar signs too. So inside a string, a word counts only if it
is a parameter's name, or looks like a date's.
"""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Collection, Iterator
from difflib import get_close_matches
from typing import NamedTuple

from airflow_maxcompute.errors import Location
from airflow_maxcompute.sql.tokens import Kind, Source, tokenize

# The full-width forms, which a Chinese input method types.
_DOLLARS = "$\uff04\ufe69\uffe5"
_BRACES = "{\uff5b"
_OPENERS = _BRACES + "[(\uff3b\uff08\u3010"
_CLOSERS = "}])\uff5d\uff3d\uff09\u3011"
_START = re.compile(rf"""[{_DOLLARS}{_BRACES}](?:(?<=\$)(?!\{{[^{{}}\s'";]++\}})|(?<!\$)(?<!\$\{{))""")
_SUSPECT = re.compile(
    rf"""(?<![\\{{{_DOLLARS}]) (?=[{_DOLLARS}{_BRACES}])
    (?P<dollar>(?:[{_DOLLARS}](?:\$(?!\{{))?)?) (?:[ ]?(?P<opener>[{re.escape(_OPENERS)}]{{1,2}})\s{{0,9}})?
    (?P<word>[^\W\d]\w{{0,99}}(?:\.\w{{1,99}}){{0,3}})
    (?(opener)
      (?:(?P<rest>[^'"\n$;}}\]]{{0,60}})(?P<closer>[{re.escape(_CLOSERS)}]))?
    | (?P<sign>\$(?![\w{{]))?
    )
    """,
    re.VERBOSE,
)
_FORMAT = re.compile(r"yyy|add_months|(?:yy|mm|dd|hh(?:24|12)?|mi|ss)+$", re.IGNORECASE)
_BUILT_IN = re.compile(r"biz_?(?:da|mon|hour|time)|cyc_?t|gmt_?d|bdp\.system\.", re.IGNORECASE)
_DATE_NAME = re.compile(r"\w*(?:date|day|month|hour|time)\d*|ds|dt|pt", re.IGNORECASE)
# Not `$time` or `$is_first_day`, which event trackers use as plain names.
_SHELLS_DATE = re.compile(
    r"(?!\w*update$)\w*date\d*|(?:yester|to|start_?|end_?)?day|(?:\w+_)?(?:ds|dt|pt)", re.IGNORECASE
)
_ID = re.compile(r"(?:job|node|task)id", re.IGNORECASE)
_DATES = ("bizdate", "bizmonth", "cyctime", "gmtdate")
_NO_IDS = "DataWorks' $jobid, $nodeid and $taskid have no value here"


class NearMiss(NamedTuple):
    text: str
    fix: str
    location: Location
    in_string: bool


def is_date_format(text: str) -> bool:
    """Tell whether a text starts as a date expression's inside does, as `yyyymmdd-1` does."""
    return bool(_FORMAT.match(re.split(r"\W", text, maxsplit=1)[0]))


def near_miss_in_sql(sql: str, names: Collection[str]) -> NearMiss | None:
    """Return the first one outside comments and embedded code. `names` are the parameters with a value."""
    if not (suspects := [each for each in _suspects(sql) if _is_meant(each, names) or _starts_a_word(each)]):
        return None
    source = Source(sql)
    tokens = tokenize(source)
    starts = [token.start for token in tokens]
    for suspect in suspects:
        index = bisect_right(starts, suspect.start()) - 1
        if index < 0 or tokens[index].end <= suspect.start() or tokens[index].kind is Kind.CODE:
            continue
        in_string = tokens[index].kind is Kind.STRING
        if in_string and index and tokens[index - 1].key == "COMMENT":
            continue
        if _is_meant(suspect, names) or tokens[index].kind is Kind.SYMBOL:
            return NearMiss(suspect[0], _fix(suspect, names), source.locate(suspect.start()), in_string)
    return None


def fault_of_value(text: str, names: Collection[str]) -> str | None:
    """Say what is wrong with the constant parts of a value, without quoting them: they may be secret."""
    for suspect in _suspects(text):
        word = suspect["word"]
        nearest = get_close_matches(word.lower(), _DATES, n=1, cutoff=0.8) if suspect["dollar"] else []
        is_whole = suspect[0] == text.strip()
        if suspect["dollar"] and _ID.fullmatch(word):
            return f"{_NO_IDS}; give a constant, or $cyctime to tell runs apart"
        if is_date_format(word) and (is_whole or _is_meant(suspect, names)):
            fix = "write a date as ${yyyymmdd-1} or $[yyyymmdd-1], in ASCII"
        elif nearest:
            fix = f"did you mean ${{{nearest[0]}}}?"
        elif _is_meant(suspect, names) or (is_whole and suspect["dollar"] and word.islower()):
            fix = f"a value can name only ${', $'.join(_DATES)}, and no other parameter"
        else:
            continue
        return f"{fix} (a plain dollar sign is ${{$}})"
    return None


def _suspects(text: str) -> Iterator[re.Match[str]]:
    # Most files hold only good references, which the first pattern passes over quickly.
    return filter(None, (_SUSPECT.match(text, start.start()) for start in _START.finditer(text)))


def _starts_a_word(suspect: re.Match[str]) -> bool:
    """Tell `$x` and `t_$x` from an account such as `RAM$x`, and from a shell's `$HOME`."""
    is_glued = suspect.string[suspect.start() - 1 : suspect.start()].isalnum()
    return bool(suspect["dollar"]) and not is_glued and not suspect["word"].isupper()


def _is_meant(suspect: re.Match[str], names: Collection[str]) -> bool:
    word, opener = suspect["word"], suspect["opener"]
    if not suspect["dollar"]:
        # Jinja's `{{ ds }}` is text, and so is JSON.
        is_whole = opener in _BRACES and suspect["closer"] and not suspect["rest"].strip()
        return bool(is_whole and word in names and (_BUILT_IN.match(word) or _DATE_NAME.fullmatch(word)))
    if _BUILT_IN.match(word) or _ID.fullmatch(word):
        return True
    is_named = word in names or word.partition(".")[0] in names
    if opener:
        return opener[0] in _BRACES or is_named or is_date_format(word)
    if suspect.string.endswith(".", 0, suspect.start()):
        return False  # A key in a JSON path, as in `$.properties.$city`.
    is_date = _DATE_NAME.fullmatch(word) if suspect["sign"] else _SHELLS_DATE.fullmatch(word)
    return is_named or word.lower().startswith("yyyy") or bool(is_date)


def _fix(suspect: re.Match[str], names: Collection[str]) -> str:
    word = suspect["word"]
    name = next((each for each in (word, word.partition(".")[0]) if each in names), None)
    if not name and is_date_format(word):
        return "a date expression works only as a parameter's value, so define one and write ${its_name} here"
    if not name and _ID.fullmatch(word):
        return f"{_NO_IDS}, so write a constant, or ${{cyctime}} to tell runs apart"
    if name := name or next(iter(get_close_matches(word.lower(), names, n=1, cutoff=0.8)), None):
        return f"write ${{{name}}}"
    return f"write ${{{word}}}, and give it a value"
