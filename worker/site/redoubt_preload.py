"""Imports the modules that --preload names. It may be any Python from 3.8."""

import os
import sys

# As in sandbox/init/init.h.
LIBRARY = "/.redoubt/worker/preload.so"
CANNOT_PRELOAD = 125

PACKAGES: "set[str]" = set()  # all that it has loaded


def import_all(variable: str) -> None:
    """The working folder goes before the installed packages, as it does for cells."""
    before, folder = set(sys.modules), os.getcwd()
    installed = (i for i, path in enumerate(sys.path) if path.endswith("-packages"))
    sys.path.insert(next(installed, len(sys.path)), folder)
    for name in os.environ.pop(variable, "").split():
        try:
            __import__(name)
        except BaseException as error:
            text = f"cannot preload {name}: {type(error).__name__}: {error}\n"
            os.write(2, text.encode(errors="replace"))
            os._exit(CANNOT_PRELOAD)
    sys.path[:] = [path for path in sys.path if path is not folder]
    PACKAGES.update(name.partition(".")[0] for name in sys.modules.keys() - before)


def is_shadowed(folder: str) -> bool:
    """Whether code that searches there first would have found other modules than those loaded."""
    for name in [name for name in sys.modules if PACKAGES and "." not in name]:
        for path in (f"{folder}/{name}.py", f"{folder}/{name}/__init__.py"):
            if os.access(path, os.F_OK) and getattr(sys.modules[name], "__file__", path) != path:
                return True
    return False
