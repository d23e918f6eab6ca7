"""Our tokens as sqlglot's, so that there is one lexer, and only MaxCompute's keywords mean anything."""

from __future__ import annotations

import re
from collections.abc import Iterator

from sqlglot.dialects.hive import Hive
from sqlglot.parsers.hive import HiveParser
from sqlglot.tokenizer_core import Token as SqlglotToken
from sqlglot.tokenizer_core import TokenType

from airflow_maxcompute.errors import DatabaseError, parse_error
from airflow_maxcompute.sql.brackets import closing_index, depths
from airflow_maxcompute.sql.openers import SELECT_WORDS
from airflow_maxcompute.sql.reader import TokenReader
from airflow_maxcompute.sql.split import Statement
from airflow_maxcompute.sql.tokens import Kind, Token, is_raw, string_value

# Words that are syntax even in front of a bracket.
_RESERVED = """
    ALL AND AS ASC BETWEEN CASE CHAR CROSS CUBE DECIMAL DELETE DESC DISTINCT DIV ELSE END ESCAPE EXCEPT EXISTS
    FALSE FOR FROM FULL HAVING IN INNER INSERT INTERSECT INTERVAL INTO IS JOIN LATERAL LIKE LIMIT MERGE MINUS
    NATURAL NOT NULL OFFSET ON OR OUTER OVER OVERWRITE PARTITION PIVOT QUALIFY RECURSIVE REGEXP RLIKE ROLLUP
    SELECT SET SOME TABLE TABLESAMPLE THEN TRUE UNION UNPIVOT UPDATE USING VALUES VARCHAR WHEN WHERE WITH
"""
# Words that name a function when a bracket follows.
_UNRESERVED = """
    ANTI ANY ARRAY BIGINT BINARY BOOLEAN CURRENT_DATE CURRENT_TIMESTAMP DATE DATETIME DOUBLE FILTER FLOAT INT
    INTEGER JSON LEFT MAP RANGE RIGHT ROW ROWS SEMI SMALLINT STRING STRUCT TIMESTAMP TIMESTAMP_NTZ TINYINT
    VIEW WINDOW
"""
_PHRASES = ("CLUSTER BY", "DISTRIBUTE BY", "GROUP BY", "GROUPING SETS", "ORDER BY", "PARTITION BY", "SORT BY")
_BEFORE_STRINGS = ("BOTH", "BY", "LEADING", "OF", "TIME", "TRAILING", "ZONE")
_OPERATORS = ("<=>", "<>", "<=", ">=", "!=", "==", "||", "->")

_SYNTAX_WORDS = frozenset([*_RESERVED.split(), "CAST"])
_TOKEN_TYPES = {
    **{
        key: Hive.Tokenizer.KEYWORDS[key]
        for key in (*(_RESERVED + _UNRESERVED).split(), *_PHRASES, *_OPERATORS)
    },
    **{symbol: Hive.Tokenizer.SINGLE_TOKENS[symbol] for symbol in "()[],.:+-*/%&|^~!<>="},
    "&&": TokenType.AND,
    "CHAR": TokenType.NCHAR,
    "VARCHAR": TokenType.NVARCHAR,
}

# sqlglot rewrites the arguments of the functions that it knows, so their names are disguised from it.
_KNOWN_TO_SQLGLOT = {
    *HiveParser.FUNCTIONS,
    *HiveParser.FUNCTION_PARSERS,
    *HiveParser.NO_PAREN_FUNCTION_PARSERS,
}
DISGUISE = "\0"

_BAD_OCTAL = re.compile(r"\\(?:(0[1-7](?![0-7])|000[0-9])|.)", re.DOTALL)
_HINT = re.compile(r"/\*\s*\+(.*?)\*/", re.DOTALL)


def sqlglot_tokens(statement: Statement) -> list[SqlglotToken]:
    return list(_Converter(statement).tokens())


class _Converter:
    def __init__(self, statement: Statement) -> None:
        self._source = statement.source
        self._tokens = statement.tokens
        self._keys = [*(token.key for token in statement.tokens), "", "", ""]

    def tokens(self) -> Iterator[SqlglotToken]:
        index, closing = 0, None
        while index < len(self._tokens):
            token_type, text, count = self._convert(index)
            start, end = self._tokens[index].start, self._tokens[index + count - 1].end
            place = self._source.locate(start)
            hints = self._hints(index) if token_type is TokenType.SELECT else []
            span = (place.line, place.column, start, end - 1)
            if self._opens_incremental_read(index):
                yield SqlglotToken(TokenType.FOR, "FOR", *span)
            elif self._opens_bucket_columns(index):
                closing = closing_index(self._keys, index)
                yield SqlglotToken(TokenType.L_PAREN, "(", *span)
            elif index == closing:
                yield SqlglotToken(TokenType.R_PAREN, ")", *span)
            yield SqlglotToken(token_type, text, *span, hints)
            index += count

    def _opens_bucket_columns(self, index: int) -> bool:
        """Spot the list in `OUT OF 4 ON a, b`, which sqlglot reads only in brackets."""
        return self._keys[index - 1] == "ON" and self._keys[index - 4 : index - 2] == ["OUT", "OF"]

    def _opens_incremental_read(self, index: int) -> bool:
        """Spot `t VERSION BETWEEN`, which sqlglot knows only as `t FOR VERSION BETWEEN`."""
        if self._keys[index] not in ("VERSION", "TIMESTAMP") or self._keys[index + 1] != "BETWEEN":
            return False
        previous = self._tokens[index - 1]
        return previous.kind in (Kind.WORD, Kind.QUOTED_NAME) and previous.key not in (*_SYNTAX_WORDS, "BY")

    def _convert(self, index: int) -> tuple[TokenType, str, int]:
        """Return a type, a text, and how many of our tokens they stand for."""
        token = self._tokens[index]
        match token.kind:
            case Kind.WORD:
                return self._word(index)
            case Kind.STRING:
                return self._string(index)
            case Kind.NUMBER:
                return TokenType.NUMBER, token.text, 1
            case Kind.QUOTED_NAME:
                return TokenType.IDENTIFIER, token.text[1:-1].replace("``", "`"), 1
            case Kind.VARIABLE:
                return TokenType.VAR, token.text, 1
        if token.key not in _TOKEN_TYPES:
            raise self._expected("a name, a value or an operator", index)
        return _TOKEN_TYPES[token.key], token.text, 1

    def _string(self, index: int) -> tuple[TokenType, str, int]:
        end = index + 1
        while end < len(self._tokens) and self._tokens[end].kind is Kind.STRING:
            end += 1
        for token in self._tokens[index:end]:
            if not is_raw(token.text) and (bad := next(filter(None, _BAD_OCTAL.findall(token.text)), None)):
                octal = f"\\000\\{ord(bad[-1]):03o}" if bad.startswith("000") else f"\\0{bad}"
                detail = f"unexpected escape sequence: {bad}; write three octal digits each, as in {octal}"
                raise parse_error(detail, self._source.locate(token.start))
        text = "".join(string_value(token.text) for token in self._tokens[index:end])
        return TokenType.IDENTIFIER if self._is_alias(index) else TokenType.STRING, text, end - index

    def _is_alias(self, index: int) -> bool:
        """Spot the double-quoted name in `SELECT a "name"`, which sqlglot reads only after AS."""
        if not index or self._keys[index][0] != '"' or self._keys[index + 1] not in (",", "FROM", ""):
            return False
        previous = self._tokens[index - 1]
        if previous.kind is Kind.WORD:
            return previous.key == "END" or previous.key not in (*_TOKEN_TYPES, *_BEFORE_STRINGS)
        return previous.kind in (Kind.QUOTED_NAME, Kind.NUMBER) or previous.key in (")", "]")

    def _word(self, index: int) -> tuple[TokenType, str, int]:
        token, following = self._tokens[index], self._keys[index + 1]
        if (phrase := f"{token.key} {following}") in _PHRASES:
            return _TOKEN_TYPES[phrase], phrase, 2
        if phrase == "ZORDER BY":
            return TokenType.SORT_BY, phrase, 2
        if phrase == "PERCENT )" and self._keys[index - 3] == "TABLESAMPLE":
            return TokenType.PERCENT, token.text, 1
        if token.key == "X" and following[:1] in ("'", '"') and self._tokens[index + 1].start == token.end:
            return TokenType.HEX_STRING, following[1:-1], 2
        if self._names_project_of_function(index):
            return TokenType.VAR, _disguise(self._tokens[index + 2]), 3
        if following == "(" and self._is_call(index):
            return TokenType.VAR, _disguise(token), 1
        if self._keys[index - 1] == ".":
            return TokenType.VAR, token.text, 1
        return _TOKEN_TYPES.get(token.key, TokenType.VAR), token.text, 1

    def _names_project_of_function(self, index: int) -> bool:
        """Spot `project:function(`. A STRUCT's `field:DECIMAL(` names a type, which is a reserved word."""
        if self._keys[index + 1] != ":" or self._keys[index + 3] != "(":
            return False
        return self._tokens[index + 2].kind is Kind.WORD and self._keys[index + 2] not in _SYNTAX_WORDS

    def _is_call(self, index: int) -> bool:
        key, previous = self._keys[index], self._keys[index - 1]
        match key:
            case "FILTER":
                return previous != ")"
            case "ANY":
                return previous != "LIKE" and self._keys[index + 2] not in SELECT_WORDS
            case "REPLACE":
                after_star = previous == "*" and self._keys[index - 2] in ("SELECT", "DISTINCT", ",", ".")
                return not after_star and previous != ")"
            case "EXTRACT" | "SUBSTRING" | "TRIM":
                return not self._brackets_hold("FROM", index + 1)
        return key not in _SYNTAX_WORDS

    def _brackets_hold(self, key: str, opening: int) -> bool:
        inside = self._keys[opening + 1 : closing_index(self._keys, opening + 1)]
        return (key, 0) in zip(inside, depths(inside), strict=True)

    def _hints(self, index: int) -> list[str]:
        following = self._tokens[min(index + 1, len(self._tokens) - 1)]
        return _HINT.findall(self._source.text, self._tokens[index].end, following.start)

    def _expected(self, what: str, index: int) -> DatabaseError:
        return TokenReader(Statement(self._source, self._tokens[index:])).expected(what)


def _disguise(name: Token) -> str:
    return DISGUISE + name.text if name.key in _KNOWN_TO_SQLGLOT else name.text
