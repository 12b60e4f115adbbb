"""Python environments for the worker, made from the one that runs the tests, with no download."""

import subprocess
import sys
import sysconfig
from pathlib import Path

import IPython

PACKAGES = Path(IPython.__file__).parents[1]


def make_venv(folder, wanted=lambda name: True):
    """A venv that has those of this Python's packages that are `wanted`. Returns its python."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", str(folder)], check=True)
    site = Path(
        sysconfig.get_path(
            "purelib",
            "venv" if sys.version_info >= (3, 11) else "posix_prefix",
            vars={"base": str(folder)},
        )
    )
    for package in PACKAGES.iterdir():
        if wanted(package.name):
            (site / package.name).symlink_to(package)
    return folder / "bin/python"
