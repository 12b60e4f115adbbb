"""Runs on the host, in the Python under question: can it host the worker, and where does it live?

Prints NUL-separated fields: what is wrong (empty if nothing), the executable, then each path that
it needs, an empty field, and the paths that all this depends on. It imports nothing from the
working folder, and must parse in any Python 3.
"""

import sys

if sys.path and not sys.path[0]:
    del sys.path[0]

import os
import site
from importlib.machinery import PathFinder


class OwnModulesOnly:
    """An editable install puts on the path a folder to which a cell may have added a module."""

    @staticmethod
    def find_spec(name: str, path: "list[str] | None" = None, target: object = None) -> object:
        if name in ("sitecustomize", "usercustomize"):
            homes = (sys.prefix + "/", sys.base_prefix + "/", site.USER_SITE or sys.prefix)
            spec = PathFinder.find_spec(name, [p for p in sys.path if p.startswith(homes)])
            if not spec:
                raise ImportError(name=name)
            return spec
        return None


sys.meta_path.insert(0, OwnModulesOnly)  # type: ignore[arg-type]
site.main()


def ipython_version(package: str) -> "list[int]":
    """Read from the package's metadata folder, since importing it takes ten times as long."""
    for name in os.listdir(os.path.dirname(package)):
        if name.lower().startswith("ipython-") and name.endswith("-info"):
            return [int(part) for part in name.split("-")[1].split(".")[:2] if part.isdigit()]
    return []


def problem() -> str:
    if list(sys.version_info[:2]) < [3, 10]:
        return "is older than Python 3.10"
    for finder in sys.meta_path:
        spec = finder.find_spec("IPython", None) if hasattr(finder, "find_spec") else None
        if spec and spec.origin:
            version = ipython_version(os.path.dirname(spec.origin))
            return "has an IPython older than 8.5" if version and version < [8, 5] else ""
    return "has no IPython"


def editables() -> "list[str]":
    """By setuptools' hook for `pip install -e`."""
    hooks = [module for name, module in sys.modules.items() if name.startswith("__editable__")]
    places = [path for hook in hooks for path in getattr(hook, "MAPPING", {}).values()]
    return [path + suffix for path in places for suffix in ("", ".py")]


def paths() -> "list[str]":
    found = [sys.executable, sys.prefix, sys.base_prefix, sys.exec_prefix, sys.base_exec_prefix]
    found += sys.path
    return [path for path in found + editables() if os.path.isabs(path) and os.path.exists(path)]


def named_in(folder: str, name: str) -> "list[str]":
    """The folders of a .pth file. site passes over those that are not there yet."""
    try:
        with open(os.path.join(folder, name), "rb") as file:
            lines = [os.fsdecode(line).rstrip() for line in file]
    except OSError:
        return []
    return [os.path.join(folder, line) for line in lines if not line.startswith(("#", "import"))]


def watched() -> "list[str]":
    programs = os.path.dirname(sys.executable)
    found = [os.path.join(folder, "pyvenv.cfg") for folder in (programs, os.path.dirname(programs))]
    for folder in [site.USER_SITE or "", *site.getsitepackages()]:
        found.append(folder)
        for name in os.listdir(folder) if os.access(folder, os.R_OK) else []:
            if name.endswith(".pth") or name.startswith("__editable__"):
                found.append(os.path.join(folder, name))
            found += named_in(folder, name) if name.endswith(".pth") else []
    return [path for path in found + sys.path + editables() if path]


fields = [problem(), sys.executable, *paths(), "", *watched(), ""]
sys.stdout.buffer.write(b"\0".join(map(os.fsencode, fields)))
