"""The fenced code blocks and the tables of a Markdown page."""

import re
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[2]
DOCS = ROOT / "docs"


class Block(NamedTuple):
    language: str
    text: str


def code_blocks(markdown):
    return [Block(*parts) for parts in re.findall(r"^```(.*)\n((?s:.*?))^```$", markdown, re.MULTILINE)]


def blocks(markdown, language):
    return [block.text for block in code_blocks(markdown) if block.language == language]


def page(name, folder="reference"):
    return (DOCS / folder / name).read_text(encoding="utf-8")


def table(text, heading):
    """Return, for each row of the table under a heading, the code spans of each cell."""
    rows = re.search(rf"\| {re.escape(heading)} \|.*\n.*\n((?:\|.*\n)+)", text)[1].splitlines()
    return [[re.findall(r"`(.+?)`", cell) for cell in row.split("|")[1:]] for row in rows]


def run_test(example, maxcompute):
    """Call the one test function that an example defines."""
    exec(example, names := {})
    [test] = [names[name] for name in names if name.startswith("test_")]
    test(maxcompute)
