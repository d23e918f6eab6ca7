"""The package stays easy to find one's way in."""

import ast
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PACKAGE = ROOT / "airflow_maxcompute"
FOLDERS = sorted({file.parent.relative_to(PACKAGE).as_posix() for file in PACKAGE.rglob("*.py")})
REGISTRIES = ("engine/compiler", "engine/functions", "engine/statements")


@pytest.mark.parametrize("folder", FOLDERS)
def test_a_folder_says_what_lives_there_and_is_small(folder):
    assert ast.get_docstring(ast.parse((PACKAGE / folder / "__init__.py").read_text(encoding="utf-8")))
    assert folder in REGISTRIES or len([*(PACKAGE / folder).glob("[!_]*.py")]) <= 20, "split it by topic"


@pytest.mark.parametrize("page", ["how-it-works.md", "development.md"])
def test_the_files_that_a_page_names_exist(page):
    text = (ROOT / "docs" / page).read_text(encoding="utf-8")
    named = re.findall(r"`((?!site/)[a-z_]+/(?:[a-z_]+/)*(?:\w+\.\w+)?|\w+\.py)`", text)
    assert len(named) > 20
    assert [path for path in named if not ((PACKAGE / path).exists() or (ROOT / path).exists())] == []
