"""RunQueue valid text into text that is nearly valid, or not at all."""

import re

_PIECE = re.compile(r"""\s*(?:'[^'\n]*'|\w+|\S)""")
_AWKWARD = [
    *"()[]{}<>,;.*@$'\"`\\-+/=:?#%\n\r\t\0\ufeff，²٣İß杭🙂\ud800",
    *["--", "/*", "*/", "${", "${x}", "$[", "()", "''", "``", "NULL", "BEGIN", "END", "AS", "IF (", "ELSE"],
    *["0", "-1", "1.5", "1e999", "99999", "2147483648", "9223372036854775808", "9" * 5000, "x" * 300],
]


def damage(draw, text, relatives):
    """Make a few edits. Pieces of `relatives` fit the same grammar, so they reach deeper than noise does."""
    pieces = _PIECE.findall(text)
    for _ in range(draw.choice([1, 1, 1, 2, 2, 4])):
        start = draw.randrange(len(pieces) + 1)
        end = start + draw.choice([0, 1, 1, 1, 2, 5])
        pieces[start:end] = _replacement(draw, pieces[start:end], _PIECE.findall(draw.choice(relatives)))
    return "".join(pieces[: draw.randrange(len(pieces) + 1)] if draw.random() < 0.08 else pieces)


def jumble(draw, relatives):
    """Make text with no valid original."""
    pieces = [*_PIECE.findall(" ".join(draw.choices(relatives, k=3))), *draw.choices(_AWKWARD, k=9)]
    return " ".join(draw.choices(pieces, k=draw.randrange(12)))


def _replacement(draw, old, donor):
    match draw.randrange(7):
        case 0:
            return []
        case 1:
            return old * 2
        case 2:
            return [draw.choice(["", " "]) + draw.choice(_AWKWARD)]
        case 3:
            text = "".join(old)
            cut = draw.randrange(len(text) + 1)
            return [text[:cut], draw.choice(_AWKWARD), text[cut + draw.randrange(2) :]]
        case 4:
            return [" (", *old, ")"]
        case _:
            start = draw.randrange(len(donor))
            return [" ", *donor[start : start + draw.choice([1, 1, 2, 3, 6])], " "]
