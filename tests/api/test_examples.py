"""The manual's examples print what their comments say."""

import os
import shutil
import subprocess
import sys

import nbformat
import pytest

from harness import PATIENCE, ROOT
from manual import list_examples, promised_by

PAGES = "agents.md", "snapshots.md"
EXAMPLES = [each for page in PAGES for each in list_examples(page) if "import redoubt" in each]


def run(program):
    env = os.environ | {"PYTHONPATH": str(ROOT / "python")}
    command = [sys.executable, "-c", program]
    return subprocess.check_output(command, env=env, text=True, timeout=PATIENCE)


@pytest.mark.parametrize("number", range(5))
def test_an_example_prints_what_it_promises(number, folder):
    assert len(EXAMPLES) == 5
    shutil.copytree(ROOT / "notebooks", folder / "notebooks")
    assert run(EXAMPLES[number]) == promised_by(EXAMPLES[number]) != ""


def test_the_search_notebook_adopts_the_best_of_eight_fixes():
    cells = nbformat.read(ROOT / "notebooks/search.ipynb", as_version=4).cells
    printed = run("\n".join(cell.source for cell in cells if cell.cell_type == "code"))
    assert printed == "2 of 5 pass\n[2, 3, 4, 5, 1, 0, -1, -1]\n5 of 5 pass\n"
