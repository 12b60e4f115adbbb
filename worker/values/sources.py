"""What the files of the user's own modules held when they were imported.

A replay imports a module as its file is then, which need not be as it was.
"""

import hashlib
import os
import sys
from typing import Any

from . import kinds

_imported: dict[str, tuple[object, bytes]] = {}  # by path; each import and reload makes a new spec
_module_count = 0


def describe(path: object, members: dict[str, Any]) -> object:
    """`members` are those of the module, or the globals of a script."""
    if type(path) is not str or not kinds.is_local_file(path):
        return None
    spec = members.get("__spec__")
    try:
        if spec is None:
            status = os.stat(path)
            return status.st_size, status.st_mtime_ns | 1  # publishing it flips that bit
        if path not in _imported or _imported[path][0] is not spec:
            with open(path, "rb") as file:
                _imported[path] = spec, hashlib.sha256(file.read()).digest()
    except (OSError, ValueError):
        return None
    return _imported[path][1]


def note_imports() -> None:
    """Before the rest of the cell can change their files."""
    global _module_count
    names = list(sys.modules)
    for name in filter(kinds.is_local, names[_module_count:]):
        members = kinds.members(sys.modules[name])
        describe(members["__file__"], members)
    _module_count = len(names)
