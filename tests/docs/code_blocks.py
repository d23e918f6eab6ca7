"""The fenced code blocks of a Markdown page."""

import re
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[2]


class Block(NamedTuple):
    language: str
    text: str


def code_blocks(markdown):
    return [Block(*parts) for parts in re.findall(r"^```(.*)\n((?s:.*?))^```$", markdown, re.MULTILINE)]


def blocks(markdown, language):
    return [block.text for block in code_blocks(markdown) if block.language == language]


def run_test(example, maxcompute):
    """Call the one test function that an example defines."""
    exec(example, names := {})
    [test] = [names[name] for name in names if name.startswith("test_")]
    test(maxcompute)
