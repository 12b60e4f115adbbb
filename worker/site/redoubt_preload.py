"""Imports the modules that --preload names. It may be any Python from 3.8."""

import os
import sys

CANNOT_PRELOAD = 125

PACKAGES: "set[str]" = set()  # all that it has loaded


def import_all(variable: str) -> "list[str]":
    """Returns the files, outside the environment, that it has loaded."""
    before, folder = set(sys.modules), os.getcwd()
    sys.path.append(folder)
    for name in os.environ.pop(variable, "").split():
        try:
            __import__(name)
        except BaseException as error:
            text = f"cannot preload {name}: {type(error).__name__}: {error}\n"
            os.write(2, text.encode(errors="replace"))
            os._exit(CANNOT_PRELOAD)
    sys.path[:] = [path for path in sys.path if path is not folder]
    PACKAGES.update(name.partition(".")[0] for name in sys.modules.keys() - before)
    modules = [module for name, module in sys.modules.items() if name not in before]
    files = [vars(each).get("__file__") for each in modules if type(each) is type(sys)]
    prefixes = (sys.prefix + "/", sys.base_prefix + "/")
    return [file for file in files if isinstance(file, str) and not file.startswith(prefixes)]
