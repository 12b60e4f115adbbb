"""The manual's examples print what their comments say."""

import os
import shutil
import subprocess
import sys

import pytest

from harness import PATIENCE, ROOT
from manual import list_examples, promised_by

EXAMPLES = [each for each in list_examples("agents.md") if "import redoubt" in each]


@pytest.mark.parametrize("number", range(3))
def test_an_example_prints_what_it_promises(number, folder):
    assert len(EXAMPLES) == 3
    shutil.copytree(ROOT / "notebooks", folder / "notebooks")
    env = os.environ | {"PYTHONPATH": str(ROOT / "python")}
    command = [sys.executable, "-c", EXAMPLES[number]]
    printed = subprocess.check_output(command, env=env, text=True, timeout=PATIENCE)
    assert printed == promised_by(EXAMPLES[number]) != ""
