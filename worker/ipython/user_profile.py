"""The user's own settings, startup files and extensions; see sandbox/policy/ipython_dir.h."""

import os
import sys
from typing import Any

from traitlets.config import Application

_FOLDER = "/run/redoubt/ipython"
_PROFILE = f"{_FOLDER}/profile_default"


def load(app: Any) -> None:
    """Options on the command line go before its settings."""
    if not os.path.isdir(_FOLDER):
        return
    for name in ("ipython_config.py", "ipython_kernel_config.py"):
        Application.load_config_file(app, name, _PROFILE)
    sys.path.append(f"{_FOLDER}/extensions")


def run_startup_files(app: Any) -> None:
    if os.path.isdir(startup := f"{_PROFILE}/startup"):
        for name in sorted(os.listdir(startup)):
            try:
                app._exec_file(f"{startup}/{name}")
            except Exception:
                app.shell.showtraceback()
