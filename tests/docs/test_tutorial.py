"""The tutorial works as it is written. The page is the only source of its files, commands and output."""

import pytest

from tests.docs.code_blocks import ROOT, code_blocks
from tests.docs.tutorial_reader import Reader, matches

TUTORIAL = (ROOT / "docs" / "tutorial.md").read_text(encoding="utf-8")
# The `sh` blocks make and activate a virtual environment. Installing into one is left to tests/packaging.
STEPS = [block for block in code_blocks(TUTORIAL) if block.language != "sh"]


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_the_tutorial_from_start_to_end(tmp_path):
    folder, home = tmp_path / "shop", tmp_path / "home"
    folder.mkdir()
    home.mkdir()
    with Reader(folder, home) as reader:
        for step in STEPS:
            reader.follow(step)
    assert list(home.iterdir()) == [], "the page says that deleting the folder removes everything"


@pytest.mark.parametrize(
    ("shown", "output", "expected"),
    [
        ("| 2027-01-02 07:00:41+08:00 | 0.010 |", "| 2030-05-06 10:11:12+08:00   | 1.250 |", True),
        ("...\nb\n...", "a\nb\nc\nd", True),
        ("...\nb\n...", "a\nbc\nd", False),
        ("| 1 | 20260301 |", "| 1 | 20260302 |", False),
        ("| 1 |", "| 1 |\n| 1 |", False),
        ("2 passed in 2.81s", "1 failed, 2 passed in 2.81s", False),
        ("", "FAILED", False),
    ],
)
def test_only_what_varies_may_differ_from_the_page(shown, output, expected):
    assert matches(shown, output) is expected
