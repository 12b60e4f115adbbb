"""Pickles groups of keys, and loads them again.

Saved values name this module and its functions that start with _make or _fill.
"""

import functools
import importlib
import io
import marshal
import os
import pickle
import sys
import time
import types
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import IO, Any

from ..native.addresses import address_of
from ..protocol import passwords
from ..values import kinds, library_objects
from ..values.kinds import ATOMS, ident
from ..values.known_libraries import is_known
from ..values.namespace import Namespace
from ..values.reachability import explore
from . import copy_on_write, store
from .borrowed_columns import Lenders

_NAME_IN_FORMAT_1 = "redoubt_worker.tracking.saving"
# A copy of these would have lost its tie to a file, a process or the page.
_TIED_PACKAGES = {
    *("asyncio", "comm", "concurrent", "ipywidgets", "mmap", "multiprocessing"),
    *("subprocess", "tempfile", "threading", "tqdm", "traitlets", "redoubt_worker", "IPython"),
}
_REFERENCES_TO_DICT = 2  # its object's, and the one that it takes to count them
_TENSOR_HOOKS = "_backward_hooks", "_post_accumulate_grad_hooks"


class UnfitError(Exception):
    pass


@dataclass
class Unit:
    """Keys that have to be copied together."""

    keys: list[str]
    # Functions and classes that are older than the execution are named, not copied.
    anchors: dict[int, str] = field(default_factory=dict)
    held_by_anchors: frozenset[int] = frozenset()
    has_columns: bool = False  # of polars or pyarrow
    has_functions: bool = False  # of cells


class _Sink:
    def __init__(self, file: IO[bytes], room: int, deadline: float) -> None:
        self._file, self._room, self._deadline = file, room, deadline

    def write(self, data: Any) -> None:
        view = data.raw() if isinstance(data, pickle.PickleBuffer) else memoryview(data)
        self._room -= view.nbytes
        if self._room < 0 or time.monotonic() > self._deadline or passwords.are_in(view):
            raise UnfitError
        self._file.write(view)


def _make_function(
    code: bytes, cells: tuple[Any, ...], names: dict[str, Any] | None = None
) -> types.FunctionType:
    names = vars(sys.modules[kinds.USER_MODULE]) if names is None else names
    function = types.FunctionType(marshal.loads(code), names, closure=cells)
    function.__module__ = kinds.USER_MODULE  # the dict may still be empty
    return function


def _has_own_namespace(function: types.FunctionType) -> bool:
    names = function.__globals__
    return kinds.is_given_to_exec(names) and names.get("__name__") == kinds.USER_MODULE


def _fill(target: object, members: dict[str, Any]) -> None:
    for name, value in members.items():
        setattr(target, name, value)


def _make_cell() -> Any:
    return types.CellType()


def _make_view(
    root: Any, offset: int, shape: Any, strides: Any, dtype: Any, writeable: bool
) -> Any:
    numpy, flat = sys.modules["numpy"], root.ravel("K")
    if dtype.hasobject:
        view = numpy.lib.stride_tricks.as_strided(flat[offset // flat.itemsize :], shape, strides)
    else:
        view = numpy.ndarray(shape, dtype, flat.view("u1"), offset, strides)
    if not writeable:
        view.flags.writeable = False
    return view


def _make_closed_file(name: Any, mode: str, buffering: int, encoding: str | None) -> Any:
    with open(os.devnull, mode.replace("x", "w"), buffering, encoding) as file:
        buffer: Any = getattr(file, "buffer", file)
        getattr(buffer, "raw", buffer).name = name
    return file


def _fill_all(
    values: dict[str, Any],
    dropped: list[tuple[object, dict[str, Any]]],
    sharers: Sequence[list[copy_on_write.Place]] = (),
) -> Any:
    for places in sharers:
        copy_on_write.link(places)
    for target, members in dropped:
        for name, value in members.items():
            object.__setattr__(target, name, value)
    return values


class _Dropped:
    """Loads as the values, once they have the attributes that their own pickles leave out."""

    def __init__(self, *arguments: object) -> None:
        self._arguments = arguments

    def __reduce__(self) -> Any:
        return _fill_all, self._arguments


def _find_root(array: Any) -> Any:
    """The outermost array whose memory it shows."""
    root = outer = array
    while (outer := getattr(outer, "base", None)) is not None:
        root = outer if type(outer) is type(array) and outer.flags.forc else root
    return root


def _reduce_view(array: Any) -> Any:
    root = _find_root(array)
    if (
        root is array
        or not array.size
        or array.dtype.kind == "T"
        or (root.dtype.hasobject and root.dtype != array.dtype)
    ):
        return NotImplemented
    offset = address_of(array) - address_of(root)
    return _make_view, (
        root,
        offset,
        array.shape,
        array.strides,
        array.dtype,
        array.flags.writeable,
    )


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
            self.lenders: Lenders | None = None

        def persistent_id(self, value: Any) -> object:
            return None if type(value) in ATOMS else self.guard.admit(value)

        def reducer_override(self, value: Any) -> Any:
            # cloudpickle would give a function a copy of the globals, and so bind them early.
            if type(value) is types.FunctionType and (
                value.__globals__ is self._names or _has_own_namespace(value)
            ):
                fields = ("__name__", "__qualname__", "__doc__", "__defaults__", "__kwdefaults__")
                state = {n: getattr(value, n) for n in (*fields, "__annotations__", "__dict__")}
                names = None if value.__globals__ is self._names else value.__globals__
                arguments = marshal.dumps(value.__code__), value.__closure__, names
                return _make_function, arguments, state, None, None, _fill
            if type(value) is types.CellType:
                return _make_cell, (), {"cell_contents": value.cell_contents}, None, None, _fill
            if type(value) is kinds.loaded("numpy", "ndarray"):
                return _reduce_view(value)
            if details := kinds.describe_closed_file(value):
                return _make_closed_file, details
            if self.lenders and (reduced := self.lenders.reduce(value)) is not NotImplemented:
                return reduced
            if base is pickle.Pickler:
                if issubclass(type(value), type) and kinds.module_of(value) == kinds.USER_MODULE:
                    raise UnfitError  # it would be saved as a name, which may mean another class
                return NotImplemented
            return super().reducer_override(value)

    return Pickler


def _has_shared_dict(value: Any) -> bool:
    """As after `vars(value)`. A copy would get a dict of its own."""
    kind = type(value)
    is_plain = kinds.is_users(kind) or kinds.package_of(kind) in ("argparse", "types")
    if not is_plain or issubclass(kind, type):
        return False
    return sys.getrefcount(kinds.members(value)) > _REFERENCES_TO_DICT


class _Guard:
    """Sees each object before pickle does, and refuses what a copy would get wrong."""

    def __init__(self, unit: Unit) -> None:
        self.dropped: dict[int, tuple[object, dict[str, Any]]] = {}
        self.sharers = copy_on_write.Sharers()
        self._unit = unit
        self._shared = dict(kinds.shared_objects())
        self._seen: dict[int, object] = {}  # the instances, whose dicts pickle then holds too
        self._data: tuple[int, int] | None = None
        self._buffers: dict[int, Any] = {}
        self._fit: set[type] = {tuple, list, dict, set, frozenset, _Dropped}

    def admit(self, value: Any) -> object:
        number, kind = ident(value), type(value)
        if number in self._unit.anchors:
            return "key", self._unit.anchors[number]
        if number in self._shared:
            return "member", *self._shared[number]
        if issubclass(kind, types.ModuleType):
            return "module", kinds.members(value)["__name__"]
        if known := library_objects.held.get(number):
            if known.place:
                return "member", *known.place
            if known.is_given or library_objects.is_table(value):
                raise UnfitError
        if number in self._unit.held_by_anchors and kind is not tuple:
            raise UnfitError
        if kind is bytearray or issubclass(kind, kinds.loaded("numpy", "ndarray") or ()):
            self._check_array(value)
        if kinds.package_of(kind) == "matplotlib":
            self._fit.add(object)  # a figure has markers of its own
        if kind.__dictoffset__ and number not in self._seen:
            self._seen[number] = value
            if _has_shared_dict(value):
                raise UnfitError
        if kind not in self._fit and not kinds.describe_closed_file(value):
            self._check_kind(kind)
            self._check_instance(value)
        return None

    def check_kept(self, functions: list[int]) -> None:
        """At the end. Libraries' pickles often leave out hooks and callbacks."""
        if set(functions).difference(self._seen, self._unit.anchors, self._unit.held_by_anchors):
            raise UnfitError

    def _check_instance(self, value: Any) -> None:
        kind, extras = type(value), {}
        if issubclass(kind, kinds.loaded("pandas.core.generic", "NDFrame") or ()):
            extras = {**kinds.frame_extras(value), "_attrs": value.attrs}
            self.sharers.note_frame(value)
        elif issubclass(kind, kinds.loaded("pandas.core.indexes.base", "Index") or ()):
            self.sharers.note_index(value)
        elif issubclass(kind, kinds.loaded("torch", "Tensor") or ()):
            # A parameter pickles as a new tensor of its data, which is the next to come.
            storage, expected = kinds.storage_of(value), self._data
            self._data = storage if kind is kinds.loaded("torch.nn", "Parameter") else None
            if storage and (self._data or storage != expected):
                self._claim(storage[0], value)
            if not value.is_leaf or any(getattr(value, name, None) for name in _TENSOR_HOOKS):
                raise UnfitError
            extras = {} if value.grad is None else {"grad": value.grad}
        elif is_known(kinds.library_of(kinds.module_of(kind))) or kinds.is_users(kind):
            self._fit.add(kind)
        elif library_objects.note_if_single(value):
            raise UnfitError
        if extras:
            self.dropped[ident(value)] = value, extras

    def _claim(self, address: int, owner: object) -> None:
        """Two that show the same memory would each come back with their own."""
        if self._buffers.setdefault(address, owner) is not owner:
            raise UnfitError

    def _check_array(self, array: Any) -> None:
        is_plain = type(array) is kinds.loaded("numpy", "ndarray")
        owner = root = (
            _find_root(array) if is_plain and _reduce_view(array) is not NotImplemented else array
        )
        while getattr(root, "base", None) is not None:
            root = root.base
        root = root.obj if type(root) is memoryview else root
        if type(root).__module__ == "mmap":
            raise UnfitError
        if len(array) if type(array) is bytearray else array.size:
            self._claim(-ident(root), owner)
            if type(array) is not bytearray and "torch" in sys.modules:
                self._claim(address_of(owner), owner)

    @staticmethod
    def _check_kind(kind: type) -> None:
        is_file = issubclass(kind, io.IOBase) and kind not in (io.BytesIO, io.StringIO)
        is_tied = not _TIED_PACKAGES.isdisjoint(map(kinds.package_of, kind.__mro__))
        if is_file or is_tied or kind in (memoryview, object) or kinds.has_users_hooks(kind):
            raise UnfitError


def dump(file: IO[bytes], unit: Unit, namespace: Namespace, room: int, seconds: float) -> bool:
    """Appends the unit, or nothing."""
    start = file.tell()
    pickler = _pickler_class()(_Sink(file, room, time.monotonic() + seconds), unit, namespace.names)
    values = {key: namespace.get(key) for key in unit.keys}
    try:
        searched = [*values.values()] if unit.has_columns or unit.has_functions else []
        reach = explore(searched, namespace.names, time.thread_time() + seconds)
        pickler.lenders = Lenders(reach.arrays) if unit.has_columns and reach.arrays else None
        pickler.dump(values)
        guard = pickler.guard
        pickler.dump(_Dropped(values, list(guard.dropped.values()), guard.sharers.list_sets()))
        guard.check_kept(reach.functions)
    except Exception:
        file.seek(start)
        file.truncate()
        return False
    return True


def load(name: str, namespace: Namespace) -> dict[str, Any]:
    class Unpickler(pickle.Unpickler):
        def find_class(self, module: str, name: str) -> Any:
            return super().find_class(__name__ if module == _NAME_IN_FORMAT_1 else module, name)

        def persistent_load(self, reference: Any) -> Any:
            kind, name, *member = reference
            if kind == "key":
                return namespace.names[name]
            return (
                library_objects.look_up(name, *member) if member else importlib.import_module(name)
            )

    values: dict[str, Any] = {}
    with store.reading(name) as file:
        while file.peek(1):
            unpickler = Unpickler(file)
            unpickler.load()
            values |= unpickler.load()
    return values
