"""The files of the last release, from git's history."""

import subprocess
from pathlib import Path

LAST_COMMIT_OF_FORMAT_1 = "f21e15a"


def extract(folder, *paths):
    archive = ["git", "archive", LAST_COMMIT_OF_FORMAT_1, *paths]
    files = subprocess.run(archive, cwd=Path(__file__).parents[2], check=True, stdout=subprocess.PIPE).stdout
    subprocess.run(["tar", "-x"], cwd=folder, check=True, input=files)
