"""The user's own settings, startup files and extensions; see sandbox/policy/ipython_dir.h."""

import os
import sys
import tokenize
from typing import Any

from traitlets.config import Application

_FOLDER = "/run/redoubt/ipython"
_PROFILE = f"{_FOLDER}/profile_default"
_STARTUP = f"{_PROFILE}/startup"


def load(app: Any) -> None:
    """Options on the command line go before its settings."""
    if not os.path.isdir(_FOLDER):
        return
    for name in ("ipython_config.py", "ipython_kernel_config.py"):
        Application.load_config_file(app, name, _PROFILE)
    sys.path.append(f"{_FOLDER}/extensions")


def run_startup_files(app: Any) -> None:
    """The next cell tells of those that fail."""
    failures: list[str] = []

    def tell(_: object) -> None:
        while failures:
            print(failures.pop(0), file=sys.stderr)

    for name in sorted(os.listdir(_STARTUP) if os.path.isdir(_STARTUP) else []):
        path = f"{_STARTUP}/{name}"
        try:
            with tokenize.open(path) as file:
                code = app.shell.transform_cell(file.read())
            app.shell.user_ns["__file__"] = path
            app.shell.ex(compile(code, path, "exec", dont_inherit=True))
        except (Exception, SystemExit) as error:
            failures.append(f"[redoubt] Your startup file {name} has failed: {error!r}")
        app.shell.user_ns.pop("__file__", None)
    if failures:
        app.shell.events.register("pre_run_cell", tell)
