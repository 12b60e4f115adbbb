"""Redoubt as pip installs it."""

import json
import os
import subprocess
import sys
from pathlib import Path


def install_in_venv(folder, requirement, python=sys.executable):
    """A venv over that Python's packages, with no index to fetch from. Returns its python."""
    subprocess.run([python, "-m", "venv", "--system-site-packages", folder], check=True)
    pip = [folder / "bin/python", "-m", "pip", "install", "--quiet", "--no-index", requirement]
    pip.append("--no-build-isolation")  # hatchling is the system's
    subprocess.run(pip, check=True, cwd=folder, env=without_checkout())
    return folder / "bin/python"


def without_checkout():
    """The environment, less what leads to this tree or its build."""
    ours = ("PYTHONPATH", "REDOUBT", "MAKEFLAGS", "MAKELEVEL", "MFLAGS")
    return {name: value for name, value in os.environ.items() if name not in ours}


def assert_tour_ran(path):
    """Its outputs show a plot, a blocked connection, a crash and the variables after that."""
    cells = json.loads(Path(path).read_text())["cells"]
    first, plot, blocked, crash, last = (c["outputs"] for c in cells if c["cell_type"] == "code")
    assert "image/png" in plot[-1]["data"]
    assert "blocked" in "".join(blocked[0]["text"])
    assert crash[-1]["ename"] == "InterpreterCrashed"
    assert last[-1]["data"] == first[-1]["data"]
