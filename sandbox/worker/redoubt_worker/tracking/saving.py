"""Pickles groups of keys, and loads them again.

Saved values name this module and its functions _make_function, _make_cell and _fill.
"""

import functools
import importlib
import io
import marshal
import pickle
import sys
import time
import types
from dataclasses import dataclass, field
from typing import IO, Any

from . import kinds, store
from .kinds import ATOMS, ident
from .namespace import Namespace

# A copy of these would have lost its tie to a file, a process or the page.
_TIED_PACKAGES = {
    *("asyncio", "comm", "concurrent", "ipywidgets", "matplotlib", "mmap", "multiprocessing"),
    *("subprocess", "tempfile", "threading", "tqdm", "traitlets", "redoubt_worker", "IPython"),
}
# Pickle would run these.
_HOOKS = frozenset(
    {"__reduce__", "__reduce_ex__", "__getstate__", "__setstate__", "__getattr__", "__del__"}
    | {"__getattribute__", "__getnewargs__", "__getnewargs_ex__"}
)
_CONTAINER_HOOKS = frozenset({"__iter__", "items", "append", "extend", "__setitem__"})


class UnfitError(Exception):
    pass


@dataclass
class Unit:
    """Keys that have to be copied together."""

    keys: list[str]
    # Functions and classes that are older than the execution are named, not copied.
    anchors: dict[int, str] = field(default_factory=dict)
    held_by_anchors: frozenset[int] = frozenset()


class _Sink:
    def __init__(self, file: IO[bytes], room: int, deadline: float) -> None:
        self._file, self._room, self._deadline = file, room, deadline

    def write(self, data: Any) -> None:
        view = data.raw() if isinstance(data, pickle.PickleBuffer) else memoryview(data)
        self._room -= view.nbytes
        if self._room < 0 or time.monotonic() > self._deadline:
            raise UnfitError
        self._file.write(view)


def _make_function(code: bytes, cells: tuple[Any, ...]) -> types.FunctionType:
    return types.FunctionType(
        marshal.loads(code), vars(sys.modules[kinds.USER_MODULE]), closure=cells
    )


def _fill(target: object, members: dict[str, Any]) -> None:
    for name, value in members.items():
        setattr(target, name, value)


def _make_cell() -> Any:
    return types.CellType()


@functools.cache
def _pickler_class() -> Any:
    try:
        base = importlib.import_module("cloudpickle").CloudPickler
    except Exception:
        base = pickle.Pickler

    class Pickler(base):  # type: ignore[misc, valid-type]
        def __init__(self, sink: _Sink, unit: Unit, names: dict[str, Any]) -> None:
            super().__init__(sink, protocol=5)
            self.guard = _Guard(unit)
            self._names = names

        def persistent_id(self, value: Any) -> object:
            return None if type(value) in ATOMS else self.guard.admit(value)

        def reducer_override(self, value: Any) -> Any:
            # cloudpickle would give a function a copy of the globals, and so bind them early.
            if type(value) is types.FunctionType and value.__globals__ is self._names:
                fields = ("__name__", "__qualname__", "__doc__", "__defaults__", "__kwdefaults__")
                state = {n: getattr(value, n) for n in (*fields, "__annotations__", "__dict__")}
                arguments = marshal.dumps(value.__code__), value.__closure__
                return _make_function, arguments, state, None, None, _fill
            if type(value) is types.CellType:
                return _make_cell, (), {"cell_contents": value.cell_contents}, None, None, _fill
            if base is pickle.Pickler:
                if issubclass(type(value), type) and kinds.module_of(value) == kinds.USER_MODULE:
                    raise UnfitError  # it would be saved as a name, which may mean another class
                return NotImplemented
            return super().reducer_override(value)

    return Pickler


class _Guard:
    """Sees each object before pickle does, and refuses what a copy would get wrong."""

    def __init__(self, unit: Unit) -> None:
        self.views_may_part = False
        self._unit = unit
        self._shared = dict(kinds.shared_objects())
        self._buffers: dict[int, Any] = {}
        self._fit: set[type] = {tuple, list, dict, set, frozenset}

    def admit(self, value: Any) -> object:
        number, kind = ident(value), type(value)
        if number in self._unit.anchors:
            return "key", self._unit.anchors[number]
        if number in self._shared:
            return "member", *self._shared[number]
        if issubclass(kind, types.ModuleType):
            return "module", kinds.members(value)["__name__"]
        if number in self._unit.held_by_anchors and kind is not tuple:
            raise UnfitError
        if kind is bytearray or issubclass(kind, kinds.loaded("numpy", "ndarray") or ()):
            self._check_array(value)
        if kind not in self._fit:
            self._check_kind(kind)
            self._fit.add(kind)
        return None

    def _check_array(self, array: Any) -> None:
        root = array
        while getattr(root, "base", None) is not None:
            root = root.base
        root = root.obj if type(root) is memoryview else root
        first = self._buffers.setdefault(ident(root), (array, root))[0]
        if type(root).__module__ == "mmap" or (first is not array and not self.views_may_part):
            raise UnfitError

    @staticmethod
    def _check_kind(kind: type) -> None:
        is_file = issubclass(kind, io.IOBase) and kind not in (io.BytesIO, io.StringIO)
        hooks = _HOOKS | _CONTAINER_HOOKS if issubclass(kind, (list, dict, set)) else _HOOKS
        for base in kind.__mro__:
            if kinds.is_users(base) and not issubclass(kind, tuple) and hooks & vars(base).keys():
                raise UnfitError
            if is_file or kind in (memoryview, object) or kinds.package_of(base) in _TIED_PACKAGES:
                raise UnfitError


def dump(file: IO[bytes], unit: Unit, namespace: Namespace, room: int, seconds: float) -> bool:
    """Appends the unit, or nothing."""
    start = file.tell()
    pickler = _pickler_class()(_Sink(file, room, time.monotonic() + seconds), unit, namespace.names)
    values = {key: namespace.get(key) for key in unit.keys}
    try:
        # Results last: what a cell shows is often a view, which is not worth giving up for.
        pickler.dump({key: value for key, value in values.items() if not key.startswith("Out[")})
        pickler.guard.views_may_part = True
        pickler.dump(values)
    except Exception:
        file.seek(start)
        file.truncate()
        return False
    return True


def load(name: str, namespace: Namespace) -> dict[str, Any]:
    class Unpickler(pickle.Unpickler):
        def persistent_load(self, reference: Any) -> Any:
            kind, name, *member = reference
            if kind == "key":
                return namespace.names[name]
            module = importlib.import_module(name)
            return getattr(module, member[0]) if member else module

    values: dict[str, Any] = {}
    with store.reading(name) as file:
        while file.peek(1):
            unpickler = Unpickler(file)
            unpickler.load()
            values |= unpickler.load()
    return values
