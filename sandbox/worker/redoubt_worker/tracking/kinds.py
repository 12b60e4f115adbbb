"""Tells the user's code from libraries', and objects that can change from those that cannot."""

import functools
import os
import sys
import types
from collections.abc import Callable, Iterator
from typing import Any

USER_MODULE = "__main__"
CELL_MARK = "ipykernel_"  # in the file name of each cell; see compiler.py
WORKER_FOLDER = "/.redoubt/"  # as in sandbox/payload.h

# An object's address. Unlike id() it raises no audit event.
ident: Callable[[object], int] = object.__hash__

ATOMS = frozenset(
    {type(None), bool, int, float, complex, str, bytes, range, type(...), type(NotImplemented)}
)
_LIBRARY_FOLDERS = (os.path.dirname(os.__file__), WORKER_FOLDER)
# Objects of libraries that hold hidden state, which is followed on its own.
_SHARED = (
    ("random", "_inst"),
    ("numpy.random.mtrand", "_rand"),
    ("matplotlib", "rcParams"),
    ("os", "environ"),
    ("sys", "path"),
    ("sys", "modules"),
    ("sys", "argv"),
    ("sys", "stdout"),
    ("sys", "stderr"),
)


def members(module: object) -> dict[str, Any]:
    """Without waking a module that loads itself on first use."""
    found: dict[str, Any] = object.__getattribute__(module, "__dict__")
    return found


def loaded(module: str, name: str) -> Any:
    """A member of a module, or None if that is not imported."""
    found = sys.modules.get(module)
    return members(found).get(name) if isinstance(found, types.ModuleType) else None


def module_of(kind: type) -> str:
    name = type.__getattribute__(kind, "__module__")
    return name if type(name) is str else ""


def package_of(kind: type) -> str:
    return module_of(kind).partition(".")[0]


@functools.cache
def _is_local_file(path: str) -> bool:
    return "-packages/" not in path and not path.startswith(_LIBRARY_FOLDERS)


def is_local(module: str) -> bool:
    """Whether it is one of the user's own files, whose variables count like those of cells."""
    path = loaded(module, "__file__")
    return type(path) is str and path.endswith(".py") and _is_local_file(path)


def is_users(kind: type) -> bool:
    module = module_of(kind)
    return module == USER_MODULE or is_local(module)


def shared_objects() -> Iterator[tuple[int, tuple[str, str]]]:
    for place in _SHARED:
        if (value := loaded(*place)) is not None:
            yield ident(value), place


def is_made_for_user(function: types.FunctionType) -> bool:
    """Whether a library has made this function, as a decorator does, so that it may hold state."""
    if function.__code__.co_filename.startswith(WORKER_FOLDER):
        return False
    return function.__module__ == USER_MODULE or "<locals>" in function.__qualname__


def frame_extras(frame: object) -> dict[str, Any]:
    """The attributes that the user has put on a pandas value, which its pickle leaves out."""
    found = members(frame).items()
    return {n: v for n, v in found if n[:1] != "_" and package_of(type(v)) != "pandas"}


def home_of(function: types.FunctionType) -> object:
    """The name of the module whose globals it has. %run takes that name out of a script's."""
    return function.__globals__.get("__name__", function.__module__)
