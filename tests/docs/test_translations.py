"""A translation has the code blocks of its English page, so the tests of that page hold for both."""

import pytest

from tests.docs.code_blocks import ROOT, code_blocks

SUFFIX = ".zh-CN.md"
TRANSLATIONS = sorted([*ROOT.glob(f"*{SUFFIX}"), *(ROOT / "docs").rglob(f"*{SUFFIX}")])

pytestmark = pytest.mark.parametrize("translation", TRANSLATIONS, ids=lambda path: path.name)


def original(translation):
    return translation.with_name(translation.name.replace(SUFFIX, ".md"))


def test_the_code_blocks_are_the_english_ones(translation):
    chinese, english = (page.read_text(encoding="utf-8") for page in (translation, original(translation)))
    assert code_blocks(chinese) == code_blocks(english) != []


def test_it_links_to_the_english_page(translation):
    assert f"]({original(translation).name})" in translation.read_text(encoding="utf-8")
