"""Tells the user's code from libraries', and objects that can change from those that cannot."""

import builtins
import functools
import io
import os
import sys
import threading
import types
from collections.abc import Callable, Iterator
from typing import Any

USER_MODULE = "__main__"
CELL_MARK = "ipykernel_"  # in the file name of each cell; see compiler.py
WORKER_FOLDER = "/.redoubt/"  # as in sandbox/python/embedded.h

# An object's address. Unlike id() it raises no audit event.
ident: Callable[[object], int] = object.__hash__

ATOMS = frozenset(
    {type(None), bool, int, float, complex, str, bytes, range, type(...), type(NotImplemented)}
)
LOCKS = type(threading.Lock()), type(threading.RLock())
# Their objects hold only data, and give it to pickle without side effects.
PLAIN_PACKAGES = {
    "array", "collections", "dataclasses", "datetime", "decimal", "fractions", "numpy", "pandas",
    "pathlib", "random", "re", "scipy", "sklearn", "uuid",
}  # fmt: skip
# Their objects stand for a file, a process or the page, which no pickle shows.
_OPAQUE_PACKAGES = {
    "IPython", "_asyncio", "_socket", "asyncio", "comm", "dbm", "h5py", "ipywidgets", "mmap",
    "multiprocessing", "redoubt_worker", "subprocess", "tempfile", "tqdm", "traitlets",
}  # fmt: skip
_OPAQUE_TYPES = (
    io.IOBase, threading.Thread, types.GeneratorType, types.CoroutineType, types.FrameType,
    types.AsyncGeneratorType, types.TracebackType, memoryview,
)  # fmt: skip
# Pickle would run these.
_HOOKS = frozenset(
    {"__reduce__", "__reduce_ex__", "__getstate__", "__setstate__", "__getattr__", "__del__"}
    | {"__getattribute__", "__getnewargs__", "__getnewargs_ex__"}
)
_CONTAINER_HOOKS = frozenset({"__iter__", "items", "append", "extend", "__setitem__"})
_FILES = (io.TextIOWrapper, io.BufferedReader, io.BufferedWriter, io.BufferedRandom, io.FileIO)
_LIBRARY_FOLDERS = (os.path.dirname(os.__file__), WORKER_FOLDER)
# Objects of libraries that hold hidden state, which is followed on its own.
_SHARED = (
    ("random", "_inst"),
    ("numpy.random.mtrand", "_rand"),
    ("torch", "default_generator"),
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
    return members(found).get(name) if issubclass(type(found), types.ModuleType) else None


def module_of(kind: type) -> str:
    name = type.__getattribute__(kind, "__module__")
    return name if type(name) is str else ""


def package_of(kind: type) -> str:
    return module_of(kind).partition(".")[0]


@functools.cache
def is_local_file(path: str) -> bool:
    return "-packages/" not in path and not path.startswith(_LIBRARY_FOLDERS)


def is_local(module: str) -> bool:
    """Whether it is one of the user's own files, whose variables count like those of cells."""
    path = loaded(module, "__file__")
    return type(path) is str and path.endswith(".py") and is_local_file(path)


def is_users(kind: type) -> bool:
    module = module_of(kind)
    return module == USER_MODULE or is_local(module)


def list_own_members(module: object) -> dict[str, Any] | None:
    """For a module that was made like any other object, and that no import would give."""
    found = members(module)
    name = found.get("__name__")
    if type(module) is not types.ModuleType or type(name) is not str or name in sys.modules:
        return None
    return {key: value for key, value in found.items() if not key.startswith("__")}


def library_of(module: str) -> str:
    """The package that a module is part of, or is the native half of."""
    package = module.partition(".")[0]
    return package[1:] if package[:1] == "_" and package[1:] in sys.modules else package


def is_opaque(kind: type) -> bool:
    if module_of(kind) in ("IPython.utils.text", "IPython.utils.capture", "IPython.core.display"):
        return False
    bases = type.__getattribute__(kind, "__mro__")
    return not _OPAQUE_PACKAGES.isdisjoint(map(package_of, bases)) or (
        issubclass(kind, _OPAQUE_TYPES) and kind not in (io.BytesIO, io.StringIO)
    )


def has_users_hooks(kind: type) -> bool:
    hooks = _HOOKS | _CONTAINER_HOOKS if issubclass(kind, (list, dict, set)) else _HOOKS
    return not issubclass(kind, tuple) and any(
        is_users(base) and hooks & vars(base).keys() for base in kind.__mro__
    )


def describe_closed_file(value: Any) -> tuple[Any, ...] | None:
    """All that is left of one that open() has given: its name, mode, buffering and encoding."""
    kind = type(value)
    buffer = value.buffer if kind is io.TextIOWrapper else value
    raw = buffer.raw if type(buffer) in _FILES[1:4] else buffer
    if type(raw) is not io.FileIO or not raw.closed:
        return None
    return raw.name, value.mode, -(raw is not value), getattr(value, "encoding", None)


def storage_of(tensor: Any) -> tuple[int, int] | None:
    """The address and the size of its memory, if it has any."""
    torch = sys.modules["torch"]
    if type(tensor) not in (torch.Tensor, torch.nn.Parameter) or tensor.layout != torch.strided:
        return None
    storage = tensor.untyped_storage()
    return (storage.data_ptr(), storage.nbytes()) if storage.nbytes() else None


def shared_objects() -> Iterator[tuple[int, tuple[str, str]]]:
    for place in _SHARED:
        if (value := loaded(*place)) is not None:
            yield ident(value), place
    yield ident(vars(builtins)), ("builtins", "__dict__")


def is_given_to_exec(table: dict[Any, Any]) -> bool:
    """Whether a dict holds the variables of some code, and is no module's."""
    return "__builtins__" in table and "__spec__" not in table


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


def find_library(module: object) -> str | None:
    """None unless that is the name of a library's module which has been imported."""
    if type(module) is not str or module == USER_MODULE or is_local(module):
        return None
    return library_of(module) if module in sys.modules else None
