"""The leading `'` that keeps text in a CSV file from being taken for a formula, or for NULL.

Text that already has such marks gets one more, so taking one off always gives the text back.
"""

from __future__ import annotations

import re

NULL = r"\N"

# These patterns are also given to Arrow, whose regular expressions have no lookahead.
RISKY = r"^'*(?:[=+\-@\t\r][\s\S]*|\\N)$"
NUMBER = r"^'*[+-]?[0-9]*\.?[0-9]+$"


def guarded(text: str) -> str:
    return f"'{text}" if re.fullmatch(RISKY, text) and not re.fullmatch(NUMBER, text) else text
