"""The tour, as `make demo` runs it."""

import os
import subprocess
import sys

from harness import REDOUBT, ROOT


def test_the_tour_keeps_its_claims(base):
    command = [sys.executable, ROOT / "tools/demo.py", REDOUBT, ROOT / "notebooks/tour.ipynb", base]
    env = os.environ | {"XDG_STATE_HOME": str(base / "state")}
    result = subprocess.run(command, capture_output=True, text=True, env=env)
    assert result.returncode == 0, result.stdout + result.stderr
    assert result.stdout.count("\nok ") == 4
